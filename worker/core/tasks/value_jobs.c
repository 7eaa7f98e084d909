/* An object that is only a live value gets its bytes when a peer, a client or a task of another
 * function asks for them, or when it is evicted. If it cannot get any, it is immovable: it serves
 * the functions of its type here, and all others get the error. If memory was all that it lacked,
 * it is tried again from time to time. */
#include "worker/core/tasks/value_jobs.h"

#include "worker/core/state/copies.h"
#include "worker/core/state/live_values.h"
#include "worker/core/state/store.h"
#include "worker/core/state/task_state.h"
#include "worker/core/state/value_queue.h"
#include "worker/core/tasks/loans.h"
#include "worker/core/transfers/send.h"

/* A job that has taken an input cannot be run again, neither after a failure nor with more room. So
 * it is offered none while the GPU is so full that it might have to be. A member's input may be
 * released while it waits for its gang, and is not offered either. */
static bool may_take_inputs(const struct worker_core *core, const struct local_task *task)
{
    const struct core_memory *memory = &core->memory;
    return task->job.extras->retries == 0 && !local_task_consumes(task) &&
           task->job.member == NULL &&
           (memory->limits.device != CC_DEVICE_CUDA ||
            memory->used[TIER_DEVICE] <= memory->limits.tiers[TIER_DEVICE] / 2);
}

/* A producer in the pipeline still pins its output, but its work comes before the reader's. */
static bool is_last_reader(const struct local_object *input)
{
    return input->is_last_use && list_is_empty(&input->readers) &&
           input->n_pins == (input->state == LOCAL_OBJECT_ENQUEUED ? 2 : 1) && input->n_jobs == 0 &&
           !input->is_actor && !input->is_shared[TIER_DEVICE] && !input->is_shared[TIER_HOST];
}

static bool has_reader_of_bytes(const struct local_object *output, const cc_value_type *type)
{
    LIST_FOR_EACH (link, &output->readers) {
        if (!local_task_reads_value(CONTAINER_OF(link, struct task_input, link), type)) {
            return true;
        }
    }
    return false;
}

void value_jobs_prepare_task(struct worker_core *core, struct local_task *task)
{
    bool may_take = may_take_inputs(core, task);
    for (size_t i = 0; may_take && i < task->job.n_inputs; i++) {
        if (is_last_reader(local_task_input(task, i))) {
            local_task_input(task, i)->content.may_be_taken = true;
        }
    }
    for (size_t i = 0; i < task->job.n_outputs; i++) {
        struct local_object *output = local_task_output(task, i);
        if (has_reader_of_bytes(output, task->job.value_type)) {
            atomic_store(&output->content.is_wanted, true);
        }
    }
}

/* Another job may have attached the value, and may still be running. */
static void collect_input(struct worker_core *core, const struct local_task *task,
                          struct local_object *input, uint64_t plugin)
{
    struct live_value *value = local_object_live(input);
    if (input->content.may_be_taken) {
        input->content.may_be_taken = false;
    }
    if (value != NULL && !input->has_live && value->type == task->job.value_type) {
        live_values_add(core, value, input, plugin);
    }
}

static void collect_output(struct worker_core *core, struct local_object *output, uint64_t plugin,
                           bool has_succeeded)
{
    struct live_value *value = local_object_live(output);
    if (value == NULL) {
        return;
    }
    if (!has_succeeded) {
        atomic_store(&output->content.live, NULL);
    } else if (output->content.view.size == 0) {
        output->is_live_only = true;
        job_object_set_metadata(&output->content, (struct bytes){0});
    }
    live_values_add(core, value, has_succeeded ? output : NULL, plugin);
}

void value_jobs_collect_outputs(struct worker_core *core, const struct local_task *task,
                                bool has_succeeded)
{
    uint64_t plugin = core->functions.table[task->function].plugin;
    for (size_t i = 0; i < task->job.n_outputs; i++) {
        collect_output(core, local_task_output(task, i), plugin, has_succeeded);
    }
}

