/* Reads the nodes of `dask._task_spec`, starting from the wanted keys, so the rest is never seen.
 */
#include "python/extension/client/graph/reader.h"

/* The arguments of Dask's `_execute_subgraph`, which the values of its inputs follow. */
enum { FUSED_PARTS, FUSED_OUTPUT, FUSED_INPUT_KEYS, FUSED_INPUTS };

struct call {
    PyObject *function, *arguments, *keywords;
};

static int read_reference(struct reader *reader, PyObject *key, const struct scope *scope)
{
    PyObject *local = scope == NULL ? NULL : scope->parts != NULL ? scope->parts : scope->bindings;
    PyObject *found = local != NULL ? PyDict_GetItemWithError(local, key) : NULL;
    if (found == NULL) {
        return PyErr_Occurred() != NULL ? -1 : reader_read_key(reader, key, false);
    }
    if (local == scope->bindings) {
        return blocks_read_binding(reader, found, scope->block);
    }
    struct token token = {.kind = TOKEN_INPUT, .index = (uint32_t)PyLong_AsSsize_t(found)};
    return reader_push(reader, token);
}

/* NOLINTBEGIN(misc-no-recursion): Python's recursion limit bounds the depth. */

static int read_arguments(struct reader *reader, PyObject *tuple, const struct scope *scope)
{
    Py_ssize_t count = PyTuple_Size(tuple);
    for (Py_ssize_t i = 0; i < count; i++) {
        if (reading_read(reader, PyTuple_GetItem(tuple, i), scope, NULL) != 0) {
            return -1;
        }
    }
    return 0;
}

static int read_plain_call(struct reader *reader, const struct call *call,
                           const struct scope *scope)
{
    int status = read_arguments(reader, call->arguments, scope);
    Py_ssize_t count = PyTuple_Size(call->arguments);
    PyObject *name, *value;
    for (Py_ssize_t at = 0; status == 0 && PyDict_Next(call->keywords, &at, &name, &value);) {
        Py_INCREF(value);
        status = reading_read(reader, value, scope, NULL);
        Py_DECREF(value);
        count++;
    }
    for (Py_ssize_t at = 0; status == 0 && PyDict_Next(call->keywords, &at, &name, &value);) {
        status = reader_read_literal(reader, name, TOKEN_KEYWORD);
        count++;
    }
    return status != 0 ? -1 : reader_push_call(reader, call->function, count);
}

/* The call's only keyword is a function that takes a tuple of the arguments. */
static int read_container(struct reader *reader, const struct call *call, const struct scope *scope)
{
    Py_ssize_t at = 0;
    PyObject *name, *constructor;
    if (PyDict_Size(call->keywords) != 1 ||
        !PyDict_Next(call->keywords, &at, &name, &constructor)) {
        return read_plain_call(reader, call, scope);
    }
    bool is_list = constructor == (PyObject *)&PyList_Type;
    PyObject *make = is_list ? reader->make_list : reader->make_tuple;
    Py_INCREF(constructor);
    int status = read_arguments(reader, call->arguments, scope);
    status = status == 0 ? reader_push_call(reader, make, PyTuple_Size(call->arguments)) : -1;
    if (status == 0 && !is_list && constructor != (PyObject *)&PyTuple_Type) {
        status = reader_push_call(reader, constructor, 1);
    }
    Py_DECREF(constructor);
    return status;
}

static int read_part(struct reader *reader, uint32_t part, PyObject *object,
                     const struct scope *scope)
{
    size_t start = reader->n_tokens;
    if (reading_read(reader, object, scope, reader->graph->nodes[part].name) != 0) {
        return -1;
    }
    return reader_end_node(reader, part, start);
}

static Py_ssize_t add_part_as(struct reader *reader, PyObject *parts, PyObject *key, PyObject *name)
{
    Py_ssize_t part = key != NULL ? reader_add_part(reader, name) : -1;
    PyObject *number = part >= 0 ? PyLong_FromSsize_t(part) : NULL;
    int status = number != NULL ? PyDict_SetItem(parts, key, number) : -1;
    Py_XDECREF(number);
    return status != 0 ? -1 : part;
}

