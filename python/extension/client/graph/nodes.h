/* The type `Nodes`, through which Python runs the passes of model.h. */
#pragma once

#include "python/extension/common/binding.h"

int nodes_register(PyObject *module);
