/* Notifies watchers, and lets a waiting thread spin and then sleep on a futex. */
#include "client/state/watcher.h"

#include "client/state/outbox.h"
#include "common/os/thread.h"
#include "worker/executor/running_task.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { AWAKE, ASLEEP, WOKEN };

/* A sleeper lives on its thread's stack. Once notified, it must stay until its state is WOKEN. */
struct sleeper {
    struct watcher watcher;
    bool is_notified;
    atomic_int state;
};

void watchers_notify(cc_client *client, struct list *watchers, const struct bytes *value)
{
    /* The list is emptied first, because some watchers append themselves again. */
    struct list present;
    list_move_all(&present, watchers);
    while (!list_is_empty(&present)) {
        watchers_notify_one(client, &present, value);
    }
}

void watchers_notify_one(cc_client *client, struct list *watchers, const struct bytes *value)
{
    struct list *link = list_pop(watchers);
    if (link != NULL) {
        struct watcher *watcher = CONTAINER_OF(link, struct watcher, link);
        watcher->notify(client, watcher, value);
    }
}

static void queue_wakeup(cc_client *client, struct watcher *watcher, const struct bytes *value)
{
    (void)value;
    CONTAINER_OF(watcher, struct sleeper, watcher)->is_notified = true;
    list_append(&client->woken, &watcher->link);
}

void client_unlock_in_wait(cc_client *client)
{
    bool sends = client->should_send && outbox_claim(client);
    bool should_ring = client->should_ring;
    client->should_ring = false;
    struct list woken;
    list_move_all(&woken, &client->woken);
    pthread_mutex_unlock(&client->lock);
    if (sends) {
        outbox_send_claimed(client);
    }
    if (should_ring) {
        doorbell_ring(&client->bell);
    }
    LIST_FOR_EACH (link, &woken) {
        /* The sleeper may be gone after the exchange. At worst, the futex wakes another early. */
        atomic_int *state = &CONTAINER_OF(link, struct sleeper, watcher.link)->state;
        if (atomic_exchange(state, WOKEN) == ASLEEP) {
            syscall(SYS_futex, state, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
        }
    }
}

/* A task rejoins only here, so that a call that waits several times secedes only once. */
cc_status client_unlock(cc_client *client, cc_status status)
{
    bool rejoins = client->n_seceded != 0 && running_task_is_in_wait();
    client->n_seceded -= rejoins;
    client_unlock_in_wait(client);
    if (rejoins) {
        running_task_end_wait();
    }
    return status;
}

static void spin_until(const struct sleeper *sleeper, int64_t deadline)
{
    while (atomic_load(&sleeper->state) != WOKEN && clock_now() < deadline) {
        thread_relax();
    }
}

/* Takes results in the I/O thread's stead, until other work comes for that thread. */
static void poll_until(cc_client *client, const struct sleeper *sleeper, int64_t deadline)
{
    struct connection *connection = client->connection;
    bool may_go_on = true;
    for (int64_t now;
         may_go_on && atomic_load(&sleeper->state) != WOKEN && (now = clock_now()) < deadline;) {
        if (connection_has_input(connection)) {
            may_go_on = client->take_results(client, now);
        } else {
            thread_relax();
        }
    }
    connection_end_polling(connection);
    if (!may_go_on || connection_has_input(connection)) {
        doorbell_ring(&client->bell);
    }
}

static void sleep_until(struct sleeper *sleeper, int64_t deadline)
{
    struct timespec until = clock_timespec(deadline);
    atomic_compare_exchange_strong(&sleeper->state, &(int){AWAKE}, ASLEEP);
    while (atomic_load(&sleeper->state) != WOKEN && clock_now() < deadline) {
        syscall(SYS_futex, &sleeper->state, FUTEX_WAIT_BITSET_PRIVATE, ASLEEP,
                deadline == CLOCK_NEVER ? NULL : &until, NULL, FUTEX_BITSET_MATCH_ANY);
    }
}

static bool wait_for_notice(cc_client *client, struct list *watchers, int64_t deadline,
                            bool secedes)
{
    int64_t now = clock_now();
    if (now >= deadline) {
        return false;
    }
    struct sleeper sleeper = {.watcher.notify = queue_wakeup};
    list_append(watchers, &sleeper.watcher.link);
    /* Only one caller spins at a time, since thread_spin_span() counts on no more. */
    int64_t spin_span = client->has_spinner ? 0 : client->spin_span;
    client->has_spinner |= spin_span != 0;
    client->n_seceded += secedes;
    client->n_direct_sends = 0;
    int64_t spin_end = MIN(now + spin_span, deadline);
    bool polls = spin_span != 0 && !secedes && client->n_handed_over == 0 &&
                 connection_has_channel(client->connection);
    if (polls) {
        connection_begin_polling(client->connection, spin_end);
    }
    client_unlock_in_wait(client);
    if (secedes) {
        running_task_begin_wait();
    }
    if (polls) {
        poll_until(client, &sleeper, spin_end);
    }
    spin_until(&sleeper, spin_end);
    sleep_until(&sleeper, deadline);
    client_lock(client);
    client->has_spinner &= spin_span == 0;
    if (sleeper.is_notified) {
        sleep_until(&sleeper, CLOCK_NEVER); /* The thread that notified it has yet to wake it. */
    } else {
        list_remove(&sleeper.watcher.link);
    }
    return sleeper.is_notified;
}

bool watchers_wait(cc_client *client, struct list *watchers, int64_t deadline)
{
    return wait_for_notice(client, watchers, deadline, running_task_has_slot());
}

bool client_await_reply(cc_client *client, int64_t deadline)
{
    return client->failure.status == CC_OK &&
           wait_for_notice(client, &client->changes, deadline, false);
}
