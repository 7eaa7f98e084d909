/* Writes forms: containers and slices here, and their plain items by common/pickle.c. */
#include "python/extension/client/graph/forms.h"

#include "python/extension/common/pickle.h"

enum {
    MAX_DEPTH = 6,
    MAX_ITEMS = 64,
    MAX_TEXT_SIZE = 255,
    MAX_FORM_SIZE = 1024, /* Past this size, containers are no longer entered. */
};

enum { OP_DIGEST = 0xff }; /* Pickle has no such opcode. */

#define STORE_SLICE_TYPE "cbuiltins\nslice\nq\0010"
#define BEGIN_SLICE "h\001("
#define END_SLICE "tR"
#define ELLIPSIS "cbuiltins\nEllipsis\n"
#define PROTOCOL "\x80\x05"
#define APPEND_TEXT(out, text) bytes_append(out, text, sizeof(text) - 1)

struct writer {
    struct bytes *out;
    size_t start;
    PyObject *describe;
    unsigned traits;
    bool is_key;
};

static int write_object(struct writer *writer, PyObject *object, int depth);

unsigned forms_combine(unsigned first, unsigned second)
{
    return first | second | ((first & second & FORM_MUTABLE) != 0 ? FORM_MUTABLES : 0U);
}

bool forms_are_pickles(unsigned traits)
{
    return (traits & (FORM_OPAQUE | FORM_MUTABLES)) == 0;
}

static int write_opcode(struct writer *writer, uint8_t opcode)
{
    return bytes_append(writer->out, &opcode, 1);
}

static int write_digest(struct writer *writer, PyObject *object)
{
    PyObject *digest = CALL(writer->describe, object);
    char *data;
    Py_ssize_t size;
    int status = digest != NULL ? PyBytes_AsStringAndSize(digest, &data, &size) : -1;
    if (status == 0) {
        const uint8_t head[] = {OP_DIGEST, (uint8_t)Py_MIN(size, MAX_TEXT_SIZE)};
        status = bytes_append(writer->out, head, sizeof head) != 0
                     ? -1
                     : bytes_append(writer->out, data, head[1]);
    }
    Py_XDECREF(digest);
    writer->traits |= FORM_OPAQUE;
    return status;
}

/* In a key, an object that stands for an integer counts as that. */
static int write_leaf(struct writer *writer, PyObject *object)
{
    bool is_index = writer->is_key && !PyBool_Check(object) && PyIndex_Check(object);
    PyObject *value = is_index ? PyNumber_Index(object) : Py_NewRef(object);
    if (value == NULL) {
        return -1;
    }
    char opcodes[2 + MAX_TEXT_SIZE];
    size_t size = pickle_write(value, opcodes, sizeof opcodes);
    Py_DECREF(value);
    return size != 0 ? bytes_append(writer->out, opcodes, size) : write_digest(writer, object);
}

/* NOLINTBEGIN(misc-no-recursion): MAX_DEPTH bounds the depth. */

static int write_slice(struct writer *writer, PyObject *slice, int depth)
{
    static const char *const texts[] = {"start", "stop", "step"};
    static PyObject *names[3];
    writer->traits |= FORM_SLICE;
    int status = APPEND_TEXT(writer->out, BEGIN_SLICE);
    for (int i = 0; status == 0 && i < 3; i++) {
        names[i] = names[i] != NULL ? names[i] : PyUnicode_InternFromString(texts[i]);
        PyObject *part = names[i] != NULL ? PyObject_GetAttr(slice, names[i]) : NULL;
        status = part != NULL ? write_object(writer, part, depth + 1) : -1;
        Py_XDECREF(part);
    }
    return status != 0 ? -1 : APPEND_TEXT(writer->out, END_SLICE);
}

static int write_items(struct writer *writer, PyObject *tuple, int depth)
{
    Py_ssize_t count = PyTuple_Size(tuple);
    for (Py_ssize_t i = 0; i < count; i++) {
        if (write_object(writer, PyTuple_GetItem(tuple, i), depth + 1) != 0) {
            return -1;
        }
    }
    return 0;
}

/* It writes from a copy, since `describe` may run code that changes the container. */
static int write_mutable(struct writer *writer, PyObject *object, int depth)
{
    writer->traits = forms_combine(writer->traits, FORM_MUTABLE);
    if (PyList_CheckExact(object)) {
        PyObject *items = PyList_AsTuple(object);
        int status = items != NULL ? write_items(writer, items, depth) : -1;
        Py_XDECREF(items);
        return status != 0 ? -1 : write_opcode(writer, OP_LIST);
    }
    PyObject *pairs = PyDict_Items(object);
    int status = pairs != NULL ? 0 : -1;
    for (Py_ssize_t i = 0; status == 0 && i < PyList_Size(pairs); i++) {
        status = write_items(writer, PyList_GetItem(pairs, i), depth);
    }
    Py_XDECREF(pairs);
    return status != 0 ? -1 : write_opcode(writer, OP_DICT);
}

static int write_container(struct writer *writer, PyObject *object, int depth)
{
    if (depth >= MAX_DEPTH || PyObject_Size(object) > MAX_ITEMS ||
        writer->out->size - writer->start > MAX_FORM_SIZE) {
        return write_digest(writer, object);
    }
    if (write_opcode(writer, OP_MARK) != 0) {
        return -1;
    }
    if (!PyTuple_CheckExact(object)) {
        return write_mutable(writer, object, depth);
    }
    return write_items(writer, object, depth) != 0 ? -1 : write_opcode(writer, OP_TUPLE);
}

static int write_object(struct writer *writer, PyObject *object, int depth)
{
    if (PyTuple_CheckExact(object) || PyList_CheckExact(object) || PyDict_CheckExact(object)) {
        return write_container(writer, object, depth);
    }
    if (PySlice_Check(object) && depth < MAX_DEPTH) {
        return write_slice(writer, object, depth);
    }
    return object == Py_Ellipsis ? APPEND_TEXT(writer->out, ELLIPSIS) : write_leaf(writer, object);
}

/* NOLINTEND(misc-no-recursion) */

int forms_make(struct graph *graph, uint32_t value, PyObject *describe)
{
    if (graph->values[value].form_size != 0) {
        return 0;
    }
    struct writer writer = {.out = &graph->forms, .start = graph->forms.size, .describe = describe};
    if (write_object(&writer, graph->values[value].object, 0) != 0) {
        return -1;
    }
    graph->values[value].form = writer.start;
    graph->values[value].form_size = (uint32_t)(graph->forms.size - writer.start);
    graph->values[value].traits = (uint8_t)writer.traits;
    return 0;
}

int forms_append(struct bytes *out, const struct graph *graph, uint32_t value)
{
    const struct value *made = &graph->values[value];
    return bytes_append(out, graph->forms.data + made->form, made->form_size);
}

int forms_append_key(struct bytes *out, PyObject *key, PyObject *describe)
{
    struct writer writer = {.out = out, .start = out->size, .describe = describe, .is_key = true};
    return write_object(&writer, key, 0) != 0 ? -1 : (int)writer.traits;
}

int forms_begin_pickle(struct bytes *out, unsigned traits)
{
    return (traits & FORM_SLICE) != 0 ? APPEND_TEXT(out, PROTOCOL STORE_SLICE_TYPE)
                                      : APPEND_TEXT(out, PROTOCOL);
}
