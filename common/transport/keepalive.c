/* Pings silent peers, such as stopped or cut-off ones, and fails them at a deadline. Silence is
 * counted in our own ticks, so time in which this process did not run counts against no peer.
 *
 * All peers on this machine write to one queue of ours. A writer claims a slot and then fills it,
 * and UCX waits at that slot if the writer dies or stops in between. So a transport pings itself:
 * when those pings no longer arrive, the queue is blocked. That connection also keeps UCX polling
 * the queue: once its last endpoint has closed, UCX 1.13 can sleep through the next message. */
#include "common/transport/keepalive.h"

#include "common/base/clock.h"
#include "common/transport/messaging/message.h"
#include "common/transport/peer.h"

enum {
    TICKS_IN_TIMEOUT = 8,
    TICKS_BEFORE_PING = 2,
    /* A peer gives us up when its ping has gone unanswered for one tick more than this. */
    TICKS_OF_ABSENCE = TICKS_IN_TIMEOUT - TICKS_BEFORE_PING,
    TRIES_TO_REACH_SELF = 3
};

static int64_t tick_span(const struct transport *transport)
{
    return transport->silence_timeout / TICKS_IN_TIMEOUT;
}

static void connect_to_self(struct transport *transport)
{
    const struct address *ours = transport->address;
    if (ours->memory_domain == 0 ||
        ucx_peer_add(transport, transport->self, ours, ours->size) != CC_OK) {
        return;
    }
    const struct peer *self = id_map_get(&transport->peers, transport->self);
    if (self != NULL && self->generation - ucx_base_generation(self) < TRIES_TO_REACH_SELF) {
        (void)ucx_peer_open(transport, transport->self, &(struct peer *){NULL});
    }
}

static void count_silence(struct peer *peer)
{
    struct transport *transport = peer->transport;
    if (++peer->n_silent_ticks == TICKS_BEFORE_PING && peer->is_ready) {
        ucx_message_send_control(peer, MESSAGE_PING, 0);
    } else if (peer->n_silent_ticks > TICKS_IN_TIMEOUT && peer->id == transport->self) {
        transport->is_blocked = true;
    } else if (peer->n_silent_ticks > TICKS_IN_TIMEOUT) {
        status_format("no answer over UCX within heartbeat_timeout, %g s",
                      clock_seconds(transport->silence_timeout));
        ucx_peer_lose(peer, cc_last_error());
    }
}

int64_t ucx_keepalive_tick(struct transport *transport)
{
    int64_t now = transport->silence_timeout != 0 ? clock_now() : 0;
    if (now != 0 && now >= transport->next_tick) {
        transport->next_tick = now + tick_span(transport);
        LIST_FOR_EACH (link, &transport->connected_peers) {
            count_silence(CONTAINER_OF(link, struct peer, link));
        }
        connect_to_self(transport);
    }
    return now;
}

void ucx_keepalive_check_absence(struct transport *transport)
{
    if (transport->silence_timeout == 0 ||
        clock_now() - transport->answered_until <= TICKS_OF_ABSENCE * tick_span(transport)) {
        return;
    }
    transport->answered_until = clock_now();
    LIST_FOR_EACH (link, &transport->connected_peers) {
        struct peer *peer = CONTAINER_OF(link, struct peer, link);
        if (peer->is_ready && !peer->is_closing && peer->id != transport->self) {
            ucx_peer_close(peer, "this process stood still for about heartbeat_timeout");
        }
    }
}
