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

/* Makes that output a host object with a copy of these bytes. */
int plain_bytes_store(struct task *task, const void *data, size_t size);

/* Returns whether the object is one pickle that each reader is to load, and then sets `pickle`. */
bool plain_value_find(const cc_object *object, struct span *pickle);

/* Loads any pickle that has no buffers, and a plain one quickest. */
PyObject *plain_value_load(struct span pickle);
