/* Counts the memory that each tier uses, and keeps the eviction lists. An object that comes into
 * use stays on its list until eviction meets it there, so that launching a task costs nothing
 * here. */
#include "worker/core/state/copies.h"

#include "common/base/text.h"
#include "worker/core/state/footprint.h"
#include "worker/core/state/shared_blocks.h"
#include "worker/core/state/task_state.h"

#include <assert.h>

void copies_set_limits(struct worker_core *core, const struct memory_limits *limits)
{
    core->memory.limits = *limits;
}

static cc_status allocate(struct worker_core *core, enum tier tier, size_t size,
                          enum block_kind kind, struct pool_block **block)
{
    cc_status status = core->actions->allocate(core->context, tier, size, kind, block);
    if (status == CC_OK) {
        core->memory.used[tier] += (*block)->size;
        core->memory.n_mappings += tier == TIER_MAPPING;
    } else if (status != CC_ERROR_MEMORY) {
        core_check(core, status);
    }
    return status;
}

static cc_status check_limit(const struct worker_core *core, enum tier tier, size_t size)
{
    uint64_t limit = core->memory.limits.tiers[tier];
    if (footprint_add_block(core->memory.used[tier], size) > limit) {
        return status_set(CC_ERROR_MEMORY, "%s do not fit beside %s within the limit of %s",
                          text_bytes(size).text, text_bytes(core->memory.used[tier]).text,
                          text_bytes(limit).text);
    }
    return CC_OK;
}

cc_status copies_allocate(struct worker_core *core, enum tier tier, size_t size,
                          struct pool_block **block)
{
    /* The disk checks its own limit, since it can name its folder in the error. */
    TRY(tier < TIER_DISK ? check_limit(core, tier, size) : CC_OK);
    return allocate(core, tier, size, BLOCK_USUAL, block);
}

cc_status copies_allocate_exactly(struct worker_core *core, size_t size, bool may_pass_limit,
                                  struct pool_block **block)
{
    TRY(may_pass_limit ? CC_OK : check_limit(core, TIER_DEVICE, size));
    return allocate(core, TIER_DEVICE, size, BLOCK_LAST_RESORT, block);
}

cc_status copies_allocate_for_host_object(struct worker_core *core, size_t size,
                                          struct pool_block **block)
{
    return allocate(core, TIER_HOST, size, BLOCK_HOST_OBJECT, block);
}

bool copies_take_free_block(struct worker_core *core, enum tier tier, size_t size,
                            struct pool_block **block)
{
    return footprint_add_block(core->memory.used[tier], size) <= copies_limit(core, tier) &&
           core->actions->has_free_block(core->context, tier, size) &&
           allocate(core, tier, size, tier == TIER_HOST ? BLOCK_HOST_OBJECT : BLOCK_USUAL, block) ==
               CC_OK;
}

void copies_free_block(struct worker_core *core, enum tier tier, struct pool_block *block)
{
    assert(core->memory.used[tier] >= block->size);
    core->memory.used[tier] -= block->size;
    core->memory.n_mappings -= tier == TIER_MAPPING;
    core->actions->free(core->context, tier, block);
}

static void set_spilled(struct worker_core *core, struct local_object *object, bool is_spilled)
{
    if (object->is_spilled != is_spilled) {
        object->is_spilled = is_spilled;
        core->memory.spilled_bytes +=
            is_spilled ? object->content.view.size : -object->content.view.size;
    }
}

void copies_set_home(struct worker_core *core, struct local_object *object, bool belongs_on_host)
{
    core->memory.n_host_objects -= object->home == TIER_HOST;
    object->content.belongs_on_host = belongs_on_host;
    object->home = (uint8_t)copies_home_for(core, belongs_on_host, object->content.view.size);
    core->memory.n_host_objects += object->home == TIER_HOST;
    if (object->is_spilled && object->copies[object->home] != NULL) {
        set_spilled(core, object, false);
    }
}

bool copies_has_other(const struct local_object *object, enum tier tier)
{
    for (enum tier other = object->home; other < TIER_COUNT; other++) {
        if (other != tier && object->copies[other] != NULL) {
            return true;
        }
    }
    return false;
}

