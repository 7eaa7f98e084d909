/* Orders a task's GPU work, which may be on any stream, with that of other tasks. On a host worker
 * these do nothing.
 *
 * A call that concerns all streams invalidates every open stream capture, so it is put off until
 * there is none. _worker/captures.py keeps the set of the threads that capture. */
#pragma once

#include "python/extension/worker/running/task.h"

/* Makes the default stream the current one of CuPy and PyTorch, on this thread. */
int streams_reset(const struct task *task);

/* Makes later work on any stream wait for what is on the task's stream. */
int streams_fork(struct task *task);

/* Makes the task's stream wait for all others, unless `order` says that it does already. */
int streams_join(struct task *task);

/* Waits for all streams, unless `order` says that they have finished. */
int streams_finish(struct task *task);

/* Enqueues a copy on the task's stream. */
int streams_copy(struct task *task, void *to, const void *from, size_t size);

/* Waits for the task's stream. */
int streams_await_own(struct task *task);

int streams_await_no_capture(void);

/* No capture is open or begins between these two. */
int streams_begin_busy(void);
int streams_end_busy(void);

/* Returns how many threads are in a call that no capture may overlap. */
size_t streams_count_busy(void);
