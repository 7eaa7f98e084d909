/* Makes the values of a task's inputs, and tracks what shares their memory. */
#include "python/extension/worker/running/inputs.h"

#include "python/extension/worker/memory/allocator.h"
#include "python/extension/worker/running/containers.h"
#include "python/extension/worker/running/plain_values.h"

/* Python gives a reader of a larger input a mapping of a snapshot: see _worker/live/frozen.py. */
#define SMALLEST_SNAPSHOT (2 << 20)

struct owner {
    PyObject base;
    void *loan; /* This is NULL unless the owner has outlived its task. */
    size_t device_size;
};

static PyTypeObject *owner_type;

static void owner_dealloc(PyObject *object)
{
    const struct owner *owner = (struct owner *)object;
    if (owner->loan != NULL) {
        allocator_return_input(owner->loan, owner->device_size);
    }
    binding_free(object);
}

int inputs_register(PyObject *module)
{
    static PyType_Slot slots[] = {{Py_tp_dealloc, owner_dealloc}, {0, NULL}};
    static PyType_Spec spec = {.name = "cudacluster.InputOwner",
                               .basicsize = sizeof(struct owner),
                               .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                               .slots = slots};
    owner_type = binding_add_type(module, &spec);
    return owner_type != NULL ? 0 : -1;
}

static struct task_input *input_at(struct task *task, size_t index)
{
    if (index >= task->call->n_inputs) {
        PyErr_Format(PyExc_IndexError, "the task has no input %zu", index);
        return NULL;
    }
    if (task->inputs == NULL) {
        task->inputs = binding_allocate(task->call->n_inputs, sizeof *task->inputs);
    }
    return task->inputs != NULL ? &task->inputs[index] : NULL;
}

static size_t count_inputs(const struct task *task)
{
    return task->inputs != NULL ? task->call->n_inputs : 0;
}

PyObject *inputs_owner(struct task *task, size_t index)
{
    struct task_input *input = input_at(task, index);
    if (input != NULL && input->owner == NULL) {
        input->owner = PyType_GenericAlloc(owner_type, 0);
    }
    return input != NULL ? Py_XNewRef(input->owner) : NULL;
}

bool inputs_are_shared(const struct task *task)
{
    for (size_t i = 0; i < count_inputs(task); i++) {
        if (task->inputs[i].owner != NULL) {
            return true;
        }
    }
    return false;
}

int inputs_note_copy(struct task *task, size_t index, const void *data, PyObject *holder)
{
    struct task_input *input = input_at(task, index);
    if (input != NULL && input->copy == NULL && task->call->inputs[index]->size >= SMALLEST_VIEW) {
        input->copy = Py_NewRef(holder);
        input->copy_data = data;
    }
    return input != NULL ? 0 : -1;
}

static PyObject *share_on_device(struct task *task, size_t index, const struct array_layout *layout)
{
    const cc_object *object = task->call->inputs[index];
    PyObject *owner = inputs_owner(task, index);
    PyObject *array =
        owner != NULL ? array_on_device(layout, object->data, object->size, owner) : NULL;
    Py_XDECREF(owner);
    return array;
}

static PyObject *read_container(struct task *task, size_t index)
{
    const cc_object *object = task->call->inputs[index];
    PyObject *owner =
        object->device == CC_DEVICE_CUDA ? inputs_owner(task, index) : Py_NewRef(Py_None);
    PyObject *container = owner != NULL ? container_read(object, owner) : NULL;
    Py_XDECREF(owner);
    return container;
}

static PyObject *copy_on_host(struct task *task, size_t index, const struct array_layout *layout)
{
    const cc_object *object = task->call->inputs[index];
    PyObject *buffer = PyByteArray_FromStringAndSize(object->data, (Py_ssize_t)object->size);
    PyObject *array = NULL;
    if (buffer != NULL &&
        inputs_note_copy(task, index, PyByteArray_AsString(buffer), buffer) == 0) {
        array = array_on_host(layout, buffer);
    }
    Py_XDECREF(buffer);
    return array;
}

