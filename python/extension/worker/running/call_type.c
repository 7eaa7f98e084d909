/* Offers a task's run, and the services that need more than a plain call, to Python. */
#include "python/extension/worker/running/call_type.h"

#include "python/extension/worker/running/evaluation.h"
#include "python/extension/worker/running/inputs.h"
#include "python/extension/worker/running/outputs.h"
#include "python/extension/worker/running/streams.h"

#include <structmember.h>

static PyTypeObject *call_type;

static struct task *running(PyObject *self)
{
    struct task *task = (struct task *)self;
    if (task->call == NULL) {
        PyErr_SetString(PyExc_RuntimeError, "the task has ended");
        return NULL;
    }
    return task;
}

static PyObject *none_unless_failed(int status)
{
    return status == 0 ? Py_NewRef(Py_None) : NULL;
}

static PyObject *truth_unless_failed(int outcome)
{
    return outcome >= 0 ? PyBool_FromLong(outcome) : NULL;
}

static PyObject *perform(PyObject *self, int (*action)(struct task *))
{
    struct task *task = running(self);
    return task != NULL ? none_unless_failed(action(task)) : NULL;
}

static PyObject *run(PyObject *self, PyObject *Py_UNUSED(none))
{
    return perform(self, evaluation_run);
}

static PyObject *await_device(PyObject *self, PyObject *Py_UNUSED(none))
{
    return perform(self, outputs_finish);
}

static PyObject *note_work(PyObject *self, PyObject *Py_UNUSED(none))
{
    ((struct task *)self)->order = TASK_UNORDERED;
    return Py_NewRef(Py_None);
}

static PyObject *synchronize_all(PyObject *self, PyObject *Py_UNUSED(none))
{
    ((struct task *)self)->order = TASK_UNORDERED;
    return perform(self, streams_finish);
}

static PyObject *synchronize(PyObject *self, PyObject *Py_UNUSED(none))
{
    return perform(self, streams_await_own);
}

static PyObject *copy(PyObject *self, PyObject *arguments)
{
    struct task *task = running(self);
    void *to = NULL;
    void *from = NULL;
    size_t size = 0;
    if (task == NULL || !PyArg_ParseTuple(arguments, "O&O&O&", binding_to_pointer, &to,
                                          binding_to_pointer, &from, binding_to_size, &size)) {
        return NULL;
    }
    return none_unless_failed(streams_copy(task, to, from, size));
}

static PyObject *read_input(PyObject *self, PyObject *arguments)
{
    struct task *task = running(self);
    size_t index = 0;
    PyObject *layout = NULL;
    if (task == NULL || !PyArg_ParseTuple(arguments, "O&O", binding_to_size, &index, &layout)) {
        return NULL;
    }
    return inputs_read(task, index, layout);
}

static PyObject *owner_of_input(PyObject *self, PyObject *number)
{
    struct task *task = running(self);
    size_t index = 0;
    return task != NULL && binding_to_size(number, &index) ? inputs_owner(task, index) : NULL;
}

static PyObject *note_copy(PyObject *self, PyObject *arguments)
{
    struct task *task = running(self);
    size_t index = 0;
    void *data = NULL;
    PyObject *holder = NULL;
    if (task == NULL || !PyArg_ParseTuple(arguments, "O&O&O", binding_to_size, &index,
                                          binding_to_pointer, &data, &holder)) {
        return NULL;
    }
    return none_unless_failed(inputs_note_copy(task, index, data, holder));
}

static PyObject *view_input(PyObject *self, PyObject *arguments)
{
    struct task *task = running(self);
    void *data = NULL;
    size_t size = 0;
    if (task == NULL ||
        !PyArg_ParseTuple(arguments, "O&O&", binding_to_pointer, &data, binding_to_size, &size)) {
        return NULL;
    }
    return truth_unless_failed(inputs_view(task, data, size));
}

static PyObject *store_from_device(PyObject *self, PyObject *arguments)
{
    struct task *task = running(self);
    void *data = NULL;
    size_t size = 0;
    PyObject *box = NULL;
    if (task == NULL || !PyArg_ParseTuple(arguments, "O&O&O!", binding_to_pointer, &data,
                                          binding_to_size, &size, &PyList_Type, &box)) {
        return NULL;
    }
    PyObject *holder = PyObject_CallMethod(box, "pop", NULL);
    return holder != NULL ? none_unless_failed(outputs_store_from_device(task, data, size, holder))
                          : NULL;
}

static PyObject *get_key(PyObject *self, void *Py_UNUSED(closure))
{
    const struct task *task = (struct task *)self;
    struct span key = task->call != NULL ? task->arguments.key : (struct span){NULL, 0};
    if (key.size == 0) {
        return Py_NewRef(Py_None);
    }
    return PyObject_CallFunction(helpers.plain_loads, "y#", key.data, (Py_ssize_t)key.size);
}

static void call_dealloc(PyObject *self)
{
    Py_XDECREF(((struct task *)self)->address);
    binding_free(self);
}

int call_type_register(PyObject *module)
{
    static PyMethodDef methods[] = {
        {"run", run, METH_NOARGS, NULL},
        {"await_device", await_device, METH_NOARGS, NULL},
        {"note_work", note_work, METH_NOARGS, NULL},
        {"synchronize_all", synchronize_all, METH_NOARGS, NULL},
        {"synchronize", synchronize, METH_NOARGS, NULL},
        {"copy", copy, METH_VARARGS, NULL},
        {"read_input", read_input, METH_VARARGS, NULL},
        {"owner_of_input", owner_of_input, METH_O, NULL},
        {"note_copy", note_copy, METH_VARARGS, NULL},
        {"view_input", view_input, METH_VARARGS, NULL},
        {"store_from_device", store_from_device, METH_VARARGS, NULL},
        {NULL, NULL, 0, NULL},
    };
    static PyMemberDef members[] = {
        {"address", T_OBJECT, offsetof(struct task, address), READONLY, NULL},
        {"task_id", T_ULONGLONG, offsetof(struct task, task_id), READONLY, NULL},
        {"output", T_PYSSIZET, offsetof(struct task, output), READONLY, NULL},
        {"is_task", T_BOOL, offsetof(struct task, is_task), READONLY, NULL},
        {"on_device", T_BOOL, offsetof(struct task, on_device), READONLY, NULL},
        {"is_inspection", T_BOOL, offsetof(struct task, is_inspection), READONLY, NULL},
        {"function", T_OBJECT, offsetof(struct task, function), READONLY, NULL},
        {NULL, 0, 0, 0, NULL},
    };
    static PyGetSetDef properties[] = {{"key", get_key, NULL, NULL, NULL},
                                       {NULL, NULL, NULL, NULL, NULL}};
    static PyType_Slot slots[] = {{Py_tp_dealloc, call_dealloc},
                                  {Py_tp_methods, methods},
                                  {Py_tp_members, members},
                                  {Py_tp_getset, properties},
                                  {0, NULL}};
    static PyType_Spec spec = {.name = "cudacluster.Call",
                               .basicsize = sizeof(struct task),
                               .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                               .slots = slots};
    call_type = binding_add_type(module, &spec);
    return call_type != NULL ? 0 : -1;
}

bool call_type_is_base_of(PyObject *kind)
{
    return PyType_Check(kind) && PyType_IsSubtype((PyTypeObject *)kind, call_type);
}
