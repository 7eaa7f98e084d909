/* Reads Dask's older form of graphs, as `dask._task_spec.convert_legacy_task` would convert it.
 *
 * A call is a tuple that starts with a function, and any value that equals a key refers to it.
 * Dask's own function converts the rare kinds of argument, whose rules have changed between its
 * releases. */
#include "python/extension/client/graph/reader.h"

enum meaning { MEANS_LITERAL, MEANS_NODE, MEANS_CALL, MEANS_KEY, MEANS_SEQUENCE, MEANS_RARE };

static int is_key(struct reader *reader, PyObject *object)
{
    if (!PyTuple_CheckExact(object) && !PyUnicode_Check(object) && !PyLong_Check(object) &&
        !PyFloat_Check(object) && !PyTuple_Check(object)) {
        return 0;
    }
    int is_found = PyDict_Contains(reader->definitions, object);
    if (is_found == 0 && blocks_find_layer(reader, object) != NULL) {
        return 1;
    }
    if (PyErr_Occurred() == NULL) {
        return is_found;
    }
    if (!PyErr_ExceptionMatches(PyExc_TypeError)) {
        return -1;
    }
    PyErr_Clear(); /* It cannot be hashed. */
    return 0;
}

static int meaning_of(struct reader *reader, PyObject *object)
{
    bool is_tuple = PyTuple_CheckExact(object);
    if (is_tuple && PyTuple_Size(object) != 0 && PyCallable_Check(PyTuple_GetItem(object, 0))) {
        return MEANS_CALL;
    }
    int is_found = is_key(reader, object);
    if (is_found != 0) {
        return is_found < 0 ? -1 : MEANS_KEY;
    }
    if (is_tuple || PyList_CheckExact(object)) {
        return MEANS_SEQUENCE;
    }
    int kind = reader_kind_of(reader, object);
    if (kind >= KIND_TASK || kind == KIND_FUTURE) {
        return MEANS_NODE;
    }
    if (kind == KIND_COLLECTION) {
        return MEANS_RARE;
    }
    return kind < 0 ? -1 : MEANS_LITERAL;
}

static int has_only_literals(struct reader *reader, PyObject *sequence);

/* NOLINTBEGIN(misc-no-recursion): Python's recursion limit bounds the depth. */

static int is_literal(struct reader *reader, PyObject *object)
{
    int meaning = meaning_of(reader, object);
    if (meaning == MEANS_SEQUENCE) {
        return has_only_literals(reader, object);
    }
    if (meaning != MEANS_RARE) {
        return meaning < 0 ? -1 : meaning == MEANS_LITERAL;
    }
    PyObject *converted = PyObject_CallMethod(reader->source, "convert", "(O)", object);
    int kind = converted != NULL ? reader_kind_of(reader, converted) : -1;
    Py_XDECREF(converted);
    return kind < 0 ? -1 : kind < KIND_TASK;
}

static int has_only_literals(struct reader *reader, PyObject *sequence)
{
    if (Py_EnterRecursiveCall(" in a Dask graph") != 0) {
        return -1;
    }
    int answer = 1;
    for (Py_ssize_t i = 0; answer == 1 && i < PySequence_Size(sequence); i++) {
        PyObject *item = PySequence_GetItem(sequence, i);
        answer = item != NULL ? is_literal(reader, item) : -1;
        Py_XDECREF(item);
    }
    Py_LeaveRecursiveCall();
    return answer;
}

static int read_converted(struct reader *reader, const char *method, PyObject *object)
{
    PyObject *converted = PyObject_CallMethod(reader->source, method, "(O)", object);
    int status = converted != NULL ? reading_read(reader, converted, NULL, NULL) : -1;
    Py_XDECREF(converted);
    return status;
}

static int read_call(struct reader *reader, PyObject *call)
{
    Py_ssize_t count = PyTuple_Size(call);
    for (Py_ssize_t i = 1; i < count; i++) {
        PyObject *argument = PyTuple_GetItem(call, i);
        int status = PyDict_Check(argument) ? read_converted(reader, "convert_dict", argument)
                                            : legacy_read(reader, argument);
        if (status != 0) {
            return -1;
        }
    }
    return reader_push_call(reader, PyTuple_GetItem(call, 0), count - 1);
}

static int read_sequence(struct reader *reader, PyObject *sequence)
{
    int is_whole = has_only_literals(reader, sequence);
    if (is_whole != 0) {
        return is_whole < 0 ? -1 : reader_read_literal(reader, sequence, TOKEN_LITERAL);
    }
    Py_ssize_t count = PySequence_Size(sequence);
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = PySequence_GetItem(sequence, i);
        int status = item != NULL ? legacy_read(reader, item) : -1;
        Py_XDECREF(item);
        if (status != 0) {
            return -1;
        }
    }
    PyObject *make = PyList_CheckExact(sequence) ? reader->make_list : reader->make_tuple;
    return reader_push_call(reader, make, count);
}

int legacy_read(struct reader *reader, PyObject *object)
{
    int meaning = meaning_of(reader, object);
    switch (meaning) {
    case MEANS_LITERAL:
        return reader_read_literal(reader, object, TOKEN_LITERAL);
    case MEANS_NODE:
        return reading_read(reader, object, NULL, NULL);
    case MEANS_KEY:
        return reader_read_key(reader, object, false);
    case MEANS_RARE:
        return read_converted(reader, "convert", object);
    default:
        break;
    }
    if (meaning < 0 || Py_EnterRecursiveCall(" in a Dask graph") != 0) {
        return -1;
    }
    int status = meaning == MEANS_CALL ? read_call(reader, object) : read_sequence(reader, object);
    Py_LeaveRecursiveCall();
    return status;
}

/* NOLINTEND(misc-no-recursion) */
