/* Pickles and unpickles the commonest values, for which a call of `pickle` would cost more than all
 * the rest of a task. */
#pragma once

#include "python/extension/client/binding.h"

/* Writes the pickle of a tuple of these values, and returns its size. That is zero, with no
 * exception, unless the pickle fits and they are all None, bools, integers of 64 bits, floats,
 * strings, bytes or tuples of such. */
size_t plain_values_dump(PyObject *const *values, size_t count, char *pickle, size_t capacity);

/* Returns the value of a pickle of None, a bool, an integer of 64 bits or a float. For any other it
 * returns NULL with no exception. */
PyObject *plain_values_load(const unsigned char *pickle, size_t size);
