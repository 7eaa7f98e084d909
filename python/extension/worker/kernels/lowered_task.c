/* A task's key has the bytes of its parameters and of its inputs' metadata, which this file never
 * interprets. Tasks with equal keys differ only in the addresses of their inputs. */
#include "python/extension/worker/kernels/lowered_task.h"

#include "python/extension/worker/kernels/launch_plan.h"

/* Larger parameters are data rather than slices and axes, and would be kept in keys for nothing. */
enum { MAX_PARAMETERS_SIZE = 4096 };

struct input_key {
    uint64_t size;
    uint32_t metadata_size;
    uint32_t is_readable;
};

static struct launch_guard launch_guard;

void lowered_task_set_guard(struct launch_guard guard)
{
    launch_guard = guard;
}

static bool is_readable(const cc_call *call, const cc_object *input)
{
    return input->size != 0 && input->device == call->device;
}

static bool has_readable_input(const cc_call *call)
{
    for (size_t i = 0; i < call->n_inputs; i++) {
        if (is_readable(call, call->inputs[i])) {
            return true;
        }
    }
    return false;
}

static char *append(char *end, const void *data, size_t size)
{
    if (size != 0) {
        memcpy(end, data, size);
    }
    return end + size;
}

static PyObject *make_key(const cc_call *call, const char *parameters, size_t parameters_size)
{
    size_t size = sizeof call->n_outputs + parameters_size;
    for (size_t i = 0; i < call->n_inputs; i++) {
        size += sizeof(struct input_key) + call->inputs[i]->metadata_size;
    }
    PyObject *key = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    if (key == NULL) {
        return NULL;
    }
    char *end = append(PyBytes_AsString(key), &call->n_outputs, sizeof call->n_outputs);
    for (size_t i = 0; i < call->n_inputs; i++) {
        const cc_object *input = call->inputs[i];
        struct input_key head = {input->size, (uint32_t)input->metadata_size,
                                 is_readable(call, input)};
        end = append(end, &head, sizeof head);
        end = append(end, input->metadata, input->metadata_size);
    }
    append(end, parameters, parameters_size);
    return key;
}

static PyObject *describe_inputs(const cc_call *call)
{
    PyObject *inputs = PyList_New((Py_ssize_t)call->n_inputs);
    for (size_t i = 0; inputs != NULL && i < call->n_inputs; i++) {
        const cc_object *input = call->inputs[i];
        PyObject *item = Py_BuildValue("y#nO", input->metadata_size != 0 ? input->metadata : "",
                                       (Py_ssize_t)input->metadata_size, (Py_ssize_t)input->size,
                                       is_readable(call, input) ? Py_True : Py_False);
        if (item == NULL || PyList_SetItem(inputs, (Py_ssize_t)i, item) != 0) {
            Py_CLEAR(inputs);
        }
    }
    return inputs;
}

/* Returns a new reference to a plan's capsule or to None. */
static PyObject *find_plan(const struct task_plans *plans, const cc_call *call, PyObject *key,
                           PyObject *parameters)
{
    PyObject *found = PyDict_GetItemWithError(plans->known, key);
    if (found != NULL || PyErr_Occurred()) {
        return Py_XNewRef(found);
    }
    return PyObject_CallFunction(plans->find, "OONn", key, parameters, describe_inputs(call),
                                 (Py_ssize_t)call->n_outputs);
}

static cc_status set_output(cc_call *call, size_t index, const struct plan_output *output)
{
    cc_status status = output->viewed_input < 0 ? cc_allocate(call, index, output->size)
                                                : cc_view(call, index, (size_t)output->viewed_input,
                                                          output->offset, output->size);
    return status == CC_OK ? cc_set_metadata(call, index, output->metadata, output->metadata_size)
                           : status;
}

static cc_status gather_buffers(const struct launch_plan *plan, cc_call *call, void **buffers)
{
    for (size_t i = 0; i < plan->n_inputs; i++) {
        *buffers++ = call->inputs[i]->data;
    }
    for (size_t i = 0; i < plan->n_outputs; i++) {
        cc_status status = set_output(call, i, &plan->outputs[i]);
        if (status != CC_OK) {
            return status;
        }
        *buffers++ = call->outputs[i]->data;
    }
    *buffers = NULL;
    return plan->scratch_size != 0 ? cc_scratch(call, plan->scratch_size, buffers) : CC_OK;
}

static PyObject *raise_status(const cc_call *call, cc_status status)
{
    binding_raise(status, call->error);
    return NULL;
}

static PyObject *launch(const struct launch_plan *plan, cc_call *call, void *const *buffers)
{
    if (launch_guard.enter() != 0) {
        return NULL;
    }
    PyThreadState *thread = PyEval_SaveThread();
    int result = launch_plan_run(plan, call->stream, buffers);
    cc_status status = cc_mark_end(call);
    PyEval_RestoreThread(thread);
    if (launch_guard.leave() != 0) {
        return NULL;
    }
    if (result != 0) {
        return launch_plan_raise(result);
    }
    return status == CC_OK ? Py_NewRef(Py_True) : raise_status(call, status);
}

/* Both taking memory and launching may wait, so they go without the GIL. Memory is taken outside
 * the guard, since a task that is about to capture may hold it. */
static PyObject *run_plan(const struct launch_plan *plan, cc_call *call)
{
    if (plan->n_inputs != call->n_inputs || plan->n_outputs != call->n_outputs) {
        return PyErr_Format(PyExc_ValueError, "the plan is not for this task's objects");
    }
    void **buffers = PyMem_Malloc(launch_plan_count_buffers(plan) * sizeof *buffers);
    if (buffers == NULL) {
        return PyErr_NoMemory();
    }
    cc_status status;
    WITHOUT_GIL(status = gather_buffers(plan, call, buffers));
    PyObject *result = status == CC_OK ? launch(plan, call, buffers) : raise_status(call, status);
    PyMem_Free((void *)buffers);
    return result;
}

PyObject *lowered_task_run(const struct task_plans *plans, cc_call *call, PyObject *parameters)
{
    char *data;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(parameters, &data, &size) != 0) {
        return NULL;
    }
    if (size > MAX_PARAMETERS_SIZE || !has_readable_input(call)) {
        return Py_NewRef(Py_False);
    }
    PyObject *key = make_key(call, data, (size_t)size);
    PyObject *found = key != NULL ? find_plan(plans, call, key, parameters) : NULL;
    Py_XDECREF(key);
    PyObject *result = NULL;
    if (found == Py_None) {
        result = Py_NewRef(Py_False);
    } else if (found != NULL) {
        const struct launch_plan *plan = launch_plan_of(found);
        result = plan != NULL ? run_plan(plan, call) : NULL;
    }
    Py_XDECREF(found);
    return result;
}
