/* The calls that get objects. A value that may be small is requested before its task has ended, so
 * it arrives without another round trip, and is copied from its message to the caller's buffer. */
#include "client/io/peers.h"
#include "client/state/future_table.h"
#include "client/state/outbox.h"
#include "client/state/transfer.h"
#include "client/state/watcher.h"
#include "common/base/sized.h"

#include <inttypes.h>
#include <stdlib.h>

#define MIN_GRACE (10 * MILLISECOND)
#define MAX_GRACE (200 * MILLISECOND)

static cc_status take_value(struct client_transfer *get, struct bytes value)
{
    if (get->has_value || value.size > get->buffer.size) {
        return CC_OK;
    }
    get->has_value = true;
    if (get->buffer.memory == CC_MEMORY_HOST) {
        bytes_copy(get->buffer.data, value);
        return CC_OK;
    }
    get->content = blob_create(value);
    return get->content != NULL ? CC_OK : status_no_memory();
}

static bool lacks_value(const struct client_transfer *get)
{
    uint64_t size = get->object->size;
    bool is_wanted = size != 0 && size <= MIN(MAX_INLINE_SIZE, get->buffer.size);
    return !get->has_value && (is_wanted || size == SIZE_UNKNOWN);
}

static cc_status watch(cc_client *client, struct client_transfer *get)
{
    struct record *object = get->object;
    if (lacks_value(get) && !object->is_value_asked) {
        TRY(outbox_post(client, &(struct message){MESSAGE_READ, .subject = {object->id}}));
        object->is_value_asked = true;
    }
    list_append(&object->watchers, &get->watcher.link);
    return CC_OK;
}

/* Takes a get's next step. Unless that fails, the get watches again, is handed over or ends. */
static cc_status advance(cc_client *client, struct client_transfer *get, const struct bytes *value)
{
    const struct record *object = get->object;
    TRY(failure_raise(&client->failure));
    TRY(object->is_settled ? future_outcome_of_bytes(object) : CC_OK);
    TRY(value != NULL ? take_value(get, *value) : CC_OK);
    if (!object->is_settled || lacks_value(get)) {
        return watch(client, get);
    }
    if (object->size > get->buffer.size) {
        return status_set(CC_ERROR_BUFFER,
                          "the object has %" PRIu64 " bytes, but the buffer only %zu", object->size,
                          get->buffer.size);
    }
    if (object->size == 0 || (get->has_value && get->content == NULL)) {
        client_transfer_end(client, get, CC_OK);
    } else {
        get->buffer.size = object->size;
        client_transfer_hand_over(client, get);
    }
    return CC_OK;
}

static void on_future_change(cc_client *client, struct watcher *watcher, const struct bytes *value)
{
    struct client_transfer *get = transfer_of(&watcher->link);
    cc_status status = advance(client, get, value);
    if (status != CC_OK) {
        client_transfer_end(client, get, status);
    }
}

static cc_status start(cc_client *client, cc_future future, const cc_buffer *buffer,
                       struct stream_mark *mark, cc_future *done)
{
    struct client_transfer *get;
    TRY(client_transfer_create(client, buffer, mark, &get));
    cc_status status = future_table_find(client, future, RECORD_OBJECT, &get->object);
    if (status == CC_OK) {
        struct numbers no_size = {&(uint64_t){0}, 1};
        status = future_table_add(client, RECORD_GET, no_size, NULL, &get->future);
    }
    if (status != CC_OK) {
        client_transfer_destroy(client, get);
        return status;
    }
    *done = get->future->id;
    get->id = future;
    get->future->transfer = get;
    get->object->n_holds++;
    get->watcher.notify = on_future_change;
    on_future_change(client, &get->watcher, NULL);
    return CC_OK;
}

/* UCX is loaded only for an object that may need it. */
static cc_status prepare_network(cc_client *client, cc_future future, size_t capacity)
{
    if (capacity <= MAX_INLINE_SIZE || atomic_load(&client->has_network)) {
        return CC_OK;
    }
    struct record *object;
    client_lock(client);
    cc_status status = future_table_find(client, future, RECORD_OBJECT, &object);
    bool may_be_large = status == CC_OK && object->size > MAX_INLINE_SIZE;
    TRY(client_unlock(client, status));
    return may_be_large ? peers_open_network(client) : CC_OK;
}

static cc_status prepare(cc_client *client, cc_future future, const cc_buffer *given,
                         cc_buffer *buffer, struct stream_mark **mark)
{
    TRY(client_transfer_read_buffer(client, given, buffer));
    TRY(prepare_network(client, future, buffer->size));
    return client_transfer_mark_stream(client, buffer, mark);
}

