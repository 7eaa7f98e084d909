/* Slow work that one owner hands to a thread, which does it in order with the device entered. The
 * thread starts with the first item. */
#pragma once

#include "common/base/list.h"
#include "common/device/device.h"
#include "common/os/doorbell.h"

#include <pthread.h>

struct work_item {
    struct list link;
    cc_status (*run)(void *context, struct work_item *item);
    cc_status status;
    char *message; /* The message of a failure. */
};

struct work_queue {
    const char *name;
    struct device *device;
    struct doorbell *owner;
    void *context;
    bool is_for_user; /* The items run a user's code, so the thread keeps the signal mask. */
    bool is_running;
    pthread_t thread;
    atomic_bool is_stopping;
    atomic_bool has_ended; /* The owner reads this without the lock. */
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    struct list waiting;
    struct list ended;
};

static inline struct work_item *work_item_at(struct list *node)
{
    return CONTAINER_OF(node, struct work_item, link);
}

/* `name` is the thread's name. `owner` is rung as each item ends. */
void work_queue_init(struct work_queue *queue, const char *name, struct device *device,
                     struct doorbell *owner, void *context);

/* Waits for the item that is running, and cancels the others. No more may be added. */
void work_queue_stop(struct work_queue *queue);

/* Call this after work_queue_stop(), once all items have been taken. */
void work_queue_clear(struct work_queue *queue);

/* Adding fails only if the thread cannot start. */
cc_status work_queue_add(struct work_queue *queue, struct work_item *item);

/* Returns the oldest item that has ended, or NULL. Pass it to work_item_result(). */
struct work_item *work_queue_take(struct work_queue *queue);

static inline bool work_queue_has_ended(const struct work_queue *queue)
{
    return atomic_load(&queue->has_ended);
}

/* A long item calls this between its steps. It fails once the owner waits in work_queue_stop(). */
cc_status work_queue_check_stop(const struct work_queue *queue);

/* Ends each item of the list as cancelled, and moves it to `ended`. */
void work_queue_cancel(struct list *items, struct list *ended);

/* Keeps `status` in the item, with this thread's message. */
void work_item_end(struct work_item *item, cc_status status);

/* Makes the item's failure, if any, this thread's, and frees its message. */
cc_status work_item_result(struct work_item *item);
