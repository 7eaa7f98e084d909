/* Reads and describes a tuple, list or dict of a few CuPy arrays, which is one object.
 * _serialization/named_arrays.py says what its metadata is. */
#pragma once

#include "python/extension/worker/running/arrays.h"

enum { CONTAINER_MAX_MEMBERS = 8 };

/* These bytes of the GPU go to `offset` in an object. */
struct piece {
    void *data;
    size_t size;
    size_t offset;
};

struct container {
    size_t count;
    struct piece pieces[CONTAINER_MAX_MEMBERS];
    size_t metadata_size;
    char metadata[CC_MAX_METADATA_SIZE];
};

/* Returns 1 if the value is such a container, and 0 if it is not. */
int container_describe(PyObject *value, struct container *container);

/* Whether the object lies on the device, and its metadata begins as a container's does. */
bool container_is_in(const cc_object *object);

/* Makes a container whose arrays share the object's memory and keep `owner` alive. Returns None if
 * an array has a layout that only Python can make. */
PyObject *container_on_device(const cc_object *object, PyObject *owner);
