/* A live value is either all there is of its object, or a cache beside the object's bytes. Its
 * estimated size counts in the tiers like a block, from the end of the job that made it until its
 * destructor has returned. */
#include "worker/core/state/live_values.h"

#include "worker/core/state/copies.h"
#include "worker/core/state/value_queue.h"

#include <stdlib.h>

static void set_leaving(struct worker_core *core, struct live_value *value, bool is_leaving)
{
    if (value->is_leaving != is_leaving) {
        value->is_leaving = is_leaving;
        copies_note_value_leaving(core, value);
    }
}

static void count_for_plugin(struct worker_core *core, uint64_t plugin, int sign)
{
    struct id_map *counts = &core->values.counts;
    uintptr_t count = (uintptr_t)id_map_remove(counts, plugin) + (uintptr_t)sign;
    if (count != 0) {
        core_check(core, id_map_put(counts, plugin, (void *)count));
    }
}

static void count(struct worker_core *core, const struct live_value *value, int sign)
{
    if (value->plugin != 0) {
        count_for_plugin(core, value->plugin, sign);
    }
    copies_count_value(core, value, sign);
    for (enum tier tier = 0; tier < TIER_DISK; tier++) {
        core->values.bytes[tier] += (uint64_t)sign * value->counted[tier];
    }
}

void live_values_relist(struct worker_core *core, struct live_value *value, enum tier tier)
{
    const struct local_object *object = value->object;
    list_remove(&value->eviction_links[tier]);
    if (object != NULL && !object->is_immovable && !value->is_leaving && value->held[tier] != 0) {
        list_append(&core->values.eviction_lists[tier][object->is_live_only],
                    &value->eviction_links[tier]);
    }
}

static void relist_all(struct worker_core *core, struct live_value *value)
{
    live_values_relist(core, value, TIER_DEVICE);
    live_values_relist(core, value, TIER_HOST);
}

/* No machine has this much memory, and the sizes of many values still add up without overflow. */
static uint64_t bounded(size_t estimate)
{
    return MIN(estimate, UINT64_C(1) << 44);
}

static void destroy(struct worker_core *core, struct live_value *value)
{
    value->object = NULL;
    relist_all(core, value);
    if (value->is_taken) {
        live_values_free(core, value);
    } else {
        set_leaving(core, value, true);
        value_queue_destroy(core, value);
    }
}

void live_values_add(struct worker_core *core, struct live_value *value,
                     struct local_object *object, uint64_t plugin)
{
    enum tier ram = core->memory.limits.device == CC_DEVICE_CUDA ? TIER_HOST : TIER_DEVICE;
    value->counted[TIER_DEVICE] = bounded(value->value.device_size);
    value->counted[ram] += bounded(value->value.host_size);
    value->held[TIER_DEVICE] = value->counted[TIER_DEVICE] + bounded(value->value.borrowed_size);
    value->held[TIER_HOST] = value->counted[TIER_HOST];
    value->held[ram] += bounded(value->value.borrowed_host_size);
    value->object = object;
    value->plugin = plugin;
    list_init(&value->due_link);
    list_init(&value->eviction_links[TIER_DEVICE]);
    list_init(&value->eviction_links[TIER_HOST]);
    list_append(&core->values.all, &value->link);
    count(core, value, +1);
    if (object == NULL) {
        destroy(core, value);
        return;
    }
    value->id = object->id;
    object->has_live = true;
    relist_all(core, value);
}

void live_values_drop(struct worker_core *core, struct local_object *object)
{
    struct live_value *value = local_object_live(object);
    atomic_store(&object->content.live, NULL);
    object->has_live = false;
    core_request_dispatch(core);
    destroy(core, value);
}

void live_values_review(struct worker_core *core, struct local_object *object)
{
    struct live_value *value = local_object_live(object);
    if (live_values_is_in_use(object)) {
        return;
    }
    bool is_unread = object->is_last_use && list_is_empty(&object->readers);
    if (is_unread || object->state == LOCAL_OBJECT_FAILED ||
        (value->is_unwanted && (!object->is_live_only || object->is_immovable))) {
        live_values_drop(core, object);
    } else {
        relist_all(core, value);
    }
}

void live_values_evict(struct worker_core *core, struct live_value *value)
{
    if (!value->object->is_live_only) {
        live_values_drop(core, value->object);
        return;
    }
    set_leaving(core, value, true);
    relist_all(core, value);
    value_queue_serialize(core, value->object);
}

/* A value that no task here is about to read would only double the object's memory. */
void live_values_note_serialized(struct worker_core *core, struct live_value *value)
{
    const struct local_object *object = value->object;
    value->is_unwanted |=
        !object->is_immovable && (value->is_leaving || list_is_empty(&object->readers));
    set_leaving(core, value, false);
    relist_all(core, value);
}

void live_values_free(struct worker_core *core, struct live_value *value)
{
    set_leaving(core, value, false);
    count(core, value, -1);
    list_remove(&value->link);
    list_remove(&value->eviction_links[TIER_DEVICE]);
    list_remove(&value->eviction_links[TIER_HOST]);
    free(value);
}

/* A task of another plugin with the same type may be taking a value, which then needs no bytes. */
void live_values_evict_plugin(struct worker_core *core, uint64_t plugin)
{
    LIST_FOR_EACH (link, &core->values.all) {
        struct live_value *value = CONTAINER_OF(link, struct live_value, link);
        if (value->plugin != plugin || value->object == NULL || value->is_unwanted) {
            continue;
        }
        core_request_dispatch(core);
        value->is_unwanted = true;
        if (value->object->is_live_only && !value->object->content.may_be_taken) {
            value_queue_serialize(core, value->object);
        }
        live_values_review(core, value->object);
    }
}
