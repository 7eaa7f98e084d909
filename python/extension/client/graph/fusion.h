/* Decides which of a sorted graph's nodes are tasks. A wanted node always is one. */
#pragma once

#include "python/extension/client/graph/model.h"

/* Gives several outputs to each task whose result is read only by picks. */
void fusion_split_outputs(struct graph *graph);

/* Inlines nodes in their readers, where Dask's optimizer for arrays would and a little further:
 *
 * - A block, or a call with no inputs, joins the one task whose blocks read it.
 * - A repeatable block joins each task whose blocks read it.
 * - A task joins its only reader, if that waits for no other task. */
int fusion_fuse(struct graph *graph);