/* `rows` has a key, a name and a node of Dask's for each part. */
static int read_parts(struct reader *reader, PyObject *rows, const struct scope *inner)
{
    uint32_t first = (uint32_t)reader->graph->n_nodes;
    Py_ssize_t count = PyList_Size(rows);
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *row = PyList_GetItem(rows, i);
        if (add_part_as(reader, inner->parts, PyTuple_GetItem(row, 0), PyTuple_GetItem(row, 1)) <
            0) {
            return -1;
        }
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *object = PyTuple_GetItem(PyList_GetItem(rows, i), 2);
        if (object == NULL || read_part(reader, first + (uint32_t)i, object, inner) != 0) {
            return -1;
        }
    }
    return count < 0 ? -1 : 0;
}

static int read_fused_inputs(struct reader *reader, PyObject *arguments, const struct scope *outer,
                             PyObject *parts)
{
    PyObject *keys = PyTuple_GetItem(arguments, FUSED_INPUT_KEYS);
    for (Py_ssize_t i = FUSED_INPUTS; i < PyTuple_Size(arguments); i++) {
        PyObject *key = PySequence_GetItem(keys, i - FUSED_INPUTS);
        Py_ssize_t part = add_part_as(reader, parts, key, NULL);
        Py_XDECREF(key);
        if (part < 0 ||
            read_part(reader, (uint32_t)part, PyTuple_GetItem(arguments, i), outer) != 0) {
            return -1;
        }
    }
    return 0;
}

static bool is_fused(const struct reader *reader, const struct call *call)
{
    return call->function == reader->execute_subgraph &&
           PyTuple_Size(call->arguments) >= FUSED_INPUTS &&
           PyDict_CheckExact(PyTuple_GetItem(call->arguments, FUSED_PARTS));
}

static int read_fused(struct reader *reader, PyObject *arguments, const struct scope *outer,
                      PyObject *name)
{
    PyObject *rows = PyObject_CallMethod(reader->source, "name_parts", "(OO)", arguments,
                                         name != NULL ? name : Py_None);
    struct scope inner = {.parts = rows != NULL ? PyDict_New() : NULL};
    int status = -1;
    if (inner.parts != NULL && read_fused_inputs(reader, arguments, outer, inner.parts) == 0 &&
        read_parts(reader, rows, &inner) == 0) {
        status = read_reference(reader, PyTuple_GetItem(arguments, FUSED_OUTPUT), &inner);
    }
    Py_XDECREF(rows);
    Py_XDECREF(inner.parts);
    return status;
}

/* A pick becomes a node of its own, so that it can stand for an output wherever it is written. */
static int read_pick(struct reader *reader, const struct call *call, const struct scope *scope)
{
    size_t start = reader->n_tokens;
    if (read_plain_call(reader, call, scope) != 0) {
        return -1;
    }
    if (PyTuple_Size(call->arguments) != 3 || reader->n_tokens - start != 4 ||
        reader->tokens[start].kind != TOKEN_INPUT) {
        return 0;
    }
    Py_ssize_t output = PyNumber_AsSsize_t(PyTuple_GetItem(call->arguments, 1), NULL);
    Py_ssize_t count =
        output >= 0 ? PyNumber_AsSsize_t(PyTuple_GetItem(call->arguments, 2), NULL) : -1;
    if (output < 0 || output >= count || count > INT32_MAX) {
        return PyErr_Occurred() != NULL ? -1 : 0;
    }
    Py_ssize_t part = reader_add_part(reader, NULL);
    if (part < 0 || reader_end_node(reader, (uint32_t)part, start) != 0) {
        return -1;
    }
    reader->graph->nodes[part].output = (uint32_t)output;
    reader->graph->nodes[part].n_picked = (uint32_t)count;
    return reader_push(reader, (struct token){.kind = TOKEN_INPUT, .index = (uint32_t)part});
}

static int read_call(struct reader *reader, const struct call *call, int kind,
                     const struct scope *scope, PyObject *name)
{
    if (!PyTuple_Check(call->arguments) || !PyDict_Check(call->keywords)) {
        PyErr_SetString(PyExc_TypeError,
                        "a task needs a tuple of arguments and a dict of keywords");
        return -1;
    }
    if (kind == KIND_CONTAINER || call->function == reader->identity_cast) {
        return read_container(reader, call, scope);
    }
    if (is_fused(reader, call)) {
        return read_fused(reader, call->arguments, scope, name);
    }
    return call->function == reader->pick ? read_pick(reader, call, scope)
                                          : read_plain_call(reader, call, scope);
}

