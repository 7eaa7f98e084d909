/* Turns the nodes of a task into the arguments that `_serialization/task_arguments.py` describes.
 *
 * Python encodes each distinct program once. Parameters and keys of builtin types are pickled here,
 * and any others by Python, once for each set of objects. */
#pragma once

#include "python/extension/client/graph/walks.h"

struct encoder {
    struct graph *graph;
    PyObject *delegate; /* This is a `_dask.submitting.Submitter`. */
    PyObject *describe;
    PyObject *programs;  /* This dict has each `_dask.programs.Encoded` by its signature. */
    PyObject *arguments; /* This dict has what Python has made of parameters. */
    struct numbers code, operands, constants, parameters;
    struct bytes signature;

    /* These describe the task that was last encoded. */
    struct bytes bytes;
    PyObject *further_inputs; /* The task takes this list of futures after its own inputs. */
    bool only_packs;          /* The task only passes its inputs on, in containers. */
};

/* The other members must be zero. The encoder borrows the graph and the delegate. */
int encoding_start(struct encoder *encoder, struct graph *graph, PyObject *delegate);
void encoding_end(struct encoder *encoder);

int encoding_encode(struct encoder *encoder, const struct task_nodes *task);
