/* A program's *signature* is its code, followed by the forms of its constants.
 * `_dask/programs.py` describes the code, and makes the program from it. */
#include "python/extension/client/graph/encoding.h"

#include "python/extension/client/graph/forms.h"

#include <endian.h>

enum operand_kind { OPERAND_CONSTANT, OPERAND_INPUT, OPERAND_PARAMETER, OPERAND_RESULT };
enum { OPERAND_KIND_BITS = 2 };
enum { CODE_SIZE, CODE_N_INPUTS, CODE_N_PARAMETERS, CODE_SPREADS, CODE_OUTPUT, CODE_STEPS };
enum { ENCODED_PREFIX, ENCODED_INPUTS, ENCODED_ONLY_PACKS };

/* Larger parameters are left to Python, which stores their large parts once for all tasks. */
enum { MAX_PLAIN_SIZE = 8192 };
/* A cache starts again at this size, since a graph may have other values in each of its tasks. */
enum { MAX_CACHED = 4096 };

int encoding_start(struct encoder *encoder, struct graph *graph, PyObject *delegate)
{
    encoder->graph = graph;
    encoder->delegate = delegate;
    encoder->describe = PyObject_GetAttrString(delegate, "describe");
    encoder->programs = encoder->describe != NULL ? PyDict_New() : NULL;
    encoder->arguments = encoder->programs != NULL ? PyDict_New() : NULL;
    return encoder->arguments != NULL ? 0 : -1;
}

void encoding_end(struct encoder *encoder)
{
    Py_XDECREF(encoder->describe);
    Py_XDECREF(encoder->programs);
    Py_XDECREF(encoder->arguments);
    Py_XDECREF(encoder->further_inputs);
    PyMem_Free(encoder->code.items);
    PyMem_Free(encoder->operands.items);
    PyMem_Free(encoder->constants.items);
    PyMem_Free(encoder->parameters.items);
    PyMem_Free(encoder->signature.data);
    PyMem_Free(encoder->bytes.data);
}

static uint32_t operand_of(enum operand_kind kind, size_t index)
{
    return (uint32_t)(index << OPERAND_KIND_BITS | kind);
}

/* An object has one register however often it occurs. A number or a text has one each time, since
 * two that happen to be one object must not make another program. */
static int push_value(struct encoder *encoder, const struct token *token)
{
    struct graph *graph = encoder->graph;
    if (forms_make(graph, token->index, encoder->describe) != 0) {
        return -1;
    }
    struct value *value = &graph->values[token->index];
    bool is_keyword = token->kind == TOKEN_KEYWORD;
    bool is_constant = is_keyword || value->kind == KIND_CONSTANT;
    bool has_identity = !is_keyword && (value->traits & (FORM_OPAQUE | FORM_MUTABLE)) != 0;
    if (has_identity && value->visit == graph->visit) {
        return numbers_push(&encoder->operands, value->operand);
    }
    struct numbers *list = is_constant ? &encoder->constants : &encoder->parameters;
    uint32_t operand = operand_of(is_constant ? OPERAND_CONSTANT : OPERAND_PARAMETER, list->count);
    if (has_identity) {
        value->visit = graph->visit;
        value->operand = operand;
    }
    return numbers_push(list, token->index) != 0 ? -1 : numbers_push(&encoder->operands, operand);
}

/* Moves the operands of a call, whose function is on top, to the code, and pushes its result. */
static int add_step(struct encoder *encoder, uint32_t count, uint32_t n_keywords, size_t step)
{
    struct numbers *operands = &encoder->operands;
    operands->count -= count + 1;
    int status =
        numbers_push(&encoder->code, count) != 0 ? -1 : numbers_push(&encoder->code, n_keywords);
    for (uint32_t i = 0; status == 0 && i <= count; i++) {
        status = numbers_push(&encoder->code, operands->items[operands->count + i]);
    }
    return status != 0 ? -1 : numbers_push(operands, operand_of(OPERAND_RESULT, step));
}

