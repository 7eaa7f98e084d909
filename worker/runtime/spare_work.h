/* Runs a user's code that belongs to no task, such as a destructor, off the control thread. Each
 * queue has a thread, which starts with its first piece of work and runs the pieces in order, with
 * the device entered. All calls are for the control thread. */
#pragma once

#include "worker/runtime/state.h"

/* The caller embeds this in a record of its own, which must last until `end` is called. */
struct spare_work {
    struct work_item item;
    cc_status (*run)(struct spare_work *work); /* It runs on the queue's thread, and may be NULL. */
    /* The control thread calls this once, outside any call of the core, with the result of `run`
     * and its message. CC_ERROR_CANCELLED says that the worker stops, and `run` was not called. */
    void (*end)(struct worker_runtime *worker, struct spare_work *work, cc_status status);
};

/* The device must be open. */
void spare_work_start(struct worker_runtime *worker);

/* Returns whether the calling thread, which may be any, is running such work. */
bool spare_work_is_running(void);

/* If this fails, as it does once the worker stops, neither callback is called. */
cc_status spare_work_add(struct worker_runtime *worker, enum spare_queue queue,
                         struct spare_work *work);

/* Has `destroy(state)` called after all earlier destructors. The core's actions may call this. */
void spare_work_destroy(struct worker_runtime *worker, cc_destructor *destroy, void *state);

/* Calls `end` for the work that has run. Returns whether there was any. */
bool spare_work_poll(struct worker_runtime *worker);

bool spare_work_has_events(const struct worker_runtime *worker);

/* Waits for the work that is running, and ends all the rest. */
void spare_work_stop(struct worker_runtime *worker);
