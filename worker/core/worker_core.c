/* The entry points of a worker's core, which take each event to the unit that it concerns. */
#include "worker/core/worker_core.h"

#include "worker/core/admission/dispatch.h"
#include "worker/core/admission/loan_requests.h"
#include "worker/core/admission/members.h"
#include "worker/core/admission/memory_requests.h"
#include "worker/core/admission/secession.h"
#include "worker/core/spilling/eviction.h"
#include "worker/core/spilling/reclaim.h"
#include "worker/core/spilling/spill.h"
#include "worker/core/state/arenas.h"
#include "worker/core/state/copies.h"
#include "worker/core/state/executor_slots.h"
#include "worker/core/state/known_functions.h"
#include "worker/core/state/live_values.h"
#include "worker/core/state/local_resources.h"
#include "worker/core/state/ready_queue.h"
#include "worker/core/state/store.h"
#include "worker/core/state/task_state.h"
#include "worker/core/state/value_queue.h"
#include "worker/core/tasks/jobs.h"
#include "worker/core/tasks/loans.h"
#include "worker/core/tasks/local_tasks.h"
#include "worker/core/tasks/steal.h"
#include "worker/core/tasks/task_end.h"
#include "worker/core/tasks/value_jobs.h"
#include "worker/core/transfers/chunks.h"
#include "worker/core/transfers/fetch.h"
#include "worker/core/transfers/outcome.h"
#include "worker/core/transfers/send.h"
#include "worker/core/transfers/transfer.h"

#include <stdlib.h>

static cc_status add_executors(struct worker_core *core)
{
    TRY(memory_requests_reserve(core, 0));
    while (core->executors.n_known < core->executors.n_slots) {
        TRY(memory_requests_reserve(core, core->executors.n_known + 1));
        TRY(executor_slots_add_thread(core));
    }
    return CC_OK;
}

cc_status worker_core_create(const struct worker_core_options *options, struct worker_core **core)
{
    struct worker_core *self = calloc(1, sizeof *self);
    if (self == NULL) {
        return status_no_memory();
    }
    self->name = options->name;
    self->actions = options->actions;
    self->context = options->context;
    self->executors.n_slots = options->n_threads;
    self->is_just_in_time = options->is_just_in_time;
    self->logs_spilling = options->logs_spilling;
    self->ram.room[TIER_DEVICE] = self->ram.room[TIER_HOST] = UINT64_MAX;
    list_init(&self->store.reusable);
    list_init(&self->memory.awaiting_mappings);
    list_init(&self->queues.waiting);
    list_init(&self->queues.constrained);
    list_init(&self->queues.failing);
    list_init(&self->queues.launched);
    list_init(&self->queues.held_back);
    for (enum job_kind kind = 0; kind < JOB_KIND_COUNT; kind++) {
        list_init(&self->queues.memory[kind]);
        list_init(&self->ready[kind]);
    }
    list_init(&self->tasks.members);
    list_init(&self->transfers);
    list_init(&self->values.all);
    list_init(&self->value_jobs.due);
    for (enum tier tier = 0; tier < TIER_DISK; tier++) {
        list_init(&self->values.eviction_lists[tier][false]);
        list_init(&self->values.eviction_lists[tier][true]);
    }
    list_init(&self->peer_requests);
    list_init(&self->loan_requests);
    list_init(&self->fetches.unrequested);
    list_init(&self->fetches.requested);
    list_init(&self->fetches.arrivals);
    for (enum eviction_list list = 0; list < EVICT_LIST_COUNT; list++) {
        list_init(&self->memory.eviction_lists[TIER_DEVICE][list]);
        list_init(&self->memory.eviction_lists[TIER_HOST][list]);
    }
    cc_status status = add_executors(self);
    status = status == CC_OK ? local_resources_create(self, options->resources) : status;
    if (status != CC_OK) {
        worker_core_destroy(self);
        return status;
    }
    *core = self;
    return CC_OK;
}

static void clear_tasks(struct worker_core *core)
{
    struct list *lists[] = {&core->queues.waiting,
                            &core->queues.constrained,
                            &core->queues.held_back,
                            &core->queues.memory[JOB_ON_STREAM],
                            &core->queues.memory[JOB_BLOCKING],
                            &core->queues.memory[JOB_IMMEDIATE]};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        LIST_FOR_EACH (link, lists[i]) {
            task_state_set(core, local_task_of(link), LOCAL_TASK_FAILING);
        }
    }
    LIST_FOR_EACH (link, &core->queues.failing) {
        struct local_task *task = local_task_of(link);
        local_tasks_unlink(core, task);
        local_tasks_destroy(core, task);
    }
    LIST_FOR_EACH (link, &core->queues.launched) {
        executor_slots_release(core, local_task_of(link));
        struct local_task *task = local_task_of(link);
        if (task->job.value_type != NULL) {
            value_jobs_collect(core, task, false);
        }
        jobs_release(core, task);
    }
    ready_queue_clear(core);
}

