/* What Python keeps for each of the worker's threads. */
#pragma once

#include "python/extension/worker/running/task.h"

/* Takes the GIL, on a thread that lacks it. Python's state of the thread, with its libraries'
 * streams and handles, then lasts until the thread ends, as a spare one does once it is idle. */
PyGILState_STATE thread_enter(void);

/* Makes this the task that Python code on the thread finds, until thread_clear_task(). */
int thread_set_task(struct task *task);
void thread_clear_task(void);
