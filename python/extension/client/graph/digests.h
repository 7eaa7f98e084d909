/* A node's digest covers its name, its expression and the digests of its inputs. The name tells
 * apart two nodes with equal calls, which may draw random numbers. */
#pragma once

#include "python/extension/client/graph/model.h"

/* Gives a digest to each sorted node that has a name.
 *
 * `describe` returns the digest of an object, and is asked anew for each. `workers` is the bytes
 * that stand for the workers on which the tasks must run, or a function that returns them for a
 * key. `nonce` is bytes that no other graph has. */
int digests_make(struct graph *graph, PyObject *describe, PyObject *workers, PyObject *nonce);

/* Returns the keys that the cluster may know, as bytes: each is a digest in hex, and a NUL. */
PyObject *digests_list(const struct graph *graph);

/* `found` is a dict of futures by their positions in that list. They take the place of their nodes,
 * and the graph is sorted again, without all that led only to those. */
int digests_substitute(struct graph *graph, PyObject *found);
