/* Putting, awaiting, getting and releasing objects. Small ones travel inside messages; large ones
 * go straight between the caller's buffer and a worker. */
#include "client_state.h"

#include "sized.h"

#include <stdlib.h>

static cc_status read_buffer(const cc_client *client, const cc_buffer *given, cc_buffer *buffer)
{
    TRY(sized_read(buffer, sizeof *buffer, given, "cc_buffer"));
    if (buffer->data == NULL && buffer->size != 0) {
        return status_set(CC_ERROR_ARGUMENT, "a buffer of %zu bytes has no data", buffer->size);
    }
    if (buffer->memory == CC_MEMORY_HOST) {
        return CC_OK;
    }
    if (buffer->memory != CC_MEMORY_DEVICE) {
        return status_set(CC_ERROR_ARGUMENT, "there is no memory of kind %d", buffer->memory);
    }
    if (client->device == NULL) {
        return status_set(CC_ERROR_ARGUMENT,
                          "device memory needs a GPU, and cc_initialize() before connecting");
    }
    return CC_OK;
}

/* Copies between the caller's device memory and the host, after the work on the caller's stream,
 * and waits for that. With a size of zero it only waits. */
static cc_status copy_on_stream(cc_client *client, const cc_buffer *buffer, void *to,
                                const void *from, size_t size)
{
    TRY(device_enter(client->device));
    cc_status status =
        size != 0 ? device_copy(client->device, buffer->stream, to, from, size) : CC_OK;
    if (status == CC_OK) {
        status = device_stream_wait(client->device, buffer->stream);
    }
    device_leave(client->device);
    return status;
}

/* UCX is not stream-ordered. */
static cc_status prepare_direct(cc_client *client, const cc_buffer *buffer)
{
    TRY(direct_open_network(client));
    return buffer->memory == CC_MEMORY_DEVICE ? copy_on_stream(client, buffer, NULL, NULL, 0)
                                              : CC_OK;
}

static cc_status post_value(cc_client *client, struct bytes value, const cc_put_options *options,
                            cc_future *future)
{
    TRY(records_await_credit(client));
    TRY(roster_check(client, options->workers, options->n_workers));
    struct message_put put = {client->next_id, value.size, value,
                              .workers = {options->workers, options->n_workers}};
    TRY(records_add(client, (struct numbers){&put.size, 1},
                    (struct message){MESSAGE_PUT, .put = put}));
    *future = put.id;
    return CC_OK;
}

static cc_status put_small(cc_client *client, const cc_buffer *buffer,
                           const cc_put_options *options, cc_future *future)
{
    struct bytes value = {buffer->data, buffer->size};
    void *copy = NULL;
    cc_status status = CC_OK;
    if (buffer->memory == CC_MEMORY_DEVICE && buffer->size != 0) {
        value.data = copy = malloc(buffer->size);
        status = copy != NULL ? copy_on_stream(client, buffer, copy, buffer->data, buffer->size)
                              : status_no_memory();
    }
    if (status == CC_OK) {
        pthread_mutex_lock(&client->lock);
        status = client_unlock(client, post_value(client, value, options, future));
    }
    free(copy);
    return status;
}

static cc_status put_large(cc_client *client, const cc_buffer *buffer,
                           const cc_put_options *options, cc_future *future)
{
    TRY(roster_check(client, options->workers, options->n_workers));
    TRY(roster_wait(client, 1, CC_FOREVER));
    return direct_put(client, buffer, (struct numbers){options->workers, options->n_workers},
                      future);
}

cc_status cc_put(cc_client *client, const cc_buffer *buffer, const cc_put_options *options,
                 cc_future *future)
{
    REQUIRE(client);
    REQUIRE(buffer);
    REQUIRE(future);
    cc_buffer source;
    TRY(read_buffer(client, buffer, &source));
    cc_put_options known = {0};
    TRY(options != NULL ? sized_read(&known, sizeof known, options, "cc_put_options") : CC_OK);
    if (source.size <= MAX_INLINE_SIZE) {
        return put_small(client, &source, &known, future);
    }
    TRY(prepare_direct(client, &source));
    pthread_mutex_lock(&client->lock);
    return client_unlock(client, put_large(client, &source, &known, future));
}

cc_status cc_wait(cc_client *client, cc_future future, double timeout)
{
    REQUIRE(client);
    struct record *record;
    pthread_mutex_lock(&client->lock);
    return client_unlock(client, records_wait(client, future, timeout, &record));
}

cc_status cc_stat(cc_client *client, cc_future future, cc_object_info *info, double timeout)
{
    REQUIRE(client);
    REQUIRE(info);
    struct record *record;
    pthread_mutex_lock(&client->lock);
    cc_status status = records_wait(client, future, timeout, &record);
    cc_object_info known = {.size = status == CC_OK ? record->size : 0};
    TRY(client_unlock(client, status));
    return sized_write(info, &known, sizeof known, "cc_object_info");
}

/* Waits for the object and stores its size, and its value if it is small. That is asked for before
 * the wait, so that it follows the task without another round trip. */
static cc_status await_object(cc_client *client, cc_future future, size_t capacity, double timeout,
                              size_t *size, struct blob **value)
{
    struct record *record;
    TRY(records_find(client, future, &record));
    if (record->size != 0 && record->size <= MIN(MAX_INLINE_SIZE, capacity)) {
        TRY(records_ask_value(client, record));
    }
    TRY(records_wait(client, future, timeout, &record));
    *size = record->size;
    if (*size > capacity) {
        return status_set(CC_ERROR_BUFFER, "the object has %zu bytes, but the buffer only %zu",
                          *size, capacity);
    }
    return *size != 0 && *size <= MAX_INLINE_SIZE ? records_wait_for_value(client, future, value)
                                                  : CC_OK;
}

cc_status cc_get(cc_client *client, cc_future future, const cc_buffer *buffer, double timeout)
{
    REQUIRE(client);
    REQUIRE(buffer);
    cc_buffer target;
    TRY(read_buffer(client, buffer, &target));
    struct blob *value = NULL;
    pthread_mutex_lock(&client->lock);
    TRY(client_unlock(client,
                      await_object(client, future, target.size, timeout, &target.size, &value)));
    if (target.size > MAX_INLINE_SIZE) {
        TRY(prepare_direct(client, &target));
        pthread_mutex_lock(&client->lock);
        return client_unlock(client, direct_get(client, future, &target));
    }
    struct bytes bytes = blob_bytes(value);
    cc_status status = CC_OK;
    if (bytes.size != target.size) {
        status = status_set(CC_ERROR_PROTOCOL, "the object came with another size");
    } else if (target.memory == CC_MEMORY_DEVICE) {
        status = copy_on_stream(client, &target, target.data, bytes.data, bytes.size);
    } else {
        bytes_copy(target.data, bytes);
    }
    blob_release(value);
    return status;
}

cc_status cc_release(cc_client *client, cc_future future)
{
    REQUIRE(client);
    pthread_mutex_lock(&client->lock);
    return client_unlock(client, records_release(client, future));
}
