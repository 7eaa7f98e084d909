/* The life of a connection to a peer.
 *
 * A connection opens with a hello each way, which carries the sender's address. Other messages are
 * held until ours has been sent and the peer's has arrived, so none can overtake the address.
 *
 * UCX joins our n-th endpoint to a peer with that peer's n-th endpoint to us. A transfer can be
 * cancelled only by closing the endpoint that it came in on, so both sides must be at the same n,
 * the generation. Every message bears it, and the side that is behind catches up. */
#include "common/transport/peer.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/transport/memory/ipc_export.h"
#include "common/transport/memory/ipc_import.h"
#include "common/transport/messaging/address.h"
#include "common/transport/messaging/endpoint.h"
#include "common/transport/messaging/message.h"
#include "common/transport/messaging/relay.h"
#include "common/transport/messaging/route.h"
#include "common/transport/peer_table.h"
#include "common/transport/transfer.h"

#include <stdlib.h>

static void close_endpoints(struct peer *peer)
{
    ucx_endpoint_close(peer->outbound);
    ucx_endpoint_close(peer->inbound);
    peer->outbound = NULL;
    peer->inbound = NULL;
    peer->hello_sent = false;
    peer->hello_received = false;
    peer->is_ready = false;
    peer->is_closing = false;
    list_remove(&peer->attempt);
    list_remove(&peer->link);
}

static void drop_all(struct list *messages, const char *failure)
{
    for (struct list *node; (node = list_pop(messages)) != NULL;) {
        ucx_transfer_drop(CONTAINER_OF(node, struct message, link), failure);
    }
}

/* The goodbye spares the peer its timeout. It gets through only if UCX has room for it now. */
static void send_goodbye(struct peer *peer)
{
    if (peer->outbound != NULL && peer->outbound->status == UCS_OK && peer->hello_sent) {
        struct message *goodbye = ucx_message_create(peer, MESSAGE_GOODBYE);
        if (goodbye != NULL) {
            ucx_message_send(goodbye);
        }
    }
}

void ucx_peer_fail(struct peer *peer, const char *reason)
{
    struct transport *transport = peer->transport;
    if (!peer->is_closing) {
        text_copy(peer->failure, sizeof peer->failure, reason);
    }
    ipc_import_close(peer); /* the goodbye lets the peer free what we have mapped */
    send_goodbye(peer);
    close_endpoints(peer);
    drop_all(&peer->ipc.unread, peer->failure);
    drop_all(&peer->held, peer->failure);
    drop_all(&peer->to_fetch, peer->failure);
    ucx_transfer_abort_all(peer);
    if (peer->was_used && peer->id != transport->self && list_is_empty(&peer->failed_link)) {
        list_append(&transport->failed_peers, &peer->failed_link);
    }
    peer->was_used = false;
}

/* A peer that has already ended the connection answers only the ping, by connecting afresh. */
void ucx_peer_close(struct peer *peer, const char *reason)
{
    text_copy(peer->failure, sizeof peer->failure, reason);
    peer->is_closing = true;
    ipc_import_close(peer);
    ucx_message_send_control(peer, MESSAGE_PING, 0);
    ucx_message_send_control(peer, MESSAGE_GOODBYE, 0);
}

static cc_status send_hello(struct peer *peer)
{
    struct message *hello = ucx_message_create(peer, MESSAGE_HELLO);
    if (hello == NULL) {
        return status_no_memory();
    }
    hello->envelope.extent = peer->avoids_rdma;
    hello->data.data = peer->transport->address;
    hello->data.size = peer->transport->address->size;
    ucx_message_send(hello);
    return CC_OK;
}

/* The peer must have no connection, and an earlier generation than `generation`. */
static cc_status connect_at(struct peer *peer, uint64_t generation)
{
    struct transport *transport = peer->transport;
    if (ucx_route_uses_listener(peer) || !ucx_route_exists(peer)) {
        peer->generation = generation - 1;
    }
    while (peer->generation < generation) {
        close_endpoints(peer);
        peer->generation++;
        TRY(ucx_endpoint_connect(peer));
    }
    peer->n_silent_ticks = 0;
    list_append(&transport->connected_peers, &peer->link);
    if (transport->connect_timeout > 0 && peer->id != transport->self) {
        peer->deadline = clock_now() + clock_span(transport->connect_timeout);
        list_remove(&peer->attempt);
        list_append(&transport->connecting_peers, &peer->attempt);
    }
    return send_hello(peer);
}

