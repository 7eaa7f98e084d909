#pragma once

#include "python/extension/common/binding.h"

/* Adds the module `kernels`, which _kernels/native.py describes, to the worker's. Returns -1 with
 * an exception if it fails. */
int kernels_module_add(PyObject *parent);
