/* Objects on their way in. We ask the holder at once, even if the object is still to be computed;
 * memory is taken only when the holder offers it. */
#include "worker_state.h"

static uint64_t *slot_of(struct worker_core *core, const struct item *item)
{
    return &core->given_up[item->id % COUNT_OF(core->given_up)];
}

/* Else the holder would keep the request for ever, if the object does not come to it. */
static void withdraw_want(struct worker_core *core, const struct item *item)
{
    struct message unwant = message_subject(MESSAGE_UNWANT, item->id);
    core->actions->tell_peer(core->context, item->source, &unwant, NULL);
}

/* Once we have given up on a request, the answer that ends a later one may be that to the first. */
static void settle(struct worker_core *core, struct item *item, cc_status status, struct bytes text)
{
    /* The text may be this thread's message, which the actions below can change. */
    struct blob *why = status == CC_OK ? NULL : blob_create(text);
    if (item->source != 0 && *slot_of(core, item) == item->id) {
        withdraw_want(core, item);
    }
    list_remove(&item->link);
    if (item->offer != NULL) {
        core->actions->decline(core->context, item->offer);
        item->offer = NULL;
    }
    tell_scheduler(core, message_outcome(MESSAGE_FETCHED, item->id, status, blob_bytes(why)));
    store_settle(core, item, status, why);
    blob_release(why);
}

void inbound_end(struct worker_core *core, struct item *item, cc_status status)
{
    if (status != CC_OK) {
        const struct blob *source = id_map_get(&core->peer_names, item->source);
        status_prepend("worker %s cannot get an object%s%s", core->name,
                       source != NULL ? " from " : "", blob_text(source));
    }
    settle(core, item, status, bytes_of_text(status == CC_OK ? "" : cc_last_error()));
}

/* The object's task has moved before it started, so nothing can have been offered. */
void inbound_call_off(struct worker_core *core, struct item *item)
{
    if (item->source != 0) {
        *slot_of(core, item) = item->id;
        withdraw_want(core, item);
        item->source = 0;
        list_remove(&item->link);
    }
}

/* For an item that is being fetched already, it names another holder. If that fetch has failed
 * meanwhile, the scheduler is about to hear of it. It may also be succeeding, since the old holder
 * answers if it gets the object from the new one. */
void inbound_fetch(struct worker_core *core, const struct message_placed *fetch)
{
    struct item *item = store_find_or_add(core, fetch->id);
    if (item == NULL || item->state > ITEM_EXPECTED || item->offer != NULL || item->n_pins != 0) {
        return;
    }
    inbound_call_off(core, item);
    item->state = ITEM_EXPECTED;
    item->is_size_late = true;
    item->source = (uint32_t)fetch->node;
    list_append(&core->fetches, &item->link);
    struct message want = message_subject(MESSAGE_WANT, item->id);
    cc_status status = core->actions->tell_peer(core->context, item->source, &want, NULL);
    if (status != CC_OK) {
        inbound_end(core, item, status);
    }
}

/* Starts a receive, or without an offer an upload, into an item that has its memory. */
static void start(struct worker_core *core, struct item *item, struct bytes value)
{
    struct transport_payload *offer = item->offer;
    struct transfer *transfer = transfer_create(
        core, offer != NULL ? TRANSFER_RECEIVE : TRANSFER_UPLOAD, item, item->source);
    list_remove(&item->link);
    if (transfer == NULL) {
        return;
    }
    item->offer = NULL;
    item->object.view.data = item->block->data;
    cc_status status = offer != NULL ? core->actions->receive(core->context, offer, transfer)
                                     : core->actions->upload(core->context, value, transfer);
    if (status != CC_OK) {
        inbound_end(core, item, status);
        transfer_destroy(core, transfer);
    }
}

void inbound_value(struct worker_core *core, const struct message_put *value)
{
    struct item *item = store_find_or_add(core, value->id);
    if (item == NULL) {
        return;
    }
    item->state = ITEM_EXPECTED;
    item->object.view.size = value->value.size;
    cc_status status = job_object_set_metadata(&item->object, value->metadata);
    if (status == CC_OK) {
        status = store_allocate(core, item, value->value.size);
    }
    if (status == CC_OK && value->value.size != 0) {
        start(core, item, value->value);
    } else {
        inbound_end(core, item, status);
    }
}

static struct item *find_fetch(struct worker_core *core, uint32_t peer,
                               const struct message *answer)
{
    if (answer->type != MESSAGE_OBJECT && answer->type != MESSAGE_FAILED) {
        return NULL;
    }
    struct item *item = id_map_get(&core->items, answer->subject.id);
    bool is_open = item != NULL && item->state == ITEM_EXPECTED && item->source == peer &&
                   item->offer == NULL && item->n_pins == 0;
    return is_open ? item : NULL;
}

/* An answer may come after we have given up on it. */
void inbound_answer(struct worker_core *core, uint32_t peer, const struct message *answer,
                    struct transport_payload *offer, size_t offer_size)
{
    struct item *item = find_fetch(core, peer, answer);
    if (item == NULL) {
        if (offer != NULL) {
            core->actions->decline(core->context, offer);
        }
        return;
    }
    item->offer = offer;
    if (answer->type == MESSAGE_FAILED) {
        uint64_t status = answer->outcome.status;
        settle(core, item, status != CC_OK ? (cc_status)status : CC_ERROR_PROTOCOL,
               answer->outcome.text);
        return;
    }
    item->object.view.size = answer->object.size;
    cc_status status = answer->object.size == (offer != NULL ? offer_size : 0)
                           ? job_object_set_metadata(&item->object, answer->object.metadata)
                           : status_set(CC_ERROR_PROTOCOL, "it came with another size");
    if (status != CC_OK || offer == NULL) {
        inbound_end(core, item, status);
    } else {
        list_remove(&item->link);
        list_append(&core->offers, &item->link);
    }
}

/* An offer never waits for a send, whose receiver may be waiting for the send of this offer. */
static bool may_wait_for_memory(const struct worker_core *core)
{
    bool may_wait = !list_is_empty(&core->launched);
    const struct list *link = core->transfers.previous;
    for (; !may_wait && link != &core->transfers; link = link->previous) {
        may_wait = CONTAINER_OF(link, struct transfer, link)->kind != TRANSFER_SEND;
    }
    return may_wait;
}

void inbound_start_receives(struct worker_core *core)
{
    LIST_FOR_EACH (link, &core->offers) {
        struct item *item = CONTAINER_OF(link, struct item, link);
        if (core->is_memory_short && may_wait_for_memory(core)) {
            return;
        }
        cc_status status = store_allocate(core, item, item->object.view.size);
        if (status == CC_OK) {
            start(core, item, (struct bytes){0});
        } else if (status == CC_ERROR_MEMORY && may_wait_for_memory(core)) {
            core->is_memory_short = true;
        } else {
            inbound_end(core, item, status);
        }
    }
}

/* Receives that have begun end by themselves. */
void inbound_fail_peer(struct worker_core *core, uint32_t peer, struct bytes why)
{
    struct list *lists[] = {&core->fetches, &core->offers};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        LIST_FOR_EACH (link, lists[i]) {
            struct item *item = CONTAINER_OF(link, struct item, link);
            if (item->source == peer) {
                *slot_of(core, item) = item->id;
                inbound_end(core, item, status_set(CC_ERROR_LOST, "%.*s", BYTES_FORMAT(why)));
            }
        }
    }
}
