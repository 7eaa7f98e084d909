/* Makes, sends and receives single messages, as UCX's active messages or through the relay. */
#pragma once

#include "common/transport/model/state.h"

void ucx_message_free_staging(struct message *chunk);
void ucx_message_free_all(struct transport *transport);
cc_status ucx_message_listen(struct transport *transport);

/* Call this once UCX's worker is out of use. Its requests end in events, and the data that had
 * arrived through it can no longer be fetched. */
void ucx_message_forget_worker(struct transport *transport);

/* Returns a message for the peer's present connection, or NULL without memory. */
struct message *ucx_message_create(struct peer *peer, enum message_kind kind);

/* Frees the message, and refuses any data of it that was not fetched. */
void ucx_message_release(struct message *message);

/* Sends at once on the peer's connection. The send ends in an event, whether it works or not. */
void ucx_message_send(struct message *message);

/* Sends an envelope alone once the connection is ready, or nothing if there is no connection.
 * Without memory it breaks the connection. */
void ucx_message_send_control(struct peer *peer, enum message_kind kind, uint64_t extent);

/* Receives the message's data. The fetch ends in an event, whether it works or not. */
void ucx_message_fetch(struct message *message);

/* Queues the event of a message that has come, still without data. Returns NULL if it is lost. */
struct message *ucx_message_arrive(struct transport *transport, const void *head, size_t head_size);
