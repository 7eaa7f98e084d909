/* Writes and reads small values that cost less to pickle than to keep: numbers, texts, small arrays
 * in RAM, and builtin containers of those. The forms are those of _serialization/codec.py. */
#pragma once

#include "python/extension/worker/running/task.h"

enum plain_kind {
    PLAIN_NOT,
    PLAIN_BUILTIN,
    PLAIN_WITH_ARRAYS /* The GPU may still be writing to those. */
};

int plain_value_classify(PyObject *value, enum plain_kind *kind);

/* Makes a plain value the output that is being stored. */
int plain_value_store(struct task *task, PyObject *value);

/* These make that output a host object: one to be filled, or one with a copy of the bytes. */
char *plain_bytes_allocate(struct task *task, size_t size);
int plain_bytes_store(struct task *task, const void *data, size_t size);

/* Returns the value of an object that is one pickle, which each reader is to load. For any other it
 * returns NULL with no exception. */
PyObject *plain_value_read(const cc_object *object);

/* Loads any pickle that has no buffers, and a plain one quickest. */
PyObject *plain_value_load(struct span pickle);
