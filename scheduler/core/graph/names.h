/* Names, which hold objects for the cluster whether their clients stay or not. */
#pragma once

#include "scheduler/core/model/state.h"

struct name {
    struct text_entry entry;
    struct list link; /* This links the table's `all`. */
    size_t n_objects;
    struct object *objects[]; /* The text follows. */
};

/* The references must be valid. Fails if the name is taken, unless it is to be replaced. */
cc_status names_publish(struct scheduler_core *core, struct bytes text, struct numbers references,
                        bool replaces);

/* These fail if nothing is published under the name. */
cc_status names_find(const struct scheduler_core *core, struct bytes text, struct name **name);
cc_status names_unpublish(struct scheduler_core *core, struct bytes text);

/* Returns the names, oldest first and each with a NUL after it, or NULL without memory. */
struct blob *names_list(const struct scheduler_core *core);

void names_clear(struct scheduler_core *core);
