/* Fetches objects. We ask the holder at once, even if the object is still to be computed, and take
 * memory only when the holder offers it. An offer that finds no room is declined, since the holder
 * may need the memory that it pins. We ask again once we have room.
 *
 * A fetch that is under way takes memory in both transports, which they never give back. So only
 * MAX_ACTIVE_FETCHES of the objects that exist are fetched at once. The others are not limited,
 * since their tasks may depend on later fetches. */
#include "worker/core/transfers/fetch.h"

#include "worker/core/state/copies.h"
#include "worker/core/state/store.h"
#include "worker/core/transfers/outcome.h"
#include "worker/core/transfers/transfer.h"

void fetch_add_peer(struct worker_core *core, const struct message_peer *peer)
{
    /* If the address is of no use, the fetch that follows fails and says so. */
    core->actions->add_peer(core->context, (uint32_t)peer->node, peer->address);
    struct blob *name = blob_create(peer->name);
    blob_release(id_map_remove(&core->fetches.peer_names, peer->node));
    if (name != NULL && id_map_put(&core->fetches.peer_names, peer->node, name) != CC_OK) {
        blob_release(name);
    }
}

static uint64_t *abandoned_slot(struct worker_core *core, const struct local_object *object)
{
    return &core->fetches.abandoned[object->id % COUNT_OF(core->fetches.abandoned)];
}

/* Withdraws a request, which the holder would keep for ever if the object never came to it. */
static void withdraw_request(struct worker_core *core, const struct local_object *object)
{
    struct message withdrawal = {MESSAGE_WITHDRAW, .attempt = {object->id, object->attempt}};
    core->actions->send_to_peer(core->context, object->source, &withdrawal, NULL);
}

static struct transport_payload *take_offer(struct worker_core *core, struct local_object *object)
{
    struct transport_payload *offer = object->offer;
    core->fetches.n_open_offers -= offer != NULL;
    object->offer = NULL;
    return offer;
}

static void decline(struct worker_core *core, struct local_object *object)
{
    if (object->offer != NULL) {
        core->actions->decline(core->context, take_offer(core, object));
    }
}

static void deactivate(struct worker_core *core, const struct local_object *object)
{
    if (id_map_remove(&core->fetches.active, object->id) != NULL &&
        !list_is_empty(&core->fetches.unrequested)) {
        core_request_dispatch(core);
    }
}

static void stop_waiting(struct worker_core *core, struct local_object *object)
{
    list_remove(&object->link);
    core->fetches.n_reserved -= object->arrival == ARRIVAL_RESERVED;
    object->arrival = ARRIVAL_NONE;
}

static void wait_for_memory(struct worker_core *core, struct local_object *object)
{
    list_remove(&object->link);
    list_append(&core->fetches.arrivals, &object->link);
    object->arrival = ARRIVAL_QUEUED;
}

/* Gives back all that the fetch holds, besides a block that it has filled. */
static void let_go(struct worker_core *core, struct local_object *object)
{
    decline(core, object);
    if (object->arrival == ARRIVAL_RESERVED) {
        copies_drop_all(core, object);
    }
    stop_waiting(core, object);
    store_free_value(core, object);
}

/* If an earlier request for the object was abandoned, its answer may be what ends this fetch. The
 * holder would then still have the later request, so that is withdrawn. */
static void finish(struct worker_core *core, struct local_object *object, cc_status status,
                   struct bytes text)
{
    /* The text may be this thread's error message, which the actions below can change. */
    struct blob *why = status == CC_OK ? NULL : blob_create(text);
    if (object->source != 0 && *abandoned_slot(core, object) == object->id) {
        withdraw_request(core, object);
    }
    let_go(core, object);
    deactivate(core, object);
    core_send(core, local_object_outcome(object, MESSAGE_FETCHED, status, blob_bytes(why)));
    outcome_set(core, object, status, why);
    blob_release(why);
}

void fetch_end(struct worker_core *core, struct local_object *object, cc_status status)
{
    if (status != CC_OK) {
        const struct blob *source = id_map_get(&core->fetches.peer_names, object->source);
        status_prepend("worker %s cannot get an object%s%s", core->name,
                       source != NULL ? " from " : "", blob_text(source));
    }
    status = status == CC_ERROR_TRANSPORT ? CC_ERROR_LOST : status;
    finish(core, object, status, bytes_of_text(status == CC_OK ? "" : cc_last_error()));
}

void fetch_cancel(struct worker_core *core, struct local_object *object)
{
    if (object->source != 0) {
        *abandoned_slot(core, object) = object->id;
        withdraw_request(core, object);
        object->source = 0;
        list_remove(&object->link);
        deactivate(core, object);
    }
}

