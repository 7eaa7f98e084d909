/* Runs a Python worker: the library's worker, with one function that runs tasks of Python. */
#pragma once

#include "python/extension/worker/running/helpers.h"

int serving_register(PyObject *module);
