/* Tells plain values from others, and lays their pickles out in objects. */
#include "python/extension/worker/running/plain_values.h"

#include "python/extension/common/pickle.h"
#include "python/extension/worker/running/arrays.h"

#define PLAIN "\223pyP"
#define INLINE "\223pyI"
#define FRAMED "\223pyF"

enum {
    TAG_SIZE = 4,
    PREFIX_SIZE = 2 * TAG_SIZE,
    FRAME_OFFSET = 256,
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

char *plain_bytes_allocate(struct task *task, size_t size)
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
    char *target = plain_bytes_allocate(task, size);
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
        char *target = plain_bytes_allocate(task, total);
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

/* A pickle without that opcode names no class or function. */
static bool may_import(struct span pickle)
{
    return memchr(pickle.data, OP_STACK_GLOBAL, pickle.size) != NULL;
}

/* The package's own pickles may have another byte before their first opcode. */
PyObject *plain_value_load(struct span pickle)
{
    bool is_builtin = pickle.size != 0 && (uint8_t)*pickle.data == OP_PROTO && !may_import(pickle);
    return PyObject_CallFunction(is_builtin ? helpers.plain_loads : helpers.loads, "y#",
                                 pickle.data, (Py_ssize_t)pickle.size);
}

int plain_value_store(struct task *task, PyObject *value)
{
    if (PyBytes_CheckExact(value)) {
        return plain_bytes_store(task, PyBytes_AsString(value), (size_t)PyBytes_Size(value));
    }
    /* The client reads these without `pickle`, and kernels take them for parameters. */
    char scalar[32] = INLINE;
    bool may_be_scalar = !PyUnicode_CheckExact(value) && !PyTuple_CheckExact(value);
    size_t size =
        may_be_scalar ? pickle_dump(value, scalar + TAG_SIZE, sizeof scalar - TAG_SIZE) : 0;
    if (size != 0) {
        return task_check(
            task, cc_set_metadata(task->call, (size_t)task->output, scalar, TAG_SIZE + size));
    }
    PyObject *pickle = PyObject_CallFunction(helpers.plain_dumps, "Oi", value, PICKLE_PROTOCOL);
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

PyObject *plain_value_read(const cc_object *object)
{
    struct span rest = {object->metadata, object->metadata_size};
    bool is_plain = skip_tag(&rest, PLAIN);
    if (skip_tag(&rest, INLINE)) {
        PyObject *scalar = pickle_load_scalar(rest.data, rest.size);
        bool is_loaded = scalar != NULL || PyErr_Occurred() != NULL;
        return is_loaded || (!is_plain && may_import(rest)) ? scalar : plain_value_load(rest);
    }
    struct frame_table table;
    if (!is_plain || !skip_tag(&rest, FRAMED) || object->device != CC_DEVICE_HOST ||
        object->size < FRAME_OFFSET) {
        return NULL;
    }
    memcpy(&table, object->data, sizeof table);
    struct span pickle = {(const char *)object->data + FRAME_OFFSET, object->size - FRAME_OFFSET};
    bool is_alone =
        table.n_frames == 1 && table.offset == FRAME_OFFSET && table.size == pickle.size;
    return is_alone ? plain_value_load(pickle) : NULL;
}
