/* Creates and ends the records of puts and gets, and marks the streams that they wait for. */
#include "client/state/transfer.h"

#include "client/state/outbox.h"
#include "common/base/sized.h"

#include <stdlib.h>

cc_status client_transfer_read_buffer(const cc_client *client, const cc_buffer *given,
                                      cc_buffer *buffer)
{
    TRY(sized_read(buffer, sizeof *buffer, given, "cc_buffer"));
    if (buffer->data == NULL && buffer->size != 0) {
        return status_set(CC_ERROR_ARGUMENT, "a buffer of %zu bytes has no data", buffer->size);
    }
    if ((unsigned)buffer->memory > CC_MEMORY_PINNED) {
        return status_set(CC_ERROR_ARGUMENT, "there is no memory of kind %d", buffer->memory);
    }
    if (buffer->memory != CC_MEMORY_HOST && client->device == NULL) {
        return status_set(CC_ERROR_ARGUMENT,
                          "%s memory needs a GPU, and cc_initialize() before connecting",
                          buffer->memory == CC_MEMORY_DEVICE ? "device" : "pinned");
    }
    return CC_OK;
}

static void give_mark(cc_client *client, struct stream_mark *mark)
{
    if (mark != NULL) {
        list_append(&client->spare_marks, &mark->link);
    }
}

static cc_status set_mark(cc_client *client, struct device_stream *stream,
                          struct stream_mark **mark)
{
    client_lock(client);
    struct list *spare = list_pop(&client->spare_marks);
    client_unlock(client, CC_OK);
    *mark =
        spare != NULL ? CONTAINER_OF(spare, struct stream_mark, link) : calloc(1, sizeof **mark);
    if (*mark == NULL) {
        return status_no_memory();
    }
    struct device_event **event = &(*mark)->event;
    cc_status status = *event == NULL ? device_event_create(client->device, event) : CC_OK;
    if (status == CC_OK) {
        status = device_event_record(client->device, *event, stream);
    }
    if (status != CC_OK) {
        client_lock(client);
        give_mark(client, *mark);
        client_unlock(client, CC_OK);
    }
    return status;
}

cc_status client_transfer_mark_stream(cc_client *client, const cc_buffer *buffer,
                                      struct stream_mark **mark)
{
    *mark = NULL;
    if (buffer->memory == CC_MEMORY_HOST) {
        return CC_OK;
    }
    TRY(device_enter(client->device));
    cc_status status = set_mark(client, buffer->stream, mark);
    device_leave(client->device);
    return status;
}

void client_transfer_destroy_marks(cc_client *client)
{
    bool is_entered = !list_is_empty(&client->spare_marks) && device_enter(client->device) == CC_OK;
    LIST_FOR_EACH (link, &client->spare_marks) {
        struct stream_mark *mark = CONTAINER_OF(link, struct stream_mark, link);
        if (is_entered) {
            device_event_destroy(client->device, mark->event);
        }
        free(mark);
    }
    if (is_entered) {
        device_leave(client->device);
    }
}

cc_status client_transfer_create(cc_client *client, const cc_buffer *buffer,
                                 struct stream_mark *mark, struct client_transfer **transfer)
{
    *transfer = mpool_get(&client->memory, sizeof **transfer);
    if (*transfer == NULL) {
        give_mark(client, mark);
        return status_no_memory();
    }
    **transfer = (struct client_transfer){.buffer = *buffer, .mark = mark};
    list_init(&(*transfer)->watcher.link);
    return CC_OK;
}

void client_transfer_destroy(cc_client *client, struct client_transfer *transfer)
{
    list_remove(&transfer->watcher.link);
    client->n_handed_over -= transfer->is_handed_over;
    give_mark(client, transfer->mark);
    blob_release(transfer->content);
    free(transfer->waiters);
    mpool_put(&client->memory, transfer, sizeof *transfer);
}

void client_transfer_hand_over(cc_client *client, struct client_transfer *transfer)
{
    transfer->is_handed_over = true;
    client->n_handed_over++;
    list_append(&client->handed_over, &transfer->watcher.link);
    outbox_alert(client);
}

void client_transfer_end(cc_client *client, struct client_transfer *transfer, cc_status status)
{
    struct record *future = transfer->future;
    struct record *object = transfer->object;
    if (status != CC_OK) {
        future_fail(future, status, bytes_of_text(cc_last_error()));
    }
    client_transfer_destroy(client, transfer);
    future->transfer = NULL;
    future_settle(client, future);
    if (object != NULL) {
        future_drop_hold(client, object);
    }
}

cc_status client_transfer_release(cc_client *client, cc_future future)
{
    struct record *record;
    TRY(future_table_find(client, future, RECORD_ANY, &record));
    while (record->transfer != NULL && record->transfer->is_handed_over) {
        if (record->kind == RECORD_GET && !atomic_exchange(&record->transfer->is_cancelled, true)) {
            atomic_store(&client->has_cancelled_gets, true);
            outbox_alert(client);
        }
        watchers_wait(client, &record->watchers, CLOCK_NEVER);
        TRY(future_table_find(client, future, RECORD_ANY, &record));
    }
    struct client_transfer *watching = record->transfer;
    future_release(client, record, record->kind != RECORD_GET);
    if (watching != NULL) {
        client_transfer_end(client, watching, CC_OK); /* Nobody can ask for its outcome any more. */
    }
    return CC_OK;
}
