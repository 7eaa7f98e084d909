/* What a worker's core knows of an object: how far it has come, where its copies lie, and who is
 * using them. */
#pragma once

#include "worker/interface/actions.h"

enum local_object_state {
    LOCAL_OBJECT_REQUESTED_EARLY, /* A peer has asked for it before the scheduler named it. */
    LOCAL_OBJECT_EXPECTED, /* A task will make it, it is being fetched, or its task was stolen. */
    LOCAL_OBJECT_LAUNCHED, /* Its task is on the stream, so only later jobs there may read it. */
    LOCAL_OBJECT_ENQUEUED, /* Its pipelined job has returned, so only such jobs may read it. */
    LOCAL_OBJECT_PRESENT,
    LOCAL_OBJECT_FAILED
};

/* Objects are evicted from the tiers above the disk. */
enum { UPPER_TIERS = TIER_DISK };

/* Each idle copy in an upper tier is on one of these lists. The cheapest to evict come first. */
enum eviction_list {
    EVICT_COPIED,  /* Another tier has the object too. */
    EVICT_REPLICA, /* Another worker may have the object too. */
    EVICT_UNREAD,  /* No task here will read the object. */
    EVICT_AWAITED, /* A task here will read the object. */
    EVICT_LIST_COUNT
};

enum arrival {
    ARRIVAL_NONE,
    ARRIVAL_QUEUED,  /* The object's size is known, and it waits for memory. */
    ARRIVAL_RESERVED /* The object has its memory, and its holder has been asked again. */
};

/* This worker's replica of an object. Scratch memory and loans are objects too, with the id 0. A
 * copy above the object's home is only a cache: the home or a lower tier always has another. */
struct local_object {
    struct job_object content;
    uint64_t id;
    enum local_object_state state;
    cc_status status;
    struct blob *why;

    struct pool_block *copies[TIER_MAPPING + 1]; /* A move's target is added when the move ends. */
    struct list eviction_links[UPPER_TIERS];
    /* These three are numbers of dispatch rounds. */
    uint64_t claimed_in;       /* The front of the memory queue last needed the object then. */
    uint64_t used_in;          /* The object arrived then, or its latest job was launched. */
    uint64_t used_before_load; /* This was `used_in` when the object was last reloaded. */
    /* While the jobs of an object that gave up its block are in flight, it and the object that took
     * the block point at each other, so that a rollback can give the block back. */
    struct local_object *reused_from;
    struct local_object *reused_by;

    struct local_task *producer; /* It is NULL once that task has been launched. */
    struct list readers;         /* The task_inputs of unlaunched tasks are here, oldest first. */
    struct list peer_requests;
    struct list mapping_link; /* It links the object into `awaiting_mappings`. */
    uint64_t lent_to;         /* This is the uploaded plugin that has all the loans, or zero. */
    uint32_t n_jobs;          /* So many jobs on the stream read or write the object. */
    uint32_t n_loans;
    uint32_t wanted_chunk; /* The scheduler waits for the chunk of this index plus one, or none. */
    uint32_t n_pins; /* Each transfer, blocking job, loan and offer to the scheduler has a pin. */

    struct list link; /* It links the object into `requested`, `arrivals` or `reusable`. */
    uint32_t source;  /* The object is fetched from this peer. */
    enum arrival arrival;
    struct transport_payload *offer;
    struct blob *value; /* Bytes from the scheduler wait here until there is a block for them. */
    struct local_object *next_owned; /* It chains a task's `owned` or `discards`. */

    uint16_t attempt; /* An actor's also rises whenever one of its methods loses an input. */
    /* The home is TIER_HOST for a host object with bytes on a CUDA worker, else TIER_DEVICE. */
    uint8_t home;
    bool is_shared[UPPER_TIERS]; /* The copy in that tier has its block in common with others. */
    bool is_size_late : 1;       /* The size is not known until the object is present. */
    bool is_actor : 1;
    bool has_live : 1;        /* The core has taken over the value in `content.live`. */
    bool is_live_only : 1;    /* It has no bytes, so only functions of the value's type read it. */
    bool is_immovable : 1;    /* The value cannot be serialized, as `status` and `why` say. */
    bool is_to_retry : 1;     /* It is immovable only since its serializer lacked memory. */
    bool is_value_wanted : 1; /* The client has asked for the bytes through the scheduler. */
    bool is_paused : 1;       /* It has a TRANSFER_PAUSE. */
    bool is_last_use : 1;     /* The object gets no more readers. */
    bool is_forgotten : 1; /* The object has left the table, and is freed when nothing uses it. */
    bool is_spilled : 1;   /* The object is present, but not at its home. */
    bool is_reading : 1;   /* A move to an upper tier or into a mapping is in flight. */
    bool is_reload_unused : 1; /* No job has read the object since it was last reloaded. */
    bool is_replica : 1;       /* The object came from another worker, which may still have it. */
    bool is_source_client : 1; /* The object is fetched from the client that puts it. */
    bool is_offered : 1; /* The scheduler has been asked whether this replica may be dropped. */
    bool is_counted : 1; /* Only footprint_total() uses this mark. */
};

/* A peer's request for an object that cannot be sent yet. One for a later attempt stays with the
 * object until that is forgotten. */
struct peer_request {
    struct list object_link;
    struct list core_link;
    struct local_object *object;
    uint32_t peer;
    uint16_t attempt;
};

static inline struct live_value *local_object_live(const struct local_object *object)
{
    return atomic_load(&object->content.live);
}

static inline bool local_object_has_peer_request(const struct local_object *object)
{
    LIST_FOR_EACH (link, &object->peer_requests) {
        if (CONTAINER_OF(link, struct peer_request, object_link)->attempt == object->attempt) {
            return true;
        }
    }
    return false;
}

/* Returns whether anybody waits for the object to be sent. */
static inline bool local_object_is_requested(const struct local_object *object)
{
    return object->is_value_wanted || object->wanted_chunk != 0 ||
           local_object_has_peer_request(object);
}

/* Returns a message about what became of this attempt at the object. */
static inline struct message local_object_outcome(const struct local_object *object,
                                                  enum message_type type, cc_status status,
                                                  struct bytes text)
{
    return (struct message){type, .outcome = {object->id, status, text, object->attempt}};
}

static inline bool local_object_is_idle(const struct local_object *object)
{
    return object->n_jobs == 0 && object->n_pins == 0;
}

static inline bool local_object_is_shared(const struct local_object *object, enum tier tier)
{
    return tier < TIER_DISK && object->is_shared[tier];
}

/* Returns whether the object is present, but must be loaded before it can be read in `tier`. */
static inline bool local_object_needs_load(const struct local_object *object, enum tier tier)
{
    return tier == object->home
               ? object->is_spilled
               : object->state == LOCAL_OBJECT_PRESENT && object->copies[tier] == NULL;
}

/* Returns whether a move from a lower tier is in the way of starting another. */
static inline bool local_object_is_being_read(const struct local_object *object)
{
    return object->is_reading || object->copies[TIER_MAPPING] != NULL;
}
