/* Python's objects that own a block of the allocator, and CuPy's allocator, which makes them. */
#pragma once

#include "python/extension/common/binding.h"

/* Adds the type Loan to the module. Returns -1 with an exception if it fails. */
int loans_add_type(PyObject *module);

/* Returns a Loan of the size in the first argument, for the stream whose handle is the second. With
 * None, the memory may be used on any stream. */
PyObject *loans_borrow(PyObject *module, PyObject *const *args, Py_ssize_t n_args);

/* Returns a function for cupy.cuda.set_allocator(). _worker/memory/native.py has the arguments. */
PyObject *loans_make_cupy_allocator(PyObject *module, PyObject *parts);
