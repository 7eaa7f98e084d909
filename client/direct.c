/* Large objects, which go by UCX. The client is then a peer like any other: for a put, workers
 * fetch from the caller's buffer; for a get, we fetch from a worker into it.
 *
 * The caller waits while the client's thread does the work, and is let go only when UCX no longer
 * has the buffer. */
#include "client_state.h"

#include "application.h"

struct direct {
    struct list link;
    enum { DIRECT_PUT, DIRECT_LOCATING, DIRECT_ASKING, DIRECT_RECEIVING } stage;
    uint64_t id;
    struct transport_buffer buffer;
    uint32_t holder;
    size_t n_in_flight;
    bool is_decided;
    struct failure outcome;
    bool is_over; /* under the client's lock */
};

static void end_if_over(cc_client *client, struct direct *direct)
{
    if (direct->is_decided && direct->n_in_flight == 0) {
        pthread_mutex_lock(&client->lock);
        list_remove(&direct->link);
        direct->is_over = true;
        pthread_cond_broadcast(&client->changed);
        pthread_mutex_unlock(&client->lock);
    }
}

/* The transfer may be gone afterwards. */
static void decide(cc_client *client, struct direct *direct, cc_status status)
{
    if (!direct->is_decided) {
        direct->is_decided = true;
        failure_capture(&direct->outcome, status);
    }
    end_if_over(client, direct);
}

static cc_status status_of(const struct message_outcome *outcome)
{
    return status_set(outcome->status != CC_OK ? outcome->status : CC_ERROR_PROTOCOL, "%.*s",
                      BYTES_FORMAT(outcome->text));
}

static struct direct *find(cc_client *client, uint64_t id, unsigned stage, uint32_t holder)
{
    LIST_FOR_EACH (link, &client->directs) {
        struct direct *direct = CONTAINER_OF(link, struct direct, link);
        if (direct->id == id && direct->stage == stage && direct->holder == holder &&
            !direct->is_decided) {
            return direct;
        }
    }
    return NULL;
}

/* This thread's message tells why. Receives that have begun end by themselves. */
static void fail_gets_from(cc_client *client, uint32_t peer)
{
    status_prepend("cannot get the object");
    LIST_FOR_EACH (link, &client->directs) {
        struct direct *direct = CONTAINER_OF(link, struct direct, link);
        if (direct->stage == DIRECT_ASKING && direct->holder == peer) {
            decide(client, direct, CC_ERROR_LOST);
        }
    }
}

/* A worker that waits for our answer can now be told only by the scheduler. */
static void on_peer_failed(void *context, uint32_t peer)
{
    cc_client *client = context;
    pthread_mutex_lock(&client->lock);
    client_unlock(client,
                  client_post(client, message_outcome(MESSAGE_UNREACHABLE, peer, CC_ERROR_LOST,
                                                      bytes_of_text(cc_last_error()))));
    fail_gets_from(client, peer);
}

static void refuse(cc_client *client, uint32_t peer, uint64_t id, cc_status status)
{
    struct message failed =
        message_outcome(MESSAGE_FAILED, id, status, bytes_of_text(cc_last_error()));
    if (peer_network_send(&client->network, peer, &failed, NULL, NULL) != CC_OK) {
        on_peer_failed(client, peer);
    }
}

static void serve_want(cc_client *client, uint32_t peer, uint64_t id)
{
    struct direct *put = find(client, id, DIRECT_PUT, 0);
    struct message object = {MESSAGE_OBJECT, .object = {id, put != NULL ? put->buffer.size : 0}};
    cc_status status = put != NULL
                           ? peer_network_send(&client->network, peer, &object, &put->buffer, put)
                           : status_set(CC_ERROR_CANCELLED, "the put was given up");
    if (status == CC_OK) {
        put->n_in_flight++;
    } else {
        refuse(client, peer, id, status);
    }
}

static void on_message(void *context, uint32_t peer, const struct message *message,
                       struct transport_payload *offer, size_t offer_size)
{
    cc_client *client = context;
    bool is_answer = message->type == MESSAGE_OBJECT || message->type == MESSAGE_FAILED;
    struct direct *get = is_answer ? find(client, message->subject.id, DIRECT_ASKING, peer) : NULL;
    if (get != NULL && offer != NULL && offer_size == get->buffer.size) {
        get->stage = DIRECT_RECEIVING;
        cc_status status = transport_receive(client->network.transport, offer, &get->buffer, get);
        if (status == CC_OK) {
            get->n_in_flight++;
        } else {
            decide(client, get, status);
        }
        return;
    }
    if (offer != NULL) {
        transport_decline(client->network.transport, offer);
    }
    if (get != NULL) {
        decide(client, get,
               message->type == MESSAGE_FAILED
                   ? status_of(&message->outcome)
                   : status_set(CC_ERROR_PROTOCOL, "the object came with another size"));
    } else if (message->type == MESSAGE_WANT) {
        serve_want(client, peer, message->subject.id);
    }
}

