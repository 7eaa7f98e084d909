/* Takes each event to the part of the core that it concerns. */
#include "worker_state.h"

#include "array.h"

#include <stdlib.h>

cc_status worker_core_create(const struct worker_core_options *options, struct worker_core **core)
{
    struct worker_core *self = calloc(1, sizeof *self);
    if (self == NULL) {
        return status_no_memory();
    }
    self->name = options->name;
    self->actions = options->actions;
    self->context = options->context;
    self->n_threads = options->n_threads;
    struct list *lists[] = {&self->spare,     &self->wants,    &self->fetches, &self->offers,
                            &self->transfers, &self->waiting,  &self->held,    &self->doomed,
                            &self->launched,  &self->ready[0], &self->ready[1]};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        list_init(lists[i]);
    }
    self->is_thread_busy = calloc(self->n_threads, sizeof *self->is_thread_busy);
    cc_status status = self->is_thread_busy != NULL ? supplies_create(self, options->resources)
                                                    : status_no_memory();
    if (status != CC_OK) {
        worker_core_destroy(self);
        return status;
    }
    *core = self;
    return CC_OK;
}

void worker_core_destroy(struct worker_core *core)
{
    if (core == NULL) {
        return;
    }
    local_tasks_clear(core);
    LIST_FOR_EACH (link, &core->transfers) {
        transfer_destroy(core, CONTAINER_OF(link, struct transfer, link));
    }
    LIST_FOR_EACH (link, &core->wants) {
        recycler_give(&core->records, CONTAINER_OF(link, struct want, core_link),
                      sizeof(struct want));
    }
    store_clear(core);
    struct blob *name;
    ID_MAP_FOR_EACH (name, &core->peer_names) {
        blob_release(name);
    }
    id_map_clear(&core->peer_names);
    for (size_t i = 0; i < core->n_functions; i++) {
        free(core->functions[i].name);
    }
    free(core->functions);
    free(core->is_thread_busy);
    free(core->supplies);
    free(core->returned);
    recycler_clear(&core->records);
    free(core);
}

cc_status worker_core_define(struct worker_core *core, const char *name, cc_form *form, void *state,
                             uint64_t flags)
{
    size_t number = 0;
    while (number < core->n_functions && strcmp(core->functions[number].name, name) != 0) {
        number++;
    }
    if (number == core->n_functions) {
        TRY(array_reserve(&core->functions, &core->functions_capacity, number + 1));
        core->functions[number].name = strdup(name);
        if (core->functions[number].name == NULL) {
            return status_no_memory();
        }
        core->n_functions++;
    }
    struct known_function *function = &core->functions[number];
    function->form = form;
    function->state = state;
    function->is_blocking = (flags & CC_FUNCTION_BLOCKING) != 0;
    tell_scheduler(
        core, (struct message){MESSAGE_FUNCTION, .function = {number, flags, bytes_of_text(name)}});
    return CC_OK;
}

/* If the address is of no use, the fetch that follows fails and says so. */
static void meet_peer(struct worker_core *core, const struct message_peer *peer)
{
    core->actions->meet_peer(core->context, (uint32_t)peer->node, peer->address);
    struct blob *name = blob_create(peer->name);
    blob_release(id_map_remove(&core->peer_names, peer->node));
    if (name != NULL && id_map_put(&core->peer_names, peer->node, name) != CC_OK) {
        blob_release(name);
    }
}

static void forget_peer(struct worker_core *core, const struct message_outcome *gone)
{
    uint32_t peer = (uint32_t)gone->id;
    core->actions->forget_peer(core->context, peer);
    inbound_fail_peer(core, peer, gone->text);
    outbound_drop_wants(core, peer, NULL);
    blob_release(id_map_remove(&core->peer_names, peer));
}

static void hear_about_item(struct worker_core *core, const struct message *message)
{
    struct item *item = id_map_get(&core->items, message->subject.id);
    if (item == NULL) {
        keep_going(core, status_set(CC_ERROR_PROTOCOL, "the scheduler names an unknown object"));
    } else if (message->type == MESSAGE_READ) {
        item->is_value_wanted = true;
        outbound_serve(core, item);
    } else if (message->type == MESSAGE_RELEASE) {
        store_forget(core, item);
    } else {
        item->is_last_use = true;
        item->is_value_wanted = false;
        store_tidy(core, item);
    }
}

