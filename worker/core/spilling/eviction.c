/* Chooses what to evict. First go idle arenas, and objects that have a copy and no reader; then
 * replicas that another worker has too; then those without a reader, the least recently used first;
 * and last those whose next reader is furthest away. An object that keeps being reloaded goes after
 * those that have lain unused all the while. */
#include "worker/core/spilling/eviction.h"

#include "common/base/text.h"
#include "worker/core/spilling/reclaim.h"
#include "worker/core/spilling/value_eviction.h"
#include "worker/core/state/arenas.h"
#include "worker/core/state/copies.h"
#include "worker/core/state/footprint.h"

/* Objects that nobody waits for leave in batches, so that the bus does not idle between them. */
#define LARGEST_BATCH (128 * MIB)
enum { BATCHES_IN_LIMIT = 32 };

enum { AWAITED_OBJECTS_TRIED = 128 };

/* Returns whether the object was evicted and reloaded while another lay unused. If it were dropped
 * again for being cheap to drop, a few busy objects would thrash on a device full of idle ones. A
 * scan uses all other objects in between, so it does not count, and part of its data stays
 * resident. */
static bool is_thrashing(struct worker_core *core, const struct local_object *object)
{
    const struct local_object *unread = copies_oldest(core, TIER_DEVICE, EVICT_UNREAD);
    return unread != NULL && unread->used_in < object->used_before_load;
}

static bool drop_copied(struct worker_core *core, bool is_only_way)
{
    struct local_object *object = copies_oldest(core, TIER_DEVICE, EVICT_COPIED);
    if (object == NULL || (!is_only_way && is_thrashing(core, object))) {
        return false;
    }
    copies_drop(core, object, TIER_DEVICE);
    return true;
}

static struct local_object *find_unread(struct worker_core *core)
{
    struct local_object *replica = copies_oldest(core, TIER_DEVICE, EVICT_REPLICA);
    return replica != NULL ? replica : copies_oldest(core, TIER_DEVICE, EVICT_UNREAD);
}

static bool may_take(const struct worker_core *core, const struct local_object *object,
                     const struct demand *demand)
{
    return local_object_is_idle(object) && !list_is_empty(&object->readers) &&
           local_task_next_rank(object) >= demand->horizon &&
           (object->claimed_in != core->round || demand->force == FORCE_URGENT);
}

/* Returns the object whose next reader is furthest away, from a sample that starts where the last
 * one ended. With a horizon of zero, the search goes on until it has found one. */
static struct local_object *find_furthest(struct worker_core *core, const struct demand *demand,
                                          bool needs_copy)
{
    struct local_object *best = NULL;
    size_t n_tried = 0;
    LIST_FOR_EACH (link, &core->memory.eviction_lists[demand->tier][EVICT_AWAITED]) {
        if (n_tried++ >= AWAITED_OBJECTS_TRIED && (best != NULL || demand->horizon != 0)) {
            copies_rotate_awaited(core, demand->tier, link);
            break;
        }
        struct local_object *object =
            CONTAINER_OF(link - demand->tier, struct local_object, eviction_links);
        if (may_take(core, object, demand) &&
            (!needs_copy || copies_has_other(object, demand->tier)) &&
            (best == NULL || local_task_next_rank(object) > local_task_next_rank(best))) {
            best = object;
        }
    }
    return best;
}

/* Evicts a live value that is read later than `object`, which may be NULL, if there is one. */
static bool evict_later_value(struct worker_core *core, const struct demand *demand,
                              const struct local_object *object)
{
    uint64_t horizon = object != NULL ? local_task_next_rank(object) : demand->horizon;
    return value_eviction_take_awaited(core, demand->tier, horizon, demand->force == FORCE_URGENT);
}

/* Returns whether the demand cannot count on a job that will end and free memory. */
static bool is_last_chance(const struct worker_core *core, const struct demand *demand)
{
    return demand->horizon == 0 && (demand->force == FORCE_URGENT || core_is_quiet(core));
}

