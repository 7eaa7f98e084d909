/* A simulated client's puts and gets of large objects, which move directly between it and the
 * workers. */
#include "tests/simulator/sim_state.h"

/* The caller's memory, for one transfer. */
struct buffer {
    struct sim_future *get; /* NULL for a put */
    char data[];
};

static struct buffer *create_buffer(const struct sim_future *future)
{
    return timeline_allocate(&future->client->node.sim->timeline,
                             sizeof(struct buffer) + future->shape.size);
}

/* Asks the scheduler again, which knows whether the object can still be had. The future may have
 * been released during the get. */
static void fail_get(struct sim_future *future)
{
    future->get = future->is_released ? GET_NONE : GET_LOCATING;
    if (!future->is_released) {
        sim_node_post(&future->client->node, message_subject(MESSAGE_LOCATE, future->id));
    }
}

static void fail_gets_from(struct sim_client *client, uint32_t peer)
{
    LIST_FOR_EACH (link, &client->futures) {
        struct sim_future *future = CONTAINER_OF(link, struct sim_future, link);
        if (future->get == GET_ASKING && future->holder == peer) {
            fail_get(future);
        }
    }
}

void sim_client_transfers_lose_peer(struct sim_node *node, uint32_t peer)
{
    sim_node_post(node, message_outcome(MESSAGE_UNREACHABLE, peer, CC_ERROR_LOST,
                                        bytes_of_text(cc_last_error())));
    fail_gets_from(CONTAINER_OF(node, struct sim_client, node), peer);
}

static void ask_holder(struct sim_future *future, uint32_t holder)
{
    struct sim_node *node = &future->client->node;
    future->get = GET_ASKING;
    future->holder = holder;
    sim_transport_add_peer(node, holder);
    struct message request = {MESSAGE_REQUEST,
                              .request = {future->id_at_holder, .is_client = true}};
    if (sim_transport_send(node, holder, &request, (struct bytes){0}, NULL) != CC_OK) {
        fail_get(future);
    }
}

static void send_chunk(struct sim_client *client, struct message_chunk chunk)
{
    const struct sim_future *future = id_map_get(&client->node.sim->futures, chunk.id);
    struct buffer *buffer = create_buffer(future);
    oracle_fill(buffer->data, future->shape.size, future->id);
    if (!future->is_settled) {
        chunk.bytes = (struct bytes){buffer->data + chunk.offset,
                                     MIN(future->shape.size - chunk.offset, MAX_CHUNK_SIZE)};
    }
    sim_node_post(&client->node, (struct message){MESSAGE_CHUNK, .chunk = chunk});
    timeline_free(buffer);
}

void sim_client_transfers_handle_scheduler(struct sim_client *client, const struct message *message)
{
    if (message->type == MESSAGE_PULL) {
        send_chunk(client, message->chunk);
    }
    if (message->type == MESSAGE_PEER_GONE || message->type == MESSAGE_UNREACHABLE) {
        fail_gets_from(client, (uint32_t)message->outcome.id);
    }
    if (message->type == MESSAGE_PEER_GONE) {
        sim_transport_remove_peer(&client->node, (uint32_t)message->outcome.id);
    }
    if (message->type != MESSAGE_LOCATION && message->type != MESSAGE_FAILED) {
        return;
    }
    struct sim_future *future = id_map_get(&client->node.sim->futures, message->subject.id);
    if (future->get == GET_LOCATING && message->type == MESSAGE_LOCATION) {
        future->id_at_holder = message->placed.object;
        ask_holder(future, (uint32_t)message->placed.node);
    } else if (future->get == GET_LOCATING) {
        future->get = GET_NONE;
    }
}

static cc_status send_put(struct sim_future *future, uint32_t peer)
{
    if (future->is_settled) {
        return status_set(future->status != CC_OK ? future->status : CC_ERROR_CANCELLED,
                          "the put is over");
    }
    struct buffer *buffer = create_buffer(future);
    oracle_fill(buffer->data, future->shape.size, future->id);
    char metadata[CC_MAX_METADATA_SIZE];
    struct message object = {MESSAGE_OBJECT, .object = {future->id, future->shape.size,
                                                        oracle_metadata(future, metadata),
                                                        .is_on_host = future->shape.is_on_host}};
    return sim_transport_send(&future->client->node, peer, &object,
                              (struct bytes){buffer->data, future->shape.size}, buffer);
}

static void refuse(struct sim_node *node, uint32_t peer, uint64_t id, cc_status status)
{
    struct message failed =
        message_outcome(MESSAGE_FAILED, id, status, bytes_of_text(cc_last_error()));
    if (sim_transport_send(node, peer, &failed, (struct bytes){0}, NULL) != CC_OK) {
        sim_client_transfers_lose_peer(node, peer);
    }
}

static void receive(struct sim_future *future, struct transport_payload *offer, size_t size)
{
    EXPECT(&future->client->node.sim->timeline, offer != NULL && size == future->shape.size,
           ID_FORMAT " comes with %zu bytes", ID_PARTS(future->id), size);
    struct buffer *buffer = create_buffer(future);
    buffer->get = future;
    future->get = GET_RECEIVING;
    if (sim_transport_receive(offer, buffer->data, buffer) != CC_OK) {
        fail_get(future);
    }
}

static struct sim_future *find_asking(const struct sim_client *client, uint32_t peer, uint64_t id)
{
    LIST_FOR_EACH (link, &client->futures) {
        struct sim_future *future = CONTAINER_OF(link, struct sim_future, link);
        if (future->get == GET_ASKING && future->holder == peer && future->id_at_holder == id) {
            return future;
        }
    }
    return NULL;
}

void sim_client_transfers_handle_peer(struct sim_node *node, uint32_t peer,
                                      const struct message *message,
                                      struct transport_payload *offer, size_t offer_size)
{
    uint64_t id = message->subject.id;
    struct sim_future *future = find_asking(CONTAINER_OF(node, struct sim_client, node), peer, id);
    bool is_awaited = future != NULL;
    if (message->type == MESSAGE_REQUEST) {
        cc_status status = send_put(id_map_get(&node->sim->futures, id), peer);
        if (status != CC_OK) {
            refuse(node, peer, id, status);
        }
    } else if (message->type == MESSAGE_OBJECT && is_awaited) {
        receive(future, offer, offer_size);
    } else if (message->type == MESSAGE_FAILED && is_awaited) {
        fail_get(future);
    } else if (offer != NULL) {
        sim_transport_decline(offer);
    }
}

void sim_client_transfers_end_transfer(struct sim_node *node, void *token, cc_status status)
{
    struct buffer *buffer = token;
    struct sim_future *future = buffer->get;
    if (future != NULL && status == CC_OK) {
        oracle_check_value(future, (struct bytes){buffer->data, future->shape.size}, node->name);
        future->n_gets_done++;
        future->get = GET_NONE;
    } else if (future != NULL) {
        fail_get(future);
    }
    timeline_free(buffer);
}
