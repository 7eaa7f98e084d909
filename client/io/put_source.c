/* Answers the workers that ask for a put, and the scheduler's requests for its chunks. */
#include "client/io/put_source.h"

#include "client/state/outbox.h"
#include "common/base/array.h"
#include "common/base/log.h"

#include <stdlib.h>

void put_source_report_unreachable(cc_client *client, uint32_t peer)
{
    outbox_lock_and_post(client, message_outcome(MESSAGE_UNREACHABLE, peer, CC_ERROR_LOST,
                                                 bytes_of_text(cc_last_error())));
}

static cc_status send_object(cc_client *client, struct client_transfer *put, uint32_t peer)
{
    if (put == NULL || put->is_decided) {
        return status_set(CC_ERROR_CANCELLED, "the put was given up");
    }
    if (put->stage == STAGE_STREAM) {
        TRY(array_reserve(&put->waiters, &put->waiters_capacity, put->n_waiters + 1));
        put->waiters[put->n_waiters++] = peer;
        return CC_OK;
    }
    struct message object = {MESSAGE_OBJECT,
                             .object = {put->id, put->buffer.size, blob_bytes(put->content),
                                        .is_on_host = put->is_on_host}};
    struct transport_buffer memory = transfer_memory(put);
    TRY(peer_network_send(&client->engine.network, peer, &object, &memory, put));
    put->n_in_flight++;
    return CC_OK;
}

void put_source_answer(cc_client *client, uint32_t peer, uint64_t id)
{
    cc_status status = send_object(client, id_map_get(&client->engine.puts, id), peer);
    if (status == CC_OK) {
        return;
    }
    struct message failed =
        message_outcome(MESSAGE_FAILED, id, status, bytes_of_text(cc_last_error()));
    if (peer_network_send(&client->engine.network, peer, &failed, NULL, NULL) != CC_OK) {
        put_source_report_unreachable(client, peer);
    }
}

void put_source_answer_waiters(cc_client *client, struct client_transfer *put)
{
    while (put->n_waiters != 0) {
        put_source_answer(client, put->waiters[--put->n_waiters], put->id);
    }
}

/* Downloads to pageable memory, since pinning could wait for all the application's streams. */
static cc_status download(cc_client *client, struct bytes *chunk)
{
    struct progress_engine *engine = &client->engine;
    if (engine->chunk_memory == NULL && (engine->chunk_memory = malloc(MAX_CHUNK_SIZE)) == NULL) {
        return status_no_memory();
    }
    if (engine->chunk_stream == NULL) {
        TRY(device_stream_create(client->device, &engine->chunk_stream));
    }
    TRY(device_copy(client->device, engine->chunk_stream, engine->chunk_memory, chunk->data,
                    chunk->size));
    chunk->data = engine->chunk_memory;
    return device_stream_wait(client->device, engine->chunk_stream);
}

/* Returns an empty chunk if the put is gone or cannot be read. */
static struct bytes read_chunk(cc_client *client, const struct message_chunk *pull)
{
    const struct client_transfer *put = id_map_get(&client->engine.puts, pull->id);
    if (put == NULL || put->stage != STAGE_OFFERED || pull->offset >= put->buffer.size) {
        return (struct bytes){0};
    }
    struct bytes chunk = {(const char *)put->buffer.data + pull->offset,
                          MIN(put->buffer.size - pull->offset, MAX_CHUNK_SIZE)};
    if (put->buffer.memory == CC_MEMORY_DEVICE && download(client, &chunk) != CC_OK) {
        log_warning("the scheduler gets no copy of a put: %s", cc_last_error());
        return (struct bytes){0};
    }
    return chunk;
}

cc_status put_source_send_chunk(cc_client *client, const struct message_chunk *pull)
{
    struct message chunk = {MESSAGE_CHUNK,
                            .chunk = {pull->id, pull->offset, read_chunk(client, pull)}};
    TRY(batch_add(&client->engine.chunk, &chunk));
    return connection_send(client->connection, &client->engine.chunk);
}

void put_source_stop(cc_client *client)
{
    struct progress_engine *engine = &client->engine;
    if (engine->chunk_stream != NULL) {
        device_stream_destroy(client->device, engine->chunk_stream);
    }
    free(engine->chunk_memory);
    batch_clear(&engine->chunk);
}
