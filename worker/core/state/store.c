/* Creates and frees objects.
 *
 * A block goes back to the pool only when no job or transfer uses it. But once an object's last
 * reader is launched, its block is reusable: a later job may write to it, because jobs run in
 * order. A chain of tasks thus cycles through a few blocks, which stay in the device's cache,
 * however far ahead it is launched. */
#include "worker/core/state/store.h"

#include "worker/core/state/copies.h"
#include "worker/core/state/live_values.h"

enum { REUSABLE_OBJECTS_TRIED = 4 };

static struct local_object *create(struct worker_core *core, uint64_t id)
{
    struct local_object *object = core_allocate(core, sizeof *object);
    if (object != NULL) {
        *object =
            (struct local_object){.content.view.device = core->memory.limits.device, .id = id};
        list_init(&object->readers);
        list_init(&object->peer_requests);
        list_init(&object->link);
        list_init(&object->mapping_link);
        list_init(&object->eviction_links[TIER_DEVICE]);
        list_init(&object->eviction_links[TIER_HOST]);
    }
    return object;
}

/* Objects mostly come and go in the order of their ids, and a large table is not in the cache. */
static void prefetch_next_ids(const struct worker_core *core, uint64_t id)
{
    enum { DISTANCE = 4 * ID_MAP_LINE_SLOTS };
    id_map_prefetch(&core->store.objects, id + DISTANCE);
}

struct local_object *store_find_or_add(struct worker_core *core, uint64_t id)
{
    struct local_object *object = id_map_get(&core->store.objects, id);
    if (object != NULL) {
        return object;
    }
    prefetch_next_ids(core, id);
    object = create(core, id);
    if (object != NULL && !core_check(core, id_map_put(&core->store.objects, id, object))) {
        core_free(core, object, sizeof *object);
        return NULL;
    }
    return object;
}

void store_remove(struct worker_core *core, struct local_object *object)
{
    prefetch_next_ids(core, object->id);
    id_map_remove(&core->store.objects, object->id);
    object->is_forgotten = true;
    object->is_last_use = true;
}

struct local_object *store_add_nameless(struct worker_core *core, struct local_object **chain)
{
    struct local_object *object = create(core, 0);
    if (object != NULL) {
        object->is_last_use = true;
        object->is_forgotten = true;
        object->next_owned = *chain;
        *chain = object;
    }
    return object;
}

struct local_object *store_add_owned(struct worker_core *core, struct local_task *task)
{
    struct local_object *object = store_add_nameless(core, &task->owned);
    if (object != NULL) {
        object->state = LOCAL_OBJECT_PRESENT;
        local_task_count_use(task, object, +1);
    }
    return object;
}

cc_status store_allocate_value(struct worker_core *core, struct local_object *object, size_t size)
{
    object->value = blob_allocate(size);
    core->store.value_bytes += blob_bytes(object->value).size;
    return object->value != NULL ? CC_OK : status_no_memory();
}

void store_free_value(struct worker_core *core, struct local_object *object)
{
    if (object->value != NULL) {
        core->store.value_bytes -= blob_bytes(object->value).size;
        blob_release(object->value);
        object->value = NULL;
    }
}

void store_unmark_reusable(struct worker_core *core, struct local_object *object)
{
    /* Until the object is launched or present, its link may be in use for a fetch. */
    if (object->state >= LOCAL_OBJECT_LAUNCHED && !list_is_empty(&object->link)) {
        list_remove(&object->link);
        core->store.reusable_bytes -= object->copies[TIER_DEVICE]->size;
    }
}

struct local_object *store_take_reusable(struct worker_core *core, size_t size)
{
    struct list *link = core->store.reusable.previous;
    for (int n = 0; link != &core->store.reusable && n < REUSABLE_OBJECTS_TRIED;
         n++, link = link->previous) {
        struct local_object *reusable = CONTAINER_OF(link, struct local_object, link);
        size_t room = reusable->copies[TIER_DEVICE]->size;
        if (room >= size && room - size <= MAX(size / 8, POOL_ALIGNMENT - 1)) {
            store_unmark_reusable(core, reusable);
            return reusable;
        }
    }
    return NULL;
}

static void destroy(struct worker_core *core, struct local_object *object)
{
    copies_drop_all(core, object);
    if (object->home != TIER_DEVICE) {
        copies_set_home(core, object, false);
    }
    if (object->content.destroy_actor != NULL) {
        core->actions->destroy_actor(core->context, object->content.destroy_actor,
                                     object->content.actor);
    }
    blob_release(object->content.metadata);
    blob_release(object->why);
    store_free_value(core, object);
    core_free(core, object, sizeof *object);
}

/* A function that sizes an output itself may do so again, so that block is not reusable yet. */
static void mark_reusable(struct worker_core *core, struct local_object *object)
{
    const struct pool_block *block = object->copies[TIER_DEVICE];
    if (block != NULL && list_is_empty(&object->link) && !object->is_shared[TIER_DEVICE] &&
        !(object->state == LOCAL_OBJECT_LAUNCHED && object->content.is_sized_by_job)) {
        list_append(&core->store.reusable, &object->link);
        core->store.reusable_bytes += block->size;
    }
}

void store_reclaim(struct worker_core *core, struct local_object *object)
{
    if (object->reused_by != NULL && object->n_jobs == 0) {
        object->reused_by->reused_from = NULL;
        object->reused_by = NULL;
    }
    if (object->has_live) {
        live_values_review(core, object);
    }
    if (object->n_pins != 0 || (object->state == LOCAL_OBJECT_EXPECTED && !object->is_forgotten)) {
        return;
    }
    bool is_unread = object->is_last_use && list_is_empty(&object->readers);
    if (object->copies[TIER_MAPPING] != NULL) {
        copies_drop(core, object, TIER_MAPPING);
    }
    if (object->n_jobs != 0) {
        if (is_unread) {
            mark_reusable(core, object);
        }
    } else if (!is_unread && object->state != LOCAL_OBJECT_FAILED) {
        copies_relist(core, object);
    } else {
        store_unmark_reusable(core, object);
        if (object->is_forgotten && is_unread) {
            destroy(core, object);
        } else {
            copies_drop_all(core, object);
        }
    }
}

void store_clear(struct worker_core *core)
{
    struct local_object *object;
    ID_MAP_FOR_EACH (object, &core->store.objects) {
        destroy(core, object);
    }
    id_map_clear(&core->store.objects);
}
