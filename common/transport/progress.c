/* Polls UCX and the device, and then acts on the queues that their callbacks have filled: ended
 * transfers, failed peers, messages and broken endpoints. */
#include "common/transport/progress.h"

#include "common/base/clock.h"
#include "common/transport/chunk.h"
#include "common/transport/keepalive.h"
#include "common/transport/memory/region.h"
#include "common/transport/messaging/endpoint.h"
#include "common/transport/messaging/route.h"
#include "common/transport/offer.h"
#include "common/transport/peer.h"
#include "common/transport/peer_table.h"
#include "common/transport/transfer.h"
#include "common/transport/ucx/library.h"
#include "common/transport/ucx/segments.h"

#include <sched.h>

/* Handlers that keep making work cannot keep transport_progress() from returning. */
enum { MAX_STEPS = 1024 };

/* No descriptor tells when a copy ends, so copies are polled. A chunk takes about this long. */
#define COPY_POLL_SPAN (40 * MICROSECOND)

/* UCX refuses to be armed while a peer's shared-memory queue has no room for a send, which is for
 * good if that peer was stopped and then killed. Once that has lasted this long, UCX is polled with
 * sleeps that grow to this length. */
#define UNARMED_POLL_SPAN MILLISECOND

/* Closed endpoints are flushed and destroyed in this many turns after their last request. */
enum { CLOSING_TURNS = 16 };

/* A closing transport waits no longer than this for a peer that is stopped or has died. */
#define UNMAP_TIMEOUT (200 * MILLISECOND)

static void take_completion(struct message *message)
{
    struct peer *peer = message->peer;
    bool is_current = ucx_message_is_current(message);
    /* Data moves only when the peer takes part. */
    if (is_current && message->transfer != NULL && message->data.size != 0) {
        peer->n_silent_ticks = 0;
    }
    if (message->status != UCS_OK) {
        if (is_current) {
            ucx_route_note_failure(message);
            ucx_peer_lose(peer, ucx.ucs_status_string(message->status));
        }
        ucx_transfer_drop(message, peer->failure);
    } else if (message->event == EVENT_RECEIVED) {
        ucx_keepalive_check_absence(peer->transport);
        if (ucx_message_is_trusted(message)) {
            ucx_chunk_received(message);
        } else {
            ucx_transfer_drop(message, peer->failure);
        }
    } else {
        if (message->envelope.kind == MESSAGE_HELLO && is_current) {
            ucx_peer_note_hello_sent(peer);
        }
        ucx_transfer_drop(message, NULL);
    }
    ucx_chunk_pump(peer);
}

static bool take_event(struct transport *transport)
{
    struct list *node = list_pop(&transport->events);
    if (node == NULL) {
        return false;
    }
    struct message *message = CONTAINER_OF(node, struct message, link);
    if (message->event != EVENT_ARRIVED) {
        take_completion(message);
    } else if (ucx_peer_admit(message)) {
        ucx_offer_dispatch(message);
    }
    return true;
}

static bool take_broken_endpoint(struct transport *transport)
{
    struct list *node = list_pop(&transport->broken_endpoints);
    if (node == NULL) {
        return false;
    }
    struct endpoint *endpoint = CONTAINER_OF(node, struct endpoint, link);
    if (endpoint->peer != NULL) {
        ucx_peer_lose(endpoint->peer, ucx.ucs_status_string(endpoint->status));
    } else {
        ucx_endpoint_close(endpoint);
    }
    return true;
}

static bool report_failed_peer(struct transport *transport)
{
    struct list *node = list_pop(&transport->failed_peers);
    if (node == NULL) {
        return false;
    }
    const struct peer *peer = CONTAINER_OF(node, struct peer, failed_link);
    status_format("the connection to peer %u failed: %s", peer->id, peer->failure);
    transport->handlers.on_peer_failed(transport->handlers.context, peer->id);
    return true;
}

/* This order reports a failure after the last message of its connection, and before any message of
 * the next. */
static bool step(struct transport *transport)
{
    return (!transport->is_closing &&
            (ucx_transfer_report(transport) || report_failed_peer(transport))) ||
           take_event(transport) || take_broken_endpoint(transport);
}

static bool progress_workers(struct transport *transport)
{
    ucp_worker_h fallback = transport->fallback.worker;
    bool happened = ucx.ucp_worker_progress(transport->worker) != 0;
    return (fallback != NULL && ucx.ucp_worker_progress(fallback) != 0) || happened;
}

