/* A Dask graph in flat arrays. `_dask/graphs.py` takes it through these passes:
 *
 * | reading.c | Makes a node for each key that the wanted keys need |
 * | walks.c | Sorts the nodes, and removes aliases |
 * | digests.c | Gives each node the key by which the cluster may know its result |
 * | fusion.c | Decides which nodes become tasks, and which become steps of their readers |
 * | tasks.c | Submits the tasks, which encoding.c turns into programs and parameters |
 *
 * A node is an expression, as a run of tokens in postfix order. The parts of a task that Dask has
 * fused are nodes too, so a result has one digest however it is fused. Nodes and values refer to
 * each other by their indexes, since the arrays move as they grow. */
#pragma once

#include "python/extension/client/graph/blake2b.h"
#include "python/extension/common/binding.h"

#define NO_INDEX UINT32_MAX

struct bytes {
    char *data;
    size_t size, capacity;
};

struct numbers {
    uint32_t *items;
    size_t count, capacity;
};

/* What the objects of a type are to a graph. `_dask/reading.py` has the same list. */
enum kind {
    KIND_PARAMETER, /* a literal that may differ between the tasks of a program */
    KIND_CONSTANT,  /* a literal that is a part of the program, such as a function */
    KIND_FUTURE,
    KIND_COLLECTION, /* a literal of a rare type, in which a legacy graph may have keys */
    KIND_TASK,       /* This kind and those after it are Dask's nodes and references. */
    KIND_CONTAINER,
    KIND_ALIAS,
    KIND_REFERENCE,
    KIND_DATA,
    KIND_OTHER_NODE,
};

/* A literal. Each object has one, however often it occurs. */
struct value {
    PyObject *object;
    size_t form; /* This is the offset of its form in `forms`. See forms.h. */
    uint32_t form_size;
    uint32_t node;           /* A future has a node. */
    uint32_t visit, operand; /* The operand is the value's in the task of this visit. */
    uint8_t kind, traits;
};

enum token_kind {
    TOKEN_LITERAL, /* It pushes the value `index`. */
    TOKEN_INPUT,   /* It pushes the result of the node `index`. */
    TOKEN_KEYWORD, /* It pushes the value `index`, which names one of the call's last arguments. */
    TOKEN_CALL,    /* It pops `count` items, and pushes the result of the function `index`. */
};

struct token {
    uint32_t index, count;
    uint8_t kind;
    bool is_aligned; /* The reader is a block, and has only this input for the argument. */
};

enum node_kind {
    NODE_UNREAD,
    NODE_CALL,
    NODE_ALIAS,    /* Its only token is an input. */
    NODE_DATA,     /* Its only token is a literal. */
    NODE_FUTURE,   /* Its only token is a literal, which is a future. */
    NODE_KNOWN,    /* The cluster has its result, so its tokens no longer count. */
    NODE_DEFERRED, /* The client runs it. Its tokens are its inputs. */
    NODE_OUTPUT,   /* It is one output of its only input. */
};

struct node {
    PyObject *key;    /* It is NULL for a part of a task that Dask has fused. */
    PyObject *name;   /* Without a name, the node's expression counts as written in its readers. */
    PyObject *future; /* NODE_FUTURE and NODE_KNOWN have one. */
    uint32_t first_token, n_tokens;
    uint32_t origin; /* This node has the key whose options apply. */
    /* A call with `n_picked` takes item `output` of so many from its input. Where nothing else
     * reads that input, it gets `n_outputs`, and the call becomes a NODE_OUTPUT. */
    uint32_t output, n_picked, n_outputs;
    uint32_t visit;   /* Each walk has a new number, and leaves it in the nodes that it reaches. */
    uint32_t operand; /* This is the node's result in the task that is being encoded. */
    uint32_t result;  /* This is the index of its first result, once tasks.c has counted them. */
    uint8_t digest[BLAKE2B_DIGEST_SIZE];
    uint8_t kind;
    bool is_wanted;
    bool is_block;      /* It belongs to a blockwise layer. */
    bool is_repeatable; /* Each task that reads this block may compute it. */
    bool is_inlined;    /* It runs inside the tasks that read it. */
};

struct graph {
    PyObject base;
    struct node *nodes;
    size_t n_nodes, nodes_capacity;
    struct token *tokens;
    size_t n_tokens, tokens_capacity;
    struct value *values;
    size_t n_values, values_capacity;
    struct bytes forms;
    struct numbers wanted; /* Each wanted key has its node here. */
    struct numbers sorted; /* These are the nodes that are needed, each after its inputs. */
    struct numbers stack;  /* Walks use it. */
    uint32_t visit;
    size_t n_ticks;
    bool has_digests;
};

int bytes_append(struct bytes *bytes, const void *data, size_t size);
int numbers_push(struct numbers *numbers, uint32_t number);

/* Each of these adds an item, and returns its index. The graph takes references of its own. */
Py_ssize_t model_add_node(struct graph *graph, PyObject *key, PyObject *name);
Py_ssize_t model_add_value(struct graph *graph, PyObject *object, enum kind kind);

/* Copies the tokens to the end of the graph's, and makes them the node's. */
int model_set_tokens(struct graph *graph, uint32_t node, const struct token *tokens, size_t count);

/* A pass calls this for each node. Now and then it lets signal handlers and other threads run. */
int model_tick(struct graph *graph);

/* Calls a method with a tuple of arguments, which it drops. NULL leaves the exception that making
 * them has set. */
PyObject *model_call(PyObject *object, const char *method, PyObject *arguments);

/* Frees all that the graph holds, and leaves it empty. */
void model_clear(struct graph *graph);

/* Returns the number of the node's tokens that may lead to other nodes. */
static inline uint32_t model_n_live_tokens(const struct node *node)
{
    return node->kind == NODE_KNOWN ? 0 : node->n_tokens;
}

static inline struct token *model_tokens(const struct graph *graph, const struct node *node)
{
    return graph->tokens + node->first_token;
}
