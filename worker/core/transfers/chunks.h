/* Sends the scheduler the objects that it saves in a checkpoint. */
#pragma once

#include "worker/core/model/core.h"

/* Sends the chunk that is wanted of an object that has failed or can be read where it lies. */
void chunks_send(struct worker_core *core, struct local_object *object);

void chunks_end_download(struct worker_core *core, const struct transfer *transfer,
                         cc_status status, const void *bytes);

/* Sends no more of the object. That may free one which has been forgotten. */
void chunks_stop(struct worker_core *core, struct local_object *object);
