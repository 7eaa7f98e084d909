/* Runs a whole task by a plan, without making a Python object of any input or output. */
#pragma once

#include "python/extension/common/binding.h"

#include <cudacluster/function.h>

/* This is what a program has learnt of its tasks. _kernels/native.py describes `find`. */
struct task_plans {
    PyObject *known; /* This dict has a plan, or None, by the key of a task. */
    PyObject *find;
};

/* The launches of a task lie between these two calls, which keep them apart from stream captures.
 * Each is made with the GIL, and returns zero, or -1 with an exception. */
struct launch_guard {
    int (*enter)(void);
    int (*leave)(void);
};

/* Call this before any task runs. */
void lowered_task_set_guard(struct launch_guard guard);

/* Returns True if the task's outputs are set and its kernels enqueued, False if its steps have to
 * run, or NULL with an exception. `parameters` is a bytes object. The caller holds the GIL. */
PyObject *lowered_task_run(const struct task_plans *plans, cc_call *call, PyObject *parameters);
