/* The table of keys. A key stands for the outputs of the last task, or the last put, that came with
 * it and was not answered by an earlier one. */
#pragma once

#include "scheduler/core/model/state.h"

struct key {
    struct text_entry entry;
    uint64_t first; /* The objects have ids in a row from this one on. */
    uint64_t call;  /* This digest tells different calls apart. */
    uint32_t n_objects;
    char text[];
};

/* Returns NULL if the key is not in the table. */
const struct key *key_table_find(const struct scheduler_core *core, struct bytes text);

/* Makes the key stand for `first` and the objects after it, in place of any others. */
void key_table_set(struct scheduler_core *core, struct bytes text, struct object *first,
                   uint32_t n_objects, uint64_t call);

/* Removes the key of an object that has one. */
void key_table_remove(struct scheduler_core *core, struct object *first);

void key_table_clear(struct scheduler_core *core);
