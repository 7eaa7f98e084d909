/* Helpers for Python's stable ABI.
 *
 * Throughout this module the caller holds the GIL. A function that returns an int or a pointer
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

/* Creates a type and adds it to the module. The type is never freed. */
PyTypeObject *binding_add_type(PyObject *module, PyType_Spec *spec);

/* Frees an instance of such a type or of a subclass, at the end of its deallocator. */
void binding_free(PyObject *self);

int binding_expect_arguments(const char *function, Py_ssize_t count, Py_ssize_t expected);

/* Raises the exception of a status, with the library's last message. It always returns -1. */
int binding_raise(cc_status status);

/* Raises an exception object and drops it. NULL leaves the exception that making it has set. */
int binding_raise_object(PyObject *error);

/* Works like realloc() on an array, which grows to hold at least `count` items. */
void *binding_reserve(void *items, size_t *capacity, size_t count, size_t item_size);

/* Returns a new reference to an attribute of a module, which it imports. */
PyObject *binding_import(const char *module, const char *name);

/* A long loop calls this with the number of its turn, from 1. Now and then it lets other threads
 * and the handlers of signals run. */
int binding_poll(size_t turn);
