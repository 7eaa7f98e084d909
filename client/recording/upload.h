/* What finishing a recording asks of the cluster. */
#pragma once

#include "client/recording/model.h"

/* Sets each step's `found`, and stores the least memory limit of any worker. */
cc_status recording_find_functions(cc_recording *recording, uint64_t *memory_limit);

/* Sends the workers the segments of several steps, if there are any, and waits for them. */
cc_status recording_upload(cc_recording *recording);

/* Lets the upload go once no task or lineage needs it. */
void recording_drop_upload(cc_recording *recording);