static void connect_or_fail(struct peer *peer, uint64_t generation)
{
    if (connect_at(peer, generation) != CC_OK) {
        ucx_peer_fail(peer, cc_last_error());
    }
}

/* RDMA is suspected only if a connection never became ready. If TCP fares no better, the cause lay
 * with the peer, and the next connection tries RDMA again. */
void ucx_peer_lose(struct peer *peer, const char *reason)
{
    if (!peer->is_ready) {
        peer->avoids_rdma =
            !peer->outbound->is_fallback && ucx_route_may_fall_back(peer->transport, peer);
    }
    if (peer->avoids_rdma && !peer->hello_received) {
        /* No message has moved yet, so those that are held can wait for the next connection. */
        log_debug("RDMA does not reach peer %u, so TCP is tried: %s", peer->id, reason);
        close_endpoints(peer);
        connect_or_fail(peer, peer->generation + 1);
    } else {
        ucx_peer_fail(peer, reason);
    }
}

int64_t ucx_peer_expire_attempts(struct transport *transport)
{
    while (!list_is_empty(&transport->connecting_peers)) {
        struct peer *peer = CONTAINER_OF(transport->connecting_peers.next, struct peer, attempt);
        int64_t remaining = peer->deadline - clock_now();
        if (remaining > 0) {
            return remaining;
        }
        status_format("no answer over UCX within connect_timeout, %g s",
                      transport->connect_timeout);
        ucx_peer_lose(peer, cc_last_error());
    }
    return CLOCK_NEVER;
}

/* Keeps the address if it is the peer's latest, and frees it otherwise. */
static void take_address(struct peer *peer, struct address *address)
{
    if (peer->address != NULL && address->n_predecessors <= peer->address->n_predecessors) {
        free(address);
        return;
    }
    if (peer->outbound != NULL) {
        ucx_peer_fail(peer, "the peer has a new address");
    }
    free(peer->address);
    peer->address = address;
    peer->avoids_rdma = false;
    peer->generation = ucx_base_generation(peer);
}

cc_status ucx_peer_add(struct transport *transport, uint32_t id, const void *address, size_t size)
{
    struct peer *peer = NULL;
    TRY(ucx_peer_table_find_or_create(transport, id, &peer));
    if (peer != NULL) {
        struct address *copy = NULL;
        TRY(ucx_address_copy(address, size, &copy));
        take_address(peer, copy);
    }
    return CC_OK;
}

/* The peer's goodbye, which would say that it has unmapped our regions, went to the old address.
 * Its hello says the same. */
void ucx_peer_restart(struct peer *peer)
{
    if (peer->address != NULL) {
        peer->generation = ucx_base_generation(peer);
    }
    if (!list_is_empty(&peer->ipc.exports)) {
        connect_or_fail(peer, peer->generation + 1);
    }
}

cc_status ucx_peer_open(struct transport *transport, uint32_t id, struct peer **peer)
{
    *peer = id_map_get(&transport->peers, id);
    if (ucx_peer_table_is_removed(transport, id)) {
        return status_set(CC_ERROR_TRANSPORT, "peer %u was removed", id);
    }
    if (*peer == NULL || (*peer)->address == NULL) {
        return status_set(CC_ERROR_ARGUMENT, "peer %u is unknown", id);
    }
    (*peer)->was_used = true;
    if ((*peer)->outbound == NULL) {
        connect_or_fail(*peer, (*peer)->generation + 1);
    }
    return CC_OK;
}

/* Gives an offer its data, if the peer's route can carry that as it is. */
static void prepare_offer(struct message *offer)
{
    struct transfer *transfer = offer->transfer;
    bool is_too_long = offer->peer->route.is_stream && transfer->buffer.size > CHUNK_SIZE;
    offer->is_ipc = ipc_export_buffer(transfer);
    if (offer->is_ipc || (!is_too_long && ucx_transfer_register(transfer))) {
        offer->data = transfer->buffer;
        transfer->remaining = 0;
    }
}

void ucx_peer_send(struct message *message)
{
    struct peer *peer = message->peer;
    if (peer->outbound == NULL) {
        ucx_transfer_drop(message, peer->failure);
    } else if (!peer->is_ready) {
        list_append(&peer->held, &message->link);
    } else {
        message->envelope.generation = peer->generation;
        if (message->envelope.kind == MESSAGE_OFFER && !ucx_is_relayed(peer)) {
            prepare_offer(message);
        }
        if (message->is_ipc) {
            ipc_export_send(message);
        } else {
            ucx_message_send(message);
        }
    }
}

