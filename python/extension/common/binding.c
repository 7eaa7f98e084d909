/* Makes types, checks arguments, and turns the library's statuses into exceptions. */
#include "python/extension/common/binding.h"

int binding_truth(PyObject *result)
{
    int truth = result != NULL ? PyObject_IsTrue(result) : -1;
    Py_XDECREF(result);
    return truth;
}

int binding_to_pointer(PyObject *number, void *pointer)
{
    *(void **)pointer = PyLong_AsVoidPtr(number);
    return PyErr_Occurred() == NULL;
}

int binding_to_size(PyObject *number, void *size)
{
    *(size_t *)size = PyLong_AsSize_t(number);
    return PyErr_Occurred() == NULL;
}

PyObject *binding_create_module(PyModuleDef *definition, int (*const *parts)(PyObject *))
{
    PyObject *module = PyModule_Create(definition);
    for (; module != NULL && *parts != NULL; parts++) {
        if ((*parts)(module) != 0) {
            Py_CLEAR(module);
        }
    }
    return module;
}

PyTypeObject *binding_add_type(PyObject *module, PyType_Spec *spec)
{
    PyObject *type = PyType_FromSpec(spec);
    if (type != NULL && PyModule_AddType(module, (PyTypeObject *)type) != 0) {
        Py_CLEAR(type);
    }
    return (PyTypeObject *)type;
}

void binding_free(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF((PyObject *)type);
}

int binding_expect_arguments(const char *function, Py_ssize_t count, Py_ssize_t expected)
{
    if (count == expected) {
        return 0;
    }
    PyErr_Format(PyExc_TypeError, "%s() takes %zd arguments, not %zd", function, expected, count);
    return -1;
}

int binding_raise_object(PyObject *error)
{
    if (error != NULL) {
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
        Py_DECREF(error);
    }
    return -1;
}

int binding_raise(cc_status status, const char *text)
{
    PyObject *message = PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
    PyObject *errors = message != NULL ? PyImport_ImportModule("cudacluster.errors") : NULL;
    PyObject *error =
        errors != NULL ? PyObject_CallMethod(errors, "from_status", "iO", status, message) : NULL;
    Py_XDECREF(message);
    Py_XDECREF(errors);
    return binding_raise_object(error);
}

void *binding_allocate(size_t count, size_t item_size)
{
    void *items = PyMem_Calloc(count, item_size);
    return items != NULL ? items : PyErr_NoMemory();
}

void *binding_reserve(void *items, size_t *capacity, size_t count, size_t item_size)
{
    if (items != NULL && count <= *capacity) {
        return items;
    }
    size_t wanted = Py_MAX(count, 2 * *capacity + 16);
    void *grown =
        wanted <= PY_SSIZE_T_MAX / item_size ? PyMem_Realloc(items, wanted * item_size) : NULL;
    if (grown == NULL) {
        return PyErr_NoMemory();
    }
    *capacity = wanted;
    return grown;
}

PyObject *binding_import(const char *module, const char *name)
{
    PyObject *imported = PyImport_ImportModule(module);
    PyObject *found = imported != NULL ? PyObject_GetAttrString(imported, name) : NULL;
    Py_XDECREF(imported);
    return found;
}

/* A thread that waits for the GIL asks for it only after a whole switch interval in which it was
 * not given up. So the turns between two pauses must take longer than that. */
int binding_poll(size_t turn)
{
    enum { TURNS_BETWEEN_SIGNALS = 64, TURNS_BETWEEN_PAUSES = 32768 };
    if (turn % TURNS_BETWEEN_PAUSES == 0) {
        PyEval_RestoreThread(PyEval_SaveThread());
    }
    return turn % TURNS_BETWEEN_SIGNALS == 0 ? PyErr_CheckSignals() : 0;
}