/* Returns the longest sleep that UCX allows. */
static int64_t arm_workers(struct transport *transport)
{
    ucp_worker_h fallback = transport->fallback.worker;
    if (ucx.ucp_worker_arm(transport->worker) == UCS_OK &&
        (fallback == NULL || ucx.ucp_worker_arm(fallback) == UCS_OK)) {
        transport->unarmed_since = 0;
        return CLOCK_NEVER;
    }
    int64_t now = clock_now();
    if (transport->unarmed_since == 0) {
        transport->unarmed_since = now;
    }
    int64_t idle = now - transport->unarmed_since;
    return idle < UNARMED_POLL_SPAN ? 0 : MIN(idle / 8, UNARMED_POLL_SPAN);
}

bool ucx_progress(struct transport *transport)
{
    /* A peer may learn of us before we have our id. Its hello waits in UCX until then. */
    if (!transport->has_joined) {
        return false;
    }
    int64_t began = ucx_keepalive_tick(transport);
    size_t n_held_buffers = transport->n_held_buffers;
    bool happened = progress_workers(transport);
    if (transport->n_held_buffers != n_held_buffers) {
        ucx_segments_note_arrivals(transport);
    }
    if (!happened && transport->has_closed_endpoints) {
        ucx_transfer_abandon_requests(transport);
    }
    happened |= ucx_chunk_poll_copies(transport);
    for (int i = 0; i < MAX_STEPS && step(transport); i++) {
        happened = true;
    }
    ucx_peer_table_collect(transport);
    if (happened) {
        transport->unarmed_since = 0;
        ucx_keepalive_check_absence(transport);
    } else {
        /* All that has arrived is read, so this process is not the slow one. */
        ucx_peer_expire_attempts(transport);
    }
    transport->answered_until = MAX(transport->answered_until, began);
    return happened;
}

static bool has_steps(const struct transport *transport)
{
    return !list_is_empty(&transport->ended_transfers) ||
           !list_is_empty(&transport->failed_peers) || !list_is_empty(&transport->events) ||
           !list_is_empty(&transport->broken_endpoints) || transport->has_closed_endpoints;
}

int64_t ucx_progress_arm(struct transport *transport)
{
    if (!transport->has_joined) {
        return CLOCK_NEVER;
    }
    int64_t longest = has_steps(transport) ? 0 : arm_workers(transport);
    if (longest == 0) {
        return 0;
    }
    int64_t until_expiry = ucx_peer_expire_attempts(transport);
    longest = MIN(longest, until_expiry);
    if (transport->silence_timeout != 0) {
        int64_t until_tick = transport->next_tick - clock_now();
        longest = MIN(longest, MAX(until_tick, 0));
    }
    if (ucx_chunk_has_copies(transport)) {
        longest = MIN(longest, COPY_POLL_SPAN);
    }
    return has_steps(transport) ? 0 : longest;
}

static bool awaits_requests(const struct transport *transport)
{
    LIST_FOR_EACH (node, &transport->requests) {
        if (!CONTAINER_OF(node, struct message, link)->is_abandoned) {
            return true;
        }
    }
    return false;
}

/* UCX cannot cancel a read of a local peer's memory, and aborts if its worker ends during one. */
void ucx_progress_drain(struct transport *transport, int64_t longest_idle)
{
    for (int64_t idle = 0; awaits_requests(transport) && idle < longest_idle;) {
        int64_t began = clock_now();
        if (!progress_workers(transport)) {
            sched_yield();
            idle += clock_now() - began;
        }
    }
    for (int i = 0; i < CLOSING_TURNS; i++) {
        progress_workers(transport);
    }
}

static bool has_connected_importers(const struct transport *transport)
{
    LIST_FOR_EACH (node, &transport->connected_peers) {
        const struct peer *peer = CONTAINER_OF(node, struct peer, link);
        if (peer->is_ready && !list_is_empty(&peer->ipc.exports)) {
            return true;
        }
    }
    return false;
}

void ucx_progress_await_unmaps(struct transport *transport)
{
    transport->is_closing = true;
    LIST_FOR_EACH (node, &transport->connected_peers) {
        CONTAINER_OF(node, struct peer, link)->route.has_ipc = false;
    }
    LIST_FOR_EACH (node, &transport->regions) {
        ucx_region_request_unmap(CONTAINER_OF(node, struct transport_region, link));
    }
    int64_t deadline = clock_now() + UNMAP_TIMEOUT;
    while (has_connected_importers(transport) && clock_now() < deadline) {
        if (!ucx_progress(transport)) {
            sched_yield();
        }
    }
}
