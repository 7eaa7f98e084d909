/* Items and their memory.
 *
 * A block goes back to the pool only when no job or transfer uses it. But once an item's last
 * reader is launched its block is spare: a later job may write to it, because jobs run in order. A
 * chain of tasks thus cycles through a few blocks, which stay in the device's cache, however far
 * ahead it is launched. */
#include "worker_state.h"

enum { SPARE_ITEMS_TRIED = 4 };

static struct item *create(struct worker_core *core, uint64_t id)
{
    struct item *item = take_record(core, sizeof *item);
    if (item != NULL) {
        *item = (struct item){.id = id};
        list_init(&item->readers);
        list_init(&item->wants);
        list_init(&item->link);
    }
    return item;
}

struct item *store_find_or_add(struct worker_core *core, uint64_t id)
{
    struct item *item = id_map_get(&core->items, id);
    if (item != NULL) {
        return item;
    }
    item = create(core, id);
    if (item != NULL && !keep_going(core, id_map_put(&core->items, id, item))) {
        recycler_give(&core->records, item, sizeof *item);
        return NULL;
    }
    return item;
}

/* An item with no id and no block yet, which the task's job uses and which goes with that job. */
struct item *store_add_owned(struct worker_core *core, struct local_task *task)
{
    struct item *item = create(core, 0);
    if (item != NULL) {
        item->state = ITEM_PRESENT;
        item->is_last_use = true;
        item->is_forgotten = true;
        item->n_pins = task->is_blocking;
        item->n_jobs = !task->is_blocking;
        item->next_owned = task->owned;
        task->owned = item;
    }
    return item;
}

cc_status store_allocate(struct worker_core *core, struct item *item, size_t size)
{
    struct pool_block *block = NULL;
    TRY(size != 0 ? core->actions->allocate(core->context, size, &block) : CC_OK);
    item->block = block;
    return CC_OK;
}

/* Takes an item whose block fits off the spare list. store_tidy() puts it back. */
struct item *store_claim_spare(struct worker_core *core, size_t size)
{
    struct list *link = core->spare.previous;
    for (int n = 0; link != &core->spare && n < SPARE_ITEMS_TRIED; n++, link = link->previous) {
        struct item *spare = CONTAINER_OF(link, struct item, link);
        if (spare->block->size >= size &&
            spare->block->size - size <= MAX(size / 8, POOL_ALIGNMENT - 1)) {
            list_remove(link);
            return spare;
        }
    }
    return NULL;
}

/* Jobs in flight keep their view of `from`. */
void store_move_block(struct item *to, struct item *from)
{
    list_remove(&from->link);
    to->block = from->block;
    from->block = NULL;
}

/* After a failed allocation: whether something in flight may yet make room. */
bool store_wait_for_memory(struct worker_core *core)
{
    core->is_memory_short = !list_is_empty(&core->launched) || !list_is_empty(&core->transfers);
    return core->is_memory_short;
}

void store_free_block(struct worker_core *core, struct item *item)
{
    if (item->block != NULL) {
        core->actions->free(core->context, item->block);
        item->block = NULL;
    }
}

void store_settle(struct worker_core *core, struct item *item, cc_status status, struct blob *why)
{
    item->state = status == CC_OK ? ITEM_PRESENT : ITEM_FAILED;
    item->status = status;
    item->why = blob_retain(why);
    item->is_size_late = false;
    local_tasks_wake_readers(core, item);
    outbound_serve(core, item);
}

void store_forget(struct worker_core *core, struct item *item)
{
    /* Its task was handed back. A want that it still has may be for when that returns here. */
    if (item->state == ITEM_EXPECTED) {
        item->state = ITEM_RUMOURED;
        item->is_value_wanted = false;
        if (!list_is_empty(&item->wants)) {
            return;
        }
    }
    id_map_remove(&core->items, item->id);
    item->is_forgotten = true;
    item->is_last_use = true;
    core->is_memory_short = false;
    store_tidy(core, item);
}

static void destroy(struct worker_core *core, struct item *item)
{
    store_free_block(core, item);
    if (item->object.destroy_actor != NULL) {
        core->actions->destroy_actor(core->context, item->object.destroy_actor, item->object.actor);
    }
    blob_release(item->object.metadata);
    blob_release(item->why);
    recycler_give(&core->records, item, sizeof *item);
}

/* Call it whenever something stops using the item. It may free it. */
void store_tidy(struct worker_core *core, struct item *item)
{
    bool is_unread = item->is_last_use && list_is_empty(&item->readers);
    if (item->n_pins != 0 || item->state == ITEM_EXPECTED ||
        (!is_unread && item->state != ITEM_FAILED)) {
        return;
    }
    if (item->n_jobs != 0) {
        if (item->block != NULL && is_unread && list_is_empty(&item->link)) {
            list_append(&core->spare, &item->link);
        }
        return;
    }
    list_remove(&item->link);
    store_free_block(core, item);
    if (item->is_forgotten && is_unread) {
        destroy(core, item);
    }
}

void store_clear(struct worker_core *core)
{
    struct item *item;
    ID_MAP_FOR_EACH (item, &core->items) {
        destroy(core, item);
    }
    id_map_clear(&core->items);
}
