/* Implements cc_queue, and on top of it the callbacks of cc_on_settled(). */
#include "client/api/completion.h"

#include "client/state/future_table.h"
#include "client/state/watcher.h"
#include "common/base/log.h"
#include "common/base/sized.h"
#include "common/os/thread.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* The client's lock guards a queue. */
struct cc_queue {
    cc_client *client;
    struct list pending;
    struct list ready;
    struct list waiters;
    struct watcher end; /* This watches for the end of the connection. */
    int fd;
    bool is_polled; /* `fd` is kept up to date only once the application has asked for it. */
    bool is_readable;
};

struct entry {
    struct watcher watcher;
    struct list link;
    cc_queue *queue;
    cc_future future;
    void *user;
    cc_callback *callback;
    bool was_released; /* The future was released before it settled, so it has no outcome. */
    cc_status status;
    struct blob *why;
};

static void update_fd(cc_queue *queue)
{
    bool is_ready = !list_is_empty(&queue->ready) || queue->client->failure.status != CC_OK;
    if (!queue->is_polled || is_ready == queue->is_readable) {
        return;
    }
    queue->is_readable = is_ready;
    if (is_ready) {
        eventfd_write(queue->fd, 1);
    } else {
        eventfd_read(queue->fd, &(eventfd_t){0});
    }
}

static void on_change(cc_client *client, struct watcher *watcher, const struct bytes *value)
{
    cc_queue *queue = CONTAINER_OF(watcher, cc_queue, end);
    if (client->failure.status == CC_OK) {
        list_append(&client->changes, &watcher->link);
    } else {
        watchers_notify(client, &queue->waiters, value);
        update_fd(queue);
    }
}

static void on_future_change(cc_client *client, struct watcher *watcher, const struct bytes *value)
{
    (void)value;
    struct entry *entry = CONTAINER_OF(watcher, struct entry, watcher);
    struct record *record = id_table_get(&client->records, entry->future);
    if (!record->is_settled && !record->is_released) {
        list_append(&record->watchers, &watcher->link);
        return;
    }
    entry->was_released = !record->is_settled;
    entry->status = record->status;
    entry->why = blob_retain(record->content);
    list_remove(&entry->link);
    list_append(&entry->queue->ready, &entry->link);
    watchers_notify_one(client, &entry->queue->waiters, NULL);
    update_fd(entry->queue);
}

static cc_status add(cc_queue *queue, cc_future future, cc_callback *callback, void *user)
{
    cc_client *client = queue->client;
    TRY(future_table_find(client, future, RECORD_ANY, &(struct record *){NULL}));
    struct entry *entry = mpool_get(&client->memory, sizeof *entry);
    if (entry == NULL) {
        return status_no_memory();
    }
    *entry = (struct entry){.watcher.notify = on_future_change,
                            .queue = queue,
                            .future = future,
                            .user = user,
                            .callback = callback};
    list_init(&entry->watcher.link);
    list_append(&queue->pending, &entry->link);
    on_future_change(client, &entry->watcher, NULL);
    return CC_OK;
}

static void discard(cc_client *client, struct entry *entry)
{
    list_remove(&entry->link);
    list_remove(&entry->watcher.link);
    blob_release(entry->why);
    mpool_put(&client->memory, entry, sizeof *entry);
}

static cc_status await_first(cc_queue *queue, double timeout, struct entry **entry)
{
    int64_t deadline = deadline_after(timeout);
    for (bool has_time = true; list_is_empty(&queue->ready);) {
        TRY(failure_raise(&queue->client->failure));
        if (!has_time) {
            return status_set(CC_ERROR_TIMEOUT, "no future in the queue is ready after %g s",
                              timeout);
        }
        has_time = watchers_wait(queue->client, &queue->waiters, deadline);
    }
    *entry = CONTAINER_OF(queue->ready.next, struct entry, link);
    return CC_OK;
}

static cc_status create(cc_client *client, int fd, cc_queue **queue)
{
    cc_queue *self = *queue = malloc(sizeof *self);
    if (self == NULL) {
        return status_no_memory();
    }
    *self = (cc_queue){.client = client, .end.notify = on_change, .fd = fd};
    list_init(&self->pending);
    list_init(&self->ready);
    list_init(&self->waiters);
    list_append(&client->changes, &self->end.link);
    return CC_OK;
}

