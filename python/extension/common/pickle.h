/* Pickles and unpickles the commonest values, for which a call of `pickle` would cost more than all
 * the rest of a task. They are None, bools, integers of 64 bits, floats, strings, bytes and tuples
 * of those. The opcodes are those that Python's module `pickletools` describes.
 *
 * A function that writes returns the size that it has written. That is zero, with no exception, if
 * the value is of another kind or does not fit. */
#pragma once

#include "python/extension/common/binding.h"

enum { PICKLE_PROTOCOL = 5 };

enum pickle_opcode {
    OP_MARK = '(',
    OP_EMPTY_TUPLE = ')',
    OP_STOP = '.',
    OP_BINBYTES = 'B',
    OP_SHORT_BINBYTES = 'C',
    OP_BINFLOAT = 'G',
    OP_BININT = 'J',
    OP_BININT1 = 'K',
    OP_BININT2 = 'M',
    OP_NONE = 'N',
    OP_BINUNICODE = 'X',
    OP_DICT = 'd',
    OP_LIST = 'l',
    OP_TUPLE = 't',
    OP_PROTO = 0x80,
    OP_TUPLE1 = 0x85,
    OP_NEWTRUE = 0x88,
    OP_NEWFALSE = 0x89,
    OP_LONG1 = 0x8a,
    OP_SHORT_BINUNICODE = 0x8c,
    OP_STACK_GLOBAL = 0x93,
    OP_FRAME = 0x95
};

/* Writes the opcodes that make a value, as a part of a longer pickle. */
size_t pickle_write(PyObject *value, char *opcodes, size_t capacity);

/* These write a whole pickle: of one value, or of a tuple of several. */
size_t pickle_dump(PyObject *value, char *pickle, size_t capacity);
size_t pickle_dump_tuple(PyObject *const *values, size_t count, char *pickle, size_t capacity);

/* Returns the value of a pickle of None, a bool, an integer of 64 bits or a float. For any other it
 * returns NULL with no exception. */
PyObject *pickle_load_scalar(const void *data, size_t size);
