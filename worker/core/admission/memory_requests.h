/* Memory for a job that is running: an output that it sizes itself, scratch or a loan. */
#pragma once

#include "worker/core/model/core.h"

/* Makes room for the request of the next executor, before that has a job. */
cc_status memory_requests_reserve(struct worker_core *core, size_t executor);

void memory_requests_add(struct worker_core *core, struct memory_request *request);

/* Answers the requests that can be answered, and starts evictions for the rest. */
void memory_requests_serve(struct worker_core *core);

/* Answers a request if that takes no eviction and no new slab, and returns whether it did. */
bool memory_requests_try(struct worker_core *core, struct memory_request *request);
