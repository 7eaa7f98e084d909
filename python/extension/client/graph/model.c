/* Grows and frees the arrays of a graph. */
#include "python/extension/client/graph/model.h"

enum { TICKS_BETWEEN_PAUSES = 4096 };

/* An operand of a program has two bits for its kind beside an index. */
static const size_t MAX_ITEMS = UINT32_MAX / 4;

static void *reserve(void *items, size_t *capacity, size_t count, size_t item_size)
{
    if (count > MAX_ITEMS) {
        PyErr_SetString(PyExc_MemoryError, "the graph is too large");
        return NULL;
    }
    return binding_reserve(items, capacity, count, item_size);
}

int bytes_append(struct bytes *bytes, const void *data, size_t size)
{
    if (bytes->size + size >= bytes->capacity) {
        char *grown = binding_reserve(bytes->data, &bytes->capacity, bytes->size + size + 1, 1);
        if (grown == NULL) {
            return -1;
        }
        bytes->data = grown;
    }
    if (size != 0) {
        memcpy(bytes->data + bytes->size, data, size);
    }
    bytes->size += size;
    return 0;
}

int numbers_push(struct numbers *numbers, uint32_t number)
{
    if (numbers->count == numbers->capacity) {
        uint32_t *grown =
            reserve(numbers->items, &numbers->capacity, numbers->count + 1, sizeof *grown);
        if (grown == NULL) {
            return -1;
        }
        numbers->items = grown;
    }
    numbers->items[numbers->count++] = number;
    return 0;
}

Py_ssize_t model_add_node(struct graph *graph, PyObject *key, PyObject *name)
{
    struct node *nodes =
        reserve(graph->nodes, &graph->nodes_capacity, graph->n_nodes + 1, sizeof *nodes);
    if (nodes == NULL) {
        return -1;
    }
    graph->nodes = nodes;
    nodes[graph->n_nodes] = (struct node){
        .key = Py_XNewRef(key),
        .name = Py_XNewRef(name),
        .origin = (uint32_t)graph->n_nodes,
        .is_inlined = key == NULL,
    };
    return (Py_ssize_t)graph->n_nodes++;
}

Py_ssize_t model_add_value(struct graph *graph, PyObject *object, enum kind kind)
{
    struct value *values =
        reserve(graph->values, &graph->values_capacity, graph->n_values + 1, sizeof *values);
    if (values == NULL) {
        return -1;
    }
    graph->values = values;
    values[graph->n_values] =
        (struct value){.object = Py_NewRef(object), .node = NO_INDEX, .kind = (uint8_t)kind};
    return (Py_ssize_t)graph->n_values++;
}

int model_set_tokens(struct graph *graph, uint32_t node, const struct token *tokens, size_t count)
{
    struct token *all =
        reserve(graph->tokens, &graph->tokens_capacity, graph->n_tokens + count, sizeof *all);
    if (all == NULL) {
        return -1;
    }
    graph->tokens = all;
    if (count != 0) {
        memcpy(all + graph->n_tokens, tokens, count * sizeof *all);
    }
    graph->nodes[node].first_token = (uint32_t)graph->n_tokens;
    graph->nodes[node].n_tokens = (uint32_t)count;
    graph->n_tokens += count;
    return 0;
}

int model_tick(struct graph *graph)
{
    if (++graph->n_ticks % TICKS_BETWEEN_PAUSES != 0) {
        return 0;
    }
    PyEval_RestoreThread(PyEval_SaveThread());
    return PyErr_CheckSignals();
}

PyObject *model_call(PyObject *object, const char *method, PyObject *arguments)
{
    PyObject *function = arguments != NULL ? PyObject_GetAttrString(object, method) : NULL;
    PyObject *result = function != NULL ? PyObject_CallObject(function, arguments) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(arguments);
    return result;
}

void model_clear(struct graph *graph)
{
    struct graph old = *graph; /* Dropping an object may run any code. */
    memset((char *)graph + sizeof graph->base, 0, sizeof *graph - sizeof graph->base);
    for (size_t i = 0; i < old.n_nodes; i++) {
        Py_XDECREF(old.nodes[i].key);
        Py_XDECREF(old.nodes[i].name);
        Py_XDECREF(old.nodes[i].future);
    }
    for (size_t i = 0; i < old.n_values; i++) {
        Py_DECREF(old.values[i].object);
    }
    PyMem_Free(old.nodes);
    PyMem_Free(old.tokens);
    PyMem_Free(old.values);
    PyMem_Free(old.forms.data);
    PyMem_Free(old.wanted.items);
    PyMem_Free(old.sorted.items);
    PyMem_Free(old.stack.items);
}
