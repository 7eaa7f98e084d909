/* Opens and closes the client's UCX network, and passes each event to its put or get. */
#include "client/io/peers.h"

#include "client/io/fetch.h"
#include "client/io/put_source.h"
#include "client/io/stages.h"
#include "client/state/outbox.h"
#include "client/state/process_exit.h"
#include "client/state/process_init.h"
#include "client/state/transfer.h"
#include "client/state/watcher.h"

static void on_peer_failed(void *context, uint32_t peer)
{
    put_source_report_unreachable(context, peer);
    client_fetch_retry(context, peer);
}

static void on_message(void *context, uint32_t peer, const struct message *message,
                       struct transport_payload *offer, size_t offer_size)
{
    cc_client *client = context;
    bool is_answer = message->type == MESSAGE_OBJECT || message->type == MESSAGE_FAILED;
    bool is_taken =
        is_answer && client_fetch_handle_answer(client, peer, message, offer, offer_size);
    if (offer != NULL && !is_taken) {
        transport_decline(client->engine.network.transport, offer);
    }
    if (message->type == MESSAGE_REQUEST) {
        put_source_answer(client, peer, message->subject.id);
    }
}

/* Only the scheduler knows a put's outcome: after a failed send, another worker may ask for it. */
static void on_done(void *context, void *token, cc_status status)
{
    struct client_transfer *transfer = token;
    transfer->n_in_flight--;
    if (transfer->object != NULL) {
        client_fetch_end_attempt(context, transfer, status);
    } else if (transfer->is_decided) {
        stages_decide(context, transfer, CC_OK);
    }
}

static cc_status relay(void *client, struct message message)
{
    return outbox_lock_and_post(client, message);
}

static void handle_outcome(cc_client *client, const struct message *message)
{
    bool has_failed = message->type == MESSAGE_FAILED;
    struct client_transfer *put = id_map_get(&client->engine.puts, message->subject.id);
    if (put != NULL && has_failed) {
        stages_fail(client, put, &message->outcome);
    } else if (put != NULL) {
        stages_decide(client, put, CC_OK);
    } else if (has_failed) {
        client_fetch_handle_failure(client, &message->outcome);
    }
}

cc_status peers_handle(cc_client *client, const struct message *message)
{
    switch (message->type) {
    case MESSAGE_FINISHED:
    case MESSAGE_FAILED:
        handle_outcome(client, message);
        return CC_OK;
    case MESSAGE_IMMOVABLE:
        client_fetch_handle_failure(client, &message->outcome);
        return CC_OK;
    case MESSAGE_LOCATION:
        client_fetch_handle_location(client, &message->placed);
        return CC_OK;
    case MESSAGE_PEER:
        /* If the address is of no use, a get from that worker fails and says so. */
        (void)transport_add_peer(client->engine.network.transport, (uint32_t)message->peer.node,
                                 message->peer.address.data, message->peer.address.size);
        return CC_OK;
    case MESSAGE_PEER_GONE:
    case MESSAGE_UNREACHABLE:
        status_format("%.*s", BYTES_FORMAT(message->outcome.text));
        client_fetch_retry(client, (uint32_t)message->outcome.id);
        if (message->type == MESSAGE_PEER_GONE) {
            transport_remove_peer(client->engine.network.transport, (uint32_t)message->outcome.id);
        }
        return CC_OK;
    case MESSAGE_RELAY:
        return transport_take_relayed(client->engine.network.transport, message->relay.head,
                                      message->relay.data);
    case MESSAGE_PULL:
        return put_source_send_chunk(client, &message->chunk);
    default:
        return CC_OK;
    }
}

void peers_close_network(cc_client *client)
{
    peer_network_close(&client->engine.network);
    process_exit_remove(client);
}

/* Opening is slow the first time, so a caller does it: the I/O thread has heartbeats to send. */
static cc_status open_network(cc_client *client)
{
    struct peer_network *network = &client->engine.network;
    struct peer_network_options options = {
        .config = client->config,
        .device = client->device,
        .scheduler = &client->info,
        .n_predecessors = client->engine.n_past_addresses,
        .handlers = {on_message, on_done, on_peer_failed, relay, client}};
    TRY(process_exit_add(client));
    cc_status status = process_init_open_network(options, network);
    if (status != CC_OK) {
        process_exit_remove(client);
        return status;
    }
    transport_join(network->transport, client->info.cluster_token, client->info.node);
    transport_watch(network->transport, client->info.heartbeat_timeout);
    struct message address = peer_network_address(network);
    client_lock(client);
    status = outbox_post(client, &address);
    if (status == CC_OK) {
        atomic_store(&client->has_network, true);
        outbox_alert(client);
    }
    if (client_unlock(client, status) != CC_OK) {
        peers_close_network(client);
    }
    return status;
}

cc_status peers_open_network(cc_client *client)
{
    pthread_mutex_lock(&client->network_lock);
    cc_status status = atomic_load(&client->has_network) ? CC_OK : open_network(client);
    pthread_mutex_unlock(&client->network_lock);
    return status;
}

/* The lock waits for any caller that is about to finish opening the network. */
void peers_give_up_network(cc_client *client)
{
    struct progress_engine *engine = &client->engine;
    pthread_mutex_lock(&client->network_lock);
    atomic_store(&client->has_network, false);
    engine->uses_network = false;
    engine->n_past_addresses += 1 + engine->network.n_renewals;
    peers_close_network(client);
    pthread_mutex_unlock(&client->network_lock);
    LIST_FOR_EACH (link, &engine->stages[STAGE_STREAM]) {
        transfer_of(link)->n_waiters = 0;
    }
}

void peers_fail_transfers(cc_client *client)
{
    static const enum transfer_stage stages[] = {STAGE_OFFERED, STAGE_LOCATING, STAGE_ASKING,
                                                 STAGE_RECEIVING, STAGE_BACKOFF};
    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        LIST_FOR_EACH (link, &client->engine.stages[stages[i]]) {
            transfer_of(link)->n_in_flight = 0;
            stages_decide(client, transfer_of(link),
                          status_set(CC_ERROR_TRANSPORT, "the process is exiting"));
        }
    }
    client->engine.next_due = CLOCK_NEVER;
}
