/* A worker's executors: one for its stream, and the rest for blocking jobs. */
#pragma once

#include "worker/runtime/state.h"

/* Creates the executors up to this index. The first comes with the context and the pools. A
 * failure ends the worker. */
cc_status executor_set_need(struct worker_runtime *worker, size_t index);

/* Creates executors beyond `threads_per_worker`. The worker can go on if that fails. */
cc_status executor_set_need_spare(struct worker_runtime *worker, size_t index);

/* Ends the spare executors that have been idle for a while. Call it when the next review is due. */
void executor_set_review(struct worker_runtime *worker, int64_t now);
int64_t executor_set_next_review(const struct worker_runtime *worker);

/* Waits for the functions that are running. */
void executor_set_destroy(struct worker_runtime *worker);

/* Call it for each job that is launched on the stream. */
void executor_set_note_stream_job(struct worker_runtime *worker);
