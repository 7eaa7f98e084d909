/* Makes room on the device and for host objects, by choosing the objects that leave. */
#pragma once

#include "worker/core/model/core.h"
#include "worker/core/spilling/spill.h"

/* With this horizon, no object that has a reader is evicted. */
#define HORIZON_NONE UINT64_MAX

/* A demand for a block, and how far eviction may go for it. */
struct demand {
    enum force {
        FORCE_MODEST, /* Drops only objects that have another copy and no reader. */
        FORCE_USUAL,  /* Evicts up to the horizon, but not what the memory queue's front needs. */
        FORCE_URGENT, /* Evicts even what the front needs, and counts on no job to end. */
        FORCE_EXACT,  /* Evicts no object, and makes a new slab of just the block's size. */
        FORCE_PAST_LIMIT /* Acts like FORCE_EXACT, but up to the device's maximum. */
    } force;
    uint64_t horizon; /* An object stays if its next reader's rank is lower than this. */
    size_t size;
    uint64_t total; /* This adds the blocks that will be asked for next to `size`, or is zero. */
    enum tier tier; /* TIER_HOST asks for the block of a host object. */
};

/* Returns the force for a block of one who needs `need` bytes in all, when evicting has failed.
 * What seceded jobs pin may push anyone past the limit. */
static inline enum force eviction_last_resort(const struct worker_core *core, uint64_t need)
{
    bool fits = need <= core->memory.limits.tiers[TIER_DEVICE] && core->executors.n_seceded == 0;
    return fits ? FORCE_EXACT : FORCE_PAST_LIMIT;
}

/* Allocates a block, and evicts for it as the demand allows. Only ROOM_MADE sets `block`.
 *
 * Where all else on the host is in use, a host object passes the limit: at once from FORCE_URGENT
 * on, and with a horizon of zero when nothing is in flight. So the host needs no last resort. */
enum room eviction_allocate(struct worker_core *core, struct demand demand,
                            struct pool_block **block);

/* Evicts until the device holds no more than `target`, or will. */
void eviction_shrink(struct worker_core *core, uint64_t target, uint64_t horizon);

/* Lowers the limit of a tier in RAM to what unmanaged memory leaves. That makes no task fail or run
 * alone: objects spill if they can, and new blocks wait only while those spills are in flight. */
void eviction_set_room(struct worker_core *core, enum tier tier, uint64_t bytes);

/* Evicts from each tier that holds more than unmanaged memory leaves for it, and from a host that
 * has passed its limit. */
void eviction_relieve_ram(struct worker_core *core);

/* Makes a task that may leave live values wait while the tiers are past their limits and something
 * can leave. Such a value is counted only once it exists, so nothing else holds those tasks back.
 */
enum room eviction_keep_limits(struct worker_core *core, enum force force);

/* Fails if `need` bytes would not fit even on an empty device. */
cc_status eviction_check_maximum(const struct worker_core *core, uint64_t need);

/* Fails with the reason why a host object of `size` bytes has found no room. */
cc_status eviction_explain_host(struct worker_core *core, uint64_t size);

/* Fails with the reason why there is no room for `need` bytes, after a last resort has failed.
 * Whoever is next gets another try at the disk. */
cc_status eviction_explain(struct worker_core *core, uint64_t need);
