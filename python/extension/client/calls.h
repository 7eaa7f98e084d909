/* The quick way of `submit` and `map`, for calls whose programs are known and whose arguments are
 * futures and plain values. `_client/calls.py` makes the programs, and submits all other calls. */
#pragma once

#include "python/extension/common/binding.h"

int calls_register(PyObject *module);
