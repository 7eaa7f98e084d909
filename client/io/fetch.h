/* Fetches the object of a get from a worker, by UCX. The scheduler names a holder once there is
 * one, however long that takes. An attempt can fail before the scheduler knows why, so the get
 * backs off, longer each time, and asks again. After twice `heartbeat_timeout` of failed attempts,
 * it fails with the last error.
 *
 * A function that reports a failure or a loss takes the reason from this thread's error message. */
#pragma once

#include "client/state/transfer.h"

/* Starts an attempt, by asking the scheduler for a holder. */
void client_fetch_locate(cc_client *client, struct client_transfer *get);
void client_fetch_handle_location(cc_client *client, const struct message_placed *location);
void client_fetch_handle_failure(cc_client *client, const struct message_outcome *failure);

/* Handles a holder's OBJECT or FAILED message. Returns whether it has accepted the offer. */
bool client_fetch_handle_answer(cc_client *client, uint32_t peer, const struct message *answer,
                                struct transport_payload *offer, size_t offer_size);

/* Backs off if the holder or the transport has failed, and otherwise ends the get. */
void client_fetch_end_attempt(cc_client *client, struct client_transfer *get, cc_status status);

/* Retries the gets that wait for this holder's answer. A receive ends by itself. */
void client_fetch_retry(cc_client *client, uint32_t holder);

/* Retries the gets whose backoff is over, and ends those that were cancelled. */
void client_fetch_progress(cc_client *client, int64_t now);
