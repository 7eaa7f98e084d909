/* Reads and describes a tuple, list or dict of a few arrays of CuPy or of NumPy, which is one
 * object. _serialization/named_arrays.py says what its metadata is. */
#pragma once

#include "python/extension/worker/running/arrays.h"

enum { CONTAINER_MAX_MEMBERS = 8 };

/* These bytes go to `offset` in an object. */
struct piece {
    void *data;
    size_t size;
    size_t offset;
};

struct container {
    PyObject *arrays; /* This list keeps the pieces alive, whatever becomes of the value. */
    bool on_device;
    size_t count;
    struct piece pieces[CONTAINER_MAX_MEMBERS];
    size_t metadata_size;
    char metadata[CC_MAX_METADATA_SIZE];
};

/* Returns 1 if the value is such a container, 0 if it is not, and -1 with an exception. After 1 the
 * caller owns `arrays`. */
int container_describe(PyObject *value, struct container *container);

/* Whether the object's metadata begins as a container's does. */
bool container_is_in(const cc_object *object);

/* Makes the container. Arrays on the device share the object's memory and keep `owner` alive, and
 * those in RAM are copies. Returns None if only Python can make some array. */
PyObject *container_read(const cc_object *object, PyObject *owner);
