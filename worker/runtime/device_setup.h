/* Prepares a worker's device on first use: enters its context, and creates the pools and executors.
 */
#pragma once

#include "worker/runtime/state.h"

/* Creates the executors up to this index. The first comes with the context and the pools. A
 * failure ends the worker. */
cc_status device_setup_need_executor(struct worker_runtime *worker, size_t index);

/* Creates executors beyond `threads_per_worker`. The worker can go on if that fails. */
cc_status device_setup_need_spare_executor(struct worker_runtime *worker, size_t index);

/* Ends the spare executors that have been idle for a while. Call it when the next review is due. */
void device_setup_review_executors(struct worker_runtime *worker, int64_t now);
int64_t device_setup_next_review(const struct worker_runtime *worker);

/* Waits for the functions that are running. */
void device_setup_destroy_executors(struct worker_runtime *worker);

/* Makes the device current again. A user's code may have made another context current, or none. */
void device_setup_restore(struct worker_runtime *worker);