void worker_core_destroy(struct worker_core *core)
{
    if (core == NULL) {
        return;
    }
    clear_tasks(core);
    LIST_FOR_EACH (link, &core->transfers) {
        transfer_destroy(core, CONTAINER_OF(link, struct transfer, link));
    }
    LIST_FOR_EACH (link, &core->peer_requests) {
        core_free(core, CONTAINER_OF(link, struct peer_request, core_link),
                  sizeof(struct peer_request));
    }
    value_jobs_clear(core);
    loans_clear(core);
    arenas_clear(core);
    store_clear(core);
    id_map_clear(&core->shares);
    id_map_clear(&core->values.counts);
    struct blob *name;
    ID_MAP_FOR_EACH (name, &core->fetches.peer_names) {
        blob_release(name);
    }
    id_map_clear(&core->fetches.peer_names);
    id_map_clear(&core->fetches.active);
    for (size_t i = 0; i < core->functions.count; i++) {
        free(core->functions.table[i].name);
    }
    free(core->functions.table);
    free(core->executors.threads);
    free(core->requests.by_executor);
    free(core->resources.table);
    mpool_clear(&core->records);
    free(core);
}

void worker_core_set_limits(struct worker_core *core, const struct memory_limits *limits)
{
    copies_set_limits(core, limits);
}

void worker_core_set_room(struct worker_core *core, enum tier tier, uint64_t bytes)
{
    eviction_set_room(core, tier, bytes);
    core_request_dispatch(core);
}

cc_status worker_core_define(struct worker_core *core, uint64_t plugin, const char *name,
                             cc_form *form, void *state, uint64_t flags,
                             const cc_value_type *value_type)
{
    return known_functions_add(core, plugin, name, form, state, flags, value_type);
}

void worker_core_evict_values(struct worker_core *core, uint64_t plugin)
{
    live_values_evict_plugin(core, plugin);
}

bool worker_core_retry_values(struct worker_core *core)
{
    core_request_dispatch(core);
    return value_queue_retry(core);
}

bool worker_core_has_values(const struct worker_core *core, uint64_t plugin)
{
    return id_map_get(&core->values.counts, plugin) != NULL;
}

void worker_core_undefine(struct worker_core *core, uint64_t plugin)
{
    known_functions_remove(core, plugin);
    loans_end_for_plugin(core, plugin);
    core_request_dispatch(core);
}

static void handle_object_message(struct worker_core *core, const struct message *message)
{
    struct local_object *object = id_map_get(&core->store.objects, message->subject.id);
    if (object == NULL) {
        core_check(core, status_set(CC_ERROR_PROTOCOL, "the scheduler names an unknown object"));
        return;
    }
    switch (message->type) {
    case MESSAGE_READ:
        object->is_value_wanted = true;
        send_to_requesters(core, object);
        break;
    case MESSAGE_PULL:
        if (message->chunk.offset == PULL_NO_MORE) {
            chunks_stop(core, object);
        } else {
            object->wanted_chunk = (uint32_t)(message->chunk.offset / MAX_CHUNK_SIZE) + 1;
            send_to_requesters(core, object);
        }
        break;
    case MESSAGE_SERIALIZE:
        send_description(core, object);
        break;
    case MESSAGE_RELEASE:
        fetch_drop(core, object);
        outcome_forget(core, object);
        break;
    case MESSAGE_FAILED:
        fetch_give_up(core, object, message->outcome.text);
        break;
    case MESSAGE_CHUNK:
        fetch_handle_chunk(core, object, &message->chunk);
        break;
    case MESSAGE_KEEP:
        copies_end_offer(core, object);
        store_reclaim(core, object);
        break;
    default:
        /* A failing task may be one that will be rescheduled, and is not counted yet. */
        if (message->last_use.n_reschedules == core->n_reschedules &&
            list_is_empty(&core->queues.failing)) {
            object->is_last_use = true;
            object->is_value_wanted = false;
            send_to_requesters(core, object);
            store_reclaim(core, object);
        }
    }
}