/* Asks the scheduler, and releases the lock meanwhile. A client is told that an object has
 * finished, but not that it was lost and is being made again. */
static bool has_no_holder(cc_client *client, cc_future object)
{
    size_t n_holders = 0;
    client_unlock(client, CC_OK);
    cc_status status = cc_who_has(client, object, NULL, 0, &n_holders);
    client_lock(client);
    return status == CC_OK && n_holders == 0;
}

static cc_status time_out(const struct record *object, double timeout)
{
    if (!object->is_settled) {
        return future_timeout(object, timeout);
    }
    return status_set(CC_ERROR_TIMEOUT,
                      "the object of the future %" PRIu64
                      " was lost or is out of reach, and is not back after %g s",
                      object->id, timeout);
}

/* The deadline limits only the wait for the object. After it, the get goes on for as long as some
 * worker holds the object, which is checked at growing intervals. */
static cc_status await_end(cc_client *client, cc_future done, double timeout, int64_t deadline)
{
    bool is_lost = false;
    for (int64_t grace = 0;;) {
        struct record *record;
        TRY(future_table_find(client, done, RECORD_GET, &record));
        if (record->is_settled) {
            return future_outcome(record);
        }
        struct client_transfer *get = record->transfer;
        is_lost = (is_lost || atomic_load(&get->is_retrying)) && !get->has_value;
        if (grace != 0 && (!get->object->is_settled || is_lost)) {
            return time_out(get->object, timeout);
        }
        cc_future object = get->id;
        if (!watchers_wait(client, &record->watchers, deadline)) {
            is_lost = grace != 0 && has_no_holder(client, object);
            grace = MIN(MAX(2 * grace, MIN_GRACE), MAX_GRACE);
            deadline = clock_now() + grace;
        }
    }
}

static cc_status finish(cc_client *client, cc_future done, double timeout, int64_t deadline)
{
    cc_status status = await_end(client, done, timeout, deadline);
    client_transfer_release(client, done);
    return status;
}

cc_status cc_get(cc_client *client, cc_future future, const cc_buffer *buffer, double timeout)
{
    REQUIRE(client);
    REQUIRE(buffer);
    cc_buffer target;
    struct stream_mark *mark;
    TRY(prepare(client, future, buffer, &target, &mark));
    cc_future done;
    client_lock(client);
    cc_status status = start(client, future, &target, mark, &done);
    if (status == CC_OK) {
        status = finish(client, done, timeout, deadline_after(timeout));
    }
    return client_unlock(client, status);
}

cc_status cc_get_async(cc_client *client, cc_future future, const cc_buffer *buffer,
                       cc_future *done)
{
    REQUIRE(client);
    REQUIRE(buffer);
    REQUIRE(done);
    cc_buffer target;
    struct stream_mark *mark;
    TRY(prepare(client, future, buffer, &target, &mark));
    client_lock(client);
    return client_unlock(client, start(client, future, &target, mark, done));
}

static cc_status gather(cc_client *client, const cc_future *futures, const char *buffers,
                        size_t stride, size_t count, double timeout, cc_future *done)
{
    for (size_t i = 0; i < count; i++) {
        const cc_buffer *buffer = (const void *)(buffers + i * stride);
        cc_status status = cc_get_async(client, futures[i], buffer, &done[i]);
        if (status != CC_OK) {
            cc_release_many(client, done, i);
            return status_wrap(status, "object %zu", i);
        }
    }
    /* Gets mostly end in order, so the wait goes backwards, which also keeps the first failure. */
    struct failure first = {CC_OK};
    int64_t deadline = deadline_after(timeout);
    client_lock(client);
    for (size_t i = count; i-- != 0;) {
        cc_status status = finish(client, done[i], timeout, deadline);
        if (status != CC_OK) {
            failure_capture(&first, status_wrap(status, "object %zu", i));
        }
    }
    return client_unlock(client, failure_raise(&first));
}

cc_status cc_gather(cc_client *client, const cc_future *futures, const cc_buffer *buffers,
                    size_t stride, size_t count, double timeout)
{
    REQUIRE(client);
    if (count == 0) {
        return CC_OK;
    }
    REQUIRE(futures);
    REQUIRE(buffers);
    if (stride < buffers->struct_size) {
        return status_set(CC_ERROR_ARGUMENT, "cc_gather: 'stride' is not sizeof(cc_buffer)");
    }
    cc_future *done = calloc(count, sizeof *done);
    if (done == NULL) {
        return status_no_memory();
    }
    cc_status status = gather(client, futures, (const char *)buffers, stride, count, timeout, done);
    free(done);
    return status;
}
