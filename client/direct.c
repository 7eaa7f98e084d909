/* Objects that go by UCX. The client is then a peer like any other: for a put, workers fetch from
 * the caller's buffer; for a get, we fetch from a worker into it. */
#include "application.h"
#include "array.h"
#include "parcel.h"

static struct transport_buffer memory_of(const struct parcel *parcel)
{
    return (struct transport_buffer){.data = parcel->buffer.data,
                                     .size = parcel->buffer.size,
                                     .on_device = parcel->buffer.memory == CC_MEMORY_DEVICE};
}

static cc_status post(cc_client *client, struct message message)
{
    client_lock(client);
    return client_unlock(client, client_post(client, &message));
}

static cc_status status_of(const struct message_outcome *outcome)
{
    return status_set(outcome->status != CC_OK ? outcome->status : CC_ERROR_PROTOCOL, "%.*s",
                      BYTES_FORMAT(outcome->text));
}

static struct parcel *find_get(cc_client *client, enum parcel_stage stage, uint64_t id,
                               uint32_t holder)
{
    LIST_FOR_EACH (link, &client->courier.stages[stage]) {
        struct parcel *get = parcel_of(link);
        if (get->id == id && get->holder == holder) {
            return get;
        }
    }
    return NULL;
}

/* This thread's message tells why. Receives that have begun end by themselves. */
static void fail_gets_from(cc_client *client, uint32_t peer)
{
    struct failure failure;
    failure_capture(&failure, status_wrap(CC_ERROR_LOST, "cannot get the object"));
    LIST_FOR_EACH (link, &client->courier.stages[STAGE_ASKING]) {
        if (parcel_of(link)->holder == peer) {
            courier_decide(client, parcel_of(link), failure_raise(&failure));
        }
    }
}

/* A worker that waits for our answer can now be told only by the scheduler. */
static void report_unreachable(cc_client *client, uint32_t peer)
{
    post(client,
         message_outcome(MESSAGE_UNREACHABLE, peer, CC_ERROR_LOST, bytes_of_text(cc_last_error())));
}

static void on_peer_failed(void *context, uint32_t peer)
{
    report_unreachable(context, peer);
    fail_gets_from(context, peer);
}

static cc_status send_object(cc_client *client, struct parcel *put, uint32_t peer)
{
    if (put == NULL || put->is_decided) {
        return status_set(CC_ERROR_CANCELLED, "the put was given up");
    }
    if (put->stage == STAGE_STREAM) {
        TRY(array_reserve(&put->askers, &put->askers_capacity, put->n_askers + 1));
        put->askers[put->n_askers++] = peer;
        return CC_OK;
    }
    struct message object = {MESSAGE_OBJECT,
                             .object = {put->id, put->buffer.size, blob_bytes(put->content)}};
    struct transport_buffer memory = memory_of(put);
    TRY(peer_network_send(&client->courier.network, peer, &object, &memory, put));
    put->n_in_flight++;
    return CC_OK;
}

static void answer_want(cc_client *client, uint32_t peer, uint64_t id)
{
    cc_status status = send_object(client, id_map_get(&client->courier.puts, id), peer);
    if (status == CC_OK) {
        return;
    }
    struct message failed =
        message_outcome(MESSAGE_FAILED, id, status, bytes_of_text(cc_last_error()));
    if (peer_network_send(&client->courier.network, peer, &failed, NULL, NULL) != CC_OK) {
        report_unreachable(client, peer);
    }
}

void direct_answer_askers(cc_client *client, struct parcel *put)
{
    while (put->n_askers != 0) {
        answer_want(client, put->askers[--put->n_askers], put->id);
    }
}

static void receive(cc_client *client, struct parcel *get, struct transport_payload *offer)
{
    courier_move(&client->courier, get, STAGE_RECEIVING);
    struct transport_buffer memory = memory_of(get);
    cc_status status = transport_receive(client->courier.network.transport, offer, &memory, get);
    if (status == CC_OK) {
        get->n_in_flight++;
    } else {
        courier_decide(client, get, status);
    }
}

