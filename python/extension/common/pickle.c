/* Writes and reads a few opcodes of pickle's protocol 5. */
#include "python/extension/common/pickle.h"

enum { LONGEST_SHORT_TUPLE = 3, MAX_DEPTH = 4 };

struct writer {
    char *next;
    char *end;
    unsigned depth;
};

/* Writes an opcode, and a little-endian number of `size` bytes. */
static bool put(struct writer *out, enum pickle_opcode opcode, uint64_t number, size_t size)
{
    if ((size_t)(out->end - out->next) <= size) {
        return false;
    }
    *out->next++ = (char)opcode;
    for (size_t i = 0; i < size; i++) {
        *out->next++ = (char)(number >> 8 * i);
    }
    return true;
}

static bool put_integer(struct writer *out, PyObject *value)
{
    int overflow;
    long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (overflow != 0) {
        return false;
    }
    if (number >= 0 && number <= UINT8_MAX) {
        return put(out, OP_BININT1, (uint64_t)number, 1);
    }
    if (number >= INT32_MIN && number <= INT32_MAX) {
        return put(out, OP_BININT, (uint64_t)number, 4);
    }
    /* The length of the number takes the place of a second opcode. */
    return put(out, OP_LONG1, 0, 0) &&
           put(out, (enum pickle_opcode)sizeof number, (uint64_t)number, 8);
}

static bool put_float(struct writer *out, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return put(out, OP_BINFLOAT, __builtin_bswap64(bits), sizeof bits);
}

static bool put_text(struct writer *out, PyObject *value)
{
    bool is_bytes = PyBytes_CheckExact(value);
    Py_ssize_t size = PyObject_Size(value);
    if (size > out->end - out->next) {
        return false;
    }
    const char *text = is_bytes ? PyBytes_AsString(value) : PyUnicode_AsUTF8AndSize(value, &size);
    if (text == NULL) {
        PyErr_Clear(); /* It has a lone surrogate. */
        return false;
    }
    bool has_header =
        size <= UINT8_MAX
            ? put(out, is_bytes ? OP_SHORT_BINBYTES : OP_SHORT_BINUNICODE, (size_t)size, 1)
            : put(out, is_bytes ? OP_BINBYTES : OP_BINUNICODE, (size_t)size, 4);
    if (!has_header || size > out->end - out->next) {
        return false;
    }
    memcpy(out->next, text, (size_t)size);
    out->next += size;
    return true;
}

static bool begin_tuple(struct writer *out, size_t count)
{
    return ++out->depth <= MAX_DEPTH && (count <= LONGEST_SHORT_TUPLE || put(out, OP_MARK, 0, 0));
}

static bool end_tuple(struct writer *out, size_t count)
{
    out->depth--;
    if (count == 0 || count > LONGEST_SHORT_TUPLE) {
        return put(out, count == 0 ? OP_EMPTY_TUPLE : OP_TUPLE, 0, 0);
    }
    return put(out, (enum pickle_opcode)(OP_TUPLE1 + count - 1), 0, 0);
}

// NOLINTNEXTLINE(misc-no-recursion): at most MAX_DEPTH deep
static bool put_value(struct writer *out, PyObject *value)
{
    if (PyLong_CheckExact(value)) {
        return put_integer(out, value);
    }
    if (PyFloat_CheckExact(value)) {
        return put_float(out, PyFloat_AsDouble(value));
    }
    if (PyUnicode_CheckExact(value) || PyBytes_CheckExact(value)) {
        return put_text(out, value);
    }
    if (value == Py_None || PyBool_Check(value)) {
        return put(out,
                   value == Py_None   ? OP_NONE
                   : value == Py_True ? OP_NEWTRUE
                                      : OP_NEWFALSE,
                   0, 0);
    }
    if (!PyTuple_CheckExact(value)) {
        return false;
    }
    Py_ssize_t count = PyTuple_Size(value);
    bool is_put = begin_tuple(out, (size_t)count);
    for (Py_ssize_t i = 0; is_put && i < count; i++) {
        is_put = put_value(out, PyTuple_GetItem(value, i));
    }
    return is_put && end_tuple(out, (size_t)count);
}

size_t pickle_write(PyObject *value, char *opcodes, size_t capacity)
{
    struct writer out = {opcodes, opcodes + capacity};
    return put_value(&out, value) ? (size_t)(out.next - opcodes) : 0;
}

size_t pickle_dump(PyObject *value, char *pickle, size_t capacity)
{
    struct writer out = {pickle, pickle + capacity};
    bool is_put = put(&out, OP_PROTO, PICKLE_PROTOCOL, 1) && put_value(&out, value);
    return is_put && put(&out, OP_STOP, 0, 0) ? (size_t)(out.next - pickle) : 0;
}

size_t pickle_dump_tuple(PyObject *const *values, size_t count, char *pickle, size_t capacity)
{
    struct writer out = {pickle, pickle + capacity};
    bool is_put = put(&out, OP_PROTO, PICKLE_PROTOCOL, 1) && begin_tuple(&out, count);
    for (size_t i = 0; is_put && i < count; i++) {
        is_put = put_value(&out, values[i]);
    }
    return is_put && end_tuple(&out, count) && put(&out, OP_STOP, 0, 0)
               ? (size_t)(out.next - pickle)
               : 0;
}

static uint64_t read_unsigned(const unsigned char *bytes, size_t size)
{
    uint64_t number = 0;
    while (size != 0) {
        number = number << 8 | bytes[--size];
    }
    return number;
}

static PyObject *load_signed(const unsigned char *bytes, size_t size)
{
    uint64_t sign = (uint64_t)1 << (8 * size - 1);
    return PyLong_FromLongLong((long long)((read_unsigned(bytes, size) ^ sign) - sign));
}

static PyObject *load_float(const unsigned char *bytes)
{
    uint64_t bits = __builtin_bswap64(read_unsigned(bytes, sizeof bits));
    double value;
    memcpy(&value, &bits, sizeof value);
    return PyFloat_FromDouble(value);
}

PyObject *pickle_load_scalar(const void *data, size_t size)
{
    const unsigned char *pickle = data;
    size_t start = size > 2 && pickle[0] == OP_PROTO ? 2 : 0;
    start += size > start && pickle[start] == OP_FRAME ? 1 + sizeof(uint64_t) : 0;
    if (size < start + 2 || pickle[size - 1] != OP_STOP) {
        return NULL;
    }
    const unsigned char *operand = pickle + start + 1;
    size_t length = size - start - 2;
    switch (pickle[start]) {
    case OP_NONE:
        return length == 0 ? Py_NewRef(Py_None) : NULL;
    case OP_NEWTRUE:
    case OP_NEWFALSE:
        return length == 0 ? PyBool_FromLong(pickle[start] == OP_NEWTRUE) : NULL;
    case OP_BININT1:
        return length == 1 ? PyLong_FromLong(operand[0]) : NULL;
    case OP_BININT2:
        return length == 2 ? PyLong_FromUnsignedLongLong(read_unsigned(operand, 2)) : NULL;
    case OP_BININT:
        return length == 4 ? load_signed(operand, 4) : NULL;
    case OP_LONG1:
        return length >= 2 && length <= 9 && operand[0] == length - 1
                   ? load_signed(operand + 1, length - 1)
                   : NULL;
    case OP_BINFLOAT:
        return length == 8 ? load_float(operand) : NULL;
    default:
        return NULL;
    }
}
