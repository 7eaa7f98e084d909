/* The forms and callbacks that the library calls, on threads that lack the GIL. */
#include "python/extension/worker/running/serving.h"

#include "python/extension/worker/kernels/lowered_task.h"
#include "python/extension/worker/memory/allocator.h"
#include "python/extension/worker/running/call_type.h"
#include "python/extension/worker/running/evaluation.h"
#include "python/extension/worker/running/inputs.h"
#include "python/extension/worker/running/steps.h"
#include "python/extension/worker/running/streams.h"
#include "python/extension/worker/running/threads.h"

#include <cudacluster/worker.h>

static struct task *begin(cc_call *call)
{
    struct task *task = (struct task *)PyType_GenericAlloc((PyTypeObject *)helpers.call_type, 0);
    if (task == NULL) {
        return NULL;
    }
    task->address = PyLong_FromVoidPtr(call);
    if (task->address == NULL) {
        Py_DECREF(task);
        return NULL;
    }
    task->call = call;
    task->task_id = call->task_id;
    task->on_device = call->device == CC_DEVICE_CUDA;
    return task;
}

/* Takes a helper's result: a status, None for success, or NULL with an exception. */
static cc_status status_of(cc_call *call, struct task *task, PyObject *result)
{
    if (result == NULL && task != NULL) {
        PyObject *error = helpers_take_exception();
        result = CALL(helpers.report, task, error);
        Py_XDECREF(error);
    }
    long status = result == Py_None ? CC_OK : result != NULL ? PyLong_AsLong(result) : -1;
    Py_XDECREF(result);
    if (status >= 0) {
        return (cc_status)status;
    }
    bool lacks_memory = PyErr_ExceptionMatches(PyExc_MemoryError) != 0;
    PyErr_Clear();
    cc_fail(call, "Python failed, and could not say why");
    return lacks_memory ? CC_ERROR_MEMORY : CC_ERROR_TASK;
}

static cc_status end(struct task *task, cc_status status)
{
    if (task == NULL) {
        return status;
    }
    evaluation_clear(task);
    cc_status kept = inputs_end(task);
    task->call = NULL;
    Py_DECREF(task);
    return status != CC_OK ? status : kept;
}

static PyObject *evaluate(struct task *task)
{
    task->is_task = true;
    if (!arguments_split(task->call, &task->arguments)) {
        return PyErr_Format(PyExc_ValueError, "the task's arguments are malformed");
    }
    if (thread_set_task(task) != 0) {
        return NULL;
    }
    if (helpers_find_hook(names.preparations) == NULL &&
        helpers_find_hook(names.reports_tasks) == NULL) {
        int is_lowered = evaluation_try_lowered(task);
        if (is_lowered != 0) {
            return is_lowered > 0 ? Py_NewRef(Py_None) : NULL;
        }
    }
    return CALL(helpers.run, task);
}

static cc_status run_task(cc_call *call)
{
    PyGILState_STATE state = thread_enter();
    allocator_enter(call);
    struct task *task = begin(call);
    cc_status status = status_of(call, task, task != NULL ? evaluate(task) : NULL);
    thread_clear_task();
    status = end(task, status);
    allocator_enter(NULL);
    PyGILState_Release(state);
    return status;
}

/* Calls the helper with the task, and then with `number` unless that is NULL. */
static cc_status call_helper(PyObject *helper, cc_call *call, void *number)
{
    struct task *task = begin(call);
    PyObject *result = NULL;
    if (task != NULL && number != NULL) {
        result = PyObject_CallFunction(helper, "ON", task, PyLong_FromVoidPtr(number));
    } else if (task != NULL) {
        result = CALL(helper, task);
    }
    return end(task, status_of(call, task, result));
}

static cc_status set_up(cc_call *call)
{
    PyGILState_STATE state = PyGILState_Ensure();
    cc_status status = call_helper(helpers.set_up, call, NULL);
    PyGILState_Release(state);
    return status;
}

static void tear_down(void *Py_UNUSED(function_state))
{
    PyGILState_STATE state = PyGILState_Ensure();
    if (discard(PyObject_CallNoArgs(helpers.tear_down)) != 0) {
        PyErr_WriteUnraisable(helpers.tear_down);
    }
    PyGILState_Release(state);
}

static cc_status serialize(cc_call *call, void *number)
{
    PyGILState_STATE state = thread_enter();
    cc_status status = call_helper(helpers.serialize, call, number);
    PyGILState_Release(state);
    return status;
}

static void destroy(cc_call *call, void *number)
{
    PyGILState_STATE state = thread_enter();
    call_helper(helpers.destroy, call, number);
    PyGILState_Release(state);
}

static PyObject *serve(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    static const cc_value_type values = {serialize, destroy};
    cc_function function = {.host = run_task,
                            .cuda = run_task,
                            .set_up = set_up,
                            .tear_down = tear_down,
                            .flags =
                                CC_FUNCTION_BLOCKING | CC_FUNCTION_AT_HOME | CC_FUNCTION_PIPELINED,
                            .value_type = &values};
    PyObject *source = NULL;
    if (!PyArg_ParseTuple(arguments, "yO", &function.name, &source) || helpers_load(source) != 0) {
        return NULL;
    }
    if (!call_type_is_base_of(helpers.call_type)) {
        return PyErr_Format(PyExc_TypeError, "`call_type` is no subclass of Call");
    }
    lowered_task_set_guard((struct launch_guard){streams_begin_busy, streams_end_busy});
    int code;
    WITHOUT_GIL(code = cc_worker_main(&function, sizeof function, 1));
    return PyLong_FromLong(code);
}

static PyObject *count_busy_threads(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    return PyLong_FromSize_t(streams_count_busy());
}

int serving_register(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"serve", serve, METH_VARARGS, NULL},
        {"count_busy_threads", count_busy_threads, METH_NOARGS, NULL},
        {NULL, NULL, 0, NULL},
    };
    if (call_type_register(module) != 0 || steps_register(module) != 0 ||
        inputs_register(module) != 0) {
        return -1;
    }
    return PyModule_AddFunctions(module, functions);
}
