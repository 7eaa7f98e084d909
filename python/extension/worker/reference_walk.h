/* Offers `find_shared_parts` to Python. _binding/compiled_worker.pyi says what it does. */
#pragma once

#include "python/extension/common/binding.h"

int reference_walk_register(PyObject *module);
