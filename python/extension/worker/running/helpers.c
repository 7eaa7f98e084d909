/* Keeps the Python objects that the code in this folder calls. */
#include "python/extension/worker/running/helpers.h"

struct helpers helpers;
struct names names;

struct entry {
    const char *name;
    PyObject **object;
};

int helpers_load(PyObject *source)
{
#define HELPER_ENTRY(name) {#name, &helpers.name},
#define NAME_ENTRY(name) {#name, &names.name},
    static const struct entry attributes[] = {HELPERS(HELPER_ENTRY)};
    static const struct entry texts[] = {NAMES(NAME_ENTRY)};
    for (size_t i = 0; i < sizeof attributes / sizeof *attributes; i++) {
        *attributes[i].object = PyObject_GetAttrString(source, attributes[i].name);
        if (*attributes[i].object == NULL) {
            return -1;
        }
    }
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        *texts[i].object = PyUnicode_InternFromString(texts[i].name);
        if (*texts[i].object == NULL) {
            return -1;
        }
    }
    return 0;
}

PyObject *helpers_find_loaded(PyObject *module, PyObject *name)
{
    PyObject *loaded = PyDict_GetItem(PyImport_GetModuleDict(), module);
    PyObject *found = loaded != NULL ? PyObject_GetAttr(loaded, name) : NULL;
    if (found == NULL) {
        PyErr_Clear(); /* Another thread may be importing the module. */
    }
    return found;
}

PyObject *helpers_find_hook(PyObject *name)
{
    PyObject *hook = PyDict_GetItem(helpers.hooks, name);
    return hook != NULL && PyObject_IsTrue(hook) != 0 ? hook : NULL;
}

PyObject *helpers_take_exception(void)
{
    PyObject *type = NULL;
    PyObject *error = NULL;
    PyObject *traceback = NULL;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback != NULL) {
        PyException_SetTraceback(error, traceback);
    }
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return error;
}

void helpers_restore_exception(PyObject *error)
{
    PyErr_Restore(Py_NewRef((PyObject *)Py_TYPE(error)), error, PyException_GetTraceback(error));
}

PyObject *helpers_resolve(PyObject *result)
{
    if (result == NULL || (PyObject *)Py_TYPE(result) != helpers.coroutine_type) {
        return result;
    }
    PyObject *resolved = CALL(helpers.resolve, result);
    Py_DECREF(result);
    return resolved;
}
