/* Sends objects to the peers and clients that have asked for them. */
#pragma once

#include "worker/core/model/core.h"

void send_refusal(struct worker_core *core, uint32_t peer, struct message_attempt subject,
                  cc_status status, struct bytes why);

/* Answers all who have asked for the object, if it is present or has failed. One that is only on
 * disk is sent later, when its mapping is open. */
void send_to_requesters(struct worker_core *core, struct local_object *object);

void send_add_request(struct worker_core *core, uint32_t peer, const struct message_request *wish);
void send_withdraw_request(struct worker_core *core, uint32_t peer, struct message_attempt subject);

/* Passes the requests that a forgotten object cannot answer to a new record with its id. They may
 * be for a later attempt, or for when its task, which was stolen, returns here. */
void send_keep_requests(struct worker_core *core, struct local_object *forgotten);

/* Ends all the requests of a peer that has given up on them, since its withdrawals may have been
 * lost. Its newer requests cannot be told from the old ones, so each is refused with `why`, which
 * is NULL if the peer has gone. */
void send_drop_requests(struct worker_core *core, uint32_t peer, const struct bytes *why);

/* Sends the scheduler a SERIALIZED if the object has its bytes, and otherwise asks for those. */
void send_description(struct worker_core *core, struct local_object *object);