/* Starts evictions until `shortfall` bytes are on their way out. ROOM_MADE says that some have gone
 * already. */
static enum room evict(struct worker_core *core, const struct demand *demand, uint64_t shortfall)
{
    const uint64_t *leaving = &core->memory.leaving[TIER_DEVICE];
    uint64_t reusable = demand->force == FORCE_URGENT ? 0 : core->store.reusable_bytes;
    bool may_reclaim = reusable < shortfall && !reclaim_is_futile(core);
    reusable += may_reclaim ? reclaim_unused(core) : 0;
    if (reusable >= shortfall) {
        return ROOM_COMING;
    }
    value_eviction_take_unread(core, TIER_DEVICE, false, shortfall - reusable);
    uint64_t batch = MIN(core->memory.limits.tiers[TIER_DEVICE] / BATCHES_IN_LIMIT, LARGEST_BATCH);
    enum room below = ROOM_MADE;
    struct local_object *object = find_unread(core);
    for (; object != NULL && below == ROOM_MADE && reusable + *leaving < MAX(shortfall, batch);
         object = find_unread(core)) {
        below = spill_from_device(core, object);
    }
    if (below != ROOM_COMING && reusable + *leaving < shortfall && drop_copied(core, true)) {
        return ROOM_MADE;
    }
    if (below != ROOM_COMING) {
        value_eviction_take_unread(core, TIER_DEVICE, true, shortfall - reusable);
    }
    while (demand->horizon != HORIZON_NONE && below != ROOM_COMING &&
           reusable + *leaving < shortfall) {
        object = find_furthest(core, demand, below == ROOM_NONE);
        if (evict_later_value(core, demand, object)) {
            continue;
        }
        if (object == NULL) {
            break;
        }
        if (copies_has_other(object, TIER_DEVICE)) {
            copies_drop(core, object, TIER_DEVICE);
            return ROOM_MADE;
        }
        below = spill_from_device(core, object);
    }
    bool is_coming = reusable + *leaving != 0 || below == ROOM_COMING ||
                     (may_reclaim && is_last_chance(core, demand) && reclaim_all(core));
    return is_coming ? ROOM_COMING : ROOM_NONE;
}

/* If a block fails although it is within the limit, the free memory is fragmented or another
 * process has it. */
static uint64_t shortfall_of(const struct worker_core *core, const struct demand *demand)
{
    uint64_t wanted =
        footprint_add_block(core->memory.used[TIER_DEVICE], MAX(demand->size, demand->total));
    uint64_t limit = core->memory.limits.tiers[TIER_DEVICE];
    return wanted > limit ? wanted - limit : demand->size;
}

/* Returns whether the tier holds more than unmanaged memory leaves for it. */
static bool is_past_room(const struct worker_core *core, enum tier tier)
{
    bool is_gpu = tier == TIER_DEVICE && core->memory.limits.device == CC_DEVICE_CUDA;
    return core->memory.used[tier] > core->ram.room[tier] &&
           (is_gpu || core->ram.room[tier] < core->memory.limits.tiers[tier]);
}

static uint64_t excess_of(const struct worker_core *core, enum tier tier, uint64_t target)
{
    return core->memory.used[tier] - MIN(target, core->memory.used[tier]);
}

/* Evicts until the host holds no more than `target`, or will. Returns false if an object that could
 * leave has to stay, since the disk does not take it. */
