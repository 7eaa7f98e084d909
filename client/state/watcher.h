/* Lets threads wait under the client's lock. Whatever can change has a list of watchers, and a
 * sleeping thread is one kind of watcher, so a result wakes only the threads that wait for it. They
 * are woken after the lock is free, so that they do not block on it at once. */
#pragma once

#include "client/state/state.h"

struct watcher {
    struct list link;
    /* This is called once, after the watcher has left its list. `value` has an object's bytes if
     * they have just arrived, and is otherwise NULL. */
    void (*notify)(cc_client *client, struct watcher *watcher, const struct bytes *value);
};

/* These notify all watchers in the list, or the first if there is one. They need the lock. */
void watchers_notify(cc_client *client, struct list *watchers, const struct bytes *value);
void watchers_notify_one(cc_client *client, struct list *watchers, const struct bytes *value);

/* Releases the lock until these watchers are notified. Returns false if the deadline came first.
 * If the thread runs a task, that secedes until the next client_unlock(). */
bool watchers_wait(cc_client *client, struct list *watchers, int64_t deadline);

/* Waits on `changes`. Returns false at the deadline, or at once if the connection has ended. */
static inline bool client_await_change(cc_client *client, int64_t deadline)
{
    return client->failure.status == CC_OK && watchers_wait(client, &client->changes, deadline);
}

/* Works like client_await_change(), for what the scheduler sends by itself, so no task secedes. */
bool client_await_reply(cc_client *client, int64_t deadline);

static inline void client_lock(cc_client *client)
{
    pthread_mutex_lock(&client->lock);
}

/* Releases the lock, wakes the threads that were notified under it, and returns `status`. */
cc_status client_unlock(cc_client *client, cc_status status);

/* Works like client_unlock(), but a task that has seceded to wait does not rejoin. */
void client_unlock_in_wait(cc_client *client);

static inline int64_t deadline_after(double timeout)
{
    return timeout < 0 ? CLOCK_NEVER : clock_now() + clock_span(timeout);
}
