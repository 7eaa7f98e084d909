/* Keeps the live values, counts their memory, and has them destroyed. */
#pragma once

#include "worker/core/model/core.h"

/* Returns whether a job, a transfer or a serialization may be looking at the object's value. A loan
 * of the object's bytes does not count, since it may be the value itself that has the loan. */
static inline bool live_values_is_in_use(const struct local_object *object)
{
    return object->n_jobs != 0 || object->n_pins > object->n_loans + object->is_offered;
}

/* Takes over a value from a job that has ended. With no `object`, the value is destroyed. */
void live_values_add(struct worker_core *core, struct live_value *value,
                     struct local_object *object, uint64_t plugin);

/* Takes the value off its object, and has it destroyed unless a reader has taken it. */
void live_values_drop(struct worker_core *core, struct local_object *object);

/* Drops the value if nothing can need it again. Otherwise it counts as the most recently used. */
void live_values_review(struct worker_core *core, struct local_object *object);

/* Has the value destroyed, after it has been serialized if the object has no bytes. */
void live_values_evict(struct worker_core *core, struct live_value *value);

/* Notes that the object now has bytes, or is immovable. */
void live_values_note_serialized(struct worker_core *core, struct live_value *value);

/* Moves the value to the end of its eviction list in the tier. */
void live_values_relist(struct worker_core *core, struct live_value *value, enum tier tier);

/* Frees the record of a value that has been destroyed or taken. */
void live_values_free(struct worker_core *core, struct live_value *value);

/* Begins to evict the values of an uploaded plugin. */
void live_values_evict_plugin(struct worker_core *core, uint64_t plugin);