static void start_if_greeted(struct peer *peer)
{
    if (!peer->hello_sent || !peer->hello_received) {
        return;
    }
    if (ucx_route_read(peer) != CC_OK) {
        ucx_peer_fail(peer, cc_last_error());
        return;
    }
    if (peer->outbound->is_fallback && !peer->transport->fallback.has_warned) {
        peer->transport->fallback.has_warned = true;
        log_warning("RDMA does not join this process and peer %u, so their objects move by TCP",
                    peer->id);
    }
    peer->is_ready = true;
    peer->n_silent_ticks = 0;
    list_remove(&peer->attempt);
    for (struct list *node; (node = list_pop(&peer->held)) != NULL;) {
        ucx_peer_send(CONTAINER_OF(node, struct message, link));
    }
}

void ucx_peer_note_hello_sent(struct peer *peer)
{
    peer->hello_sent = true;
    start_if_greeted(peer);
}

/* Afterwards either the peer's hello is current, or our hello with a later generation is on its way
 * to the peer. */
static void agree_on_generation(struct peer *peer, uint64_t theirs)
{
    if (theirs > peer->generation && peer->hello_received) {
        ucx_peer_fail(peer, "the peer has connected afresh");
    } else if (theirs > peer->generation) {
        close_endpoints(peer);
    }
    if (peer->outbound == NULL) {
        connect_or_fail(peer, MAX(theirs, peer->generation + 1));
    }
}

static void take_hello(struct message *hello)
{
    struct peer *peer = hello->peer;
    take_address(peer, hello->address);
    hello->address = NULL;
    peer->avoids_rdma |=
        hello->envelope.extent != 0 && ucx_route_may_fall_back(peer->transport, peer);
    agree_on_generation(peer, hello->envelope.generation);
    struct endpoint *inbound = ucx_endpoint_claim(peer->transport, hello->arrived_on);
    if (!ucx_message_is_current(hello) || peer->hello_received) {
        ucx_endpoint_close(inbound);
        return;
    }
    if (inbound != NULL) {
        inbound->peer = peer;
        peer->inbound = inbound;
    }
    ipc_export_forget_peer(peer);
    peer->was_used = true;
    peer->hello_received = true;
    start_if_greeted(peer);
}

static struct peer *find_sender(struct transport *transport, const struct message *message)
{
    if (message->envelope.cluster_token != transport->cluster_token) {
        return NULL;
    }
    struct peer *peer = id_map_get(&transport->peers, message->envelope.sender);
    if (peer == NULL && message->address != NULL) {
        (void)ucx_peer_table_find_or_create(transport, message->envelope.sender, &peer);
    }
    return peer;
}

bool ucx_peer_admit(struct message *message)
{
    struct transport *transport = message->transport;
    struct peer *peer = find_sender(transport, message);
    if (peer == NULL) {
        ucx_endpoint_close(ucx_endpoint_claim(transport, message->arrived_on));
        ucx_message_release(message);
        return false;
    }
    message->peer = peer;
    peer->n_references++;
    if (message->address != NULL) {
        take_hello(message);
    } else if (message->envelope.kind == MESSAGE_GOODBYE) {
        if (ucx_message_is_current(message)) {
            ucx_peer_fail(peer, "the peer closed the connection");
        }
        if (message->envelope.generation == peer->generation) {
            ipc_export_forget_peer(peer);
        }
    } else if (ucx_message_is_current(message)) {
        peer->n_silent_ticks = 0;
        if (message->envelope.kind == MESSAGE_PING) {
            ucx_message_send_control(peer, MESSAGE_PONG, 0);
        } else if (message->envelope.kind == MESSAGE_ACKNOWLEDGEMENT) {
            ucx_relay_take_acknowledgement(peer);
        } else if (message->envelope.kind != MESSAGE_PONG && !peer->is_closing) {
            return true;
        }
    } else if (peer->generation != 0 && peer->outbound == NULL) {
        /* The peer does not know that this connection has ended. A new connection tells it. */
        connect_or_fail(peer, peer->generation + 1);
    }
    ucx_message_release(message);
    return false;
}

void ucx_peer_retire(struct peer *peer)
{
    ucx_peer_fail(peer, "the peer was removed");
    ipc_export_forget_peer(peer);
    list_remove(&peer->failed_link);
    free(peer->address);
    peer->address = NULL;
    list_append(&peer->transport->removed_peers, &peer->link);
}
