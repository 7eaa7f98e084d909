/* Messages as UCX sees them: one active message each, whose completion or arrival becomes an event.
 * Payloads always go by rendezvous, so the receiver chooses where they land. The only eager data is
 * a hello's address, and the reference to data that goes by CUDA IPC.
 */
#include "common/transport/messaging/message.h"

#include "common/base/log.h"
#include "common/device/pool.h"
#include "common/transport/messaging/address.h"
#include "common/transport/messaging/endpoint.h"
#include "common/transport/messaging/relay.h"
#include "common/transport/ucx/library.h"

#include <stdlib.h>
#include <string.h>

enum { ACTIVE_MESSAGE_ID = 0 };

_Static_assert(offsetof(struct message, header) ==
                   offsetof(struct message, envelope) + sizeof(struct envelope),
               "the envelope and the header are sent as one");

/* Records are reused until the transport closes, so a steady flow of messages allocates nothing. */
static struct message *take_message(struct transport *transport)
{
    struct list *spare = list_pop(&transport->spare_messages);
    struct message *message =
        spare != NULL ? CONTAINER_OF(spare, struct message, link) : malloc(sizeof *message);
    if (message == NULL) {
        return NULL;
    }
    if (spare == NULL) {
        message->older = transport->newest_message;
        transport->newest_message = message;
    }
    memset(message, 0, offsetof(struct message, header));
    list_init(&message->link);
    message->transport = transport;
    return message;
}

struct message *ucx_message_create(struct peer *peer, enum message_kind kind)
{
    struct transport *transport = peer->transport;
    struct message *message = take_message(transport);
    if (message != NULL) {
        message->peer = peer;
        peer->n_references++;
        message->envelope.cluster_token = transport->cluster_token;
        message->envelope.sender = transport->self;
        message->envelope.generation = peer->generation;
        message->envelope.kind = (uint16_t)kind;
    }
    return message;
}

void ucx_message_free_staging(struct message *chunk)
{
    if (chunk->staging != NULL) {
        pool_free(chunk->transport->staging.pools[chunk->data.on_device], chunk->staging);
        chunk->staging = NULL;
        chunk->data.on_device = false;
    }
}

void ucx_message_release(struct message *message)
{
    struct transport *transport = message->transport;
    transport->n_held_buffers -= message->holds_buffer;
    if (message->descriptor != NULL) {
        ucx.ucp_am_data_release(transport->worker, message->descriptor);
    }
    if (message->is_ipc && message->peer != NULL && message->envelope.sender == message->peer->id &&
        ucx_message_is_current(message)) {
        ucx_message_send_control(message->peer, MESSAGE_READ, message->ipc.ticket);
    }
    ucx_message_free_staging(message);
    if (message->window != NULL) {
        *message->window -= ucx_chunk_weight(message);
    }
    if (message->peer != NULL) {
        message->peer->n_references--;
    }
    free(message->address);
    message->address = NULL;
    free(message->relayed_data);
    message->relayed_data = NULL;
    /* The record goes to the front, so that the next message reuses memory that is still in the
     * cache. */
    list_append(transport->spare_messages.next, &message->link);
}

void ucx_message_free_all(struct transport *transport)
{
    while (transport->newest_message != NULL) {
        struct message *message = transport->newest_message;
        transport->newest_message = message->older;
        free(message->address);
        free(message->relayed_data);
        free(message);
    }
}

static void complete(struct message *message, ucs_status_t status)
{
    list_remove(&message->link);
    ucx_message_end(message, message->event, status);
}

/* An offer may still be with the user, so every record is visited. A spare one takes no harm. */
void ucx_message_forget_worker(struct transport *transport)
{
    for (struct message *message = transport->newest_message; message; message = message->older) {
        message->descriptor = NULL;
        message->arrived_on = NULL;
        message->holds_buffer = false;
    }
    transport->n_held_buffers = 0;
    LIST_FOR_EACH (node, &transport->requests) {
        complete(CONTAINER_OF(node, struct message, link), UCS_ERR_CANCELED);
    }
}

static void on_sent(void *request, ucs_status_t status, void *message)
{
    complete(message, status);
    ucx.ucp_request_free(request);
}

static void on_received(void *request, ucs_status_t status, size_t size, void *message)
{
    (void)size;
    on_sent(request, status, message);
}

static ucp_request_param_t begin_request(struct message *message, enum message_event event)
{
    message->event = event;
    list_append(&message->transport->requests, &message->link);
    ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                        UCP_OP_ATTR_FIELD_MEMORY_TYPE,
        .user_data = message,
        .memory_type = ucx_memory_type(message->data.on_device),
    };
    if (message->data.region != NULL) {
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
        param.memh = message->data.region->handle;
    }
    return param;
}

static void complete_if_immediate(struct message *message, ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request)) {
        complete(message, UCS_PTR_STATUS(request));
    }
}

