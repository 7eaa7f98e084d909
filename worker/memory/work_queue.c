/* The queue's thread, and the locked lists through which items go to it and come back. */
#include "worker/memory/work_queue.h"

#include "common/os/thread.h"

#include <stdlib.h>
#include <string.h>

void work_queue_init(struct work_queue *queue, const char *name, struct device *device,
                     struct doorbell *owner, void *context)
{
    *queue =
        (struct work_queue){.name = name, .device = device, .owner = owner, .context = context};
    pthread_mutex_init(&queue->lock, NULL);
    condition_init(&queue->has_work);
    list_init(&queue->waiting);
    list_init(&queue->ended);
}

void work_item_end(struct work_item *item, cc_status status)
{
    item->status = status;
    item->message = status != CC_OK ? strdup(cc_last_error()) : NULL;
}

cc_status work_item_result(struct work_item *item)
{
    if (item->status != CC_OK) {
        status_format("%s", item->message != NULL ? item->message : cc_status_name(item->status));
        free(item->message);
        item->message = NULL;
    }
    return item->status;
}

static cc_status run(struct work_queue *queue, struct work_item *item)
{
    TRY(device_enter(queue->device));
    cc_status status = item->run(queue->context, item);
    device_leave(queue->device);
    return status;
}

/* Returns NULL when the thread is to stop. */
static struct work_item *await_item(struct work_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    while (list_is_empty(&queue->waiting) && !atomic_load(&queue->is_stopping)) {
        pthread_cond_wait(&queue->has_work, &queue->lock);
    }
    struct list *node = atomic_load(&queue->is_stopping) ? NULL : list_pop(&queue->waiting);
    pthread_mutex_unlock(&queue->lock);
    return node != NULL ? work_item_at(node) : NULL;
}

static void *serve(void *argument)
{
    struct work_queue *queue = argument;
    for (struct work_item *item; (item = await_item(queue)) != NULL;) {
        work_item_end(item, run(queue, item));
        pthread_mutex_lock(&queue->lock);
        list_append(&queue->ended, &item->link);
        atomic_store(&queue->has_ended, true);
        pthread_mutex_unlock(&queue->lock);
        doorbell_ring(queue->owner);
    }
    return NULL;
}

cc_status work_queue_add(struct work_queue *queue, struct work_item *item)
{
    if (!queue->is_running) {
        TRY(queue->is_for_user ? thread_start_for_user(&queue->thread, queue->name, serve, queue)
                               : thread_start(&queue->thread, queue->name, serve, queue));
        queue->is_running = true;
    }
    pthread_mutex_lock(&queue->lock);
    list_append(&queue->waiting, &item->link);
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->has_work);
    return CC_OK;
}

struct work_item *work_queue_take(struct work_queue *queue)
{
    if (!work_queue_has_ended(queue)) {
        return NULL;
    }
    pthread_mutex_lock(&queue->lock);
    struct list *node = list_pop(&queue->ended);
    atomic_store(&queue->has_ended, !list_is_empty(&queue->ended));
    pthread_mutex_unlock(&queue->lock);
    return work_item_at(node);
}

cc_status work_queue_check_stop(const struct work_queue *queue)
{
    return atomic_load(&queue->is_stopping)
               ? status_set(CC_ERROR_CANCELLED, "the worker is stopping")
               : CC_OK;
}

void work_queue_cancel(struct list *items, struct list *ended)
{
    for (struct list *node; (node = list_pop(items)) != NULL;) {
        work_item_at(node)->status = CC_ERROR_CANCELLED;
        list_append(ended, node);
    }
}

void work_queue_stop(struct work_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    atomic_store(&queue->is_stopping, true);
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->has_work);
    if (queue->is_running) {
        pthread_join(queue->thread, NULL);
        queue->is_running = false;
    }
    work_queue_cancel(&queue->waiting, &queue->ended);
    atomic_store(&queue->has_ended, !list_is_empty(&queue->ended));
}

void work_queue_clear(struct work_queue *queue)
{
    pthread_cond_destroy(&queue->has_work);
    pthread_mutex_destroy(&queue->lock);
}
