/* The base of `Batch`, which submits the tasks of a graph and owns their results until their last
 * readers have been submitted. `_client/batches.py` describes it. */
#pragma once

#include "python/extension/common/binding.h"

struct batch_task {
    PyObject *options; /* This is a `capi.Task`. */
    PyObject *label;
    const void *args;
    size_t args_size;
    const size_t *slots; /* The task's first inputs are these results of the batch. */
    size_t n_slots;
    PyObject *inputs;   /* This sequence of further slots and futures may be NULL. */
    const void *digest; /* It may be NULL. */
    size_t digest_size;
    const size_t *n_readers; /* Each output has a number. */
    size_t n_outputs;
};

int batch_register(PyObject *module);

/* Submits a task, and returns the slot of its first output. */
Py_ssize_t batch_submit(PyObject *batch, const struct batch_task *task);
