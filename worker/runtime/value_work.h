/* Runs the callbacks of live values. The first two calls are the core's actions. */
#pragma once

#include "worker/runtime/state.h"

cc_status value_work_start(struct worker_runtime *worker, struct live_value *value);

/* Runs the value's destructor on this thread, when the worker ends. */
void value_work_destroy_now(struct worker_runtime *worker, struct live_value *value);

/* Runs the serializers that lacked memory again, if their pause is over. */
void value_work_retry(struct worker_runtime *worker, int64_t now);

/* Call this when the core has been destroyed. */
void value_work_clear(struct worker_runtime *worker);