cc_status worker_core_hear_scheduler(struct worker_core *core, const struct message *message)
{
    switch (message->type) {
    case MESSAGE_RUN:
        local_tasks_add(core, &message->run);
        break;
    case MESSAGE_READ:
    case MESSAGE_RELEASE:
    case MESSAGE_LAST_USE:
        hear_about_item(core, message);
        break;
    case MESSAGE_CANCEL:
        local_tasks_cancel(core, message->subject.id);
        break;
    case MESSAGE_RECALL:
        recall_task(core, message->subject.id);
        break;
    case MESSAGE_FETCH:
        inbound_fetch(core, &message->placed);
        break;
    case MESSAGE_STORE:
        inbound_value(core, &message->put);
        break;
    case MESSAGE_PEER:
        meet_peer(core, &message->peer);
        break;
    case MESSAGE_PEER_GONE:
        forget_peer(core, &message->outcome);
        break;
    case MESSAGE_UNREACHABLE:
        inbound_fail_peer(core, (uint32_t)message->outcome.id, message->outcome.text);
        outbound_drop_wants(core, (uint32_t)message->outcome.id, &message->outcome.text);
        break;
    case MESSAGE_HEARTBEAT:
        break;
    default:
        return status_set(CC_ERROR_PROTOCOL, "a message of type %d is out of place", message->type);
    }
    return failure_raise(&core->failure);
}

cc_status worker_core_hear_peer(struct worker_core *core, uint32_t peer,
                                const struct message *message, struct transport_payload *offer,
                                size_t offer_size)
{
    if (message->type == MESSAGE_WANT && offer == NULL) {
        outbound_want(core, peer, message->subject.id);
    } else if (message->type == MESSAGE_UNWANT && offer == NULL) {
        outbound_unwant(core, peer, message->subject.id);
    } else {
        inbound_answer(core, peer, message, offer, offer_size);
    }
    return failure_raise(&core->failure);
}

cc_status worker_core_lose_peer(struct worker_core *core, uint32_t peer)
{
    transfer_report_unreachable(core, peer);
    struct failure cause;
    failure_capture(&cause, CC_ERROR_LOST);
    inbound_fail_peer(core, peer, bytes_of_text(cause.message));
    return failure_raise(&core->failure);
}

cc_status worker_core_end_job(struct worker_core *core, struct job *job)
{
    jobs_end(core, job);
    return failure_raise(&core->failure);
}

cc_status worker_core_end_transfer(struct worker_core *core, struct transfer *transfer,
                                   cc_status status, const void *value)
{
    struct item *item = transfer->item;
    switch (transfer->kind) {
    case TRANSFER_RECEIVE:
    case TRANSFER_UPLOAD:
        inbound_end(core, item, status);
        break;
    case TRANSFER_SEND:
        if (status != CC_OK) {
            outbound_refuse(core, transfer->peer, item->id, status, bytes_of_text(cc_last_error()));
        }
        break;
    case TRANSFER_DOWNLOAD:
        if (keep_going(core, status)) {
            tell_scheduler(core, message_content(MESSAGE_VALUE, item->id,
                                                 (struct bytes){value, transfer->size}));
        }
        break;
    }
    transfer_destroy(core, transfer);
    return failure_raise(&core->failure);
}

cc_status worker_core_dispatch(struct worker_core *core)
{
    /* Tasks come first, since they free memory. A failed receive gives more of them to end. */
    jobs_launch(core);
    if (!list_is_empty(&core->offers)) {
        inbound_start_receives(core);
        jobs_launch(core);
    }
    /* Its tasks fill its window, so only this gets it work while they wait for other workers. */
    if (core->n_tasks != 0 && !core->has_reported_idle && list_is_empty(&core->launched) &&
        list_is_empty(&core->transfers)) {
        core->has_reported_idle = true;
        tell_scheduler(core, message_subject(MESSAGE_IDLE, core->n_arrivals));
    }
    return failure_raise(&core->failure);
}

void worker_core_abandon_jobs(struct worker_core *core)
{
    struct failure cause;
    failure_capture(&cause, CC_ERROR_DEVICE);
    LIST_FOR_EACH (link, &core->launched) {
        const struct local_task *task = CONTAINER_OF(link, struct local_task, link);
        status_format("the device of worker %s failed while '%s' was in flight: %s", core->name,
                      core->functions[task->function].name, cause.message);
        tell_scheduler(core, message_outcome(MESSAGE_FAILED, task->id, CC_ERROR_DEVICE,
                                             bytes_of_text(cc_last_error())));
    }
    failure_raise(&cause);
}

struct worker_census worker_core_census(const struct worker_core *core)
{
    return (struct worker_census){core->items.count, core->n_tasks,
                                  core->n_stream_jobs + core->n_thread_jobs};
}