void copies_add(struct worker_core *core, struct local_object *object, enum tier tier,
                struct pool_block *block)
{
    object->copies[tier] = block;
    core->memory.may_disk_hold_duplicates |= object->copies[TIER_DISK] != NULL;
    if (tier == TIER_DEVICE) {
        object->content.view.data = block->data;
    }
    if (tier == object->home) {
        set_spilled(core, object, false);
    }
}

void copies_add_loose(struct worker_core *core, struct local_object *object,
                      struct pool_block *block)
{
    core->memory.used[object->home] += block->size;
    copies_add(core, object, object->home, block);
}

void copies_count_value(struct worker_core *core, const struct live_value *value, int sign)
{
    for (enum tier tier = 0; tier < TIER_DISK; tier++) {
        core->memory.used[tier] += (uint64_t)sign * value->counted[tier];
    }
}

void copies_note_value_leaving(struct worker_core *core, const struct live_value *value)
{
    for (enum tier tier = 0; tier < TIER_DISK; tier++) {
        core->memory.leaving[tier] += value->is_leaving ? value->held[tier] : -value->held[tier];
    }
}

void copies_move_block(struct local_object *to, struct local_object *from, enum tier tier)
{
    assert(to->copies[tier] == NULL && list_is_empty(&from->link) && !from->is_shared[tier]);
    list_remove(&from->eviction_links[tier]);
    to->copies[tier] = from->copies[tier];
    from->copies[tier] = NULL;
}

/* Host copies of spilled objects are of no use to tasks while the device or the disk has one. */
static enum eviction_list eviction_list_of(const struct local_object *object, enum tier tier)
{
    bool is_awaited = !list_is_empty(&object->readers);
    if (copies_has_other(object, tier) && (tier > object->home || !is_awaited)) {
        return EVICT_COPIED;
    }
    return is_awaited ? EVICT_AWAITED : object->is_replica ? EVICT_REPLICA : EVICT_UNREAD;
}

/* Spilling the views of a sparse block frees all of it, so each stands for an equal part of that.
 */
static bool weigh_if_sparse(const struct worker_core *core, const struct local_object *object,
                            enum tier tier)
{
    struct block_share *share = shared_blocks_find(core, object, tier);
    const struct shared_block *shared = share->shared;
    if (shared_blocks_is_sparse(shared)) {
        share->part.size = MAX(share->size, shared->whole->size / shared->n_shares);
    }
    return shared_blocks_is_sparse(shared);
}

static void relist(struct worker_core *core, struct local_object *object, enum tier tier)
{
    list_remove(&object->eviction_links[tier]);
    if (local_object_is_idle(object)) {
        struct list *list = &core->memory.eviction_lists[tier][eviction_list_of(object, tier)];
        bool goes_first = object->is_shared[tier] && weigh_if_sparse(core, object, tier);
        list_insert_before(goes_first ? list->next : list, &object->eviction_links[tier]);
    }
}

static void leave_shared_block(struct worker_core *core, struct local_object *object,
                               enum tier tier)
{
    const struct block_share *share = shared_blocks_find(core, object, tier);
    struct shared_block *shared = share->shared;
    bool turns_sparse = shared->n_shares > 1 && !shared_blocks_is_sparse(shared) &&
                        shared->needed_bytes - share->size <= shared->whole->size / 2;
    struct pool_block *unused = shared_blocks_leave(core, object, tier);
    if (unused != NULL) {
        copies_free_block(core, tier, unused);
    } else if (turns_sparse) {
        LIST_FOR_EACH (link, &shared->shares) {
            relist(core, CONTAINER_OF(link, struct block_share, link)->object, tier);
        }
    }
}

static void free_copy(struct worker_core *core, struct local_object *object, enum tier tier)
{
    if (local_object_is_shared(object, tier)) {
        leave_shared_block(core, object, tier);
    } else {
        copies_free_block(core, tier, object->copies[tier]);
    }
    object->copies[tier] = NULL;
    if (tier < TIER_DISK) {
        list_remove(&object->eviction_links[tier]);
    } else if (tier == TIER_DISK) {
        copies_retry_disk(core);
    }
}