static bool shrink_host(struct worker_core *core, const struct demand *demand, uint64_t target)
{
    const struct core_memory *memory = &core->memory;
    value_eviction_take_unread(core, TIER_HOST, false, excess_of(core, TIER_HOST, target));
    spill_shrink_host(core, target);
    bool has_disk = memory->used[TIER_HOST] <= target + memory->leaving[TIER_HOST] ||
                    copies_oldest(core, TIER_HOST, EVICT_UNREAD) == NULL;
    value_eviction_take_unread(core, TIER_HOST, true, excess_of(core, TIER_HOST, target));
    while (demand->horizon != HORIZON_NONE &&
           memory->used[TIER_HOST] > target + memory->leaving[TIER_HOST]) {
        struct local_object *object = find_furthest(core, demand, !has_disk);
        if (evict_later_value(core, demand, object)) {
            continue;
        }
        if (object == NULL) {
            break;
        }
        if (copies_has_other(object, TIER_HOST)) {
            copies_drop(core, object, TIER_HOST);
        } else {
            has_disk = spill_from_host(core, object) == ROOM_MADE;
        }
    }
    return has_disk;
}

static enum room allocate_on_host(struct worker_core *core, const struct demand *demand,
                                  struct pool_block **block)
{
    const struct core_memory *memory = &core->memory;
    uint64_t size = footprint_add_block(0, demand->size);
    uint64_t limit = copies_limit(core, TIER_HOST);
    if (size > memory->limits.host_maximum ||
        (demand->force == FORCE_MODEST && memory->used[TIER_HOST] + size > limit)) {
        return ROOM_NONE;
    }
    bool has_disk = memory->used[TIER_HOST] + size <= limit ||
                    shrink_host(core, demand, limit - MIN(size, limit));
    uint64_t wanted = memory->used[TIER_HOST] + size;
    if (wanted > limit &&
        (memory->leaving[TIER_HOST] != 0 || (!has_disk && core->spilling.n_disk_writes != 0))) {
        return ROOM_COMING;
    }
    bool may_pass_limit = has_disk && (demand->force >= FORCE_URGENT ||
                                       (demand->horizon == 0 && core_is_quiet(core)));
    uint64_t most = may_pass_limit ? UINT64_MAX : memory->limits.tiers[TIER_HOST];
    return wanted <= MIN(most, memory->limits.host_maximum) &&
                   copies_allocate_for_host_object(core, demand->size, block) == CC_OK
               ? ROOM_MADE
               : ROOM_NONE;
}

/* The arenas and the cache go first, or their blocks would lie between those that are laid out
 * anew. */
static enum room allocate_as_last_resort(struct worker_core *core, const struct demand *demand,
                                         struct pool_block **block)
{
    while (arenas_evict(core)) {
    }
    if (!reclaim_is_futile(core) && reclaim_all(core)) {
        return ROOM_COMING;
    }
    bool may_pass_limit = demand->force == FORCE_PAST_LIMIT;
    if (copies_allocate_exactly(core, demand->size, may_pass_limit, block) == CC_OK) {
        return ROOM_MADE;
    }
    return reclaim_all(core) ? ROOM_COMING : ROOM_NONE;
}

enum room eviction_allocate(struct worker_core *core, struct demand demand,
                            struct pool_block **block)
{
    if (demand.tier == TIER_HOST) {
        return allocate_on_host(core, &demand, block);
    }
    if (demand.force >= FORCE_EXACT) {
        return allocate_as_last_resort(core, &demand, block);
    }
    if (demand.force == FORCE_MODEST && demand.size > core->memory.limits.tiers[TIER_DEVICE]) {
        return ROOM_NONE;
    }
    if (is_past_room(core, TIER_DEVICE) && core->memory.leaving[TIER_DEVICE] != 0) {
        return demand.force == FORCE_MODEST ? ROOM_NONE : ROOM_COMING;
    }
    enum room room = ROOM_MADE;
    while (room == ROOM_MADE && copies_allocate(core, TIER_DEVICE, demand.size, block) != CC_OK) {
        if (!arenas_evict(core) && !drop_copied(core, false)) {
            room = demand.force == FORCE_MODEST ? ROOM_NONE
                                                : evict(core, &demand, shortfall_of(core, &demand));
        }
    }
    return room;
}

