/* The stages of a task: it is loaded, its functions are called, and its results are stored. */
#pragma once

#include "python/extension/worker/running/task.h"

/* Has kernels do the task's work, if the worker knows its program and that has been lowered. It
 * returns 1 if they do, and tries only once. It calls no Python code of its own. */
int evaluation_try_lowered(struct task *task);

/* Takes the task through all stages, and tells the observer of _worker/hooks.py. Unless a hook is
 * set, a task with simple inputs and results needs none of the helpers. */
int evaluation_run(struct task *task);

/* Drops all values that the task still has. */
void evaluation_clear(struct task *task);
