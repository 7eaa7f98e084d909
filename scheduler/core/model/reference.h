/* The records of references, and the messages that tell their clients about the object.
 *
 * An object starts with one reference, which has the object's id and belongs to its `owner`. That
 * one costs no record. The first time that anything else refers to the object, it becomes shared:
 * from then on every client's reference has a record, the first one too. */
#pragma once

#include "scheduler/core/model/state.h"

struct sharing {
    struct list references;
    /* These keep the object: references, names, objects and unfinished tasks that refer to it, and
     * `n_until_settled`. The object is released when there are none. */
    size_t n_holds;
    size_t n_until_settled; /* So many holds end when the object has finished or failed. */
    bool may_be_held_again; /* A task refers to the object, and will again if it is rerun. */
};

/* A released reference stays until it has settled, since its client waits to hear of that. */
struct reference {
    struct list link;        /* This links the sharing's `references`. */
    struct list client_link; /* This links the client's `references`. */
    uint64_t id;
    struct client *client;
    struct object *object;
    bool is_released;
    bool is_settled;
    bool
        is_insistent; /* Its task is to run even if it is released, so it holds until it settles. */
    bool is_being_read;
    bool is_being_located;
};

/* The objects that a task refers to without reading them. Each counts as one of their edges. */
struct referents {
    size_t count;
    struct object *objects[];
};

static inline bool reference_holds(const struct reference *reference)
{
    return !reference->is_released || reference->is_insistent;
}

/* Fails unless the client has a reference with this id, and has not released it. */
cc_status reference_resolve(const struct scheduler_core *core, const struct client *client,
                            uint64_t id, struct object **object);

/* Returns the record of a reference, or NULL if its object is not shared. */
static inline struct reference *reference_find(const struct scheduler_core *core, uint64_t id)
{
    return core->references.by_id.count != 0 ? id_table_get(&core->references.by_id, id) : NULL;
}

/* Returns the object of a reference that reference_resolve() has accepted. */
static inline struct object *reference_object(const struct scheduler_core *core, uint64_t id)
{
    const struct reference *reference = reference_find(core, id);
    return reference != NULL ? reference->object : id_table_get(&core->objects.by_id, id);
}

/* Makes the object shared, unless it is. Returns NULL without memory. */
struct sharing *reference_share(struct scheduler_core *core, struct object *object);

/* Frees the sharing of an object that is being freed. */
void reference_end_sharing(struct scheduler_core *core, struct object *object);

/* Adds a record to a shared object, and counts no hold. Returns NULL without memory. */
struct reference *reference_create(struct scheduler_core *core, struct client *client, uint64_t id,
                                   struct object *object);
void reference_free(struct scheduler_core *core, struct reference *reference);

/* Tells the reference's client that the object has failed, or else that it has finished. */
void reference_tell(struct scheduler_core *core, struct reference *reference);

/* Tells every client that is to know that the object has just finished or failed. */
void reference_tell_all(struct scheduler_core *core, struct object *object);

/* Sends a VALUE or a LOCATION to the clients that have asked for it, each under its own id. */
void reference_answer(struct scheduler_core *core, struct object *object, struct message answer);

/* Makes room for the task's referents. Returns NULL without memory. */
struct referents *reference_add_referents(struct scheduler_core *core, struct task *task,
                                          size_t count);
void reference_free_referents(struct scheduler_core *core, struct task *task);

static inline const struct referents *reference_referents(const struct scheduler_core *core,
                                                          const struct task *task)
{
    static const struct referents none;
    return task->has_referents ? id_map_get(&core->references.referents, task->id) : &none;
}

/* Returns the objects that an object's bytes name, each of which it holds, or NULL for none. */
static inline struct referents *reference_contents(const struct scheduler_core *core, uint64_t id)
{
    return core->references.contents.count != 0 ? id_map_get(&core->references.contents, id) : NULL;
}

/* Makes room for more contents. Returns NULL without memory. */
struct referents *reference_grow_contents(struct scheduler_core *core, uint64_t id, size_t n_more);

/* Removes the contents, if there are any, and leaves it to the caller to free them. */
struct referents *reference_take_contents(struct scheduler_core *core, uint64_t id);

void reference_clear_tables(struct scheduler_core *core);

/* Returns the FINISHED or FAILED that tells the holder of the reference `id` about the object. */
struct message reference_outcome(const struct object *object, uint64_t id);

/* Sends news of the object to each client that has heard of its end, under that client's id. */
void reference_tell_again(struct scheduler_core *core, const struct object *object,
                          struct message news);
