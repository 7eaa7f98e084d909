/* Tells plain values from others, and lays their pickles out in objects. */
#include "python/extension/worker/running/plain_values.h"

#include "python/extension/worker/running/arrays.h"

#include <endian.h>

#define PLAIN "\223pyP"
#define INLINE "\223pyI"
#define FRAMED "\223pyF"

enum {
    TAG_SIZE = 4,
    PREFIX_SIZE = 2 * TAG_SIZE,
    FRAME_OFFSET = 256,
    STACK_GLOBAL = 0x93, /* A pickle without this opcode names no class or function. */
    PROTOCOL = 5,
    /* Python looks at larger values, which may be better off live. */
    MAX_BYTES = 32 << 10,
    BYTES_PER_PART = 64,
    MAX_DEPTH = 8
};

/* The bytes of a FRAMED object begin with this, if its only frame is its pickle. */
struct frame_table {
    uint64_t n_frames;
    uint64_t n_buffers;
    uint64_t offset;
    uint64_t size;
};

/* Pickles of protocol 2 and later begin with this. Ours may have another byte before it. */
#define PICKLE_START '\200'

/* These pickles have eight bytes of a number between their start and a full stop. */
#define INTEGER_START "\200\5\212\10"
#define FLOAT_START "\200\5G"

struct walk {
    size_t size;
    enum plain_kind kind;
};

static int visit(struct walk *walk, PyObject *value, int depth);

/* The walk is recursive, down to MAX_DEPTH. */
/* NOLINTBEGIN(misc-no-recursion) */
static int visit_items(struct walk *walk, PyObject *container, int depth)
{
    PyObject *iterator = PyObject_GetIter(container);
    if (iterator == NULL) {
        return -1;
    }
    int status = 0;
    PyObject *item = NULL;
    while (status == 0 && walk->kind != PLAIN_NOT && (item = PyIter_Next(iterator)) != NULL) {
        status = visit(walk, item, depth);
        Py_DECREF(item);
    }
    Py_DECREF(iterator);
    return PyErr_Occurred() != NULL ? -1 : 0;
}

static int visit_dict(struct walk *walk, PyObject *dict, int depth)
{
    Py_ssize_t position = 0;
    PyObject *key = NULL;
    PyObject *value = NULL;
    while (walk->kind != PLAIN_NOT && PyDict_Next(dict, &position, &key, &value)) {
        if (visit(walk, key, depth) != 0 || visit(walk, value, depth) != 0) {
            return -1;
        }
    }
    return 0;
}

/* A read-only array would be unpickled as one, and its readers may write. */
static int visit_other(struct walk *walk, PyObject *value)
{
    struct array array;
    if (array_is_number(value)) {
        return 0;
    }
    if (array_describe(value, &array) != 0) {
        return -1;
    }
    bool is_plain = array.form != ARRAY_OTHER && !array.on_device && !array.is_read_only;
    walk->kind = is_plain ? PLAIN_WITH_ARRAYS : PLAIN_NOT;
    walk->size += is_plain ? array.size : 0;
    return 0;
}

static int visit(struct walk *walk, PyObject *value, int depth)
{
    int status = 0;
    walk->size += BYTES_PER_PART;
    if (depth > MAX_DEPTH || walk->kind == PLAIN_NOT) {
        walk->kind = PLAIN_NOT;
    } else if (PyUnicode_CheckExact(value) || PyBytes_CheckExact(value)) {
        walk->size += (size_t)PyObject_Size(value);
    } else if (PyTuple_CheckExact(value) || PyList_CheckExact(value) ||
               PyAnySet_CheckExact(value)) {
        status = visit_items(walk, value, depth + 1);
    } else if (PyDict_CheckExact(value)) {
        status = visit_dict(walk, value, depth + 1);
    } else if (value != Py_None && !PyLong_CheckExact(value) && !PyFloat_CheckExact(value) &&
               !PyBool_Check(value) && !PyComplex_CheckExact(value)) {
        status = visit_other(walk, value);
    }
    walk->kind = walk->size <= MAX_BYTES ? walk->kind : PLAIN_NOT;
    return status;
}
/* NOLINTEND(misc-no-recursion) */

int plain_value_classify(PyObject *value, enum plain_kind *kind)
{
    struct walk walk = {.kind = PLAIN_BUILTIN};
    int status = visit(&walk, value, 0);
    *kind = walk.kind;
    return status;
}

static char *allocate(struct task *task, size_t size)
{
    cc_status status;
    WITHOUT_GIL(status = cc_allocate_on_host(task->call, (size_t)task->output, size));
    return task_check(task, status) == 0 ? task->call->outputs[task->output]->data : NULL;
}

int plain_bytes_store(struct task *task, const void *data, size_t size)
{
    if (size == 0) {
        return 0;
    }
    char *target = allocate(task, size);
    if (target == NULL) {
        return -1;
    }
    memcpy(target, data, size);
    return 0;
}

