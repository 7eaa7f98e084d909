/* Submits the tasks of a graph that has been sorted and fused. Each is sent as soon as it has been
 * encoded, so the first ones run while the rest are still being made. */
#pragma once

#include "python/extension/client/graph/model.h"

/* `delegate` is a `_dask.submitting.Submitter`. Returns a list with a future for each wanted key.
 */
PyObject *tasks_submit(struct graph *graph, PyObject *delegate);