static uint32_t send_flags(const struct message *message)
{
    if (message->envelope.kind == MESSAGE_HELLO) {
        /* The reply flag only tells a listener which of its endpoints is this peer's. */
        return UCP_AM_SEND_FLAG_EAGER | UCP_AM_SEND_FLAG_REPLY;
    }
    return message->data.region != NULL ? UCP_AM_SEND_FLAG_RNDV : UCP_AM_SEND_FLAG_EAGER;
}

void ucx_message_send(struct message *message)
{
    if (ucx_is_relayed(message->peer)) {
        ucx_relay_send(message);
        return;
    }
    ucp_request_param_t param = begin_request(message, EVENT_SENT);
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    param.flags = send_flags(message);
    param.cb.send = on_sent;
    message->envelope.on_device = message->data.on_device;
    struct transport_region *region = message->data.region;
    if (message->peer->outbound->is_fallback && region != NULL) {
        ucs_status_t status = region->fallback_handle != NULL
                                  ? UCS_OK
                                  : ucx_register(message->transport->fallback.context, region->data,
                                                 region->size, false, &region->fallback_handle);
        if (status != UCS_OK) {
            complete(message, status);
            return;
        }
        param.memh = region->fallback_handle;
    }
    complete_if_immediate(message,
                          ucx.ucp_am_send_nbx(message->peer->outbound->handle, ACTIVE_MESSAGE_ID,
                                              &message->envelope,
                                              sizeof message->envelope + message->header_size,
                                              message->data.data, message->data.size, &param));
}

void ucx_message_send_control(struct peer *peer, enum message_kind kind, uint64_t extent)
{
    if (peer->outbound == NULL) {
        return;
    }
    struct message *message = ucx_message_create(peer, kind);
    if (message == NULL) {
        ucx_endpoint_break(peer->outbound, UCS_ERR_NO_MEMORY);
        return;
    }
    message->envelope.extent = extent;
    if (!peer->is_ready) {
        list_append(&peer->held, &message->link);
    } else {
        ucx_message_send(message);
    }
}

void ucx_message_fetch(struct message *message)
{
    if (message->relayed_data != NULL) {
        memcpy(message->data.data, message->relayed_data, message->data.size);
        ucx_message_send_control(message->peer, MESSAGE_ACKNOWLEDGEMENT, 0);
        ucx_message_end(message, EVENT_RECEIVED, UCS_OK);
        return;
    }
    ucp_request_param_t param = begin_request(message, EVENT_RECEIVED);
    param.cb.recv_am = on_received;
    void *descriptor = message->descriptor;
    message->descriptor = NULL;
    complete_if_immediate(message,
                          ucx.ucp_am_recv_data_nbx(message->transport->worker, descriptor,
                                                   message->data.data, message->data.size, &param));
}

struct message *ucx_message_arrive(struct transport *transport, const void *head, size_t head_size)
{
    if (head_size < sizeof(struct envelope) ||
        head_size > sizeof(struct envelope) + TRANSPORT_MAX_HEADER) {
        return NULL;
    }
    struct message *message = take_message(transport);
    if (message == NULL) {
        log_error("a peer's message is lost: out of host memory");
        return NULL;
    }
    message->event = EVENT_ARRIVED;
    message->header_size = head_size - sizeof message->envelope;
    memcpy(&message->envelope, head, sizeof message->envelope);
    memcpy(message->header, (const char *)head + sizeof message->envelope, message->header_size);
    list_append(&transport->events, &message->link);
    return message;
}

/* Returning UCS_OK for data that came by rendezvous refuses it. */
static ucs_status_t on_arrival(void *context, const void *head, size_t head_size, void *data,
                               size_t size, const ucp_am_recv_param_t *param)
{
    struct message *message = ucx_message_arrive(context, head, head_size);
    if (message == NULL) {
        return UCS_OK;
    }
    if (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) {
        message->descriptor = data;
        message->holds_buffer = true;
        message->transport->n_held_buffers++;
        message->data.size = size;
        return UCS_INPROGRESS;
    }
    if (message->envelope.kind == MESSAGE_HELLO &&
        (param->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP) &&
        ucx_address_copy(data, size, &message->address) == CC_OK) {
        message->arrived_on = param->reply_ep;
    } else if (message->envelope.kind != MESSAGE_HELLO && size == sizeof message->ipc) {
        memcpy(&message->ipc, data, size);
        message->is_ipc = true;
        message->data.size = message->ipc.size;
    }
    return UCS_OK;
}

cc_status ucx_message_listen(struct transport *transport)
{
    ucp_am_handler_param_t param = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = ACTIVE_MESSAGE_ID,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = on_arrival,
        .arg = transport,
    };
    return ucx_check(ucx.ucp_worker_set_am_recv_handler(transport->worker, &param),
                     "cannot receive UCX's active messages");
}
