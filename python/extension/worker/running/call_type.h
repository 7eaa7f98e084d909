/* The Python type `Call`, whose objects are a `struct task`. _binding/compiled_worker.pyi lists its
 * members, and _worker/running_call.py extends it. */
#pragma once

#include "python/extension/worker/running/task.h"

int call_type_register(PyObject *module);

/* Whether objects of this class are tasks. */
bool call_type_is_base_of(PyObject *kind);
