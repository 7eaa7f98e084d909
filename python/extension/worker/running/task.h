/* The state of a running task, or of a callback for a live value. In Python it is a `Call`. */
#pragma once

#include "python/extension/worker/running/arguments.h"
#include "python/extension/worker/running/helpers.h"

struct task_input {
    PyObject *value; /* The task gets this each time that it refers to the input. */
    PyObject *owner; /* Whatever shares the input's memory refers to this. */
    PyObject *copy;  /* This keeps the task's own copy of an array in RAM alive. */
    const char *copy_data;
};

/* How far the work that the task has given to the GPU is known to be. */
enum task_order { TASK_UNORDERED, TASK_JOINED, TASK_FINISHED };

struct task {
    PyObject base;
    cc_call *call; /* This is NULL once the call has ended, which the object may outlive. */
    PyObject *address;
    unsigned long long task_id;
    Py_ssize_t output; /* This is the output that is being stored. */
    bool is_task;
    bool on_device;
    bool is_inspection;
    bool has_tried_lowering;
    bool has_run;
    enum task_order order;

    struct arguments arguments;
    struct task_input *inputs; /* These are made when the first one is read. */
    struct steps *steps;       /* A call that shares nothing has none. */
    PyObject *function;        /* That of the last step is here from loading until storing. */
    PyObject **registers;
    size_t n_registers;
    size_t next_step;
};

/* Raises the failure of one of the call's services, unless the status is CC_OK. */
static inline int task_check(const struct task *task, cc_status status)
{
    return status == CC_OK ? 0 : binding_raise(status, task->call->error);
}
