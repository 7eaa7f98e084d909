/* Checks each message against the core's state, and takes it to the part of the core that it
 * concerns. Messages that only ask are answered here. */
#include "scheduler/core/messages.h"

#include "common/base/text.h"
#include "scheduler/core/cluster/join.h"
#include "scheduler/core/cluster/leave.h"
#include "scheduler/core/cluster/plugins.h"
#include "scheduler/core/cluster/properties.h"
#include "scheduler/core/cluster/retirement.h"
#include "scheduler/core/graph/cancellation.h"
#include "scheduler/core/graph/live_objects.h"
#include "scheduler/core/graph/objects.h"
#include "scheduler/core/graph/parents.h"
#include "scheduler/core/graph/put_backups.h"
#include "scheduler/core/graph/puts.h"
#include "scheduler/core/graph/readiness.h"
#include "scheduler/core/graph/references.h"
#include "scheduler/core/graph/replicas.h"
#include "scheduler/core/graph/saves.h"
#include "scheduler/core/graph/tasks.h"
#include "scheduler/core/graph/windows.h"
#include "scheduler/core/inquiries.h"
#include "scheduler/core/model/definitions.h"
#include "scheduler/core/model/node.h"
#include "scheduler/core/model/object.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/observe/status_report.h"
#include "scheduler/core/observe/timeline.h"
#include "scheduler/core/policy/stealing.h"
#include "scheduler/core/recovery/gang_runs.h"
#include "scheduler/core/recovery/recovery.h"
#include "scheduler/core/recovery/retries.h"
#include "scheduler/core/recovery/suspects.h"
#include "scheduler/core/share_requests.h"

#include <inttypes.h>
#include <stdlib.h>

static cc_status refuse(const struct message *message)
{
    return status_set(CC_ERROR_PROTOCOL, "a message of type %d is out of place", message->type);
}

static void describe(struct scheduler_core *core, const struct client *client, uint64_t request)
{
    json_auto_t *report = status_report_json(core, SIZE_MAX);
    char *text = json_dumps(report, JSON_COMPACT | JSON_REAL_PRECISION(12));
    if (core_check(core, text != NULL)) {
        core_reply(core, client, request, CC_OK, bytes_of_text(text));
    }
    free(text);
}

static void want_value(struct scheduler_core *core, struct reference *reference,
                       struct object *object)
{
    if (reference != NULL) {
        reference->is_being_read = true;
    }
    object->is_being_read = true;
    replicas_answer_client(core, object);
}

/* The client hears the size of any other object when that finishes, or has heard it. */
static void want_size(struct scheduler_core *core, struct object *object)
{
    if (object_may_be_live(object) && object->state != OBJECT_FAILED && !object->is_size_wanted) {
        object->is_size_wanted = true;
        replicas_answer_client(core, object);
    }
}

static void want_location(struct scheduler_core *core, struct reference *reference,
                          struct object *object)
{
    if (reference != NULL) {
        reference->is_being_located = true;
    }
    object->is_being_located = true;
    replicas_answer_client(core, object);
    puts_advance(core, object);
}

static cc_status receive_about_object(struct scheduler_core *core, struct client *client,
                                      const struct message *message)
{
    uint64_t id = message->subject.id;
    struct object *object;
    TRY(reference_resolve(core, client, id, &object));
    if (message->type == MESSAGE_RELEASE) {
        references_release(core, id, object);
    } else if (message->type == MESSAGE_CANCEL && message->cancel.revokes != 0) {
        cancellation_revoke(core, client, id, object);
    } else if (message->type == MESSAGE_CANCEL) {
        cancellation_cancel(core, client, id, object);
    } else if (object_fixed_holder(object) != NULL) {
        core_send(
            core, &client->node,
            message_outcome(MESSAGE_IMMOVABLE, id, CC_ERROR_TASK, blob_bytes(object->metadata)));
    } else if (message->type == MESSAGE_SERIALIZE) {
        want_size(core, object);
    } else if (message->type == MESSAGE_READ) {
        want_value(core, reference_find(core, id), object);
    } else if (object->state == OBJECT_FAILED) {
        core_send(core, &client->node,
                  message_outcome(MESSAGE_FAILED, id, object->status, blob_bytes(object->content)));
    } else {
        want_location(core, reference_find(core, id), object);
    }
    return CC_OK;
}

static void reply(struct scheduler_core *core, const struct client *client, uint64_t request,
                  cc_status status)
{
    core_reply(core, client, request, status,
               bytes_of_text(status == CC_OK ? "" : cc_last_error()));
}

