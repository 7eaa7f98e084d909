/* Lookups and setters for the records of an object and its replicas. */
#pragma once

#include "scheduler/core/model/state.h"

/* Fails unless the ids belong to the client and it has not used them yet. */
cc_status object_claim_ids(struct client *client, uint64_t first, size_t count);

/* Returns NULL without memory. */
struct object *object_create(struct scheduler_core *core, struct client *client, uint64_t id,
                             uint64_t size);

/* Makes an object that nothing refers to yet, with an id of the scheduler's own. Returns NULL
 * without memory. */
struct object *object_create_unowned(struct scheduler_core *core);

static inline void object_forget_requests(struct object *object)
{
    object->is_being_read = object->is_being_located = object->is_size_wanted = false;
}

void object_set_content(struct scheduler_core *core, struct object *object, struct blob *content);
void object_set_lineage_only(struct scheduler_core *core, struct object *object,
                             bool is_lineage_only);
void object_set_metadata(struct scheduler_core *core, struct object *object, struct bytes metadata);
void object_set_size(struct object *object, uint64_t size);
void object_set_replica_expiring(struct replica *replica, bool is_expiring);
void object_set_replica_fetching(struct replica *replica, bool is_fetching);
void object_free(struct scheduler_core *core, struct object *object);
struct replica *object_replica(const struct object *object, const struct worker *worker);
struct replica *object_add_replica(struct scheduler_core *core, struct object *object,
                                   struct worker *worker);
void object_remove_replica(struct scheduler_core *core, struct replica *replica);

/* Returns a worker that has the object or is computing it, if possible on the machine of `near`.
 * Returns NULL if there is none. */
struct worker *object_find_holder(const struct object *object, const struct worker *near);

bool object_has_reader_at(const struct object *object, const struct worker *worker);

/* Returns whether another worker, which is to stay, has the replica's object. */
bool object_has_other_source(const struct replica *replica);