void copies_drop(struct worker_core *core, struct local_object *object, enum tier tier)
{
    assert(copies_has_other(object, tier));
    free_copy(core, object, tier);
    copies_relist(core, object);
    if (tier == object->home) {
        set_spilled(core, object, true);
    }
    if (tier <= object->home) {
        task_state_note_move(core, object);
    }
}

void copies_drop_all(struct worker_core *core, struct local_object *object)
{
    for (enum tier tier = TIER_MAPPING + 1; tier-- > 0;) {
        if (object->copies[tier] != NULL) {
            free_copy(core, object, tier);
        }
    }
    set_spilled(core, object, false);
    list_remove(&object->mapping_link);
}

void copies_relist(struct worker_core *core, struct local_object *object)
{
    for (enum tier tier = 0; tier < TIER_DISK; tier++) {
        if (object->copies[tier] != NULL) {
            relist(core, object, tier);
        }
    }
}

struct local_object *copies_oldest(struct worker_core *core, enum tier tier,
                                   enum eviction_list list)
{
    struct list *objects = &core->memory.eviction_lists[tier][list];
    while (!list_is_empty(objects)) {
        struct local_object *object =
            CONTAINER_OF(objects->next - tier, struct local_object, eviction_links);
        if (local_object_is_idle(object) && eviction_list_of(object, tier) == list) {
            return object;
        }
        relist(core, object, tier);
    }
    return NULL;
}

void copies_rotate_awaited(struct worker_core *core, enum tier tier, struct list *first)
{
    struct list *head = &core->memory.eviction_lists[tier][EVICT_AWAITED];
    list_remove(head);
    list_insert_before(first, head);
}

void copies_note_leaving(struct worker_core *core, const struct local_object *object,
                         enum tier tier, bool is_leaving)
{
    uint64_t size = object->copies[tier]->size;
    assert(is_leaving || core->memory.leaving[tier] >= size);
    core->memory.leaving[tier] += is_leaving ? size : -size;
}

/* An offered object has only one copy when it is offered, and keeps that while it is pinned. */
static enum tier offered_tier(const struct local_object *object)
{
    return object->copies[TIER_HOST] != NULL ? TIER_HOST : TIER_DEVICE;
}

void copies_begin_offer(struct worker_core *core, struct local_object *object)
{
    assert(local_object_is_idle(object));
    object->is_offered = true;
    object->is_replica = false;
    object->n_pins++;
    core->memory.n_offered++;
    copies_note_leaving(core, object, offered_tier(object), true);
}

void copies_end_offer(struct worker_core *core, struct local_object *object)
{
    if (object->is_offered) {
        object->is_offered = false;
        object->n_pins--;
        core->memory.n_offered--;
        copies_note_leaving(core, object, offered_tier(object), false);
    }
}

void copies_note_full_disk(struct worker_core *core)
{
    failure_capture(&core->memory.disk_failure, CC_ERROR_MEMORY);
    if (!core->memory.may_disk_hold_duplicates) {
        return;
    }
    core->memory.may_disk_hold_duplicates = false;
    struct local_object *object;
    ID_MAP_FOR_EACH (object, &core->store.objects) {
        if (object->copies[TIER_DISK] == NULL) {
            continue;
        }
        if (object->n_pins == 0 && copies_has_other(object, TIER_DISK)) {
            copies_drop(core, object, TIER_DISK);
        } else {
            core->memory.may_disk_hold_duplicates |= !local_object_is_idle(object);
        }
    }
}

void copies_request_mapping(struct worker_core *core, struct local_object *object)
{
    if (!object->is_reading && list_is_empty(&object->mapping_link)) {
        list_append(&core->memory.awaiting_mappings, &object->mapping_link);
    }
}

struct local_object *copies_next_mapping(struct worker_core *core)
{
    return CONTAINER_OF(list_pop(&core->memory.awaiting_mappings), struct local_object,
                        mapping_link);
}