static void send_trace(struct scheduler_core *core, const struct client *client, uint64_t request)
{
    struct blob *trace = timeline_export(core);
    if (trace == NULL) {
        reply(core, client, request, status_no_memory());
        return;
    }
    core_reply(core, client, request, CC_OK, blob_bytes(trace));
    blob_release(trace);
}

static cc_status find_staying_worker(const struct scheduler_core *core, uint64_t id,
                                     struct worker **worker)
{
    *worker = node_find_worker(core, id);
    if (*worker == NULL || (*worker)->state == WORKER_RETIRING) {
        return status_set(CC_ERROR_ARGUMENT, "worker %" PRIu64 " is %s", id,
                          *worker == NULL ? "not in the cluster" : "retiring already");
    }
    return CC_OK;
}

static void retire(struct scheduler_core *core, const struct client *client,
                   const struct message_question *question)
{
    struct worker *worker;
    cc_status status = find_staying_worker(core, question->object, &worker);
    if (status != CC_OK) {
        reply(core, client, question->id, status);
    } else {
        retirement_begin(core, worker, client, question->id);
    }
}

static cc_status restart(struct scheduler_core *core, uint64_t id)
{
    if (id == 0) {
        retirement_restart_all(core);
        return CC_OK;
    }
    struct worker *worker;
    TRY(find_staying_worker(core, id, &worker));
    retirement_restart(core, worker);
    return CC_OK;
}

static cc_status scale(const struct scheduler_core *core, uint64_t n_workers)
{
    return core->options.scale != NULL
               ? core->options.scale(core->options.context, n_workers)
               : status_set(CC_ERROR_ARGUMENT, "this scheduler starts no workers");
}

static cc_status receive_from_client(struct scheduler_core *core, struct client *client,
                                     const struct message *message)
{
    switch (message->type) {
    case MESSAGE_SUBMIT:
        return tasks_submit(core, client, &message->submit);
    case MESSAGE_PUT:
        return puts_begin(core, client, &message->put);
    case MESSAGE_CHUNK:
        return puts_receive_chunk(core, client, &message->chunk);
    case MESSAGE_RELEASE:
    case MESSAGE_READ:
    case MESSAGE_LOCATE:
    case MESSAGE_SERIALIZE:
    case MESSAGE_CANCEL:
        return receive_about_object(core, client, message);
    case MESSAGE_EXPORT:
    case MESSAGE_DETACH:
    case MESSAGE_PUBLISH:
    case MESSAGE_UNPUBLISH:
    case MESSAGE_LIST_NAMES:
    case MESSAGE_IMPORT:
    case MESSAGE_LOOKUP:
    case MESSAGE_FIND_KEYS:
    case MESSAGE_TAKE_NEEDS:
        return share_requests_handle(core, client, message);
    case MESSAGE_WHO_HAS:
    case MESSAGE_INQUIRE:
    case MESSAGE_RECALL:
        return inquiries_answer(core, client, message);
    case MESSAGE_PLUGIN:
        plugins_upload(core, client, &message->plugin);
        return CC_OK;
    case MESSAGE_FIND_FUNCTIONS:
        return inquiries_find_functions(core, client, &message->content);
    case MESSAGE_DROP_PLUGIN:
        definitions_drop_named(core, client, message->content.bytes);
        return CC_OK;
    case MESSAGE_DESCRIBE:
        describe(core, client, message->subject.id);
        return CC_OK;
    case MESSAGE_TRACE:
        send_trace(core, client, message->subject.id);
        return CC_OK;
    case MESSAGE_SHUTDOWN:
        core->is_told_to_stop = true;
        reply(core, client, message->subject.id, CC_OK);
        return CC_OK;
    case MESSAGE_RETIRE:
        retire(core, client, &message->question);
        return CC_OK;
    case MESSAGE_RESTART:
        reply(core, client, message->question.id, restart(core, message->question.object));
        return CC_OK;
    case MESSAGE_PROPERTY:
        reply(core, client, message->property.id, properties_set(core, &message->property));
        return CC_OK;
    case MESSAGE_SCALE:
        reply(core, client, message->question.id, scale(core, message->question.object));
        return CC_OK;
    default:
        return refuse(message);
    }
}

