/* Keeps the calls that concern all streams apart from stream captures. */
#include "python/extension/worker/running/streams.h"

/* The GIL guards this and the set of the threads that capture. */
static size_t n_busy;

static bool is_any_capturing(void)
{
    return PySet_Size(helpers.capturing) > 0;
}

int streams_await_no_capture(void)
{
    while (is_any_capturing()) {
        if (discard(PyObject_CallNoArgs(helpers.await_captures)) != 0) {
            return -1;
        }
    }
    return 0;
}

size_t streams_count_busy(void)
{
    return n_busy;
}

int streams_begin_busy(void)
{
    if (streams_await_no_capture() != 0) {
        return -1;
    }
    n_busy++;
    return 0;
}

int streams_end_busy(void)
{
    return --n_busy == 0 && is_any_capturing() ? discard(PyObject_CallNoArgs(helpers.wake_captures))
                                               : 0;
}

static int needs_reset(PyObject *check)
{
    PyObject *found = PyObject_CallNoArgs(check);
    if (found == NULL || PyBool_Check(found)) {
        return binding_truth(found);
    }
    int truth = binding_truth(PyObject_GetAttr(found, names.ptr));
    Py_DECREF(found);
    return truth;
}

int streams_reset(const struct task *task)
{
    Py_ssize_t count = task->on_device ? PyList_Size(helpers.stream_checks) : 0;
    int is_needed = 0;
    for (Py_ssize_t i = 0; is_needed == 0 && i < count; i++) {
        is_needed = needs_reset(PyList_GetItem(helpers.stream_checks, i));
    }
    return is_needed == 1 ? discard(PyObject_CallNoArgs(helpers.reset_streams)) : is_needed;
}

static int leave(struct task *task, cc_status status)
{
    return streams_end_busy() == 0 ? task_check(task, status) : -1;
}

static int between_captures(struct task *task, cc_status (*service)(cc_call *))
{
    if (streams_begin_busy() != 0) {
        return -1;
    }
    cc_status status;
    WITHOUT_GIL(status = service(task->call));
    return leave(task, status);
}

/* A task must be able to start during a capture. Nothing is left to order then, since a capture
 * begins with a wait for all streams, and no task ends until it is over. */
int streams_fork(struct task *task)
{
    if (!task->on_device) {
        return 0;
    }
    return is_any_capturing() ? discard(PyObject_CallNoArgs(helpers.await_beginnings))
                              : between_captures(task, cc_fork_streams);
}

static int reach(struct task *task, enum task_order order, cc_status (*service)(cc_call *))
{
    if (!task->on_device || task->order >= order) {
        return 0;
    }
    if (between_captures(task, service) != 0) {
        return -1;
    }
    task->order = order;
    return 0;
}

int streams_join(struct task *task)
{
    return reach(task, TASK_JOINED, cc_join_streams);
}

int streams_finish(struct task *task)
{
    return reach(task, TASK_FINISHED, cc_synchronize_all);
}

int streams_await_own(struct task *task)
{
    return between_captures(task, cc_synchronize);
}

int streams_copy(struct task *task, void *to, const void *from, size_t size)
{
    if (streams_begin_busy() != 0) {
        return -1;
    }
    cc_status status;
    WITHOUT_GIL(status = cc_copy(task->call, to, from, size));
    return leave(task, status);
}
