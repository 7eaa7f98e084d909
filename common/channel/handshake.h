/* How a channel comes to be. The scheduler has a datagram socket beside its ZeroMQ one, in the
 * folder that only its user can enter. A node sends it one datagram, with a ticket that names the
 * node, the channel's memory, and one end of a socket pair. The memory has no name, so it goes with
 * the last process that maps it.
 *
 * The scheduler accepts with a wake-up. A refusal, or its death, closes its end of the pair. */
#pragma once

#include "common/channel/channel.h"

/* No machine has this name, so it differs from that of the ZeroMQ socket. */
#define HANDSHAKE_SOCKET_NAME ".channels"

enum handshake_answer { HANDSHAKE_PENDING, HANDSHAKE_ACCEPTED, HANDSHAKE_REFUSED };

/* Makes a channel, and offers it to the socket in `folder`. After a failure `*channel` is NULL. */
cc_status handshake_offer(const char *folder, uint64_t ticket, struct channel **channel);

enum handshake_answer handshake_await_answer(const struct channel *channel, int timeout_ms);

cc_status handshake_listen(const char *folder, int *listener);

void handshake_remove_socket(const char *folder);

/* Returns false if no offer is waiting. `*channel` is NULL if the offer was of no use. Otherwise
 * the caller answers it with channel_wake() or channel_destroy(). */
bool handshake_take_offer(int listener, uint64_t *ticket, struct channel **channel);
