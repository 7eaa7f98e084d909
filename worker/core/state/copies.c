/* Counts the memory that each tier uses, and keeps the eviction lists. An object that comes into
 * use stays on its list until eviction meets it there, so that launching a task costs nothing
 * here. */
#include "worker/core/state/copies.h"

#include "common/base/text.h"
#include "worker/core/state/footprint.h"
#include "worker/core/state/task_state.h"

#include <assert.h>

void copies_set_limits(struct worker_core *core, const struct memory_limits *limits)
{
    core->memory.limits = *limits;
}

static cc_status allocate(struct worker_core *core, enum tier tier, size_t size,
                          bool is_last_resort, struct pool_block **block)
{
    cc_status status = core->actions->allocate(core->context, tier, size, is_last_resort, block);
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
    return allocate(core, tier, size, false, block);
}

cc_status copies_allocate_exactly(struct worker_core *core, size_t size, bool may_pass_limit,
                                  struct pool_block **block)
{
    TRY(may_pass_limit ? CC_OK : check_limit(core, TIER_DEVICE, size));
    return allocate(core, TIER_DEVICE, size, true, block);
}

void copies_free_block(struct worker_core *core, enum tier tier, struct pool_block *block)
{
    assert(core->memory.used[tier] >= block->size);
    core->memory.used[tier] -= block->size;
    core->memory.n_mappings -= tier == TIER_MAPPING;
    core->actions->free(core->context, tier, block);
}

bool copies_has_other(const struct local_object *object, enum tier tier)
{
    for (enum tier other = 0; other < TIER_COUNT; other++) {
        if (other != tier && object->copies[other] != NULL) {
            return true;
        }
    }
    return false;
}

static void set_spilled(struct worker_core *core, struct local_object *object, bool is_spilled)
{
    if (object->is_spilled != is_spilled) {
        object->is_spilled = is_spilled;
        core->memory.spilled_bytes +=
            is_spilled ? object->content.view.size : -object->content.view.size;
    }
}

void copies_add(struct worker_core *core, struct local_object *object, enum tier tier,
                struct pool_block *block)
{
    object->copies[tier] = block;
    core->memory.may_disk_hold_duplicates |= object->copies[TIER_DISK] != NULL;
    if (tier == TIER_DEVICE) {
        object->content.view.data = block->data;
        set_spilled(core, object, false);
    }
}

void copies_move_block(struct local_object *to, struct local_object *from)
{
    assert(to->copies[TIER_DEVICE] == NULL && list_is_empty(&from->link));
    list_remove(&from->eviction_links[TIER_DEVICE]);
    to->copies[TIER_DEVICE] = from->copies[TIER_DEVICE];
    from->copies[TIER_DEVICE] = NULL;
}

static void free_copy(struct worker_core *core, struct local_object *object, enum tier tier)
{
    copies_free_block(core, tier, object->copies[tier]);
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
    if (tier == TIER_DEVICE) {
        set_spilled(core, object, true);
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

/* A task has no use for a copy on the host beside one on the device or on disk. */
static enum eviction_list eviction_list_of(const struct local_object *object, enum tier tier)
{
    bool is_awaited = !list_is_empty(&object->readers);
    if (copies_has_other(object, tier) && (tier == TIER_HOST || !is_awaited)) {
        return EVICT_COPIED;
    }
    return is_awaited ? EVICT_AWAITED : object->is_replica ? EVICT_REPLICA : EVICT_UNREAD;
}

static void relist(struct worker_core *core, struct local_object *object, enum tier tier)
{
    list_remove(&object->eviction_links[tier]);
    if (local_object_is_idle(object)) {
        list_append(&core->memory.eviction_lists[tier][eviction_list_of(object, tier)],
                    &object->eviction_links[tier]);
    }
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

void copies_rotate_awaited(struct worker_core *core, struct list *first)
{
    struct list *head = &core->memory.eviction_lists[TIER_DEVICE][EVICT_AWAITED];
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
