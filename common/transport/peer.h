/* The connection to one peer: its handshake, its queue of messages and its failure. */
#pragma once

#include "common/transport/model/state.h"

void ucx_peer_note_hello_sent(struct peer *peer);

/* Ends the connection, and with it the peer's transfers. */
void ucx_peer_fail(struct peer *peer, const char *reason);

/* Asks the peer to end a connection that is ready, and takes nothing more from it. Our sends last
 * until it has done so or timed out, since it may be reading them. */
void ucx_peer_close(struct peer *peer, const char *reason);

/* Takes a connection that UCX has lost or could not make. TCP is tried, or else the peer fails. */
void ucx_peer_lose(struct peer *peer, const char *reason);

/* Fails the connections that have taken too long. Returns the time until the next one would. */
int64_t ucx_peer_expire_attempts(struct transport *transport);

/* Makes a peer known. A later address than the one that it had ends its connection. */
cc_status ucx_peer_add(struct transport *transport, uint32_t id, const void *address, size_t size);

/* Counts connections anew, once our own address has changed. The peer must have no connection. */
void ucx_peer_restart(struct peer *peer);

/* Finds a known peer, and begins a connection to it unless there is one. */
cc_status ucx_peer_open(struct transport *transport, uint32_t id, struct peer **peer);

/* Sends a message once the connection is ready. It ends in an event, or in ucx_transfer_drop(). */
void ucx_peer_send(struct message *message);

/* Returns true if a message that arrived is for a transfer or the user. Any other is used up. */
bool ucx_peer_admit(struct message *message);

/* Ends the connection for good. The caller takes the peer out of the table. */
void ucx_peer_retire(struct peer *peer);
