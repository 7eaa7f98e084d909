/* A fingerprint tells that a function would be pickled as an earlier one was, without pickling it.
 *
 * It lists all that the pickle is made from: for a function that goes by value,
 * its code, defaults, closure and globals, and so on for the functions among those. Each of these
 * is either immutable or pickled by its name. A function that refers to anything else, such as a
 * list, has no fingerprint. Numbers and short strings are listed by value, and all other *parts* by
 * address, so two fingerprints can be compared only while their parts live. */
#pragma once

#include "python/extension/common/binding.h"

enum { FINGERPRINT_MAX_SIZE = 4096, FINGERPRINT_MAX_FUNCTIONS = 16 };

struct fingerprint {
    PyObject *parts; /* Unless this list is NULL, each part is appended to it. */
    PyObject *functions[FINGERPRINT_MAX_FUNCTIONS]; /* These go by value. They are only compared. */
    size_t n_functions;
    unsigned depth;
    size_t size;
    char bytes[FINGERPRINT_MAX_SIZE];
};

int fingerprint_register(PyObject *module);

/* These two return false if there is no fingerprint. They leave no exception but for one that is
 * not an `Exception`, such as KeyboardInterrupt. */
bool fingerprint_take(struct fingerprint *print, PyObject *function, PyObject *parts);
bool fingerprint_add(struct fingerprint *print, const void *bytes, size_t size);
