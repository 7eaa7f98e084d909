/* Waits for many futures, and reads the small values that have arrived with their reports. */
#pragma once

#include "python/extension/common/binding.h"

int gather_register(PyObject *module);
