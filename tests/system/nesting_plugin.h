/* The plugin of the tests of nested tasks and spare threads. Its functions have both forms, and all
 * but `slow_to_end`, `not_blocking` and `leaf` are blocking.
 *
 *   tree          Submits `width` trees of one less `depth`, and gets their results. A tree of no
 *                 depth is a leaf. Its output's metadata is a tree_result
 *   leaf          Does what a tree of no depth does, on the stream
 *   barrier       Secedes by hand, and rejoins when `width` tasks of the worker have done so
 *   keyed_pair    Submits a leaf that waits and its reader, both with keys. Then it passes
 *                 SUBMITTED_GATE, and waits for the reader
 *   hand_on       Submits a leaf, and returns its handle
 *   not_blocking  Asks for a client
 *   slow_to_end   Makes an actor whose destructor waits at DESTRUCTOR_GATE. The tear-down of this
 *                 function opens TEAR_DOWN_GATE
 */
#pragma once

#include <cudacluster/task.h>

#include <stdbool.h>
#include <stdint.h>

#define NESTING_PLUGIN "tests/nesting_plugin.so"

#define DESTRUCTOR_GATE "destructor"
#define TEAR_DOWN_GATE "tear-down"
#define LEAF_GATE "leaf"
#define SUBMITTED_GATE "submitted"

struct tree_args {
    uint32_t depth;
    uint32_t width;
    size_t size;              /* Each output has this size, or if it is zero eight bytes. */
    uint32_t n_grandchildren; /* Unless it is zero, the children have this width. */
    size_t n_padding;         /* So many bytes follow the arguments of each child. */
    char resources[8];        /* Each task needs these. */
    enum { LEAF_RETURNS, LEAF_WAITS, LEAF_FAILS, LEAF_CRASHES } leaf; /* It waits at LEAF_GATE. */
    bool has_leaves_on_stream;
    bool is_sized_later;
};

struct tree_result {
    uint64_t n_tasks;
    uint64_t most_begun;   /* So many trees had begun and not ended in one worker at once. */
    uint64_t most_running; /* So many of those were outside the library's waits at once. */
};

/* Returns the task of a tree, which points to `args`. */
#define TREE_TASK(tree) \
    ((cc_task){CC_TASK_INIT, .function = "tree", .args = (tree), .args_size = sizeof *(tree), \
               .output_size = (tree)->is_sized_later ? CC_SIZE_LATER : tree_size(tree), \
               .resources = (tree)->resources})

static inline size_t tree_size(const struct tree_args *tree)
{
    return tree->size != 0 ? tree->size : 8;
}