void eviction_shrink(struct worker_core *core, uint64_t target, uint64_t horizon)
{
    const uint64_t *used = &core->memory.used[TIER_DEVICE];
    struct demand demand = {FORCE_USUAL, horizon};
    while (*used > target && (arenas_evict(core) || drop_copied(core, false) ||
                              evict(core, &demand, *used - target) == ROOM_MADE)) {
    }
}

void eviction_set_room(struct worker_core *core, enum tier tier, uint64_t bytes)
{
    core->ram.room[tier] = bytes;
    core->ram.has_changed = true;
}

void eviction_relieve_ram(struct worker_core *core)
{
    /* The inputs of waiting tasks leave only once for each change, or prefetching would bring them
     * back without end. */
    uint64_t horizon = core->ram.has_changed ? 0 : HORIZON_NONE;
    core->ram.has_changed = false;
    if (is_past_room(core, TIER_DEVICE)) {
        eviction_shrink(core, core->ram.room[TIER_DEVICE], horizon);
    }
    if (core->memory.used[TIER_HOST] > copies_limit(core, TIER_HOST)) {
        struct demand demand = {FORCE_USUAL, horizon, .tier = TIER_HOST};
        shrink_host(core, &demand, copies_limit(core, TIER_HOST));
    }
}

enum room eviction_keep_limits(struct worker_core *core, enum force force)
{
    enum room room = ROOM_MADE;
    for (enum tier tier = 0; tier < TIER_DISK; tier++) {
        uint64_t limit = copies_limit(core, tier);
        if (core->memory.used[tier] <= limit || force > FORCE_USUAL) {
            continue;
        }
        if (force == FORCE_MODEST) {
            return ROOM_NONE;
        }
        if (tier == TIER_DEVICE) {
            eviction_shrink(core, limit, 0);
        } else {
            shrink_host(core, &(struct demand){FORCE_USUAL, .tier = TIER_HOST}, limit);
        }
        room = core->memory.leaving[tier] != 0 ? ROOM_COMING : room;
    }
    return room;
}

cc_status eviction_check_maximum(const struct worker_core *core, uint64_t need)
{
    const struct memory_limits *limits = &core->memory.limits;
    if (need > limits->device_maximum) {
        return status_set(CC_ERROR_MEMORY, "it needs %s, and %s allows %s", text_bytes(need).text,
                          limits->maximum_name, text_bytes(limits->device_maximum).text);
    }
    return CC_OK;
}

cc_status eviction_explain_host(struct worker_core *core, uint64_t size)
{
    uint64_t maximum = core->memory.limits.host_maximum;
    if (size > maximum || failure_raise(&core->memory.disk_failure) == CC_OK) {
        return status_set(CC_ERROR_MEMORY, "it needs %s of RAM beside %s in use, and there is %s",
                          text_bytes(size).text, text_bytes(core->memory.used[TIER_HOST]).text,
                          text_bytes(maximum).text);
    }
    copies_retry_disk(core);
    return status_wrap(CC_ERROR_MEMORY, "it needs %s of RAM, and no more can be spilled",
                       text_bytes(size).text);
}

cc_status eviction_explain(struct worker_core *core, uint64_t need)
{
    TRY(eviction_check_maximum(core, need));
    if (core->executors.pinned_bytes[TIER_DEVICE] != 0) {
        status_prepend("tasks that wait for other tasks hold %s",
                       text_bytes(core->executors.pinned_bytes[TIER_DEVICE]).text);
    }
    if (failure_raise(&core->memory.disk_failure) == CC_OK) {
        return status_wrap(CC_ERROR_MEMORY, "it needs %s, and all else has been spilled",
                           text_bytes(need).text);
    }
    copies_retry_disk(core);
    return status_wrap(CC_ERROR_MEMORY, "it needs %s, and no more can be spilled",
                       text_bytes(need).text);
}