void value_jobs_collect(struct worker_core *core, struct local_task *task, bool has_succeeded)
{
    struct job *job = &task->job;
    uint64_t plugin = core->functions.table[task->function].plugin;
    for (size_t i = 0; i < job->n_inputs; i++) {
        collect_input(core, task, local_task_input(task, i), plugin);
    }
    if (!task->has_set_outputs) {
        value_jobs_collect_outputs(core, task, has_succeeded);
    }
    while (job->dropped_values != NULL) {
        struct live_value *value = job->dropped_values;
        job->dropped_values = value->next;
        live_values_add(core, value, NULL, plugin);
    }
}

void value_jobs_start_due(struct worker_core *core)
{
    struct live_value *value;
    while (core->failure.status == CC_OK && (value = value_queue_next(core)) != NULL) {
        core_check(core, core->actions->start_value_job(core->context, value));
    }
}

static void take_bytes(struct worker_core *core, struct local_object *object,
                       const struct value_outcome *outcome)
{
    object->is_live_only = false;
    object->content.view.size = outcome->size;
    core_check(core, job_object_set_metadata(&object->content, outcome->metadata));
    copies_set_home(core, object, true);
    if (outcome->block != NULL) {
        copies_add_loose(core, object, outcome->block);
    }
    if (!object->is_forgotten) {
        send_description(core, object);
    }
}

static void make_immovable(struct worker_core *core, struct local_object *object,
                           const struct value_outcome *outcome)
{
    status_format("an object cannot leave worker %s, since it cannot be serialized: %s", core->name,
                  blob_text(outcome->why));
    object->is_immovable = true;
    object->is_to_retry = outcome->status == CC_ERROR_MEMORY;
    object->status = CC_ERROR_TASK;
    object->why = blob_create_with_text(cc_last_error(), blob_after_text(outcome->why));
    if (!object->is_forgotten) {
        core_send(core, local_object_outcome(object, MESSAGE_IMMOVABLE, CC_ERROR_TASK,
                                             blob_bytes(object->why)));
    }
}

static void forget_failure(struct local_object *object)
{
    object->is_immovable = object->is_to_retry = false;
    object->status = CC_OK;
    blob_release(object->why);
    object->why = NULL;
}

static void end_serializing(struct worker_core *core, struct live_value *value,
                            const struct value_outcome *outcome)
{
    struct local_object *object = value->object;
    object->n_pins--;
    if (outcome->status == CC_ERROR_CANCELLED) {
        return;
    }
    forget_failure(object);
    if (outcome->status == CC_OK) {
        take_bytes(core, object, outcome);
    } else {
        make_immovable(core, object, outcome);
    }
    live_values_note_serialized(core, value);
    task_state_note_move(core, object);
    task_state_wake_readers(core, object);
    send_to_requesters(core, object);
    store_reclaim(core, object);
}

void value_jobs_end(struct worker_core *core, struct live_value *value,
                    const struct value_outcome *outcome)
{
    enum value_job job = value->job;
    core_request_dispatch(core);
    value_queue_end_job(core, value);
    for (size_t i = 0; i < outcome->n_loan_notes; i++) {
        loans_give_back(core, outcome->loan_notes[i].data);
    }
    if (job == VALUE_JOB_SERIALIZE) {
        end_serializing(core, value, outcome);
    } else if (outcome->status != CC_ERROR_CANCELLED) {
        live_values_free(core, value);
    }
}

void value_jobs_clear(struct worker_core *core)
{
    LIST_FOR_EACH (link, &core->values.all) {
        struct live_value *value = CONTAINER_OF(link, struct live_value, link);
        struct local_object *object = value->object;
        bool is_pinning = value->job == VALUE_JOB_SERIALIZE;
        if (value->job != VALUE_JOB_NONE) {
            value_queue_end_job(core, value);
        }
        if (!value->is_taken) {
            core->actions->destroy_value(core->context, value);
        }
        live_values_free(core, value);
        if (object != NULL) {
            atomic_store(&object->content.live, NULL);
            object->has_live = false;
            object->n_pins -= is_pinning;
            store_reclaim(core, object);
        }
    }
}
