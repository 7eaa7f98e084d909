/* Splits a task's arguments, which _serialization/task_arguments.py lays out. */
#pragma once

#include <cudacluster/function.h>

struct span {
    const char *data;
    size_t size;
};

/* A part that the task lacks is empty. A call that shares nothing has no digest, and all its bytes
 * are `parameters`. */
struct arguments {
    struct span digest;
    struct span parameters;
    struct span key;
    bool are_parameters_stored; /* They are the last input. */
};

/* Returns false if the arguments are malformed. */
bool arguments_split(const cc_call *call, struct arguments *arguments);
