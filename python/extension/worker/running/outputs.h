/* Makes a task's results its outputs. Plain values and arrays are stored here, and the rest by
 * _worker/results.py. A result that lies on the GPU is stored without a wait for it. */
#pragma once

#include "python/extension/worker/running/task.h"

/* Stores the output `task->output`. It takes the reference to the value, also if it fails. */
int outputs_store(struct task *task, PyObject *value);

/* Makes these bytes of the GPU that output. It takes the reference to `holder`, which keeps them
 * alive. They are not copied if they lie in an input, or in a block that nothing else refers to. */
int outputs_store_from_device(struct task *task, void *data, size_t size, PyObject *holder);

/* These work as streams_join() and streams_finish() do. But an inspection that has none of the
 * worker's memory does not wait for the work of others. */
int outputs_join(struct task *task);
int outputs_finish(struct task *task);
