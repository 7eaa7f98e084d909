/* Loads the segments of a recording, and frees them. */
#pragma once

#include "worker/replay/model.h"

struct function_finder {
    cc_device device;
    /* Stores the function and its state. Returns false if the worker lacks it. */
    bool (*find)(const void *context, uint64_t plugin, const char *name, cc_function *function,
                 void **state);
    const void *context;
};

/* Chains the image's segments from `*first`, which is to be destroyed after a failure too. */
cc_status segments_load(struct bytes image, const struct function_finder *finder,
                        struct segment **first);

/* The device must be current, if any of them has been launched. */
void segments_destroy(struct segment *first);