void fetch_drop(struct worker_core *core, struct local_object *object)
{
    if (object->state == LOCAL_OBJECT_EXPECTED && object->n_pins == 0) {
        fetch_cancel(core, object);
        let_go(core, object);
    }
}

static void ask_holder(struct worker_core *core, struct local_object *object)
{
    list_append(&core->fetches.requested, &object->link);
    struct message request = {MESSAGE_REQUEST, .request = {object->id, .attempt = object->attempt}};
    cc_status status = core->actions->send_to_peer(core->context, object->source, &request, NULL);
    if (status != CC_OK) {
        fetch_end(core, object, status);
    }
}

void fetch_send_requests(struct worker_core *core)
{
    struct core_fetches *fetches = &core->fetches;
    while (fetches->active.count < MAX_ACTIVE_FETCHES && !list_is_empty(&fetches->unrequested)) {
        struct local_object *object =
            CONTAINER_OF(list_pop(&fetches->unrequested), struct local_object, link);
        core_check(core, id_map_put(&fetches->active, object->id, object));
        ask_holder(core, object);
    }
}

void fetch_from_peer(struct worker_core *core, const struct message_placed *fetch)
{
    struct local_object *object = store_find_or_add(core, fetch->id);
    if (object == NULL || object->state > LOCAL_OBJECT_EXPECTED ||
        object->arrival != ARRIVAL_NONE || object->n_pins != 0) {
        return;
    }
    fetch_cancel(core, object);
    object->state = LOCAL_OBJECT_EXPECTED;
    object->attempt = (uint16_t)fetch->attempt;
    object->is_size_late = true;
    object->source = (uint32_t)fetch->node;
    object->is_source_client = fetch->is_client != 0;
    if (fetch->exists != 0) {
        list_append(&core->fetches.unrequested, &object->link);
        fetch_send_requests(core);
    } else {
        ask_holder(core, object);
    }
}

/* Starts a receive, or without an offer an upload, into an object that has its memory. */
static void start(struct worker_core *core, struct local_object *object)
{
    struct transfer *transfer = transfer_create(
        core, object->offer != NULL ? TRANSFER_RECEIVE : TRANSFER_UPLOAD, object, object->source);
    stop_waiting(core, object);
    if (transfer == NULL) {
        return;
    }
    object->is_replica = object->source != 0 && !object->is_source_client;
    if (object->offer == NULL && object->home == TIER_HOST) {
        bytes_copy(transfer->block->data, blob_bytes(object->value));
        fetch_end(core, object, CC_OK);
        transfer_destroy(core, transfer);
        return;
    }
    cc_status status =
        object->offer != NULL
            ? core->actions->receive(core->context, take_offer(core, object), transfer)
            : core->actions->upload(core->context, blob_bytes(object->value), transfer);
    if (status != CC_OK) {
        fetch_end(core, object, status);
        transfer_destroy(core, transfer);
    }
}

static void pull(struct worker_core *core, const struct local_object *object, uint64_t offset)
{
    core_send(core, (struct message){MESSAGE_PULL, .chunk = {object->id, offset}});
}

void fetch_from_scheduler(struct worker_core *core, const struct message_put *value)
{
    struct local_object *object = store_find_or_add(core, value->id);
    if (object == NULL) {
        return;
    }
    object->state = LOCAL_OBJECT_EXPECTED;
    object->attempt = (uint16_t)value->attempt;
    object->content.view.size = value->size;
    copies_set_home(core, object, (value->flags & PUT_ON_HOST) != 0);
    cc_status status = job_object_set_metadata(&object->content, value->metadata);
    if (status == CC_OK && value->size != 0) {
        status = store_allocate_value(core, object, value->size);
    }
    if (object->value == NULL) {
        fetch_end(core, object, status);
    } else if (value->value.size != value->size) {
        pull(core, object, 0);
    } else {
        blob_fill(object->value, 0, value->value);
        wait_for_memory(core, object);
    }
}

void fetch_handle_chunk(struct worker_core *core, struct local_object *object,
                        const struct message_chunk *chunk)
{
    size_t size = object->content.view.size;
    if (object->value == NULL || object->arrival != ARRIVAL_NONE || object->n_pins != 0 ||
        chunk->offset > size || chunk->bytes.size > size - chunk->offset) {
        core_check(core, status_set(CC_ERROR_PROTOCOL, "a chunk of an object is out of place"));
        return;
    }
    blob_fill(object->value, chunk->offset, chunk->bytes);
    if (chunk->bytes.size == 0) {
        fetch_end(core, object, status_set(CC_ERROR_LOST, "the scheduler has given it up"));
    } else if (chunk->offset + chunk->bytes.size < size) {
        pull(core, object, chunk->offset + chunk->bytes.size);
    } else {
        wait_for_memory(core, object);
    }
}

