/* The function behind every segment of a recording. */
#pragma once

#include <cudacluster/function.h>

/* Runs the segment that is the call's state, on the host or on a GPU. */
cc_status replay_segment(cc_call *call);