static int store_pickle(struct task *task, const char *pickle, size_t size)
{
    char metadata[CC_MAX_METADATA_SIZE];
    size_t n_extra = size;
    if (size <= sizeof metadata - PREFIX_SIZE) {
        memcpy(metadata, PLAIN INLINE,
               PREFIX_SIZE); /* NOLINT(bugprone-not-null-terminated-result) */
        memcpy(metadata + PREFIX_SIZE, pickle, size);
    } else {
        uint64_t total = FRAME_OFFSET + size;
        char *target = allocate(task, total);
        if (target == NULL) {
            return -1;
        }
        const struct frame_table table = {.n_frames = 1, .offset = FRAME_OFFSET, .size = size};
        memset(target, 0, FRAME_OFFSET);
        memcpy(target, &table, sizeof table);
        memcpy(target + FRAME_OFFSET, pickle, size);
        memcpy(metadata, PLAIN FRAMED,
               PREFIX_SIZE); /* NOLINT(bugprone-not-null-terminated-result) */
        memcpy(metadata + PREFIX_SIZE, &total, sizeof total);
        n_extra = sizeof total;
    }
    return task_check(
        task, cc_set_metadata(task->call, (size_t)task->output, metadata, PREFIX_SIZE + n_extra));
}

static int store_inline(struct task *task, const char *start, const uint64_t *bits)
{
    char metadata[32];
    size_t size = (size_t)(stpcpy(stpcpy(metadata, INLINE), start) - metadata);
    if (bits != NULL) {
        memcpy(metadata + size, bits, sizeof *bits);
        size += sizeof *bits;
    }
    metadata[size++] = '.';
    return task_check(task, cc_set_metadata(task->call, (size_t)task->output, metadata, size));
}

/* Returns 1 if the value is none of those that the client, too, reads without pickle. */
static int store_scalar(struct task *task, PyObject *value)
{
    uint64_t bits = 0;
    if (PyLong_CheckExact(value)) {
        int overflows = 0;
        bits = htole64((uint64_t)PyLong_AsLongLongAndOverflow(value, &overflows));
        return overflows == 0 ? store_inline(task, INTEGER_START, &bits) : 1;
    }
    if (PyFloat_CheckExact(value)) {
        memcpy(&bits, &(double){PyFloat_AsDouble(value)}, sizeof bits);
        bits = htobe64(bits);
        return store_inline(task, FLOAT_START, &bits);
    }
    if (PyBool_Check(value)) {
        return store_inline(task, value == Py_True ? "\200\5\210" : "\200\5\211", NULL);
    }
    return value == Py_None ? store_inline(task, "\200\5N", NULL) : 1;
}

static bool read_bits(struct span pickle, const char *start, uint64_t *bits)
{
    size_t offset = strlen(start);
    if (pickle.size != offset + sizeof *bits + 1 || memcmp(pickle.data, start, offset) != 0) {
        return false;
    }
    memcpy(bits, pickle.data + offset, sizeof *bits);
    return true;
}

PyObject *plain_value_load(struct span pickle)
{
    uint64_t bits = 0;
    if (read_bits(pickle, INTEGER_START, &bits)) {
        return PyLong_FromLongLong((long long)le64toh(bits));
    }
    if (read_bits(pickle, FLOAT_START, &bits)) {
        double number = 0;
        memcpy(&number, &(uint64_t){be64toh(bits)}, sizeof number);
        return PyFloat_FromDouble(number);
    }
    bool imports_nothing = pickle.size != 0 && pickle.data[0] == PICKLE_START &&
                           memchr(pickle.data, STACK_GLOBAL, pickle.size) == NULL;
    return PyObject_CallFunction(imports_nothing ? helpers.plain_loads : helpers.loads, "y#",
                                 pickle.data, (Py_ssize_t)pickle.size);
}

int plain_value_store(struct task *task, PyObject *value)
{
    int outcome = store_scalar(task, value);
    if (outcome != 1) {
        return outcome;
    }
    if (PyBytes_CheckExact(value)) {
        return plain_bytes_store(task, PyBytes_AsString(value), (size_t)PyBytes_Size(value));
    }
    PyObject *pickle = PyObject_CallFunction(helpers.plain_dumps, "Oi", value, PROTOCOL);
    if (pickle == NULL) {
        return -1;
    }
    int status = store_pickle(task, PyBytes_AsString(pickle), (size_t)PyBytes_Size(pickle));
    Py_DECREF(pickle);
    return status;
}

static bool skip_tag(struct span *metadata, const char *tag)
{
    if (metadata->size < TAG_SIZE || memcmp(metadata->data, tag, TAG_SIZE) != 0) {
        return false;
    }
    *metadata = (struct span){metadata->data + TAG_SIZE, metadata->size - TAG_SIZE};
    return true;
}

bool plain_value_find(const cc_object *object, struct span *pickle)
{
    struct span rest = {object->metadata, object->metadata_size};
    bool is_plain = skip_tag(&rest, PLAIN);
    if (skip_tag(&rest, INLINE)) {
        uint64_t bits = 0;
        *pickle = rest;
        return is_plain || memchr(rest.data, STACK_GLOBAL, rest.size) == NULL ||
               read_bits(rest, INTEGER_START, &bits) || read_bits(rest, FLOAT_START, &bits);
    }
    struct frame_table table;
    if (!is_plain || !skip_tag(&rest, FRAMED) || object->device != CC_DEVICE_HOST ||
        object->size < FRAME_OFFSET) {
        return false;
    }
    memcpy(&table, object->data, sizeof table);
    *pickle = (struct span){(const char *)object->data + FRAME_OFFSET, object->size - FRAME_OFFSET};
    return table.n_frames == 1 && table.offset == FRAME_OFFSET && table.size == pickle->size;
}
