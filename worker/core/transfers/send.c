/* Keeps each request until its object can be sent, even if the scheduler has not named that yet,
 * and answers with the object or its failure. A spilled object is sent from where it lies. */
#include "worker/core/transfers/send.h"

#include "worker/core/state/copies.h"
#include "worker/core/state/store.h"
#include "worker/core/state/value_queue.h"
#include "worker/core/transfers/chunks.h"
#include "worker/core/transfers/transfer.h"

void send_refusal(struct worker_core *core, uint32_t peer, struct message_attempt subject,
                  cc_status status, struct bytes why)
{
    struct message failed = {MESSAGE_FAILED, .outcome = {subject.id, status, why, subject.attempt}};
    if (core->actions->send_to_peer(core->context, peer, &failed, NULL) != CC_OK) {
        transfer_report_unreachable(core, peer);
    }
}

static void answer(struct worker_core *core, struct local_object *object, uint32_t peer)
{
    struct message_attempt subject = {object->id, object->attempt};
    if (object->state == LOCAL_OBJECT_FAILED) {
        /* A function's error detail does not fit in this answer. The scheduler has it, and passes
         * it on when the readers are rescheduled. */
        bool has_detail = blob_after_text(object->why).size != 0;
        send_refusal(core, peer, subject, has_detail ? CC_ERROR_LOST : object->status,
                     bytes_of_text(blob_text(object->why)));
        return;
    }
    if (object->is_last_use) {
        send_refusal(core, peer, subject, CC_ERROR_FUTURE, bytes_of_text("it was released"));
        return;
    }
    /* The scheduler sends the peer's readers here when they are rescheduled. */
    if (object->is_live_only) {
        send_refusal(core, peer, subject, CC_ERROR_LOST, bytes_of_text(blob_text(object->why)));
        return;
    }
    struct transfer *payload =
        object->content.view.size != 0 ? transfer_create(core, TRANSFER_SEND, object, peer) : NULL;
    struct message message = {
        MESSAGE_OBJECT,
        .object = {object->id, object->content.view.size, blob_bytes(object->content.metadata),
                   .is_on_host = object->content.belongs_on_host, .attempt = object->attempt}};
    cc_status status = core->actions->send_to_peer(core->context, peer, &message, payload);
    if (status != CC_OK) {
        send_refusal(core, peer, subject, status, bytes_of_text(cc_last_error()));
        if (payload != NULL) {
            transfer_destroy(core, payload);
        }
    }
}

static void close_request(struct worker_core *core, struct peer_request *request)
{
    list_remove(&request->object_link);
    list_remove(&request->core_link);
    core_free(core, request, sizeof *request);
}

/* The scheduler tells the client of a failure, or of an object that is too large for a message. */
static void send_value(struct worker_core *core, struct local_object *object)
{
    size_t size = object->content.view.size;
    if (object->state == LOCAL_OBJECT_FAILED || object->is_live_only || size > MAX_INLINE_SIZE) {
        return;
    }
    if (size == 0) {
        core_send(core, message_content(MESSAGE_VALUE, object->id, (struct bytes){0}));
        return;
    }
    if (object->is_spilled || object->home == TIER_HOST) {
        const struct pool_block *block =
            object->copies[object->copies[TIER_HOST] ? TIER_HOST : TIER_MAPPING];
        core_send(core,
                  message_content(MESSAGE_VALUE, object->id, (struct bytes){block->data, size}));
        return;
    }
    struct transfer *transfer = transfer_create(core, TRANSFER_DOWNLOAD, object, 0);
    if (transfer != NULL) {
        core_check(core, core->actions->download(core->context, transfer));
    }
}

static bool needs_mapping(const struct local_object *object)
{
    bool is_wanted = local_object_has_peer_request(object) || object->wanted_chunk != 0 ||
                     (object->is_value_wanted && object->content.view.size <= MAX_INLINE_SIZE);
    return object->is_spilled && is_wanted && !object->is_last_use &&
           object->copies[TIER_HOST] == NULL && object->copies[TIER_MAPPING] == NULL;
}