static struct local_object *find_fetch(struct worker_core *core, uint32_t peer,
                                       const struct message *answer)
{
    if (answer->type != MESSAGE_OBJECT && answer->type != MESSAGE_FAILED) {
        return NULL;
    }
    struct local_object *object = id_map_get(&core->store.objects, answer->subject.id);
    uint64_t attempt =
        answer->type == MESSAGE_OBJECT ? answer->object.attempt : answer->outcome.attempt;
    bool is_open = object != NULL && object->attempt == attempt &&
                   object->state == LOCAL_OBJECT_EXPECTED && object->source == peer &&
                   object->arrival != ARRIVAL_QUEUED && object->n_pins == 0;
    return is_open ? object : NULL;
}

void fetch_handle_answer(struct worker_core *core, uint32_t peer, const struct message *answer,
                         struct transport_payload *offer, size_t offer_size)
{
    struct local_object *object = find_fetch(core, peer, answer);
    if (object == NULL) {
        if (offer != NULL) {
            core->actions->decline(core->context, offer);
        }
        return;
    }
    object->offer = offer;
    core->fetches.n_open_offers += offer != NULL;
    if (answer->type == MESSAGE_FAILED) {
        uint64_t status = answer->outcome.status;
        bool may_pass =
            status == CC_OK || status == CC_ERROR_FUTURE || status == CC_ERROR_TRANSPORT;
        finish(core, object, may_pass ? CC_ERROR_LOST : (cc_status)status, answer->outcome.text);
        return;
    }
    bool is_reserved = object->arrival == ARRIVAL_RESERVED;
    bool is_valid = answer->object.size == (offer != NULL ? offer_size : 0) &&
                    (!is_reserved || answer->object.size == object->content.view.size);
    object->content.view.size = answer->object.size;
    if (!is_reserved) {
        copies_set_home(core, object, answer->object.is_on_host != 0);
    }
    cc_status status = is_valid ? job_object_set_metadata(&object->content, answer->object.metadata)
                                : status_set(CC_ERROR_PROTOCOL, "it came with another size");
    if (status != CC_OK || offer == NULL) {
        fetch_end(core, object, status);
    } else if (is_reserved) {
        start(core, object);
    } else {
        wait_for_memory(core, object);
    }
}

void fetch_accept(struct worker_core *core, struct local_object *object, struct pool_block *block)
{
    copies_add(core, object, object->home, block);
    object->used_in = core->round;
    if (object->offer != NULL || object->value != NULL) {
        start(core, object);
        return;
    }
    stop_waiting(core, object);
    object->arrival = ARRIVAL_RESERVED;
    core->fetches.n_reserved++;
    ask_holder(core, object);
}

void fetch_decline_offers(struct worker_core *core)
{
    /* Open offers are among the latest arrivals, so the search starts from the end. */
    for (struct list *link = core->fetches.arrivals.previous;
         core->fetches.n_open_offers != 0 && link != &core->fetches.arrivals;
         link = link->previous) {
        decline(core, CONTAINER_OF(link, struct local_object, link));
    }
}

void fetch_give_up(struct worker_core *core, struct local_object *object, struct bytes why)
{
    if (object->state == LOCAL_OBJECT_EXPECTED && object->source != 0 && object->n_pins == 0) {
        *abandoned_slot(core, object) = object->id;
        fetch_end(core, object, status_set(CC_ERROR_LOST, "%.*s", BYTES_FORMAT(why)));
    }
}

void fetch_fail_peer(struct worker_core *core, uint32_t peer, struct bytes why)
{
    struct list *lists[] = {&core->fetches.unrequested, &core->fetches.requested,
                            &core->fetches.arrivals};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        LIST_FOR_EACH (link, lists[i]) {
            struct local_object *object = CONTAINER_OF(link, struct local_object, link);
            if (object->source == peer) {
                fetch_give_up(core, object, why);
            }
        }
    }
}

void fetch_remove_peer(struct worker_core *core, uint32_t peer, struct bytes why)
{
    core->actions->remove_peer(core->context, peer);
    fetch_fail_peer(core, peer, why);
    blob_release(id_map_remove(&core->fetches.peer_names, peer));
}
