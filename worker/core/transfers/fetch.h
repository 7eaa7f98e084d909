/* Brings objects in, from peers and from the scheduler. */
#pragma once

#include "worker/core/model/core.h"

enum { MAX_ACTIVE_FETCHES = 4096 };

void fetch_add_peer(struct worker_core *core, const struct message_peer *peer);

/* Ends a fetch. For a failure, this thread's error message has the reason. */
void fetch_end(struct worker_core *core, struct local_object *object, cc_status status);

/* Withdraws the fetch of an object whose task has moved before it started, so that nothing can have
 * been offered. */
void fetch_cancel(struct worker_core *core, struct local_object *object);

/* Ends any fetch of an object that is to be forgotten, with no report. A receive that has begun
 * ends by itself. */
void fetch_drop(struct worker_core *core, struct local_object *object);

/* Starts a fetch, or names another holder for one that has started. If the earlier fetch has failed
 * meanwhile, the scheduler is about to get that report. It may also be succeeding, since the old
 * holder answers if it gets the object from the new one. */
void fetch_from_peer(struct worker_core *core, const struct message_placed *fetch);

/* Asks for more of the objects that exist, as far as MAX_ACTIVE_FETCHES allows. */
void fetch_send_requests(struct worker_core *core);

/* Takes a value that the scheduler holds: from the message, or in chunks if it is large. */
void fetch_from_scheduler(struct worker_core *core, const struct message_put *value);

void fetch_handle_chunk(struct worker_core *core, struct local_object *object,
                        const struct message_chunk *chunk);

/* Handles a holder's offer or refusal, which may come after we have given up on it. */
void fetch_handle_answer(struct worker_core *core, uint32_t peer, const struct message *answer,
                         struct transport_payload *offer, size_t offer_size);

/* Gives an arrival its block, and starts the transfer or asks the holder again. */
void fetch_accept(struct worker_core *core, struct local_object *object, struct pool_block *block);

/* Declines the offers of all arrivals that still wait for memory. */
void fetch_decline_offers(struct worker_core *core);

/* Fails a fetch, unless its receive has begun: that ends by itself. */
void fetch_give_up(struct worker_core *core, struct local_object *object, struct bytes why);

/* Gives up on all fetches from the peer. */
void fetch_fail_peer(struct worker_core *core, uint32_t peer, struct bytes why);

/* Forgets a peer that has left the cluster, and gives up on all fetches from it. */
void fetch_remove_peer(struct worker_core *core, uint32_t peer, struct bytes why);
