/* The live values whose callbacks are due, or are running. */
#pragma once

#include "worker/core/model/core.h"

/* Asks for the bytes of an object that is only a live value, unless they are on their way or cannot
 * be had. The object is pinned meanwhile. */
void value_queue_serialize(struct worker_core *core, struct local_object *object);

/* Asks again for the bytes of the values whose serializers lacked memory. Returns whether there are
 * any such values. */
bool value_queue_retry(struct worker_core *core);

/* The value must have left its object. */
void value_queue_destroy(struct worker_core *core, struct live_value *value);

/* Takes the next value whose job is to start, or returns NULL. */
struct live_value *value_queue_next(struct worker_core *core);

void value_queue_end_job(struct worker_core *core, struct live_value *value);
