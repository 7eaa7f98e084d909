/* The calls that put objects. A small object in host memory travels inside its message. Any other
 * is announced at once, so tasks can name it, and workers fetch it from the caller's buffer. */
#include "client/api/task_spec.h"
#include "client/io/peers.h"
#include "client/state/future_table.h"
#include "client/state/transfer.h"
#include "client/state/watcher.h"
#include "client/state/worker_table.h"
#include "common/base/sized.h"

static cc_status read_options(const cc_put_options *given, cc_put_options *options)
{
    *options = (cc_put_options){0};
    TRY(given != NULL ? sized_read(options, sizeof *options, given, "cc_put_options") : CC_OK);
    if (options->metadata_size > CC_MAX_METADATA_SIZE) {
        return status_set(CC_ERROR_ARGUMENT, "'metadata' has %zu bytes; the limit is %d",
                          options->metadata_size, CC_MAX_METADATA_SIZE);
    }
    if (options->metadata == NULL && options->metadata_size != 0) {
        return status_set(CC_ERROR_ARGUMENT, "'metadata' is NULL, but has %zu bytes",
                          options->metadata_size);
    }
    if (options->n_workers == CC_ALL_WORKERS && options->workers != NULL) {
        return status_set(CC_ERROR_ARGUMENT, "with CC_ALL_WORKERS, 'workers' must be NULL");
    }
    if (options->replicas != 0 && options->n_workers != 0) {
        return status_set(CC_ERROR_ARGUMENT, "give 'replicas' or 'workers', not both");
    }
    if (options->replicas > CC_MAX_REPLICAS) {
        return status_set(CC_ERROR_ARGUMENT, "'replicas' is %u; the limit is %d", options->replicas,
                          CC_MAX_REPLICAS);
    }
    if ((options->flags & ~(uint32_t)(CC_PUT_NO_COPY | CC_PUT_ON_HOST)) != 0) {
        return status_set(CC_ERROR_ARGUMENT, "'flags' has unknown bits: %#x", options->flags);
    }
    return options->key != NULL ? task_spec_read_key(options->key, "key", &(struct bytes){0})
                                : CC_OK;
}

/* Announces the object. Its bytes go inside the message, unless `put` is there to offer them. */
static cc_status post(cc_client *client, const cc_buffer *buffer, const cc_put_options *options,
                      struct client_transfer *put, cc_future *future)
{
    TRY(future_table_await_credit(client, client->submit_timeout));
    unsigned flags = ((options->flags & CC_PUT_NO_COPY) != 0 ? PUT_WITHOUT_COPY : 0U) |
                     ((options->flags & CC_PUT_ON_HOST) != 0 ? PUT_ON_HOST : 0U) |
                     (put != NULL && put->mark != NULL ? PUT_BEHIND_STREAM : 0U);
    struct message message = {
        MESSAGE_PUT, .put = {.id = client->next_id,
                             .size = buffer->size,
                             .value = {buffer->data, put == NULL ? buffer->size : 0},
                             .workers = {options->workers, options->n_workers},
                             .metadata = {options->metadata, options->metadata_size},
                             .n_replicas = options->replicas,
                             .flags = flags,
                             .key = bytes_of_text(options->key != NULL ? options->key : "")}};
    TRY(options->n_workers == CC_ALL_WORKERS
            ? worker_table_select(client, 0, &message.put.workers)
            : worker_table_check(client, options->workers, options->n_workers));
    struct record *record;
    TRY(future_table_add(client, RECORD_OBJECT, (struct numbers){&buffer->size, 1}, &message,
                         &record));
    *future = record->id;
    record->is_unpaid = put == NULL;
    record->transfer = put;
    if (put != NULL) {
        put->future = record;
        put->id = record->id;
        client_transfer_hand_over(client, put);
    }
    return CC_OK;
}

static cc_status offer(cc_client *client, const cc_buffer *buffer, struct stream_mark *mark,
                       const cc_put_options *options, cc_future *future)
{
    struct client_transfer *put;
    TRY(client_transfer_create(client, buffer, mark, &put));
    put->is_on_host = (options->flags & CC_PUT_ON_HOST) != 0;
    put->content = blob_create((struct bytes){options->metadata, options->metadata_size});
    cc_status status =
        put->content != NULL ? post(client, buffer, options, put, future) : status_no_memory();
    if (status != CC_OK) {
        client_transfer_destroy(client, put);
    }
    return status;
}

static cc_status begin(cc_client *client, const cc_buffer *given_buffer,
                       const cc_put_options *given_options, cc_future *future, bool *is_offered)
{
    cc_buffer buffer;
    cc_put_options options;
    TRY(client_transfer_read_buffer(client, given_buffer, &buffer));
    TRY(read_options(given_options, &options));
    *is_offered = buffer.size > (buffer.memory == CC_MEMORY_HOST ? MAX_INLINE_SIZE : 0);
    if (!*is_offered) {
        client_lock(client);
        return client_unlock(client, post(client, &buffer, &options, NULL, future));
    }
    struct stream_mark *mark;
    TRY(peers_open_network(client));
    TRY(client_transfer_mark_stream(client, &buffer, &mark));
    client_lock(client);
    return client_unlock(client, offer(client, &buffer, mark, &options, future));
}

cc_status cc_put_async(cc_client *client, const cc_buffer *buffer, const cc_put_options *options,
                       cc_future *future)
{
    REQUIRE(client);
    REQUIRE(buffer);
    REQUIRE(future);
    return begin(client, buffer, options, future, &(bool){false});
}

cc_status cc_put(cc_client *client, const cc_buffer *buffer, const cc_put_options *options,
                 cc_future *future)
{
    REQUIRE(client);
    REQUIRE(buffer);
    REQUIRE(future);
    cc_future begun = 0;
    bool is_offered = false;
    TRY(begin(client, buffer, options, &begun, &is_offered));
    cc_status status = is_offered ? cc_wait(client, begun, CC_FOREVER) : CC_OK;
    if (status == CC_OK) {
        *future = begun;
    } else {
        cc_release(client, begun);
    }
    return status;
}