static void describe_output(struct scheduler_core *core, struct worker *worker,
                            struct object *output, const struct message_object *report)
{
    worker->sent_bytes -= object_device_bytes(output, worker);
    object_set_size(output, report->size);
    output->producer->function->output_size = report->size;
    output->is_on_host = report->is_on_host != 0;
    worker->sent_bytes += object_device_bytes(output, worker);
    if (output->producer->definition->has_values || output->is_live) {
        live_objects_describe(core, output, report);
    } else if (report->metadata.size != 0 || output->metadata != NULL) {
        object_set_metadata(core, output, report->metadata);
    }
}

/* No function returns CC_ERROR_LOST, so that status means that the task did not run, for lack of
 * an input. */
static void note_failure(struct scheduler_core *core, struct worker *worker, struct task *task,
                         const struct message_outcome *outcome)
{
    struct blob *why = blob_create(outcome->text);
    worker->n_rescheduled += outcome->status == CC_ERROR_LOST;
    if (task->is_member) {
        gang_runs_note_failure(core, task, (cc_status)outcome->status, why);
    } else if (outcome->status == CC_ERROR_LOST) {
        retries_reschedule(core, task, why);
    } else {
        tasks_fail(core, task, (cc_status)outcome->status, why);
    }
    blob_release(why);
}

static cc_status note_task_report(struct scheduler_core *core, struct worker *worker,
                                  const struct message *report)
{
    struct object *output = id_table_get(&core->objects.by_id, report->subject.id);
    struct task *task = output != NULL ? output->producer : NULL;
    task_prefetch(task);
    if (task == NULL || task->window == NULL || task->window->worker != worker ||
        (report->type == MESSAGE_OUTPUT && !output->is_being_made) ||
        (report->type == MESSAGE_FAILED && report->outcome.status == CC_OK)) {
        return status_set(CC_ERROR_PROTOCOL, "the report on %" PRIu64 " makes no sense",
                          report->subject.id);
    }
    if (report->type == MESSAGE_OUTPUT) {
        describe_output(core, worker, output, &report->object);
    } else if (report->type == MESSAGE_DONE) {
        estimate_learn(&task->function->estimates[worker->device],
                       parents_run_time(core, task, (int64_t)report->done.duration));
        timeline_note_run(core, task, &report->done, false);
        if (task->is_member) {
            return gang_runs_note_done(core, task);
        }
        tasks_finish(core, task);
    } else if (report->type == MESSAGE_READY) {
        return gang_runs_note_ready(core, task);
    } else if (report->type == MESSAGE_RAN) {
        timeline_note_run(core, task, &report->done, true);
    } else if (report->type == MESSAGE_SECEDED || report->type == MESSAGE_REJOINED) {
        TRY(parents_set_seceded(core, task, report->type == MESSAGE_SECEDED));
        if (task->is_member) {
            gang_runs_note_secession(core, task);
        }
    } else if (report->type == MESSAGE_FAULTED) {
        suspects_note_fault(core, task, &report->outcome);
    } else {
        note_failure(core, worker, task, &report->outcome);
    }
    return CC_OK;
}

/* The worker fails the readers that it has, and they are sent again until the retry timeout. */
static void note_failed_fetch(struct scheduler_core *core, struct replica *replica,
                              const struct message_outcome *outcome)
{
    struct object *object = replica->object;
    const struct worker *worker = replica->worker;
    bool is_chosen = replica->is_chosen;
    core_send(core, &worker->node, message_subject(MESSAGE_RELEASE, object->id));
    object_remove_replica(core, replica);
    replicas_rotate(object);
    if (is_chosen) {
        struct blob *why = blob_create(outcome->text);
        puts_note_failure(core, object, worker, (cc_status)outcome->status, why);
        blob_release(why);
    } else {
        puts_advance(core, object);
    }
}

static cc_status note_fetched(struct scheduler_core *core, struct worker *worker,
                              const struct message_outcome *outcome)
{
    struct object *object = id_table_get(&core->objects.by_id, outcome->id);
    if (object == NULL || attempt_is_before(outcome->attempt, object->attempt)) {
        return CC_OK;
    }
    struct replica *replica = object_replica(object, worker);
    /* A fetch may fail just as the object's task moves to that very worker. */
    if (replica != NULL && !replica->is_fetching && outcome->status != CC_OK) {
        return CC_OK;
    }
    if (replica == NULL || !replica->is_fetching) {
        return status_set(CC_ERROR_PROTOCOL, "the worker was not fetching %" PRIu64, outcome->id);
    }
    if (outcome->status != CC_OK) {
        note_failed_fetch(core, replica, outcome);
    } else {
        object_set_replica_fetching(replica, false);
        if (object->state == OBJECT_MISSING) {
            object_set_content(core, object, NULL);
            object->state = OBJECT_FINISHED;
            readiness_review(core, object);
            replicas_answer_client(core, object);
        } else if (object->origin == ORIGIN_PUT || object->is_saved) {
            puts_advance(core, object);
        }
    }
    objects_review(core, object);
    return CC_OK;
}