cc_status worker_core_handle_scheduler(struct worker_core *core, const struct message *message)
{
    core_request_dispatch(core);
    /* A disk that was full some time ago gets another try. */
    if (core->memory.disk_failure.status != CC_OK && core_is_quiet(core)) {
        copies_retry_disk(core);
    }
    switch (message->type) {
    case MESSAGE_RUN:
        local_tasks_add(core, &message->run);
        break;
    case MESSAGE_READ:
    case MESSAGE_PULL:
    case MESSAGE_SERIALIZE:
    case MESSAGE_RELEASE:
    case MESSAGE_LAST_USE:
    case MESSAGE_KEEP:
    case MESSAGE_FAILED:
    case MESSAGE_CHUNK:
        handle_object_message(core, message);
        break;
    case MESSAGE_CANCEL:
        if (!members_abort(core, message->subject.id)) {
            task_end_cancel(core, message->subject.id);
        }
        break;
    case MESSAGE_START:
    case MESSAGE_ABORT:
    case MESSAGE_SECEDE:
        members_handle(core, message);
        break;
    case MESSAGE_STEAL:
        steal_task(core, message->subject.id);
        break;
    case MESSAGE_FETCH:
        fetch_from_peer(core, &message->placed);
        break;
    case MESSAGE_STORE:
        fetch_from_scheduler(core, &message->put);
        break;
    case MESSAGE_PEER:
        fetch_add_peer(core, &message->peer);
        break;
    case MESSAGE_PEER_GONE:
        fetch_remove_peer(core, (uint32_t)message->outcome.id, message->outcome.text);
        send_drop_requests(core, (uint32_t)message->outcome.id, NULL);
        break;
    case MESSAGE_UNREACHABLE:
        fetch_fail_peer(core, (uint32_t)message->outcome.id, message->outcome.text);
        send_drop_requests(core, (uint32_t)message->outcome.id, &message->outcome.text);
        break;
    case MESSAGE_STALLED:
        executor_slots_note_stall(core);
        break;
    case MESSAGE_HEARTBEAT:
        break;
    default:
        return status_set(CC_ERROR_PROTOCOL, "a message of type %d is out of place", message->type);
    }
    return failure_raise(&core->failure);
}

cc_status worker_core_handle_peer(struct worker_core *core, uint32_t peer,
                                  const struct message *message, struct transport_payload *offer,
                                  size_t offer_size)
{
    core_request_dispatch(core);
    if (message->type == MESSAGE_REQUEST && offer == NULL) {
        send_add_request(core, peer, &message->request);
    } else if (message->type == MESSAGE_WITHDRAW && offer == NULL) {
        send_withdraw_request(core, peer, message->attempt);
    } else {
        fetch_handle_answer(core, peer, message, offer, offer_size);
    }
    return failure_raise(&core->failure);
}

void worker_core_note_pending_frees(struct worker_core *core, bool has_any)
{
    if (core->has_pending_frees && !has_any) {
        core_request_dispatch(core);
    }
    core->has_pending_frees = has_any;
}

cc_status worker_core_lose_peer(struct worker_core *core, uint32_t peer)
{
    core_request_dispatch(core);
    transfer_report_unreachable(core, peer);
    struct failure cause;
    failure_capture(&cause, CC_ERROR_LOST);
    fetch_fail_peer(core, peer, bytes_of_text(cause.message));
    /* The peer asks again when it hears of this. Answers to a stopped one would pin memory. */
    send_drop_requests(core, peer, NULL);
    return failure_raise(&core->failure);
}

cc_status worker_core_return_job(struct worker_core *core, struct job *job)
{
    jobs_return(core, job);
    return failure_raise(&core->failure);
}

cc_status worker_core_end_job(struct worker_core *core, struct job *job)
{
    jobs_end(core, job);
    return failure_raise(&core->failure);
}

cc_status worker_core_end_value_job(struct worker_core *core, struct live_value *value,
                                    const struct value_outcome *outcome)
{
    task_end_drain_failing(core); /* A task may be failing for a reason that this job removes. */
    value_jobs_end(core, value, outcome);
    return failure_raise(&core->failure);
}

bool worker_core_try_request(struct worker_core *core, struct memory_request *request)
{
    return memory_requests_try(core, request);
}

void worker_core_request_memory(struct worker_core *core, struct memory_request *request)
{
    if (request->kind == REQUEST_MEMORY) {
        memory_requests_add(core, request);
    } else {
        secession_handle_request(core, request);
    }
}

void worker_core_request_loan(struct worker_core *core, struct loan_request *request)
{
    loan_requests_add(core, request);
}

void worker_core_cancel_loan_requests(struct worker_core *core)
{
    loan_requests_cancel(core);
}

void worker_core_give_back(struct worker_core *core, void *data)
{
    loans_give_back(core, data);
    core_request_dispatch(core);
}

void worker_core_reclaim(struct worker_core *core, cc_reclaim reason)
{
    reclaim_start(core, reason);
}

void worker_core_end_reclaim(struct worker_core *core)
{
    reclaim_end(core);
}

