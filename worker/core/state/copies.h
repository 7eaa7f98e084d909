/* Tracks each object's copy in each tier, the bytes that the tiers use, and the eviction lists. */
#pragma once

#include "worker/core/model/core.h"

/* Lets the next spill try the disk again, although it was full. */
static inline void copies_retry_disk(struct worker_core *core)
{
    core->memory.disk_failure.status = CC_OK;
}

/* Returns an upper tier's limit, or the RAM that is left for it if that is less. */
static inline uint64_t copies_limit(const struct worker_core *core, enum tier tier)
{
    return MIN(core->memory.limits.tiers[tier], core->ram.room[tier]);
}

void copies_set_limits(struct worker_core *core, const struct memory_limits *limits);

/* Allocates a block at an object's home, if it is within the limit and a slab has room for it. */
bool copies_take_free_block(struct worker_core *core, enum tier tier, size_t size,
                            struct pool_block **block);

/* Allocates a block within the tier's limit, and evicts nothing. */
cc_status copies_allocate(struct worker_core *core, enum tier tier, size_t size,
                          struct pool_block **block);

/* Allocates a device block as a last resort: a new slab has just the block's size. */
cc_status copies_allocate_exactly(struct worker_core *core, size_t size, bool may_pass_limit,
                                  struct pool_block **block);

/* Allocates ordinary RAM for a host object, whatever the host's limit. */
cc_status copies_allocate_for_host_object(struct worker_core *core, size_t size,
                                          struct pool_block **block);

void copies_free_block(struct worker_core *core, enum tier tier, struct pool_block *block);

/* Returns the home on this worker of an object with that many bytes. */
static inline enum tier copies_home_for(const struct worker_core *core, bool belongs_on_host,
                                        size_t size)
{
    return belongs_on_host && size != 0 && core->memory.limits.device == CC_DEVICE_CUDA
               ? TIER_HOST
               : TIER_DEVICE;
}

/* The object's size must be known. */
void copies_set_home(struct worker_core *core, struct local_object *object, bool belongs_on_host);

/* Returns whether the object could do without its copy in `tier`, since another tier keeps it. */
bool copies_has_other(const struct local_object *object, enum tier tier);

void copies_add(struct worker_core *core, struct local_object *object, enum tier tier,
                struct pool_block *block);

/* Gives `to` a block of `from` that is neither reusable nor shared. Jobs still see it in `from`. */
void copies_move_block(struct local_object *to, struct local_object *from, enum tier tier);

/* Gives an object that has no copy a block for its home that was allocated without the core. */
void copies_add_loose(struct worker_core *core, struct local_object *object,
                      struct pool_block *block);

/* Adds a live value to the tiers' used bytes, or with a `sign` of -1 takes it off. */
void copies_count_value(struct worker_core *core, const struct live_value *value, int sign);

/* Notes that the value's `is_leaving` has changed. */
void copies_note_value_leaving(struct worker_core *core, const struct live_value *value);

/* Frees one copy of an object that has another. */
void copies_drop(struct worker_core *core, struct local_object *object, enum tier tier);

void copies_drop_all(struct worker_core *core, struct local_object *object);

/* Puts each of an idle object's copies at the end of the eviction list that it now belongs on. A
 * view that keeps a much larger block goes to the front. */
void copies_relist(struct worker_core *core, struct local_object *object);

/* Returns the idle object that has been on the list longest, or NULL. It stays on the list. */
struct local_object *copies_oldest(struct worker_core *core, enum tier tier,
                                   enum eviction_list list);

/* Rotates a tier's list of awaited objects, so that it begins at `first`. */
void copies_rotate_awaited(struct worker_core *core, enum tier tier, struct list *first);

/* Notes that the object's copy in an upper tier has begun, or has ceased, to be on its way out. */
void copies_note_leaving(struct worker_core *core, const struct local_object *object,
                         enum tier tier, bool is_leaving);

/* Pins a replica while the scheduler decides whether it may be dropped. */
void copies_begin_offer(struct worker_core *core, struct local_object *object);

/* Unpins the object if it was offered. */
void copies_end_offer(struct worker_core *core, struct local_object *object);

/* Stops writes to the disk, for the reason in this thread's error message, and frees the copies
 * there that another tier has too. */
void copies_note_full_disk(struct worker_core *core);

/* Queues a mapping of an object that is only on disk and has to be sent. */
void copies_request_mapping(struct worker_core *core, struct local_object *object);

/* Takes the first object off the queue for mappings, which must not be empty. */
struct local_object *copies_next_mapping(struct worker_core *core);