/* That a put has succeeded, only the scheduler can say. */
static void on_done(void *context, void *token, cc_status status)
{
    struct direct *direct = token;
    direct->n_in_flight--;
    if (direct->stage == DIRECT_RECEIVING || status != CC_OK) {
        decide(context, direct, status);
    } else {
        end_if_over(context, direct);
    }
}

static cc_status ask_holder(cc_client *client, struct direct *get, uint32_t holder)
{
    get->stage = DIRECT_ASKING;
    get->holder = holder;
    const struct known_worker *worker = roster_find(client, holder);
    struct bytes address = blob_bytes(worker != NULL ? worker->address : NULL);
    TRY(transport_add_peer(client->network.transport, holder, address.data, address.size));
    struct message want = message_subject(MESSAGE_WANT, get->id);
    return peer_network_send(&client->network, holder, &want, NULL, NULL);
}

static void hear_of_object(cc_client *client, const struct message *message)
{
    struct direct *put = find(client, message->subject.id, DIRECT_PUT, 0);
    struct direct *get = find(client, message->subject.id, DIRECT_LOCATING, 0);
    if (message->type == MESSAGE_FAILED && (put != NULL || get != NULL)) {
        decide(client, put != NULL ? put : get, status_of(&message->outcome));
    } else if (message->type == MESSAGE_FINISHED && put != NULL) {
        decide(client, put, CC_OK);
    } else if (message->type == MESSAGE_LOCATION && get != NULL) {
        cc_status status = ask_holder(client, get, (uint32_t)message->placed.node);
        if (status != CC_OK) {
            decide(client, get, status);
        }
    }
}

/* On the client's thread, without the lock. */
void direct_hear(cc_client *client, const struct message *message)
{
    if (!client->uses_network) {
        return;
    }
    if (message->type == MESSAGE_PEER_GONE || message->type == MESSAGE_UNREACHABLE) {
        status_format("%.*s", BYTES_FORMAT(message->outcome.text));
        fail_gets_from(client, (uint32_t)message->outcome.id);
    } else if (message->type != MESSAGE_HEARTBEAT) {
        hear_of_object(client, message);
    }
    if (message->type == MESSAGE_PEER_GONE) {
        transport_remove_peer(client->network.transport, (uint32_t)message->outcome.id);
    }
}

/* It is slow the first time, so the caller does it: the client's thread has heartbeats to send. */
static cc_status open_network(cc_client *client)
{
    const struct connection_info *info = connection_info(client->connection);
    struct peer_handlers handlers = {on_message, on_done, on_peer_failed, client};
    TRY(application_open_network(client->config, client->device, info->host, handlers,
                                 &client->network));
    transport_join(client->network.transport, info->cluster_token, info->node);
    pthread_mutex_lock(&client->lock);
    cc_status status = client_post(client, peer_network_address(&client->network));
    atomic_store(&client->has_network, status == CC_OK);
    if (client_unlock(client, status) != CC_OK) {
        peer_network_close(&client->network);
    }
    return status;
}

cc_status direct_open_network(cc_client *client)
{
    pthread_mutex_lock(&client->network_lock);
    cc_status status = atomic_load(&client->has_network) ? CC_OK : open_network(client);
    pthread_mutex_unlock(&client->network_lock);
    return status;
}

static struct transport_buffer transport_buffer_of(const cc_buffer *buffer)
{
    return (struct transport_buffer){.data = buffer->data,
                                     .size = buffer->size,
                                     .on_device = buffer->memory == CC_MEMORY_DEVICE};
}

/* The client's thread closes the network before it sets the failure. */
static cc_status await(cc_client *client, struct direct *direct)
{
    list_append(&client->new_directs, &direct->link);
    client_flush(client);
    while (!direct->is_over && client->failure.status == CC_OK) {
        pthread_cond_wait(&client->changed, &client->lock);
    }
    list_remove(&direct->link);
    return failure_raise(direct->is_over ? &direct->outcome : &client->failure);
}

cc_status direct_put(cc_client *client, const cc_buffer *buffer, struct numbers workers,
                     cc_future *future)
{
    struct message_put put = {.id = client->next_id, .size = buffer->size, .workers = workers};
    TRY(records_add(client, (struct numbers){&put.size, 1},
                    (struct message){MESSAGE_PUT, .put = put}));
    struct direct direct = {
        .stage = DIRECT_PUT, .id = put.id, .buffer = transport_buffer_of(buffer)};
    cc_status status = await(client, &direct);
    if (status == CC_OK) {
        *future = put.id;
    } else {
        records_release(client, put.id);
    }
    return status;
}

cc_status direct_get(cc_client *client, cc_future future, const cc_buffer *buffer)
{
    struct record *record;
    TRY(records_find(client, future, &record));
    TRY(client_post(client, message_subject(MESSAGE_LOCATE, future)));
    struct direct direct = {
        .stage = DIRECT_LOCATING, .id = future, .buffer = transport_buffer_of(buffer)};
    return await(client, &direct);
}
