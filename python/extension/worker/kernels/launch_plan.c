/* Reads a plan from Python's description of it, and launches its kernels. */
#include "python/extension/worker/kernels/launch_plan.h"

#include <stdatomic.h>

#define CAPSULE_NAME "cudacluster.launch_plan"

enum { MAX_ARGUMENTS_SIZE = 4096 };

typedef int launch_function(void *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                            unsigned block_x, unsigned block_y, unsigned block_z,
                            unsigned shared_size, void *stream, void **parameters, void **extra);

/* The address of a buffer is added to one of the 64-bit words of a kernel's argument. */
struct relocation {
    uint32_t word;
    uint32_t buffer;
};

struct plan_launch {
    void *kernel;
    unsigned n_blocks;
    unsigned n_threads;
    const char *arguments;
    size_t arguments_size;
    const char *relocations;
    size_t n_relocations;
};

static _Atomic uint64_t n_launched;

static struct relocation relocation_at(const struct plan_launch *launch, size_t index)
{
    struct relocation relocation;
    memcpy(&relocation, launch->relocations + index * sizeof relocation, sizeof relocation);
    return relocation;
}

static bool is_in_bounds(const struct plan_launch *launch, size_t n_buffers)
{
    for (size_t i = 0; i < launch->n_relocations; i++) {
        struct relocation relocation = relocation_at(launch, i);
        if (relocation.word >= launch->arguments_size / sizeof(uint64_t) ||
            relocation.buffer >= n_buffers) {
            return false;
        }
    }
    return launch->arguments_size <= MAX_ARGUMENTS_SIZE;
}

static bool read_launch(PyObject *item, size_t n_buffers, struct plan_launch *launch)
{
    unsigned long long kernel;
    Py_ssize_t arguments_size;
    Py_ssize_t relocations_size;
    if (!PyArg_ParseTuple(item, "KIIy#y#", &kernel, &launch->n_blocks, &launch->n_threads,
                          &launch->arguments, &arguments_size, &launch->relocations,
                          &relocations_size)) {
        return false;
    }
    launch->kernel = (void *)(uintptr_t)kernel;
    launch->arguments_size = (size_t)arguments_size;
    launch->n_relocations = (size_t)relocations_size / sizeof(struct relocation);
    if (!is_in_bounds(launch, n_buffers)) {
        PyErr_SetString(PyExc_ValueError, "a launch's arguments are out of bounds");
        return false;
    }
    return true;
}

static bool read_output(PyObject *item, struct plan_output *output)
{
    Py_ssize_t size;
    Py_ssize_t metadata_size;
    Py_ssize_t offset;
    if (!PyArg_ParseTuple(item, "ny#nn", &size, &output->metadata, &metadata_size,
                          &output->viewed_input, &offset)) {
        return false;
    }
    output->size = (size_t)size;
    output->metadata_size = (size_t)metadata_size;
    output->offset = (size_t)offset;
    return true;
}

static bool read_plan(struct launch_plan *plan)
{
    unsigned long long launcher;
    Py_ssize_t n_inputs;
    Py_ssize_t scratch_size;
    PyObject *outputs;
    PyObject *launches;
    if (!PyArg_ParseTuple(plan->description, "KnnO!O!", &launcher, &n_inputs, &scratch_size,
                          &PyTuple_Type, &outputs, &PyTuple_Type, &launches)) {
        return false;
    }
    plan->launcher = (uintptr_t)launcher;
    plan->n_inputs = (size_t)n_inputs;
    plan->scratch_size = (size_t)scratch_size;
    plan->n_outputs = (size_t)PyTuple_Size(outputs);
    plan->n_launches = (size_t)PyTuple_Size(launches);
    plan->outputs = binding_allocate(plan->n_outputs, sizeof *plan->outputs);
    plan->launches = binding_allocate(plan->n_launches, sizeof *plan->launches);
    if (plan->outputs == NULL || plan->launches == NULL) {
        return false;
    }
    bool is_read = true;
    for (size_t i = 0; is_read && i < plan->n_outputs; i++) {
        is_read = read_output(PyTuple_GetItem(outputs, (Py_ssize_t)i), &plan->outputs[i]);
    }
    for (size_t i = 0; is_read && i < plan->n_launches; i++) {
        is_read = read_launch(PyTuple_GetItem(launches, (Py_ssize_t)i),
                              launch_plan_count_buffers(plan), &plan->launches[i]);
    }
    return is_read;
}

static void free_plan(struct launch_plan *plan)
{
    Py_DECREF(plan->description);
    PyMem_Free(plan->outputs);
    PyMem_Free(plan->launches);
    PyMem_Free(plan);
}

static void free_capsule(PyObject *capsule)
{
    free_plan(PyCapsule_GetPointer(capsule, CAPSULE_NAME));
}

PyObject *launch_plan_create(PyObject *description)
{
    struct launch_plan *plan = binding_allocate(1, sizeof *plan);
    if (plan == NULL) {
        return NULL;
    }
    plan->description = Py_NewRef(description);
    PyObject *capsule = read_plan(plan) ? PyCapsule_New(plan, CAPSULE_NAME, free_capsule) : NULL;
    if (capsule == NULL) {
        free_plan(plan);
    }
    return capsule;
}

const struct launch_plan *launch_plan_of(PyObject *capsule)
{
    return PyCapsule_GetPointer(capsule, CAPSULE_NAME);
}

int launch_plan_run(const struct launch_plan *plan, void *stream, void *const *buffers)
{
    launch_function *launch_kernel = (launch_function *)plan->launcher;
    uint64_t words[MAX_ARGUMENTS_SIZE / sizeof(uint64_t)];
    void *parameters[] = {words};
    for (size_t i = 0; i < plan->n_launches; i++) {
        const struct plan_launch *launch = &plan->launches[i];
        memcpy(words, launch->arguments, launch->arguments_size);
        for (size_t j = 0; j < launch->n_relocations; j++) {
            struct relocation relocation = relocation_at(launch, j);
            words[relocation.word] += (uintptr_t)buffers[relocation.buffer];
        }
        int result = launch_kernel(launch->kernel, launch->n_blocks, 1, 1, launch->n_threads, 1, 1,
                                   0, stream, parameters, NULL);
        if (result != 0) {
            return result;
        }
    }
    atomic_fetch_add_explicit(&n_launched, plan->n_launches, memory_order_relaxed);
    return 0;
}

PyObject *launch_plan_raise(int result)
{
    return PyErr_Format(PyExc_RuntimeError, "cannot launch a fused kernel: CUDA error %d", result);
}

uint64_t launch_plan_count_launches(void)
{
    return atomic_load_explicit(&n_launched, memory_order_relaxed);
}
