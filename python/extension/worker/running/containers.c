/* Converts containers to and from metadata. The two helpers of _worker/containers.py are caches, so
 * a form that has been seen before runs no Python code. */
#include "python/extension/worker/running/containers.h"

#define TAG_START "\223py"
#define TAG_ENDS "DTL"

struct member {
    PyObject *name;
    struct array_layout layout;
    size_t offset;
    size_t size;
};

static int read_member(PyObject *members, size_t index, struct member *member)
{
    const char *layout = NULL;
    Py_ssize_t length = 0;
    Py_ssize_t offset = 0;
    Py_ssize_t size = 0;
    PyObject *fields = PyTuple_GetItem(members, (Py_ssize_t)index);
    if (fields == NULL ||
        !PyArg_ParseTuple(fields, "Oy#nn", &member->name, &layout, &length, &offset, &size)) {
        return -1;
    }
    memcpy(&member->layout, layout, Py_MIN((size_t)length, sizeof member->layout));
    member->offset = (size_t)offset;
    member->size = (size_t)size;
    return 0;
}

/* Puts the array's name and layout in `form`. Returns 0 if the array cannot be a member. */
static int add_member(struct container *container, PyObject *form, PyObject *name, PyObject *value)
{
    struct array array;
    if (array_describe(value, &array) != 0) {
        return -1;
    }
    if (array.form != ARRAY_CONTIGUOUS ||
        (container->count != 0 && array.on_device != container->on_device)) {
        return 0;
    }
    container->on_device = array.on_device;
    PyObject *layout = PyBytes_FromStringAndSize((const char *)&array.layout,
                                                 (Py_ssize_t)array_layout_size(&array.layout));
    if (layout == NULL) {
        return -1;
    }
    Py_ssize_t index = (Py_ssize_t)container->count++;
    container->pieces[index] = (struct piece){array.data, array.size};
    PyTuple_SetItem(form, 1 + 2 * index, Py_NewRef(name));
    PyTuple_SetItem(form, 2 + 2 * index, layout);
    return 1;
}

static bool repeats_earlier(PyObject *values, Py_ssize_t index)
{
    Py_ssize_t first = 0;
    while (PyList_GetItem(values, first) != PyList_GetItem(values, index)) {
        first++;
    }
    return first != index;
}

/* `keys` is NULL unless the container is a dict. */
static int add_members(struct container *container, PyObject *form, PyObject *keys,
                       PyObject *values)
{
    int outcome = 1;
    for (Py_ssize_t i = 0; outcome == 1 && i < PyList_Size(values); i++) {
        PyObject *name = keys != NULL ? PyList_GetItem(keys, i) : Py_None;
        bool is_refused =
            (keys != NULL && !PyUnicode_CheckExact(name)) || repeats_earlier(values, i);
        outcome = is_refused ? 0 : add_member(container, form, name, PyList_GetItem(values, i));
    }
    return outcome;
}

static int place_members(struct container *container, PyObject *form)
{
    PyObject *placed = PyObject_Call(helpers.describe_container, form, NULL);
    const char *metadata = NULL;
    Py_ssize_t size = 0;
    PyObject *members = NULL;
    int outcome = placed == NULL ? -1 : placed != Py_None;
    if (outcome == 1 && !PyArg_ParseTuple(placed, "y#O", &metadata, &size, &members)) {
        outcome = -1;
    }
    if (outcome == 1) {
        container->metadata_size = Py_MIN((size_t)size, sizeof container->metadata);
        memcpy(container->metadata, metadata, container->metadata_size);
    }
    for (size_t i = 0; outcome == 1 && i < container->count; i++) {
        struct member member = {0};
        outcome = read_member(members, i, &member) == 0 ? 1 : -1;
        container->pieces[i].offset = member.offset;
    }
    Py_XDECREF(placed);
    return outcome;
}

