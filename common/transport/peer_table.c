/* Keeps the records of peers. For a peer that was removed only one bit stays, so that its late
 * messages are dropped. */
#include "common/transport/peer_table.h"

#include "common/base/array.h"
#include "common/base/text.h"

#include <limits.h>
#include <stdlib.h>

bool ucx_peer_table_is_removed(const struct transport *transport, uint32_t id)
{
    return id / CHAR_BIT < transport->removed_ids_size &&
           (transport->removed_ids[id / CHAR_BIT] & 1U << id % CHAR_BIT) != 0;
}

/* Without the memory for its bit, a peer that comes back is taken for a new one. */
struct peer *ucx_peer_table_remove(struct transport *transport, uint32_t id)
{
    if (array_reserve(&transport->removed_ids, &transport->removed_ids_size, id / CHAR_BIT + 1) ==
        CC_OK) {
        transport->removed_ids[id / CHAR_BIT] |= (uint8_t)(1U << id % CHAR_BIT);
    }
    return id_map_remove(&transport->peers, id);
}

cc_status ucx_peer_table_find_or_create(struct transport *transport, uint32_t id,
                                        struct peer **found)
{
    *found = id_map_get(&transport->peers, id);
    if (*found != NULL || ucx_peer_table_is_removed(transport, id)) {
        return CC_OK;
    }
    struct peer *peer = calloc(1, sizeof *peer);
    if (peer == NULL || id_map_put(&transport->peers, id, peer) != CC_OK) {
        free(peer);
        return status_no_memory();
    }
    peer->transport = transport;
    peer->id = id;
    text_copy(peer->failure, sizeof peer->failure, "the connection was replaced");
    list_init(&peer->failed_link);
    list_init(&peer->attempt);
    list_init(&peer->link);
    list_init(&peer->held);
    list_init(&peer->transfers);
    list_init(&peer->to_send);
    list_init(&peer->to_fetch);
    list_init(&peer->ipc.unread);
    list_init(&peer->ipc.exports);
    list_init(&peer->ipc.reading);
    *found = peer;
    return CC_OK;
}

void ucx_peer_table_collect(struct transport *transport)
{
    LIST_FOR_EACH (link, &transport->removed_peers) {
        struct peer *peer = CONTAINER_OF(link, struct peer, link);
        if (peer->n_references == 0) {
            list_remove(link);
            free(peer);
        }
    }
}

void ucx_peer_table_clear(struct transport *transport)
{
    LIST_FOR_EACH (link, &transport->removed_peers) {
        free(CONTAINER_OF(link, struct peer, link));
    }
    id_map_clear(&transport->peers);
    free(transport->removed_ids);
}
