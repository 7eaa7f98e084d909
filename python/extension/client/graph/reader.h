/* The state of reading a graph, and the steps that reading.c, legacy.c and blocks.c share.
 *
 * Each function that is named `read` pushes the tokens of one expression. */
#pragma once

#include "python/extension/client/graph/model.h"

/* The attributes that are read from Dask's objects. */
struct reader_names {
    PyObject *func, *args, *kwargs, *key, *target, *value;
};

struct reader {
    struct graph *graph;
    PyObject *source; /* This is a `_dask.reading.Source`. The next members are its attributes. */
    PyObject *definitions, *layers, *kinds, *deferred;
    PyObject *execute_subgraph, *identity_cast, *pick, *make_list, *make_tuple;
    struct reader_names names;
    PyObject *node_by_key, *value_by_address;
    struct token *tokens; /* These belong to the nodes that are being read, the innermost last. */
    size_t n_tokens, tokens_capacity;
    uint32_t origin; /* This node has the key that is being read. */
};

/* Says what the references in an expression mean. Any that it lacks are keys of the graph. */
struct scope {
    PyObject *parts;    /* This dict has the nodes of a fused task, by their keys. */
    PyObject *bindings; /* This dict has the arguments of a blockwise layer, by their names. */
    PyObject *block;    /* This is the key of the block to which the bindings apply. */
};

/* Returns an `enum kind`. */
int reader_kind_of(struct reader *reader, PyObject *object);

int reader_read_literal(struct reader *reader, PyObject *object, enum token_kind kind);
int reader_read_key(struct reader *reader, PyObject *key, bool is_aligned);

/* Ends a call, whose arguments and keywords have been read. */
int reader_push_call(struct reader *reader, PyObject *function, Py_ssize_t count);

/* Moves the tokens from `start` on to the node, and sets its kind by them. */
int reader_end_node(struct reader *reader, uint32_t node, size_t start);

/* Adds a node without a key, which belongs to the key that is being read. */
Py_ssize_t reader_add_part(struct reader *reader, PyObject *name);

/* Returns the node of a key, which is added if it is new. */
Py_ssize_t reader_find_node(struct reader *reader, PyObject *key);

int reader_push(struct reader *reader, struct token token);

/* Reads a node of Dask's, or an argument of one. `scope` and `name`, the node's, may be NULL. */
int reading_read(struct reader *reader, PyObject *object, const struct scope *scope,
                 PyObject *name);

/* Reads what a graph of tuples has for a key, or an argument in that. */
int legacy_read(struct reader *reader, PyObject *object);

/* Returns the borrowed layer that has a block with this key. NULL without an exception is none. */
PyObject *blocks_find_layer(struct reader *reader, PyObject *key);

/* Reads the block of a layer that a node stands for. */
int blocks_read(struct reader *reader, PyObject *layer, uint32_t node);

/* Reads an argument of a block. */
int blocks_read_binding(struct reader *reader, PyObject *binding, PyObject *block);

/* Makes the nodes for a list of wanted keys. Returns a list of the keys that `source` lacks. */
PyObject *reading_read_graph(struct graph *graph, PyObject *source, PyObject *keys);
