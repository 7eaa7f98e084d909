/* Depth-first walks over a graph's nodes. None of them recurses, since a chain has any length. */
#pragma once

#include "python/extension/client/graph/model.h"

/* The nodes of one task. */
struct task_nodes {
    struct numbers parts;  /* These run in the task, each after its inputs, so its own is last. */
    struct numbers inputs; /* Each of these is there once, in the order of the arguments. */
};

/* Fills `sorted` with the nodes that the wanted ones need, one branch at a time. Afterwards no
 * token of theirs, and no wanted key, leads to an alias. A cycle is a RuntimeError. */
int walks_sort(struct graph *graph);

/* Finds the nodes of the task that makes a node's result, in a graph that has been sorted. */
int walks_gather(struct graph *graph, uint32_t root, struct task_nodes *task);

void walks_free(struct task_nodes *task);
