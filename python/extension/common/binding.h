/* Helpers for Python's stable ABI.
 *
 * Throughout both modules the caller holds the GIL. A function that returns an int or a pointer
 * returns -1 or NULL when it has set an exception. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <cudacluster/cudacluster.h>

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* Casts a function of any calling convention for a table of methods. */
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))

#define CALL(function, ...) PyObject_CallFunctionObjArgs((function), __VA_ARGS__, NULL)

/* Runs a statement that may wait, and lets other threads have the GIL meanwhile. */
#define WITHOUT_GIL(statement) \
    do { \
        PyThreadState *saved_state = PyEval_SaveThread(); \
        statement; \
        PyEval_RestoreThread(saved_state); \
    } while (0)

/* Drops the result of a call that was made for its effect. */
static inline int discard(PyObject *result)
{
    Py_XDECREF(result);
    return result != NULL ? 0 : -1;
}

/* Drops the result of a call, and returns whether it is true. */
int binding_truth(PyObject *result);

/* These are converters for the format "O&", so they return zero if they fail. */
int binding_to_pointer(PyObject *number, void *pointer);
int binding_to_size(PyObject *number, void *size);

/* Creates a module, and has each function up to a NULL add its part. */
PyObject *binding_create_module(PyModuleDef *definition, int (*const *parts)(PyObject *));

/* Creates a type and adds it to the module. The type is never freed. */
PyTypeObject *binding_add_type(PyObject *module, PyType_Spec *spec);

/* Frees an instance of such a type or of a subclass, at the end of its deallocator. */
void binding_free(PyObject *self);

int binding_expect_arguments(const char *function, Py_ssize_t count, Py_ssize_t expected);

/* Raises the exception of a status. It always returns -1. */
int binding_raise(cc_status status, const char *text);

/* Raises an exception object and drops it. NULL leaves the exception that making it has set. */
int binding_raise_object(PyObject *error);

/* Works like PyMem_Calloc(), but sets an exception. */
void *binding_allocate(size_t count, size_t item_size);

/* Works like realloc() on an array, which grows to hold at least `count` items. */
void *binding_reserve(void *items, size_t *capacity, size_t count, size_t item_size);

/* Returns a new reference to an attribute of a module, which it imports. */
PyObject *binding_import(const char *module, const char *name);

/* A long loop calls this with the number of its turn, from 1. Now and then it lets other threads
 * and the handlers of signals run. */
int binding_poll(size_t turn);
