/* The functions of a pluggable allocator of PyTorch's. */
#pragma once

#include "python/extension/common/binding.h"

/* Returns a new dict of the functions' addresses, by name. */
PyObject *torch_hooks_list(PyObject *module, PyObject *none);

/* Returns how many bytes PyTorch holds on the worker's GPU, and the most that it has held. If the
 * argument is true, the peak starts anew first. */
PyObject *torch_hooks_usage(PyObject *module, PyObject *resets_peak);
