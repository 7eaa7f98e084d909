/* Items and their memory.
 *
 * A block goes back to the pool only when no job or transfer uses it. But once an item's last
 * reader is launched its block is spare: a later job may write to it, because jobs run in order. A
 * chain of tasks thus cycles through a few blocks, which stay in the device's cache, however far
 * ahead it is launched. */
#include "worker_state.h"

enum { SPARE_ITEMS_TRIED = 4 };

struct item *store_find_or_add(struct worker_core *core, uint64_t id)
{
    struct item *item = id_map_get(&core->items, id);
    if (item != NULL) {
        return item;
    }
    item = take_record(core, sizeof *item);
    if (item == NULL) {
        return NULL;
    }
    if (!keep_going(core, id_map_put(&core->items, id, item))) {
        recycler_give(&core->records, item, sizeof *item);
        return NULL;
    }
    *item = (struct item){.id = id};
    list_init(&item->readers);
    list_init(&item->wants);
    list_init(&item->link);
    return item;
}

struct item *store_expect(struct worker_core *core, uint64_t id, uint64_t size)
{
    struct item *item = store_find_or_add(core, id);
    if (item == NULL) {
        return NULL;
    }
    if (item->state != ITEM_RUMOURED) {
        keep_going(core, status_set(CC_ERROR_PROTOCOL, "the scheduler sent an object twice"));
        return NULL;
    }
    item->state = ITEM_EXPECTED;
    item->object.view.size = size;
    return item;
}

cc_status store_allocate(struct worker_core *core, struct item *item)
{
    if (item->object.view.size == 0) {
        return CC_OK;
    }
    struct pool_block *block;
    TRY(core->actions->allocate(core->context, item->object.view.size, &block));
    item->block = block;
    item->object.view.data = block->data;
    return CC_OK;
}

/* Only for the output of a job that is certain to be launched next. */
bool store_take_spare(struct worker_core *core, struct item *item)
{
    size_t size = item->object.view.size;
    struct list *link = core->spare.previous;
    for (int n = 0; link != &core->spare && n < SPARE_ITEMS_TRIED; n++, link = link->previous) {
        struct item *spare = CONTAINER_OF(link, struct item, link);
        if (spare->block->size >= size && spare->block->size - size <= size / 8) {
            list_remove(link);
            item->block = spare->block;
            item->object.view.data = spare->block->data;
            spare->block = NULL;
            return true;
        }
    }
    return false;
}

/* After a failed allocation: whether something in flight may yet make room. */
bool store_wait_for_memory(struct worker_core *core)
{
    core->is_memory_short = core->n_launched != 0 || !list_is_empty(&core->transfers);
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
    bool has_woken_readers = item->state == ITEM_LAUNCHED;
    item->state = status == CC_OK ? ITEM_PRESENT : ITEM_FAILED;
    item->status = status;
    item->why = blob_retain(why);
    if (!has_woken_readers || status != CC_OK) {
        local_tasks_wake_readers(core, item);
    }
    outbound_serve(core, item);
}

void store_forget(struct worker_core *core, struct item *item)
{
    id_map_remove(&core->items, item->id);
    item->is_forgotten = true;
    item->is_last_use = true;
    core->is_memory_short = false;
    store_tidy(core, item);
}

static void destroy(struct worker_core *core, struct item *item)
{
    store_free_block(core, item);
    blob_release(item->why);
    recycler_give(&core->records, item, sizeof *item);
}

/* Call it whenever something stops using the item. It may free it. */
void store_tidy(struct worker_core *core, struct item *item)
{
    bool is_unread = item->is_last_use && list_is_empty(&item->readers);
    if (item->n_transfers != 0 || item->state == ITEM_EXPECTED ||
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
