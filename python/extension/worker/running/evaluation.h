/* The stages of a task: it is loaded, its functions are called, and its results are stored. */
#pragma once

#include "python/extension/worker/running/task.h"

/* Has kernels do the task's work, if the worker knows its program and that has been lowered. It
 * returns 1 if they do, and tries only once. It calls no Python code of its own. */
int evaluation_try_lowered(struct task *task);

/* Fills the registers. Returns 1 if there are steps to run, and 0 if kernels do the work. */
int evaluation_load(struct task *task);

/* After a failure it may be called again, and goes on from the step that failed. */
int evaluation_apply(struct task *task);

int evaluation_store(struct task *task);

/* Drops all values that the task still has. */
void evaluation_clear(struct task *task);