static void destroy(cc_queue *queue)
{
    LIST_FOR_EACH (link, &queue->pending) {
        discard(queue->client, CONTAINER_OF(link, struct entry, link));
    }
    LIST_FOR_EACH (link, &queue->ready) {
        discard(queue->client, CONTAINER_OF(link, struct entry, link));
    }
    list_remove(&queue->end.link);
    if (queue->fd >= 0) {
        close(queue->fd);
    }
    free(queue);
}

cc_status cc_queue_create(cc_client *client, cc_queue **queue)
{
    REQUIRE(client);
    REQUIRE(queue);
    *queue = NULL;
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0) {
        return status_errno("cannot create an eventfd");
    }
    client_lock(client);
    cc_status status = client_unlock(client, create(client, fd, queue));
    if (status != CC_OK) {
        close(fd);
    }
    return status;
}

void cc_queue_destroy(cc_queue *queue)
{
    if (queue != NULL) {
        cc_client *client = queue->client;
        client_lock(client);
        destroy(queue);
        client_unlock(client, CC_OK);
    }
}

cc_status cc_queue_add(cc_queue *queue, cc_future future, void *user)
{
    REQUIRE(queue);
    client_lock(queue->client);
    return client_unlock(queue->client, add(queue, future, NULL, user));
}

cc_status cc_queue_next(cc_queue *queue, double timeout, cc_future *future, void **user)
{
    REQUIRE(queue);
    REQUIRE(future);
    struct entry *entry;
    client_lock(queue->client);
    cc_status status = await_first(queue, timeout, &entry);
    if (status == CC_OK) {
        *future = entry->future;
        if (user != NULL) {
            *user = entry->user;
        }
        discard(queue->client, entry);
        update_fd(queue);
    }
    return client_unlock(queue->client, status);
}

int cc_queue_fd(cc_queue *queue)
{
    if (queue == NULL) {
        return -1;
    }
    client_lock(queue->client);
    queue->is_polled = true;
    update_fd(queue);
    client_unlock(queue->client, CC_OK);
    return queue->fd;
}

static cc_status outcome_of(cc_client *client, const struct entry *entry)
{
    if (entry->was_released) {
        return future_table_find(client, entry->future, RECORD_ANY, &(struct record *){NULL});
    }
    return entry->status == CC_OK ? CC_OK : status_set(entry->status, "%s", blob_text(entry->why));
}

static void *run_callbacks(void *argument)
{
    cc_client *client = argument;
    client_lock(client);
    struct entry *entry;
    while (await_first(client->callbacks, CC_FOREVER, &entry) == CC_OK) {
        struct entry taken = *entry;
        cc_status status = outcome_of(client, entry);
        discard(client, entry);
        client_unlock(client, CC_OK);
        taken.callback(taken.user, taken.future, status);
        client_lock(client);
    }
    client_unlock(client, CC_OK);
    return NULL;
}

static cc_status start_callbacks(cc_client *client)
{
    TRY(create(client, -1, &client->callbacks));
    cc_status status =
        thread_start_for_user(&client->callback_thread, "cc-callbacks", run_callbacks, client);
    if (status != CC_OK) {
        destroy(client->callbacks);
        client->callbacks = NULL;
    }
    return status;
}

/* No callback is accepted once the connection has ended, since their thread may have exited. */
static cc_status add_callback(cc_client *client, cc_future future, cc_callback *callback,
                              void *user)
{
    TRY(failure_raise(&client->failure));
    TRY(client->callbacks == NULL ? start_callbacks(client) : CC_OK);
    return add(client->callbacks, future, callback, user);
}

cc_status cc_on_settled(cc_client *client, cc_future future, cc_callback *callback, void *user)
{
    REQUIRE(client);
    REQUIRE(callback);
    client_lock(client);
    return client_unlock(client, add_callback(client, future, callback, user));
}

bool completion_refuse_in_callback(cc_client *client, const char *call)
{
    client_lock(client);
    bool is_inside =
        client->callbacks != NULL && pthread_equal(client->callback_thread, pthread_self());
    client_unlock(client, CC_OK);
    if (is_inside) {
        log_error("%s does nothing in a callback: call it from another thread", call);
    }
    return is_inside;
}

void completion_await_callbacks(cc_client *client)
{
    if (client->callbacks != NULL) {
        pthread_join(client->callback_thread, NULL);
    }
}