static int read_task(struct reader *reader, PyObject *task, int kind, const struct scope *scope,
                     PyObject *name)
{
    if (Py_EnterRecursiveCall(" in a Dask graph") != 0) {
        return -1;
    }
    struct call call = {.function = PyObject_GetAttr(task, reader->names.func)};
    call.arguments = call.function != NULL ? PyObject_GetAttr(task, reader->names.args) : NULL;
    call.keywords = call.arguments != NULL ? PyObject_GetAttr(task, reader->names.kwargs) : NULL;
    int status = call.keywords != NULL ? read_call(reader, &call, kind, scope, name) : -1;
    Py_XDECREF(call.function);
    Py_XDECREF(call.arguments);
    Py_XDECREF(call.keywords);
    Py_LeaveRecursiveCall();
    return status;
}

int reading_read(struct reader *reader, PyObject *object, const struct scope *scope, PyObject *name)
{
    int kind = reader_kind_of(reader, object);
    PyObject *inside = NULL;
    int status = -1;
    if (kind == KIND_TASK || kind == KIND_CONTAINER) {
        status = read_task(reader, object, kind, scope, name);
    } else if (kind == KIND_ALIAS || kind == KIND_REFERENCE) {
        inside =
            PyObject_GetAttr(object, kind == KIND_ALIAS ? reader->names.target : reader->names.key);
        status = inside != NULL ? read_reference(reader, inside, scope) : -1;
    } else if (kind == KIND_DATA) {
        inside = PyObject_GetAttr(object, reader->names.value);
        status = inside != NULL ? reader_read_literal(reader, inside, TOKEN_LITERAL) : -1;
    } else if (kind == KIND_OTHER_NODE) {
        inside = PyObject_CallMethod(reader->source, "as_task", "(O)", object);
        status = inside != NULL ? read_task(reader, inside, KIND_TASK, scope, NULL) : -1;
    } else if (kind >= 0) {
        status = reader_read_literal(reader, object, TOKEN_LITERAL);
    }
    Py_XDECREF(inside);
    return status;
}

/* NOLINTEND(misc-no-recursion) */

/* The key of a fused task is an alias of one of its parts, which becomes the task. */
static void promote_output(struct graph *graph, uint32_t index)
{
    const struct node *whole = &graph->nodes[index];
    struct node *part = &graph->nodes[index];
    for (size_t n_left = graph->n_nodes; part->kind == NODE_ALIAS && n_left != 0; n_left--) {
        part = &graph->nodes[model_tokens(graph, part)->index];
        if (part->key != NULL) {
            return;
        }
    }
    if (part != whole && (part->kind == NODE_CALL || part->kind == NODE_DATA)) {
        part->key = Py_NewRef(whole->key);
        part->name = part->name != NULL ? part->name : Py_NewRef(whole->key);
        part->is_inlined = false;
        part->is_block = whole->is_block;
        part->is_repeatable = whole->is_repeatable;
    }
}

static int read_deferred(struct reader *reader, uint32_t index, PyObject *needs)
{
    for (Py_ssize_t i = 0; i < PyList_Size(needs); i++) {
        if (reader_read_key(reader, PyList_GetItem(needs, i), false) != 0) {
            return -1;
        }
    }
    if (PyErr_Occurred() != NULL || reader_end_node(reader, index, 0) != 0) {
        return -1;
    }
    reader->graph->nodes[index].kind = NODE_DEFERRED;
    return 0;
}

/* Pushes no token for a key that the graph lacks. */
static int read_definition(struct reader *reader, uint32_t index)
{
    PyObject *key = reader->graph->nodes[index].key;
    PyObject *definition = Py_XNewRef(PyDict_GetItemWithError(reader->definitions, key));
    if (definition == NULL) {
        PyObject *layer = PyErr_Occurred() == NULL ? blocks_find_layer(reader, key) : NULL;
        return layer != NULL ? blocks_read(reader, layer, index) : -(PyErr_Occurred() != NULL);
    }
    int status = reader_kind_of(reader, definition);
    if (status >= 0) {
        status = status >= KIND_TASK ? reading_read(reader, definition, NULL, key)
                                     : legacy_read(reader, definition);
    }
    Py_DECREF(definition);
    /* Dask writes a future of `distributed` as an alias of its own key. */
    if (reader->n_tokens == 1 && reader->tokens->kind == TOKEN_INPUT &&
        reader->tokens->index == index) {
        reader->n_tokens = 0;
    }
    return status;
}