static void on_message(void *context, uint32_t peer, const struct message *message,
                       struct transport_payload *offer, size_t offer_size)
{
    cc_client *client = context;
    bool is_answer = message->type == MESSAGE_OBJECT || message->type == MESSAGE_FAILED;
    struct parcel *get =
        is_answer ? find_get(client, STAGE_ASKING, message->subject.id, peer) : NULL;
    if (get != NULL && offer != NULL && offer_size == get->buffer.size) {
        receive(client, get, offer);
        return;
    }
    if (offer != NULL) {
        transport_decline(client->courier.network.transport, offer);
    }
    if (get != NULL) {
        courier_decide(client, get,
                       message->type == MESSAGE_FAILED
                           ? status_of(&message->outcome)
                           : status_set(CC_ERROR_PROTOCOL, "the object came with another size"));
    } else if (message->type == MESSAGE_WANT) {
        answer_want(client, peer, message->subject.id);
    }
}

/* That a put has succeeded, only the scheduler can say. */
static void on_done(void *context, void *token, cc_status status)
{
    struct parcel *parcel = token;
    parcel->n_in_flight--;
    if (parcel->stage == STAGE_RECEIVING || parcel->is_decided || status != CC_OK) {
        courier_decide(context, parcel, status);
    }
}

void direct_locate(cc_client *client, struct parcel *get)
{
    courier_move(&client->courier, get, STAGE_LOCATING);
    cc_status status = post(client, message_subject(MESSAGE_LOCATE, get->id));
    if (status != CC_OK) {
        courier_decide(client, get, status);
    }
}

static cc_status ask_holder(cc_client *client, struct parcel *get, uint32_t holder)
{
    const struct known_worker *worker = roster_find(client, holder);
    if (worker == NULL) {
        return status_set(CC_ERROR_LOST, "worker %u has left with the object", holder);
    }
    courier_move(&client->courier, get, STAGE_ASKING);
    get->holder = holder;
    struct peer_network *network = &client->courier.network;
    struct bytes address = blob_bytes(worker->address);
    TRY(transport_add_peer(network->transport, holder, address.data, address.size));
    struct message want = message_subject(MESSAGE_WANT, get->id);
    return peer_network_send(network, holder, &want, NULL, NULL);
}

static void hear_location(cc_client *client, const struct message_placed *placed)
{
    struct parcel *get = find_get(client, STAGE_LOCATING, placed->id, 0);
    cc_status status = get != NULL ? ask_holder(client, get, (uint32_t)placed->node) : CC_OK;
    if (status != CC_OK) {
        courier_decide(client, get, status);
    }
}

static void hear_outcome(cc_client *client, const struct message *message)
{
    bool has_failed = message->type == MESSAGE_FAILED;
    struct parcel *parcel = id_map_get(&client->courier.puts, message->subject.id);
    if (parcel == NULL && has_failed) {
        parcel = find_get(client, STAGE_LOCATING, message->subject.id, 0);
    }
    if (parcel != NULL) {
        courier_decide(client, parcel, has_failed ? status_of(&message->outcome) : CC_OK);
    }
}

void direct_hear(cc_client *client, const struct message *message)
{
    if (message->type == MESSAGE_FINISHED || message->type == MESSAGE_FAILED) {
        hear_outcome(client, message);
    } else if (message->type == MESSAGE_LOCATION) {
        hear_location(client, &message->placed);
    } else if (message->type == MESSAGE_PEER_GONE || message->type == MESSAGE_UNREACHABLE) {
        status_format("%.*s", BYTES_FORMAT(message->outcome.text));
        fail_gets_from(client, (uint32_t)message->outcome.id);
    }
    if (message->type == MESSAGE_PEER_GONE) {
        transport_remove_peer(client->courier.network.transport, (uint32_t)message->outcome.id);
    }
}

/* It is slow the first time, so the caller does it: the client's thread has heartbeats to send. */
static cc_status open_network(cc_client *client)
{
    struct peer_network *network = &client->courier.network;
    struct peer_handlers handlers = {on_message, on_done, on_peer_failed, client};
    TRY(application_open_network(client->config, client->device, client->info.host, handlers,
                                 network));
    transport_join(network->transport, client->info.cluster_token, client->info.node);
    struct message address = peer_network_address(network);
    client_lock(client);
    cc_status status = client_post(client, &address);
    atomic_store(&client->has_network, status == CC_OK);
    if (client_unlock(client, status) != CC_OK) {
        peer_network_close(network);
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
