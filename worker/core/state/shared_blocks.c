/* Keeps the records of shared blocks beside the objects, so that an object which has a block to
 * itself pays for none. A parent has its block to itself again once its views have gone. */
#include "worker/core/state/shared_blocks.h"

#include <assert.h>

static struct block_share *add_share(struct worker_core *core, struct shared_block *shared,
                                     struct local_object *object, enum tier tier, size_t size)
{
    struct block_share *share = core_allocate(core, sizeof *share);
    if (share == NULL) {
        return NULL;
    }
    if (!core_check(core, id_map_put(&core->shares, (uintptr_t)object + tier, share))) {
        core_free(core, share, sizeof *share);
        return NULL;
    }
    *share = (struct block_share){.shared = shared, .object = object, .size = size};
    list_append(&shared->shares, &share->link);
    shared->n_shares++;
    shared->needed_bytes += size;
    object->is_shared[tier] = true;
    return share;
}

static struct shared_block *share_block_of(struct worker_core *core, struct local_object *parent,
                                           enum tier tier)
{
    if (local_object_is_shared(parent, tier)) {
        return shared_blocks_find(core, parent, tier)->shared;
    }
    struct shared_block *shared = core_allocate(core, sizeof *shared);
    if (shared == NULL) {
        return NULL;
    }
    *shared = (struct shared_block){.whole = parent->copies[tier]};
    list_init(&shared->shares);
    if (add_share(core, shared, parent, tier, shared->whole->size) == NULL) {
        core_free(core, shared, sizeof *shared);
        return NULL;
    }
    return shared;
}

bool shared_blocks_add_view(struct worker_core *core, struct local_object *view,
                            struct local_object *parent, enum tier tier, struct bytes part)
{
    assert(view->copies[tier] == NULL && parent->n_pins != 0);
    struct shared_block *shared = share_block_of(core, parent, tier);
    struct block_share *share =
        shared != NULL ? add_share(core, shared, view, tier, part.size) : NULL;
    if (share != NULL) {
        share->part = (struct pool_block){(void *)part.data, part.size, shared->whole->slab};
        view->copies[tier] = &share->part;
    }
    return share != NULL;
}

static void remove_share(struct worker_core *core, struct block_share *share, enum tier tier)
{
    id_map_remove(&core->shares, (uintptr_t)share->object + tier);
    share->object->is_shared[tier] = false;
    share->shared->n_shares--;
    share->shared->needed_bytes -= share->size;
    list_remove(&share->link);
    core_free(core, share, sizeof *share);
}

struct pool_block *shared_blocks_leave(struct worker_core *core, struct local_object *object,
                                       enum tier tier)
{
    struct block_share *share = shared_blocks_find(core, object, tier);
    struct shared_block *shared = share->shared;
    remove_share(core, share, tier);
    struct pool_block *unused = shared->n_shares == 0 ? shared->whole : NULL;
    if (shared->n_shares == 1) {
        struct block_share *last = CONTAINER_OF(shared->shares.next, struct block_share, link);
        if (last->object->copies[tier] == shared->whole) {
            remove_share(core, last, tier);
        }
    }
    if (shared->n_shares == 0) {
        core_free(core, shared, sizeof *shared);
    }
    return unused;
}