static int read_node(struct reader *reader, uint32_t index, PyObject *missing)
{
    PyObject *key = reader->graph->nodes[index].key;
    reader->origin = index;
    PyObject *needs =
        PyDict_Size(reader->deferred) != 0 ? PyDict_GetItem(reader->deferred, key) : NULL;
    if (needs != NULL) {
        return read_deferred(reader, index, needs);
    }
    if (read_definition(reader, index) != 0) {
        return -1;
    }
    if (reader->n_tokens == 0) {
        return PyList_Append(missing, key);
    }
    if (reader_end_node(reader, index, 0) != 0) {
        return -1;
    }
    promote_output(reader->graph, index);
    return 0;
}

static int read_all(struct reader *reader, PyObject *keys, PyObject *missing)
{
    struct graph *graph = reader->graph;
    for (Py_ssize_t i = 0; i < PyList_Size(keys); i++) {
        Py_ssize_t node = reader_find_node(reader, PyList_GetItem(keys, i));
        if (node < 0 || numbers_push(&graph->wanted, (uint32_t)node) != 0) {
            return -1;
        }
    }
    for (uint32_t i = 0; i < graph->n_nodes; i++) {
        if (graph->nodes[i].kind == NODE_UNREAD &&
            (model_tick(graph) != 0 || read_node(reader, i, missing) != 0)) {
            return -1;
        }
    }
    return 0;
}

PyObject *reading_read_graph(struct graph *graph, PyObject *source, PyObject *keys)
{
    struct reader reader = {.graph = graph, .source = source};
    enum { ATTRIBUTE, DICT_ATTRIBUTE, NAME, NEW_DICT };
    const struct {
        PyObject **member;
        const char *text;
        int kind;
    } members[] = {
        {&reader.definitions, "definitions", DICT_ATTRIBUTE},
        {&reader.layers, "layers", DICT_ATTRIBUTE},
        {&reader.kinds, "kinds", DICT_ATTRIBUTE},
        {&reader.deferred, "deferred", DICT_ATTRIBUTE},
        {&reader.execute_subgraph, "execute_subgraph", ATTRIBUTE},
        {&reader.identity_cast, "identity_cast", ATTRIBUTE},
        {&reader.pick, "pick", ATTRIBUTE},
        {&reader.make_list, "make_list", ATTRIBUTE},
        {&reader.make_tuple, "make_tuple", ATTRIBUTE},
        {&reader.names.func, "func", NAME},
        {&reader.names.args, "args", NAME},
        {&reader.names.kwargs, "kwargs", NAME},
        {&reader.names.key, "key", NAME},
        {&reader.names.target, "target", NAME},
        {&reader.names.value, "value", NAME},
        {&reader.node_by_key, NULL, NEW_DICT},
        {&reader.value_by_address, NULL, NEW_DICT},
    };
    const size_t n_members = sizeof members / sizeof *members;
    for (size_t i = 0; i < n_members && PyErr_Occurred() == NULL; i++) {
        int kind = members[i].kind;
        PyObject *made = kind == NEW_DICT ? PyDict_New()
                         : kind == NAME   ? PyUnicode_InternFromString(members[i].text)
                                          : PyObject_GetAttrString(source, members[i].text);
        if (made != NULL && kind == DICT_ATTRIBUTE && !PyDict_Check(made)) {
            PyErr_Format(PyExc_TypeError, "the %s of a graph must be a dict", members[i].text);
        }
        *members[i].member = made;
    }
    PyObject *missing = PyErr_Occurred() == NULL ? PyList_New(0) : NULL;
    if (missing != NULL && read_all(&reader, keys, missing) != 0) {
        Py_CLEAR(missing);
    }
    for (size_t i = 0; i < n_members; i++) {
        Py_XDECREF(*members[i].member);
    }
    PyMem_Free(reader.tokens);
    return missing;
}
