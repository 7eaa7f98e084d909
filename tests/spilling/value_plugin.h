/* A plugin whose functions leave and read live values. A value stands for `size` bytes, each of
 * which is its `fill`.
 *
 *   leave    takes leave_args, and leaves a value
 *   look     outputs a struct sighting of its input, and attaches a value if that has none
 *   keep     attaches a value that has its input, a host object, on loan
 *   counts   outputs the worker's struct value_counts, and has no type of value
 *   first    outputs its input's first byte, and has no type of value
 *   misuse   makes the wrong call that its args, an enum misuse, name */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define VALUE_PLUGIN "tests/value_plugin.so"

struct leave_args {
    size_t size;
    unsigned char fill;
    bool is_borrowed; /* The value's bytes lie in a loan, and otherwise nowhere. */
    bool is_immovable;
    bool adopts; /* The serializer tries to make the loan its output. */
    bool fails;  /* The function fails after it has set the value. */
};

struct sighting {
    size_t size;
    unsigned char fill;
    bool had_value;
};

struct value_counts {
    size_t n_made;
    size_t n_serialized;
    size_t n_destroyed;
};

enum misuse { MISUSE_SIZED_OUTPUT, MISUSE_NO_DATA, MISUSE_ABSENT_INPUT, MISUSE_COUNT };
