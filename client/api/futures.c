/* The calls that wait for futures, describe them, cancel them and release them. */
#include "client/state/future_table.h"
#include "client/state/outbox.h"
#include "client/state/transfer.h"
#include "client/state/watcher.h"
#include "common/base/sized.h"

/* Succeeds once the future has settled, even if its task has failed. */
static cc_status await(cc_client *client, cc_future future, unsigned kinds, double timeout,
                       int64_t deadline, struct record **record)
{
    for (bool has_time = true;; has_time = watchers_wait(client, &(*record)->watchers, deadline)) {
        TRY(future_table_find(client, future, kinds, record));
        if ((*record)->is_settled) {
            return CC_OK;
        }
        if (!has_time) {
            return future_timeout(*record, timeout);
        }
    }
}

static cc_status await_outcome(cc_client *client, cc_future future, unsigned kinds, double timeout,
                               struct record **record)
{
    TRY(await(client, future, kinds, timeout, deadline_after(timeout), record));
    return future_outcome(*record);
}

cc_status cc_wait(cc_client *client, cc_future future, double timeout)
{
    REQUIRE(client);
    struct record *record;
    client_lock(client);
    return client_unlock(client, await_outcome(client, future, RECORD_ANY, timeout, &record));
}

/* Stores the index of the first future that has settled, or `count` if none has. */
static cc_status find_settled(cc_client *client, const cc_future *futures, size_t count,
                              size_t *index)
{
    *index = count;
    for (size_t i = count; i-- != 0;) {
        struct record *record;
        TRY(future_table_find(client, futures[i], RECORD_ANY, &record));
        *index = record->is_settled ? i : *index;
    }
    return CC_OK;
}

/* Waits from last to first. Futures mostly settle in order, so the caller then sleeps only once. */
static cc_status await_all(cc_client *client, const cc_future *futures, size_t count,
                           double timeout)
{
    int64_t deadline = deadline_after(timeout);
    TRY(find_settled(client, futures, count, &(size_t){0}));
    struct record *record;
    size_t failed = count;
    for (size_t i = count; i-- != 0;) {
        TRY(await(client, futures[i], RECORD_ANY, timeout, deadline, &record));
        failed = record->status != CC_OK ? i : failed;
    }
    return failed == count ? CC_OK : await_outcome(client, futures[failed], RECORD_ANY, 0, &record);
}

cc_status cc_wait_all(cc_client *client, const cc_future *futures, size_t count, double timeout)
{
    REQUIRE(client);
    REQUIRE_ARRAY(futures, count);
    client_lock(client);
    return client_unlock(client, await_all(client, futures, count, timeout));
}

/* A relay passes a change of one record on to a thread that waits for several. */
struct relay {
    struct watcher watcher;
    struct list *listeners;
};

static void pass_on(cc_client *client, struct watcher *watcher, const struct bytes *value)
{
    watchers_notify(client, CONTAINER_OF(watcher, struct relay, watcher)->listeners, value);
}

/* Waits until one of the futures changes. The caller has just found them all, under the lock. */
static cc_status await_change(cc_client *client, const cc_future *futures, size_t count,
                              int64_t deadline)
{
    struct relay *relays = mpool_get(&client->memory, count * sizeof *relays);
    if (relays == NULL) {
        return status_no_memory();
    }
    struct list listeners;
    list_init(&listeners);
    for (size_t i = 0; i < count; i++) {
        struct record *record = id_table_get(&client->records, futures[i]);
        relays[i] = (struct relay){{.notify = pass_on}, &listeners};
        list_append(&record->watchers, &relays[i].watcher.link);
    }
    watchers_wait(client, &listeners, deadline);
    for (size_t i = 0; i < count; i++) {
        list_remove(&relays[i].watcher.link);
    }
    mpool_put(&client->memory, relays, count * sizeof *relays);
    return CC_OK;
}

static cc_status await_any(cc_client *client, const cc_future *futures, size_t count,
                           double timeout, size_t *index)
{
    int64_t deadline = deadline_after(timeout);
    for (;;) {
        TRY(find_settled(client, futures, count, index));
        if (*index != count) {
            return CC_OK;
        }
        if (clock_now() >= deadline) {
            return status_set(CC_ERROR_TIMEOUT, "none of %zu futures is ready after %g s", count,
                              timeout);
        }
        TRY(await_change(client, futures, count, deadline));
    }
}

cc_status cc_wait_any(cc_client *client, const cc_future *futures, size_t count, double timeout,
                      size_t *index)
{
    REQUIRE(client);
    REQUIRE(index);
    if (count == 0) {
        return status_set(CC_ERROR_ARGUMENT, "cc_wait_any: 'count' is zero");
    }
    REQUIRE(futures);
    client_lock(client);
    return client_unlock(client, await_any(client, futures, count, timeout, index));
}

/* The size is asked for before the task ends, so that a live value is serialized with no more
 * delay. */
