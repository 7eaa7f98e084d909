/* Makes arrays of NumPy and CuPy from layouts, and layouts from arrays. */
#pragma once

#include "python/extension/common/array_layout.h"
#include "python/extension/worker/running/helpers.h"

enum array_form {
    ARRAY_OTHER, /* It is no array, is empty, or is more than its bytes and its layout. */
    ARRAY_CONTIGUOUS,
    ARRAY_STRIDED,
    ARRAY_BROADCAST
};

struct array {
    enum array_form form;
    bool on_device;
    bool is_read_only;
    void *data;
    size_t size; /* These are the bytes of the elements, were they written out. */
    struct array_layout layout;
};

/* Only `form` is set if that is ARRAY_OTHER. Subclasses are not taken for arrays. */
int array_describe(PyObject *value, struct array *array);

/* Whether the value is one of NumPy's own numbers. */
bool array_is_number(PyObject *value);

bool array_is_of(const struct array_layout *layout, const char *library);

/* The array keeps `owner` alive. */
PyObject *array_on_device(const struct array_layout *layout, void *data, size_t size,
                          PyObject *owner);

/* The array shares the memory of `buffer`. */
PyObject *array_on_host(const struct array_layout *layout, PyObject *buffer);
