/* The peers that a transport knows, by id. */
#pragma once

#include "common/transport/model/state.h"

bool ucx_peer_table_is_removed(const struct transport *transport, uint32_t id);

/* Returns the peer, which the caller must retire, or NULL. The id can never be used again. */
struct peer *ucx_peer_table_remove(struct transport *transport, uint32_t id);

/* Stores NULL for a peer that was removed, and after a failure. */
cc_status ucx_peer_table_find_or_create(struct transport *transport, uint32_t id,
                                        struct peer **found);

/* Frees the removed peers that nothing refers to. */
void ucx_peer_table_collect(struct transport *transport);

/* Frees all peers, which must have been retired. */
void ucx_peer_table_clear(struct transport *transport);