static cc_status await_size(cc_client *client, cc_future future, double timeout,
                            struct record **found)
{
    int64_t deadline = deadline_after(timeout);
    for (bool has_time = true;; has_time = watchers_wait(client, &(*found)->watchers, deadline)) {
        TRY(future_table_find(client, future, RECORD_OBJECT, found));
        struct record *record = *found;
        TRY(record->is_settled ? future_outcome_of_bytes(record) : CC_OK);
        if (record->is_settled && record->size != SIZE_UNKNOWN) {
            return CC_OK;
        }
        TRY(failure_raise(&client->failure));
        if (record->size == SIZE_UNKNOWN && !record->is_size_asked) {
            TRY(outbox_post(client, &(struct message){MESSAGE_SERIALIZE, .subject = {future}}));
            record->is_size_asked = true;
        }
        if (!has_time) {
            return future_timeout(record, timeout);
        }
    }
}

static void describe(const struct record *record, cc_object_info *info)
{
    info->size = record->size;
    info->metadata_size = blob_bytes(record->content).size;
    bytes_copy(info->metadata, blob_bytes(record->content));
}

cc_status cc_stat(cc_client *client, cc_future future, cc_object_info *info, double timeout)
{
    REQUIRE(client);
    REQUIRE(info);
    cc_object_info known = {0};
    struct record *record;
    client_lock(client);
    cc_status status = await_size(client, future, timeout, &record);
    if (status == CC_OK) {
        describe(record, &known);
    }
    TRY(client_unlock(client, status));
    return sized_write(info, &known, sizeof known, "cc_object_info");
}

static cc_status peek_locked(cc_client *client, cc_future future, cc_object_info *info)
{
    struct record *record;
    TRY(future_table_find(client, future, RECORD_OBJECT, &record));
    if (!record->is_settled) {
        TRY(failure_raise(&client->failure));
        return future_timeout(record, 0);
    }
    TRY(future_outcome(record));
    if (record->size != SIZE_UNKNOWN) {
        describe(record, info);
    }
    return CC_OK;
}

cc_status cc_peek(cc_client *client, cc_future future, cc_object_info *info)
{
    REQUIRE(client);
    REQUIRE(info);
    cc_object_info known = {.size = CC_SIZE_LATER};
    client_lock(client);
    TRY(client_unlock(client, peek_locked(client, future, &known)));
    return sized_write(info, &known, sizeof known, "cc_object_info");
}

cc_status cc_error_detail(cc_client *client, cc_future future, void *detail, size_t capacity,
                          size_t *size)
{
    REQUIRE(client);
    REQUIRE_ARRAY(detail, capacity);
    REQUIRE(size);
    struct record *record;
    client_lock(client);
    cc_status status = future_table_find(client, future, RECORD_ANY, &record);
    if (status == CC_OK) {
        bool has_reason = record->status != CC_OK || record->is_immovable;
        struct bytes found = blob_after_text(has_reason ? record->content : NULL);
        *size = found.size;
        bytes_copy(detail, (struct bytes){found.data, MIN(found.size, capacity)});
    }
    return client_unlock(client, status);
}

cc_status cc_cancel(cc_client *client, cc_future future)
{
    REQUIRE(client);
    struct record *record;
    client_lock(client);
    cc_status status = future_table_find(client, future, RECORD_OBJECT | RECORD_ACTOR, &record);
    if (status == CC_OK && !record->is_settled) {
        status = outbox_post(client, &(struct message){MESSAGE_CANCEL, .cancel = {future}});
    }
    return client_unlock(client, status);
}

/* A put that is under way settles its own future, when it has let go of the caller's buffer. */
static cc_status revoke_locked(cc_client *client, cc_future future)
{
    struct record *record;
    TRY(future_table_find(client, future, RECORD_OBJECT | RECORD_ACTOR, &record));
    if (record->status == CC_ERROR_CANCELLED) {
        return CC_OK;
    }
    TRY(outbox_post(client, &(struct message){MESSAGE_CANCEL, .cancel = {future, true}}));
    record->status = CC_OK; /* The cancel takes the place of an earlier failure. */
    future_fail(record, CC_ERROR_CANCELLED, bytes_of_text("the future was cancelled"));
    if (record->transfer == NULL) {
        future_settle(client, record);
    }
    return CC_OK;
}

cc_status cc_revoke(cc_client *client, cc_future future)
{
    REQUIRE(client);
    client_lock(client);
    return client_unlock(client, revoke_locked(client, future));
}

cc_status cc_release(cc_client *client, cc_future future)
{
    REQUIRE(client);
    client_lock(client);
    return client_unlock(client, client_transfer_release(client, future));
}

cc_status cc_release_many(cc_client *client, const cc_future *futures, size_t count)
{
    REQUIRE(client);
    REQUIRE_ARRAY(futures, count);
    struct failure first = {CC_OK};
    client_lock(client);
    for (size_t i = 0; i < count; i++) {
        cc_status status = client_transfer_release(client, futures[i]);
        if (status != CC_OK && first.status == CC_OK) {
            failure_capture(&first, status);
        }
    }
    return client_unlock(client, failure_raise(&first));
}
