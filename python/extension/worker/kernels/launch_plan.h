/* A plan is a list of kernel launches whose arguments lack only the addresses of some buffers: the
 * inputs, then the outputs, then one of scratch memory. _kernels/native.py describes how Python
 * gives one. A plan never changes, so any thread may launch it without the GIL. */
#pragma once

#include "python/extension/common/binding.h"

struct plan_output {
    size_t size;
    const char *metadata;
    size_t metadata_size;
    Py_ssize_t viewed_input; /* This is -1, unless the output is a part of that input. */
    size_t offset;
};

struct launch_plan {
    size_t n_inputs;
    size_t n_outputs;
    size_t scratch_size;
    struct plan_output *outputs;
    size_t n_launches;
    struct plan_launch *launches;
    uintptr_t launcher;    /* This is the address of cuLaunchKernel(). */
    PyObject *description; /* It owns all bytes that the plan points to. */
};

/* Returns a capsule that owns a new plan, or NULL with an exception. */
PyObject *launch_plan_create(PyObject *description);

/* Returns the plan of such a capsule, or NULL with an exception. */
const struct launch_plan *launch_plan_of(PyObject *capsule);

static inline size_t launch_plan_count_buffers(const struct launch_plan *plan)
{
    return plan->n_inputs + plan->n_outputs + 1;
}

/* Enqueues the kernels, and returns the CUresult of the first launch that fails, or zero. */
int launch_plan_run(const struct launch_plan *plan, void *stream, void *const *buffers);

/* Raises the exception for such a CUresult, and returns NULL. */
PyObject *launch_plan_raise(int result);

/* Returns how many kernels this process has launched by plans. */
uint64_t launch_plan_count_launches(void);
