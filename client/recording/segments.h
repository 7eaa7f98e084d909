/* Cuts a recording into segments. */
#pragma once

#include "client/recording/model.h"

cc_status indices_add(struct indices *indices, uint64_t index);

/* The steps' functions must have been found, and the recording's outputs set. No segment of several
 * steps holds more than `max_bytes` at any of its steps. */
cc_status segments_cut(cc_recording *recording, uint64_t max_bytes);

/* Undoes a cut, also one that has failed. */
void segments_clear(cc_recording *recording);
