/* Payloads that move in pieces, because device memory on one side or both must pass through pinned
 * memory. Copies overlap the network, and the pinned memory in use is bounded whatever the size of
 * the payload. Each peer has a window of its own each way, so a stopped one holds up no other. */
#include "transport_internal.h"

#include "log.h"

#define WINDOW_SIZE (4 * PIECE_SIZE)

static void unmap_slab(void *transport, struct pool_slab *slab)
{
    if (slab->tag != NULL) {
        transport_unmap(transport, slab->tag);
    }
}

cc_status transport_prepare_staging(struct transport *transport)
{
    if (transport->copier == NULL) {
        TRY(copier_create(transport->device, &transport->copier));
    }
    if (transport->pinned == NULL) {
        struct pool_options options = {
            .device = transport->device,
            .memory = DEVICE_MEMORY_STAGING,
            .first_slab_size = WINDOW_SIZE,
            .on_slab_release = unmap_slab,
            .context = transport,
        };
        TRY(pool_create(&options, &transport->pinned));
    }
    return CC_OK;
}

static cc_status point_at_staging(struct message *piece)
{
    struct transport *transport = piece->transport;
    TRY(transport_prepare_staging(transport));
    TRY(pool_allocate(transport->pinned, piece->data.size, &piece->staging));
    struct pool_slab *slab = piece->staging->slab;
    if (slab->tag == NULL) {
        struct transport_region *region = NULL;
        TRY(transport_map(transport, slab->data, slab->size, false, &region));
        slab->tag = region;
    }
    piece->data.data = piece->staging->data;
    piece->data.region = slab->tag;
    return CC_OK;
}

static void *place_in_payload(const struct message *piece)
{
    return (char *)piece->transfer->buffer.data + piece->envelope.extent;
}

/* Gives a piece, whose size is set, its room in a window and its host memory. */
static cc_status place(struct message *piece, size_t *window)
{
    piece->window = window;
    *window += piece->data.size;
    if (piece->transfer->buffer.on_device) {
        return point_at_staging(piece);
    }
    piece->data.data = place_in_payload(piece);
    piece->data.region = piece->transfer->buffer.region;
    return CC_OK;
}

/* The peer waits for this piece or the next, and only the end of the connection tells it. */
static void fail(struct message *piece)
{
    if (ucx_message_is_current(piece)) {
        log_warning("cannot stage a transfer: %s", cc_last_error());
        ucx_peer_fail(piece->transport, piece->peer, cc_last_error());
    }
    ucx_transfer_drop(piece, cc_last_error());
}

static cc_status start_sending(struct message *piece)
{
    TRY(place(piece, &piece->peer->sending));
    if (piece->staging != NULL) {
        return copier_start(piece->transport->copier, piece->data.data, place_in_payload(piece),
                            piece->data.size, piece);
    }
    ucx_peer_send(piece);
    return CC_OK;
}

static void cut_piece(struct transport *transport, struct transfer *transfer)
{
    struct message *piece = ucx_message_create(transport, transfer->peer, MESSAGE_PIECE);
    if (piece == NULL) {
        ucx_peer_fail(transport, transfer->peer, "out of host memory");
        return;
    }
    piece->envelope.to_transfer = transfer->remote_id;
    piece->envelope.extent = transfer->buffer.size - transfer->remaining;
    piece->data.size = MIN(transfer->remaining, PIECE_SIZE);
    ucx_transfer_attach(transfer, piece);
    transfer->remaining -= piece->data.size;
    /* Transfers take turns, so that a small one does not wait for the whole of a large one. */
    list_remove(&transfer->turn);
    if (transfer->remaining != 0) {
        list_append(&transfer->peer->to_cut, &transfer->turn);
    }
    if (start_sending(piece) != CC_OK) {
        fail(piece);
    }
}

void ucx_pieces_pump(struct transport *transport, struct peer *peer)
{
    while (!list_is_empty(&peer->to_cut) && peer->sending + PIECE_SIZE <= WINDOW_SIZE) {
        cut_piece(transport, CONTAINER_OF(peer->to_cut.next, struct transfer, turn));
    }
    while (!list_is_empty(&peer->to_fetch) && peer->receiving + PIECE_SIZE <= WINDOW_SIZE) {
        struct message *piece = CONTAINER_OF(list_pop(&peer->to_fetch), struct message, link);
        if (place(piece, &peer->receiving) == CC_OK) {
            ucx_message_fetch(piece);
        } else {
            fail(piece);
        }
    }
}

void ucx_piece_received(struct message *message)
{
    if (message->staging == NULL) {
        ucx_transfer_drop(message, NULL);
    } else if (copier_start(message->transport->copier, place_in_payload(message),
                            message->data.data, message->data.size, message) != CC_OK) {
        fail(message);
    }
}

static void finish_copy(struct message *piece, cc_status status)
{
    struct transport *transport = piece->transport;
    struct peer *peer = piece->peer;
    if (status != CC_OK) {
        fail(piece);
    } else if (!piece->transfer->is_sending) {
        ucx_transfer_drop(piece, NULL);
    } else if (ucx_message_is_current(piece)) {
        ucx_peer_send(piece);
    } else {
        ucx_transfer_drop(piece, peer->failure);
    }
    ucx_pieces_pump(transport, peer);
}

bool ucx_pieces_poll_copies(struct transport *transport)
{
    bool any_ended = false;
    while (transport->copier != NULL && copier_is_busy(transport->copier)) {
        void *piece = NULL;
        cc_status status = copier_poll(transport->copier, &piece);
        if (piece == NULL) {
            break;
        }
        finish_copy(piece, status);
        any_ended = true;
    }
    return any_ended;
}
