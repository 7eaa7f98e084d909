#pragma once

#include "python/extension/common/binding.h"

/* Adds the module `memory`, which _worker/memory/native.py describes, to the worker's. Returns -1
 * with an exception if it fails. */
int memory_module_add(PyObject *parent);