void send_to_requesters(struct worker_core *core, struct local_object *object)
{
    bool is_requested = local_object_is_requested(object);
    if (object->state < LOCAL_OBJECT_PRESENT) {
        if (is_requested) {
            atomic_store(&object->content.is_wanted, true);
        }
        return;
    }
    if (object->is_live_only && !object->is_immovable && !object->is_last_use) {
        if (is_requested || atomic_load(&object->content.is_wanted)) {
            value_queue_serialize(core, object);
        }
        return;
    }
    if (needs_mapping(object)) {
        copies_request_mapping(core, object);
        return;
    }
    LIST_FOR_EACH (link, &object->peer_requests) {
        struct peer_request *request = CONTAINER_OF(link, struct peer_request, object_link);
        if (request->attempt == object->attempt) {
            answer(core, object, request->peer);
            close_request(core, request);
        }
    }
    if (object->is_value_wanted) {
        object->is_value_wanted = false;
        send_value(core, object);
    }
    if (object->wanted_chunk != 0) {
        chunks_send(core, object);
    }
}

/* The holder that serialized the object may have left before the scheduler heard of that. */
void send_description(struct worker_core *core, struct local_object *object)
{
    atomic_store(&object->content.is_wanted, true);
    if (object->state == LOCAL_OBJECT_PRESENT && !object->is_live_only) {
        struct message_object report = {
            object->id, object->content.view.size, blob_bytes(object->content.metadata),
            object->content.belongs_on_host, .attempt = object->attempt};
        core_send(core, (struct message){MESSAGE_SERIALIZED, .object = report});
    } else {
        send_to_requesters(core, object);
    }
}

void send_add_request(struct worker_core *core, uint32_t peer, const struct message_request *wish)
{
    uint64_t id = wish->id;
    bool is_client = wish->is_client != 0;
    /* A worker may ask before the scheduler has told us. A client asks only for what exists. */
    const struct local_object *known = id_map_get(&core->store.objects, id);
    if (is_client && (known == NULL || known->state < LOCAL_OBJECT_PRESENT)) {
        send_refusal(core, peer, (struct message_attempt){id}, CC_ERROR_FUTURE,
                     bytes_of_text("it was released"));
        return;
    }
    struct local_object *object = store_find_or_add(core, id);
    struct peer_request *request = object != NULL ? core_allocate(core, sizeof *request) : NULL;
    if (request != NULL) {
        *request =
            (struct peer_request){.object = object,
                                  .peer = peer,
                                  .attempt = is_client ? object->attempt : (uint16_t)wish->attempt};
        list_append(&object->peer_requests, &request->object_link);
        list_append(&core->peer_requests, &request->core_link);
        send_to_requesters(core, object);
    }
}

/* Moves the requests that this object will not answer to a new record of its id. One for an earlier
 * attempt waits there until its peer withdraws it. */
void send_keep_requests(struct worker_core *core, struct local_object *forgotten)
{
    LIST_FOR_EACH (link, &forgotten->peer_requests) {
        struct peer_request *request = CONTAINER_OF(link, struct peer_request, object_link);
        if (request->attempt == forgotten->attempt && forgotten->state != LOCAL_OBJECT_EXPECTED) {
            continue;
        }
        request->object = store_find_or_add(core, forgotten->id);
        if (request->object == NULL) {
            close_request(core, request);
        } else {
            list_remove(link);
            list_append(&request->object->peer_requests, link);
        }
    }
}

static void withdraw_request(struct worker_core *core, struct peer_request *request)
{
    struct local_object *object = request->object;
    close_request(core, request);
    if (object->state == LOCAL_OBJECT_REQUESTED_EARLY && list_is_empty(&object->peer_requests)) {
        store_remove(core, object);
        store_reclaim(core, object);
    }
}

void send_withdraw_request(struct worker_core *core, uint32_t peer, struct message_attempt subject)
{
    const struct local_object *object = id_map_get(&core->store.objects, subject.id);
    if (object == NULL) {
        return;
    }
    LIST_FOR_EACH (link, &object->peer_requests) {
        struct peer_request *request = CONTAINER_OF(link, struct peer_request, object_link);
        if (request->peer == peer && request->attempt == subject.attempt) {
            withdraw_request(core, request);
            return;
        }
    }
}

void send_drop_requests(struct worker_core *core, uint32_t peer, const struct bytes *why)
{
    LIST_FOR_EACH (link, &core->peer_requests) {
        struct peer_request *request = CONTAINER_OF(link, struct peer_request, core_link);
        if (request->peer == peer) {
            if (why != NULL) {
                send_refusal(core, peer,
                             (struct message_attempt){request->object->id, request->attempt},
                             CC_ERROR_LOST, *why);
            }
            withdraw_request(core, request);
        }
    }
}
