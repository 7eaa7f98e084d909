/* Lets several objects lie in one block of an upper tier: a parent, and the views of it. The block
 * counts once against its tier, and is freed with the last of them. */
#pragma once

#include "worker/core/model/core.h"

struct shared_block {
    struct pool_block *whole;
    struct list shares;
    size_t n_shares;
    uint64_t needed_bytes; /* This is the sum of the shares' sizes. */
};

/* One object's claim on a shared block. */
struct block_share {
    struct list link;
    struct shared_block *shared;
    struct local_object *object;
    size_t size;
    /* A view has this as its copy, and the parent has the whole block. Its `size` is what eviction
     * expects to gain by spilling the view. */
    struct pool_block part;
};

/* The object's copy in the tier must be shared. */
static inline struct block_share *shared_blocks_find(const struct worker_core *core,
                                                     const struct local_object *object,
                                                     enum tier tier)
{
    return id_map_get(&core->shares, (uintptr_t)object + tier);
}

/* Returns whether views keep the block although they need at most half of it. */
static inline bool shared_blocks_is_sparse(const struct shared_block *shared)
{
    return shared->needed_bytes <= shared->whole->size / 2;
}

/* Returns the size of the block that the object's copy in an upper tier lies in. */
static inline size_t shared_blocks_whole_size(const struct worker_core *core,
                                              const struct local_object *object, enum tier tier)
{
    return local_object_is_shared(object, tier)
               ? shared_blocks_find(core, object, tier)->shared->whole->size
               : object->copies[tier]->size;
}

/* Gives `view` the bytes `part` of the copy that `parent` has in the tier. Returns false if the
 * core has failed. */
bool shared_blocks_add_view(struct worker_core *core, struct local_object *view,
                            struct local_object *parent, enum tier tier, struct bytes part);

/* Ends the object's share. Returns the block if that was the last one: the caller frees it. */
struct pool_block *shared_blocks_leave(struct worker_core *core, struct local_object *object,
                                       enum tier tier);
