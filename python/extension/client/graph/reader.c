/* Turns literals, keys and calls into tokens, and runs of tokens into nodes. */
#include "python/extension/client/graph/reader.h"

#include "python/extension/client/future.h"

int reader_kind_of(struct reader *reader, PyObject *object)
{
    PyObject *type = (PyObject *)Py_TYPE(object);
    PyObject *known = PyDict_GetItemWithError(reader->kinds, type);
    if (known != NULL) {
        return (int)PyLong_AsLong(known);
    }
    PyObject *found = PyErr_Occurred() == NULL ? PyObject_GetItem(reader->kinds, type) : NULL;
    int kind = found != NULL ? (int)PyLong_AsLong(found) : -1;
    Py_XDECREF(found);
    return kind;
}

int reader_push(struct reader *reader, struct token token)
{
    if (reader->n_tokens == reader->tokens_capacity) {
        struct token *grown = binding_reserve(reader->tokens, &reader->tokens_capacity,
                                              reader->n_tokens + 1, sizeof *grown);
        if (grown == NULL) {
            return -1;
        }
        reader->tokens = grown;
    }
    reader->tokens[reader->n_tokens++] = token;
    return 0;
}

/* Stores an index in a dict and returns it. An index of -1 is passed on. */
static Py_ssize_t remember(PyObject *dict, PyObject *key, Py_ssize_t index)
{
    PyObject *number = index >= 0 ? PyLong_FromSsize_t(index) : NULL;
    int status = number != NULL ? PyDict_SetItem(dict, key, number) : -1;
    Py_XDECREF(number);
    return status != 0 ? -1 : index;
}

static Py_ssize_t find_value(struct reader *reader, PyObject *object)
{
    PyObject *address = PyLong_FromSize_t((uintptr_t)object / sizeof(PyObject));
    if (address == NULL) {
        return -1;
    }
    Py_ssize_t index = -1;
    PyObject *known = PyDict_GetItem(reader->value_by_address, address);
    int kind = known == NULL ? reader_kind_of(reader, object) : -1;
    if (known != NULL) {
        index = PyLong_AsSsize_t(known);
    } else if (kind >= 0) {
        index = remember(reader->value_by_address, address,
                         model_add_value(reader->graph, object, (enum kind)kind));
    }
    Py_DECREF(address);
    return index;
}

Py_ssize_t reader_find_node(struct reader *reader, PyObject *key)
{
    PyObject *known = PyDict_GetItemWithError(reader->node_by_key, key);
    if (known != NULL) {
        return PyLong_AsSsize_t(known);
    }
    if (PyErr_Occurred() != NULL) {
        return -1;
    }
    return remember(reader->node_by_key, key, model_add_node(reader->graph, key, key));
}

Py_ssize_t reader_add_part(struct reader *reader, PyObject *name)
{
    Py_ssize_t index = model_add_node(reader->graph, NULL, name);
    if (index >= 0) {
        reader->graph->nodes[index].origin = reader->origin;
    }
    return index;
}

/* The layout of a native function's result travels with the future, which is then a parameter. */
static int read_future(struct reader *reader, uint32_t value)
{
    struct graph *graph = reader->graph;
    if (graph->values[value].node == NO_INDEX) {
        Py_ssize_t index = reader_add_part(reader, NULL);
        struct token token = {.kind = TOKEN_LITERAL, .index = value};
        if (index < 0 || model_set_tokens(graph, (uint32_t)index, &token, 1) != 0) {
            return -1;
        }
        struct node *node = &graph->nodes[index];
        node->kind = NODE_FUTURE;
        node->future = Py_NewRef(graph->values[value].object);
        PyObject *layout = ((struct future *)node->future)->layout;
        node->is_inlined = layout != NULL && layout != Py_None;
        graph->values[value].node = (uint32_t)index;
    }
    return reader_push(reader,
                       (struct token){.kind = TOKEN_INPUT, .index = graph->values[value].node});
}

int reader_read_literal(struct reader *reader, PyObject *object, enum token_kind kind)
{
    Py_ssize_t value = find_value(reader, object);
    if (value < 0) {
        return -1;
    }
    if (kind == TOKEN_LITERAL && reader->graph->values[value].kind == KIND_FUTURE) {
        return read_future(reader, (uint32_t)value);
    }
    return reader_push(reader, (struct token){.kind = (uint8_t)kind, .index = (uint32_t)value});
}

int reader_read_key(struct reader *reader, PyObject *key, bool is_aligned)
{
    Py_ssize_t node = reader_find_node(reader, key);
    struct token token = {.kind = TOKEN_INPUT, .index = (uint32_t)node, .is_aligned = is_aligned};
    return node < 0 ? -1 : reader_push(reader, token);
}

int reader_push_call(struct reader *reader, PyObject *function, Py_ssize_t count)
{
    if (reader_read_literal(reader, function, TOKEN_CALL) != 0) {
        return -1;
    }
    reader->tokens[reader->n_tokens - 1].count = (uint32_t)count;
    return 0;
}

int reader_end_node(struct reader *reader, uint32_t node, size_t start)
{
    static const uint8_t kind_by_last_token[] = {
        [TOKEN_LITERAL] = NODE_DATA,
        [TOKEN_INPUT] = NODE_ALIAS,
        [TOKEN_CALL] = NODE_CALL,
    };
    size_t count = reader->n_tokens - start;
    reader->n_tokens = start;
    if (count == 0) {
        return 0;
    }
    reader->graph->nodes[node].kind = kind_by_last_token[reader->tokens[start + count - 1].kind];
    return model_set_tokens(reader->graph, node, reader->tokens + start, count);
}