static PyObject *make_value(struct task *task, size_t index, PyObject *given_layout)
{
    const cc_object *object = task->call->inputs[index];
    const struct array_layout *layout = array_layout_of(object);
    bool on_device = object->device == CC_DEVICE_CUDA;
    bool is_copied = !on_device && object->size != 0 && object->size < SMALLEST_SNAPSHOT;
    if (layout != NULL && on_device && array_is_of(layout, "cupy")) {
        return share_on_device(task, index, layout);
    }
    if (container_is_in(object)) {
        PyObject *container = read_container(task, index);
        if (container != Py_None) {
            return container;
        }
        Py_DECREF(container);
    }
    if (layout != NULL && is_copied && array_is_of(layout, "numpy")) {
        return copy_on_host(task, index, layout);
    }
    PyObject *plain = plain_value_read(object);
    if (plain != NULL || PyErr_Occurred() != NULL) {
        return plain;
    }
    if (is_copied && object->metadata_size == 0 && given_layout == Py_None) {
        return PyBytes_FromStringAndSize(object->data, (Py_ssize_t)object->size);
    }
    return PyObject_CallFunction(helpers.read_input, "OnO", task, (Py_ssize_t)index, given_layout);
}

PyObject *inputs_read(struct task *task, size_t index, PyObject *layout)
{
    struct task_input *input = input_at(task, index);
    if (input != NULL && input->value == NULL) {
        input->value = make_value(task, index, layout);
    }
    return input != NULL ? Py_XNewRef(input->value) : NULL;
}

static bool lies_in(const void *data, size_t size, const void *whole, size_t whole_size)
{
    return whole != NULL && size <= whole_size &&
           (uintptr_t)data - (uintptr_t)whole <= whole_size - size;
}

size_t inputs_find(const struct task *task, const void *data, size_t size)
{
    const cc_call *call = task->call;
    size_t i = 0;
    while (i < call->n_inputs &&
           !lies_in(data, size, call->inputs[i]->data, call->inputs[i]->size)) {
        i++;
    }
    return i;
}

static int view(struct task *task, size_t index, const void *start, const void *data, size_t size)
{
    size_t offset = (uintptr_t)data - (uintptr_t)start;
    cc_status status;
    WITHOUT_GIL(status = cc_view(task->call, (size_t)task->output, index, offset, size));
    return task_check(task, status) == 0 ? 1 : -1;
}

int inputs_view(struct task *task, const void *data, size_t size)
{
    if (size < SMALLEST_VIEW) {
        return 0;
    }
    const cc_object *const *objects = task->call->inputs;
    size_t found = inputs_find(task, data, size);
    if (found < task->call->n_inputs) {
        return view(task, found, objects[found]->data, data, size);
    }
    for (size_t i = 0; i < count_inputs(task); i++) {
        const char *copy = task->inputs[i].copy_data;
        if (lies_in(data, size, copy, objects[i]->size)) {
            const char *original = (const char *)objects[i]->data + ((const char *)data - copy);
            bool is_unchanged;
            WITHOUT_GIL(is_unchanged = memcmp(data, original, size) == 0);
            return is_unchanged ? view(task, i, copy, data, size) : 0;
        }
    }
    return 0;
}

void inputs_forget_values(struct task *task)
{
    for (size_t i = 0; i < count_inputs(task); i++) {
        Py_CLEAR(task->inputs[i].value);
    }
}

void inputs_forget_copies(struct task *task)
{
    for (size_t i = 0; i < count_inputs(task); i++) {
        task->inputs[i].copy_data = NULL;
        Py_CLEAR(task->inputs[i].copy);
    }
}

static cc_status keep(struct task *task, size_t index, struct owner *owner)
{
    const cc_object *object = task->call->inputs[index];
    cc_status status;
    WITHOUT_GIL(status = cc_keep_input(task->call, index));
    if (status == CC_OK) {
        owner->loan = object->data;
        owner->device_size = object->device == CC_DEVICE_CUDA ? object->size : 0;
    }
    return status;
}

cc_status inputs_end(struct task *task)
{
    cc_status result = CC_OK;
    inputs_forget_values(task);
    inputs_forget_copies(task);
    for (size_t i = 0; i < count_inputs(task); i++) {
        PyObject *owner = task->inputs[i].owner;
        if (owner != NULL && Py_REFCNT(owner) > 1 && task->call->inputs[i]->size != 0) {
            cc_status status = keep(task, i, (struct owner *)owner);
            result = result != CC_OK ? result : status;
        }
        Py_XDECREF(owner);
    }
    PyMem_Free(task->inputs);
    task->inputs = NULL;
    return result;
}