/* Returns NULL if the worker's message has crossed a RELEASE, and perhaps the next FETCH. */
static struct replica *find_reported(const struct scheduler_core *core, const struct worker *worker,
                                     uint64_t id, uint64_t attempt)
{
    const struct object *object = id_table_get(&core->objects.by_id, id);
    struct replica *replica =
        object != NULL && object->attempt == attempt ? object_replica(object, worker) : NULL;
    return replica != NULL && !replica->is_fetching ? replica : NULL;
}

/* Handles LOST. A worker keeps a request for an object that it does not know, taking it to be
 * early, so the workers that may be fetching the lost replica are told to give up. */
static void note_lost(struct scheduler_core *core, struct worker *worker,
                      const struct message_outcome *outcome)
{
    struct replica *replica = find_reported(core, worker, outcome->id, outcome->attempt);
    if (replica == NULL) {
        return;
    }
    for (const struct replica *other = replica->object->replicas; other; other = other->next) {
        if (other->is_fetching) {
            core_send(core, &other->worker->node,
                      message_outcome(MESSAGE_FAILED, outcome->id, CC_ERROR_LOST, outcome->text));
        }
    }
    struct blob *why = blob_create(outcome->text);
    const struct object *object = replica->object;
    if (object->is_being_made && object->producer->is_member) {
        gang_runs_note_failure(core, object->producer, CC_ERROR_LOST, why);
    } else {
        core_send(core, &worker->node, message_subject(MESSAGE_RELEASE, outcome->id));
        recovery_lose_replica(core, replica, why);
    }
    blob_release(why);
}

/* Answers a worker that would like to drop a replica. The replica stays while anyone may have
 * been sent to it. */
static void answer_surplus(struct scheduler_core *core, struct worker *worker,
                           const struct message_attempt *surplus)
{
    uint64_t id = surplus->id;
    struct replica *replica = find_reported(core, worker, id, surplus->attempt);
    if (replica == NULL) {
        return;
    }
    struct object *object = replica->object;
    bool may_go = object->state == OBJECT_FINISHED &&
                  (object_has_other_source(replica) || object_is_inline(object)) &&
                  object->n_fetching == 0 && !object->is_being_read && !replica->is_located &&
                  !replica->is_chosen && !object->is_being_saved &&
                  !object_has_reader_at(object, worker);
    core_send(core, &worker->node, message_subject(may_go ? MESSAGE_RELEASE : MESSAGE_KEEP, id));
    if (may_go) {
        object_remove_replica(core, replica);
        objects_review(core, object);
    }
}

static void note_serialization(struct scheduler_core *core, const struct worker *worker,
                               const struct message *report)
{
    uint64_t attempt =
        report->type == MESSAGE_SERIALIZED ? report->object.attempt : report->outcome.attempt;
    const struct replica *replica = find_reported(core, worker, report->subject.id, attempt);
    struct object *object = replica != NULL ? replica->object : NULL;
    /* The output of a member exists on its worker before its gang has finished. */
    if (object == NULL || !object->is_live || object->state > OBJECT_FINISHED) {
        return;
    }
    if (report->type == MESSAGE_SERIALIZED && object->is_being_made) {
        describe_output(core, replica->worker, object, &report->object);
    } else if (report->type == MESSAGE_SERIALIZED) {
        live_objects_note_serialized(core, object, &report->object);
    } else {
        live_objects_note_immovable(core, object, report->outcome.text);
        objects_review(core, object);
    }
}

static void note_chunk(struct scheduler_core *core, struct worker *worker,
                       const struct message_chunk *chunk)
{
    struct object *ended = saves_add_chunk(core, worker, chunk);
    if (ended != NULL) {
        replicas_answer_client(core, ended);
        objects_review(core, ended);
    }
}

static void note_route(struct scheduler_core *core, struct worker *worker,
                       const struct message_content *route)
{
    const struct worker *peer = node_find_worker(core, route->id);
    if (peer != NULL) {
        json_object_set_new(worker->routes, blob_text(peer->name),
                            json_stringn(route->bytes.data, route->bytes.size));
    }
}

