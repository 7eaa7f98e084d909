/* Writes and reads a few opcodes of pickle's protocol 5. */
#include "python/extension/client/plain_values.h"

enum opcode {
    MARK = '(',
    EMPTY_TUPLE = ')',
    STOP = '.',
    BINBYTES = 'B',
    SHORT_BINBYTES = 'C',
    BINFLOAT = 'G',
    BININT = 'J',
    BININT1 = 'K',
    BININT2 = 'M',
    NONE = 'N',
    BINUNICODE = 'X',
    TUPLE = 't',
    PROTO = 0x80,
    TUPLE1 = 0x85,
    NEWTRUE = 0x88,
    NEWFALSE = 0x89,
    LONG1 = 0x8a,
    SHORT_BINUNICODE = 0x8c,
    FRAME = 0x95
};

enum { PROTOCOL = 5, LONGEST_SHORT_TUPLE = 3, MAX_DEPTH = 4 };

struct writer {
    char *next;
    char *end;
    unsigned depth;
};

/* Writes an opcode, and a little-endian number of `size` bytes. */
static bool put(struct writer *out, enum opcode opcode, uint64_t number, size_t size)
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
        return put(out, BININT1, (uint64_t)number, 1);
    }
    if (number >= INT32_MIN && number <= INT32_MAX) {
        return put(out, BININT, (uint64_t)number, 4);
    }
    /* The length of the number takes the place of a second opcode. */
    return put(out, LONG1, 0, 0) && put(out, (enum opcode)sizeof number, (uint64_t)number, 8);
}

static bool put_float(struct writer *out, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return put(out, BINFLOAT, __builtin_bswap64(bits), sizeof bits);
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
    bool has_header = size <= UINT8_MAX
                          ? put(out, is_bytes ? SHORT_BINBYTES : SHORT_BINUNICODE, (size_t)size, 1)
                          : put(out, is_bytes ? BINBYTES : BINUNICODE, (size_t)size, 4);
    if (!has_header || size > out->end - out->next) {
        return false;
    }
    memcpy(out->next, text, (size_t)size);
    out->next += size;
    return true;
}

static bool begin_tuple(struct writer *out, size_t count)
{
    return ++out->depth <= MAX_DEPTH && (count <= LONGEST_SHORT_TUPLE || put(out, MARK, 0, 0));
}

static bool end_tuple(struct writer *out, size_t count)
{
    out->depth--;
    if (count == 0 || count > LONGEST_SHORT_TUPLE) {
        return put(out, count == 0 ? EMPTY_TUPLE : TUPLE, 0, 0);
    }
    return put(out, (enum opcode)(TUPLE1 + count - 1), 0, 0);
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
        return put(out, value == Py_None ? NONE : value == Py_True ? NEWTRUE : NEWFALSE, 0, 0);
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

size_t plain_values_dump(PyObject *const *values, size_t count, char *pickle, size_t capacity)
{
    struct writer out = {pickle, pickle + capacity};
    bool is_put = put(&out, PROTO, PROTOCOL, 1) && begin_tuple(&out, count);
    for (size_t i = 0; is_put && i < count; i++) {
        is_put = put_value(&out, values[i]);
    }
    return is_put && end_tuple(&out, count) && put(&out, STOP, 0, 0) ? (size_t)(out.next - pickle)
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

PyObject *plain_values_load(const unsigned char *pickle, size_t size)
{
    size_t start = size > 2 && pickle[0] == PROTO ? 2 : 0;
    start += size > start && pickle[start] == FRAME ? 1 + sizeof(uint64_t) : 0;
    if (size < start + 2 || pickle[size - 1] != STOP) {
        return NULL;
    }
    const unsigned char *operand = pickle + start + 1;
    size_t length = size - start - 2;
    switch (pickle[start]) {
    case NONE:
        return length == 0 ? Py_NewRef(Py_None) : NULL;
    case NEWTRUE:
    case NEWFALSE:
        return length == 0 ? PyBool_FromLong(pickle[start] == NEWTRUE) : NULL;
    case BININT1:
        return length == 1 ? PyLong_FromLong(operand[0]) : NULL;
    case BININT2:
        return length == 2 ? PyLong_FromUnsignedLongLong(read_unsigned(operand, 2)) : NULL;
    case BININT:
        return length == 4 ? load_signed(operand, 4) : NULL;
    case LONG1:
        return length >= 2 && length <= 9 && operand[0] == length - 1
                   ? load_signed(operand + 1, length - 1)
                   : NULL;
    case BINFLOAT:
        return length == 8 ? load_float(operand) : NULL;
    default:
        return NULL;
    }
}
