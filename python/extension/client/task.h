/* Fills in a cc_task from Python's values. */
#pragma once

#include "python/extension/common/binding.h"

enum { TASK_MAX_DIGEST_SIZE = 64 };

/* A draft is a task and the texts that it points to. It also points into the Python objects from
 * which it was filled, so the caller keeps those until it has submitted the task. */
struct task_draft {
    cc_task task;
    char label[CC_MAX_FUNCTION_NAME + 1];
    char key[2 * TASK_MAX_DIGEST_SIZE + 1];
};

/* Copies a `capi.Task`. */
int task_read_options(cc_task *task, PyObject *options);

/* Starts a draft from a `capi.Task`, which is left as it is, and a label, which is cut to fit. */
int task_begin(struct task_draft *draft, PyObject *options, PyObject *label);

/* Makes the hexadecimal form of a digest the task's trusted key. */
int task_set_digest(struct task_draft *draft, const void *digest, size_t size);