static cc_status receive_from_worker(struct scheduler_core *core, struct worker *worker,
                                     const struct message *message)
{
    switch (message->type) {
    case MESSAGE_DONE:
    case MESSAGE_RAN:
    case MESSAGE_FAILED:
    case MESSAGE_FAULTED:
    case MESSAGE_SECEDED:
    case MESSAGE_REJOINED:
    case MESSAGE_OUTPUT:
    case MESSAGE_READY:
        return note_task_report(core, worker, message);
    case MESSAGE_ABORT:
        gang_runs_note_answer(core, worker, message->subject.id);
        return CC_OK;
    case MESSAGE_STOLEN:
        return stealing_note_stolen(core, worker, &message->stolen);
    case MESSAGE_IDLE:
        windows_note_idle(core, worker, message->subject.id);
        return CC_OK;
    case MESSAGE_FETCHED:
        return note_fetched(core, worker, &message->outcome);
    case MESSAGE_PULL:
        put_backups_send_chunk(core, worker, &message->chunk);
        return CC_OK;
    case MESSAGE_CHUNK:
        note_chunk(core, worker, &message->chunk);
        return CC_OK;
    case MESSAGE_RETIRE:
        retirement_begin(core, worker, NULL, 0);
        return CC_OK;
    case MESSAGE_LOST:
        note_lost(core, worker, &message->outcome);
        return CC_OK;
    case MESSAGE_MEMORY:
        windows_note_memory(core, worker, &message->memory);
        return CC_OK;
    case MESSAGE_MOVED:
        return timeline_note_moves(core, worker, message->content.bytes);
    case MESSAGE_CONSTRAINED:
        worker->telemetry.constrained = message->constrained;
        return CC_OK;
    case MESSAGE_GPU_USE:
        worker->telemetry.gpu_use = message->gpu_use;
        return CC_OK;
    case MESSAGE_SURPLUS:
        answer_surplus(core, worker, &message->attempt);
        return CC_OK;
    case MESSAGE_SERIALIZED:
    case MESSAGE_IMMOVABLE:
        note_serialization(core, worker, message);
        return CC_OK;
    case MESSAGE_VALUE:
        replicas_pass_value(core, &message->content);
        return CC_OK;
    case MESSAGE_FUNCTION:
        definitions_add(core, worker, &message->function);
        return CC_OK;
    case MESSAGE_REGISTER:
        TRY(join_register(core, worker, &message->registration));
        plugins_add_worker(core, worker);
        return CC_OK;
    case MESSAGE_REPLY:
        return plugins_note_reply(core, worker, &message->outcome);
    case MESSAGE_ROUTE:
        note_route(core, worker, &message->content);
        return CC_OK;
    default:
        return refuse(message);
    }
}

/* Passes a message on to the node that it names. An UNREACHABLE then names its sender, for whose
 * answer that node may be waiting. The sender is told by PEER_GONE if the node has left. */
static void pass_on(struct scheduler_core *core, const struct node *from, struct message message)
{
    const struct node *other = id_map_get(&core->cluster.nodes, message.subject.id);
    if (message.type == MESSAGE_UNREACHABLE) {
        message.outcome.id = from->number;
    }
    if (other != NULL) {
        core_send(core, other, message);
    }
}

static void handle_goodbye(struct scheduler_core *core, struct node *node,
                           const struct message_outcome *goodbye)
{
    char reason[STATUS_MESSAGE_SIZE] = "left";
    if (goodbye->status != CC_OK) {
        text_append(reason, sizeof reason, ": %.*s", BYTES_FORMAT(goodbye->text));
    }
    leave_remove(core, node, goodbye->status == CC_OK ? LEAVE_PLANNED : LEAVE_FAILED, reason);
}

cc_status messages_handle(struct scheduler_core *core, struct node *node,
                          const struct message *message)
{
    switch (message->type) {
    case MESSAGE_HEARTBEAT:
        return CC_OK;
    case MESSAGE_GOODBYE:
        handle_goodbye(core, node, &message->outcome);
        return CC_OK;
    case MESSAGE_ADDRESS:
        node_set_address(core, node, message->content.bytes);
        return CC_OK;
    case MESSAGE_UNREACHABLE:
    case MESSAGE_RELAY:
        pass_on(core, node, *message);
        return CC_OK;
    default:
        return node->role == ROLE_CLIENT
                   ? receive_from_client(core, CONTAINER_OF(node, struct client, node), message)
                   : receive_from_worker(core, CONTAINER_OF(node, struct worker, node), message);
    }
}