cc_status worker_core_end_transfer(struct worker_core *core, struct transfer *transfer,
                                   cc_status status, const void *value)
{
    struct local_object *object = transfer->object;
    core_request_dispatch(core);
    switch (transfer->kind) {
    case TRANSFER_MOVE:
        spill_end_move(core, transfer, status);
        break;
    case TRANSFER_RECEIVE:
    case TRANSFER_UPLOAD:
        fetch_end(core, object, status);
        break;
    case TRANSFER_SEND:
        if (status != CC_OK) {
            send_refusal(core, transfer->peer,
                         (struct message_attempt){object->id, object->attempt}, status,
                         bytes_of_text(cc_last_error()));
        }
        break;
    case TRANSFER_PAUSE:
        break;
    case TRANSFER_DOWNLOAD:
        if (transfer->is_chunk) {
            chunks_end_download(core, transfer, status, value);
        } else if (core_check(core, status)) {
            core_send(core, message_content(MESSAGE_VALUE, object->id,
                                            (struct bytes){value, transfer->size}));
        }
        break;
    }
    transfer_destroy(core, transfer);
    return failure_raise(&core->failure);
}

cc_status worker_core_dispatch(struct worker_core *core)
{
    if (core->needs_dispatch) {
        dispatch_run(core);
    }
    return failure_raise(&core->failure);
}

void worker_core_abandon_jobs(struct worker_core *core, cc_status status)
{
    struct failure cause;
    failure_capture(&cause, status);
    LIST_FOR_EACH (link, &core->queues.launched) {
        const struct local_task *task = local_task_of(link);
        if (status == CC_ERROR_DEVICE) {
            status_format("the device of worker %s failed while '%s' was in flight: %s", core->name,
                          task->job.name, cause.message);
        } else {
            status_format("worker %s ran out of memory while '%s' was in flight: %s", core->name,
                          task->job.name, cause.message);
        }
        core_send(core, message_outcome(MESSAGE_FAULTED, task->id, status,
                                        bytes_of_text(cc_last_error())));
    }
    failure_raise(&cause);
}

uint64_t worker_core_lone_job(const struct worker_core *core)
{
    return executor_slots_taken(core) == 1 ? local_task_of(core->queues.launched.next)->id : 0;
}

void worker_core_fail_lone_job(struct worker_core *core, cc_status status)
{
    const struct local_task *task = local_task_of(core->queues.launched.next);
    status_prepend("'%s' failed on worker %s", task->job.name, core->name);
    core_send(core,
              message_outcome(MESSAGE_FAILED, task->id, status, bytes_of_text(cc_last_error())));
}

size_t worker_core_last_busy_executor(const struct worker_core *core)
{
    size_t executor = core->executors.n_known;
    while (executor != 0 && core->executors.threads[executor - 1].task == NULL) {
        executor--;
    }
    return executor;
}

bool worker_core_has_transfers(const struct worker_core *core)
{
    LIST_FOR_EACH (link, &core->transfers) {
        enum transfer_kind kind = CONTAINER_OF(link, struct transfer, link)->kind;
        if (kind != TRANSFER_MOVE && kind != TRANSFER_PAUSE) {
            return true;
        }
    }
    return false;
}

struct worker_counts worker_core_counts(const struct worker_core *core)
{
    return (struct worker_counts){core->store.objects.count, core->tasks.count,
                                  executor_slots_taken(core), core->store.value_bytes};
}

uint64_t worker_core_value_bytes(const struct worker_core *core, enum tier tier)
{
    return core->values.bytes[tier];
}

struct message_memory worker_core_memory(const struct worker_core *core)
{
    return (struct message_memory){.device_bytes = core->memory.used[TIER_DEVICE],
                                   .host_bytes = core->memory.used[TIER_HOST],
                                   .disk_bytes = core->memory.used[TIER_DISK],
                                   .spilled_bytes = core->memory.spilled_bytes,
                                   .bytes_to_host = core->spilling.bytes_to_host,
                                   .bytes_to_disk = core->spilling.bytes_to_disk,
                                   .bytes_reloaded = core->spilling.bytes_reloaded,
                                   .borrowed_bytes = core->loans.bytes};
}

static uint64_t first_task_of(const struct list *tasks)
{
    return list_is_empty(tasks) ? 0 : local_task_of(tasks->next)->id;
}

struct message_constrained worker_core_constrained(const struct worker_core *core)
{
    uint64_t first = first_task_of(&core->queues.held_back);
    for (enum job_kind kind = 0; kind < JOB_KIND_COUNT; kind++) {
        first = MAX(first, first_task_of(&core->queues.memory[kind]));
    }
    return (struct message_constrained){
        core->queues.n_constrained, first_task_of(&core->queues.constrained),
        core->queues.n_needing_memory + core->queues.n_held_back, first};
}