static int add_part(struct encoder *encoder, struct node *part, size_t *n_steps)
{
    struct graph *graph = encoder->graph;
    uint32_t n_keywords = 0;
    for (uint32_t i = 0; i < part->n_tokens; i++) {
        const struct token *token = model_tokens(graph, part) + i;
        int status = token->kind == TOKEN_INPUT
                         ? numbers_push(&encoder->operands, graph->nodes[token->index].operand)
                         : push_value(encoder, token);
        if (status == 0 && token->kind == TOKEN_CALL) {
            status = add_step(encoder, token->count, n_keywords, (*n_steps)++);
        }
        if (status != 0) {
            return -1;
        }
        n_keywords = token->kind == TOKEN_KEYWORD ? n_keywords + 1 : 0;
    }
    part->operand = encoder->operands.items[--encoder->operands.count];
    return 0;
}

static int make_code(struct encoder *encoder, const struct task_nodes *task)
{
    struct graph *graph = encoder->graph;
    graph->visit++;
    encoder->code.count = encoder->constants.count = encoder->parameters.count = 0;
    for (size_t i = 0; i < task->inputs.count; i++) {
        graph->nodes[task->inputs.items[i]].operand = operand_of(OPERAND_INPUT, i);
    }
    for (int i = 0; i < CODE_STEPS; i++) {
        if (numbers_push(&encoder->code, 0) != 0) {
            return -1;
        }
    }
    size_t n_steps = 0;
    for (size_t i = 0; i < task->parts.count; i++) {
        if (add_part(encoder, &graph->nodes[task->parts.items[i]], &n_steps) != 0) {
            return -1;
        }
    }
    const struct node *root = &graph->nodes[task->parts.items[task->parts.count - 1]];
    uint32_t *code = encoder->code.items;
    code[CODE_SIZE] = (uint32_t)encoder->code.count;
    code[CODE_N_INPUTS] = (uint32_t)task->inputs.count;
    code[CODE_N_PARAMETERS] = (uint32_t)encoder->parameters.count;
    code[CODE_SPREADS] = root->n_outputs != 0;
    code[CODE_OUTPUT] = root->operand;
    return 0;
}

static PyObject *objects_of(const struct graph *graph, const struct numbers *values)
{
    PyObject *tuple = PyTuple_New((Py_ssize_t)values->count);
    for (size_t i = 0; tuple != NULL && i < values->count; i++) {
        PyTuple_SetItem(tuple, (Py_ssize_t)i, Py_NewRef(graph->values[values->items[i]].object));
    }
    return tuple;
}

static PyObject *take_signature(const struct encoder *encoder)
{
    return PyBytes_FromStringAndSize(encoder->signature.data, (Py_ssize_t)encoder->signature.size);
}

/* Stores a new reference, which may be NULL, and returns it. */
static PyObject *remember(PyObject *cache, PyObject *key, PyObject *made)
{
    if (made != NULL && PyDict_Size(cache) >= MAX_CACHED) {
        PyDict_Clear(cache);
    }
    if (made != NULL && PyDict_SetItem(cache, key, made) != 0) {
        Py_CLEAR(made);
    }
    return made;
}

static PyObject *find_program(struct encoder *encoder)
{
    struct bytes *text = &encoder->signature;
    text->size = 0;
    int status = bytes_append(text, encoder->code.items, encoder->code.count * sizeof(uint32_t));
    for (size_t i = 0; status == 0 && i < encoder->constants.count; i++) {
        status = forms_append(text, encoder->graph, encoder->constants.items[i]);
    }
    PyObject *signature = status == 0 ? take_signature(encoder) : NULL;
    if (signature == NULL) {
        return NULL;
    }
    PyObject *program = Py_XNewRef(PyDict_GetItem(encoder->programs, signature));
    if (program == NULL) {
        program =
            remember(encoder->programs, signature,
                     model_call(encoder->delegate, "encode_program",
                                Py_BuildValue("(ON)", signature,
                                              objects_of(encoder->graph, &encoder->constants))));
    }
    Py_DECREF(signature);
    return program;
}

/* Starts the task again from a tuple of bytes and further inputs. */
static int begin_with(struct encoder *encoder, PyObject *encoded)
{
    PyObject *inputs = encoded != NULL ? PyTuple_GetItem(encoded, ENCODED_INPUTS) : NULL;
    char *data;
    Py_ssize_t size;
    if (inputs == NULL ||
        PyBytes_AsStringAndSize(PyTuple_GetItem(encoded, ENCODED_PREFIX), &data, &size) != 0) {
        return -1;
    }
    PyObject *old = encoder->further_inputs;
    encoder->further_inputs = Py_NewRef(inputs);
    Py_XDECREF(old);
    encoder->bytes.size = 0;
    return bytes_append(&encoder->bytes, data, (size_t)size);
}