int container_describe(PyObject *value, struct container *container)
{
    bool is_dict = PyDict_CheckExact(value);
    if ((!is_dict && !PyTuple_CheckExact(value) && !PyList_CheckExact(value)) ||
        PyObject_Size(value) > CONTAINER_MAX_MEMBERS) {
        return 0;
    }
    container->count = 0;
    PyObject *values = is_dict ? PyDict_Values(value) : PySequence_List(value);
    PyObject *keys = is_dict && values != NULL ? PyDict_Keys(value) : NULL;
    Py_ssize_t count = PyErr_Occurred() == NULL ? PyList_Size(values) : -1;
    PyObject *form = count >= 0 ? PyTuple_New(1 + 2 * count) : NULL;
    int outcome = form != NULL ? count != 0 && count <= CONTAINER_MAX_MEMBERS : -1;
    if (outcome == 1) {
        PyTuple_SetItem(form, 0, Py_NewRef((PyObject *)Py_TYPE(value)));
        outcome = add_members(container, form, keys, values);
    }
    outcome = outcome == 1 ? place_members(container, form) : outcome;
    container->arrays = outcome == 1 ? Py_NewRef(values) : NULL;
    Py_XDECREF(form);
    Py_XDECREF(keys);
    Py_XDECREF(values);
    return outcome;
}

bool container_is_in(const cc_object *object)
{
    const char *metadata = object->metadata;
    size_t length = strlen(TAG_START);
    return object->metadata_size > length && memcmp(metadata, TAG_START, length) == 0 &&
           metadata[length] != '\0' && strchr(TAG_ENDS, metadata[length]) != NULL;
}

static PyObject *make_array(const struct member *member, const cc_object *object, PyObject *owner)
{
    if (member->size > object->size || member->offset > object->size - member->size) {
        return PyErr_Format(PyExc_ValueError, "an input is smaller than its metadata says");
    }
    char *data = (char *)object->data + member->offset;
    if (object->device == CC_DEVICE_CUDA) {
        return array_on_device(&member->layout, data, member->size, owner);
    }
    PyObject *copy = PyByteArray_FromStringAndSize(data, (Py_ssize_t)member->size);
    PyObject *array = copy != NULL ? array_on_host(&member->layout, copy) : NULL;
    Py_XDECREF(copy);
    return array;
}

/* Adds an array, which may be NULL, to a dict or a list, and drops it. */
static int add_array(PyObject *items, PyObject *name, PyObject *array)
{
    if (array == NULL) {
        return -1;
    }
    int status =
        PyDict_CheckExact(items) ? PyDict_SetItem(items, name, array) : PyList_Append(items, array);
    Py_DECREF(array);
    return status;
}

static PyObject *make_container(PyObject *form, const cc_object *object, PyObject *owner)
{
    PyTypeObject *kind = NULL;
    PyObject *members = NULL;
    if (!PyArg_ParseTuple(form, "OO!", &kind, &PyTuple_Type, &members)) {
        return NULL;
    }
    PyObject *items = kind == &PyDict_Type ? PyDict_New() : PyList_New(0);
    for (size_t i = 0; items != NULL && i < (size_t)PyTuple_Size(members); i++) {
        struct member member;
        if (read_member(members, i, &member) != 0 ||
            add_array(items, member.name, make_array(&member, object, owner)) != 0) {
            Py_CLEAR(items);
        }
    }
    PyObject *made =
        items != NULL && kind == &PyTuple_Type ? PyList_AsTuple(items) : Py_XNewRef(items);
    Py_XDECREF(items);
    return made;
}

PyObject *container_read(const cc_object *object, PyObject *owner)
{
    PyObject *form = PyObject_CallFunction(helpers.read_container, "y#s", object->metadata,
                                           (Py_ssize_t)object->metadata_size,
                                           object->device == CC_DEVICE_CUDA ? "cupy" : "numpy");
    if (form == NULL || form == Py_None) {
        return form;
    }
    PyObject *made = make_container(form, object, owner);
    Py_DECREF(form);
    return made;
}