static PyObject *encode_in_python(struct encoder *encoder, PyObject *program, PyObject *key)
{
    PyObject *constants = objects_of(encoder->graph, &encoder->constants);
    PyObject *parameters =
        constants != NULL ? objects_of(encoder->graph, &encoder->parameters) : NULL;
    return model_call(encoder->delegate, "encode_task",
                      Py_BuildValue("(ONNO)", program, constants, parameters, key));
}

static int append_numbers(struct bytes *out, const struct numbers *numbers)
{
    return bytes_append(out, numbers->items, numbers->count * sizeof *numbers->items);
}

/* The outcome is remembered by which objects the values are, since they may share parts. */
static int add_objects(struct encoder *encoder, PyObject *program)
{
    if (append_numbers(&encoder->signature, &encoder->constants) != 0 ||
        append_numbers(&encoder->signature, &encoder->parameters) != 0) {
        return -1;
    }
    PyObject *identities = take_signature(encoder);
    if (identities == NULL) {
        return -1;
    }
    PyObject *encoded = Py_XNewRef(PyDict_GetItem(encoder->arguments, identities));
    if (encoded == NULL) {
        encoded =
            remember(encoder->arguments, identities, encode_in_python(encoder, program, Py_None));
    }
    int status = begin_with(encoder, encoded);
    Py_DECREF(identities);
    Py_XDECREF(encoded);
    return status;
}

static int add_parameters(struct encoder *encoder, PyObject *program)
{
    const struct numbers *parameters = &encoder->parameters;
    unsigned traits = 0;
    size_t size = 0;
    for (size_t i = 0; i < parameters->count; i++) {
        const struct value *value = &encoder->graph->values[parameters->items[i]];
        traits = forms_combine(traits, value->traits);
        size += value->form_size;
    }
    if (!forms_are_pickles(traits) || size > MAX_PLAIN_SIZE) {
        return add_objects(encoder, program);
    }
    int status = begin_with(encoder, program);
    if (status != 0 || parameters->count == 0) {
        return status;
    }
    struct bytes *out = &encoder->bytes;
    status = forms_begin_pickle(out, traits) != 0 ? -1 : bytes_append(out, "(", 1);
    for (size_t i = 0; status == 0 && i < parameters->count; i++) {
        status = forms_append(out, encoder->graph, parameters->items[i]);
    }
    return status != 0 ? -1 : bytes_append(out, "t.", 2);
}

static int add_key(struct encoder *encoder, PyObject *program, PyObject *key)
{
    struct bytes *out = &encoder->bytes;
    size_t start = out->size;
    int traits =
        forms_begin_pickle(out, 0) != 0 ? -1 : forms_append_key(out, key, encoder->describe);
    uint32_t size = htole32((uint32_t)(out->size + 1 - start));
    if (traits < 0 || bytes_append(out, ".", 1) != 0 ||
        bytes_append(out, &size, sizeof size) != 0 || bytes_append(out, "K", 1) != 0) {
        return -1;
    }
    if (traits == 0 && out->size <= CC_MAX_ARGS_SIZE) {
        return 0;
    }
    PyObject *encoded = encode_in_python(encoder, program, key);
    int status = begin_with(encoder, encoded);
    Py_XDECREF(encoded);
    return status;
}

int encoding_encode(struct encoder *encoder, const struct task_nodes *task)
{
    PyObject *program = make_code(encoder, task) == 0 ? find_program(encoder) : NULL;
    if (program == NULL) {
        return -1;
    }
    const struct node *root = &encoder->graph->nodes[task->parts.items[task->parts.count - 1]];
    int status = add_parameters(encoder, program) != 0 ? -1 : add_key(encoder, program, root->key);
    encoder->only_packs = status == 0 && PyTuple_GetItem(program, ENCODED_ONLY_PACKS) == Py_True;
    Py_DECREF(program);
    return status;
}
