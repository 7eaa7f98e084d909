/* Creates tasks from RUN messages, and links them to their inputs and outputs. */
#include "worker/core/tasks/local_tasks.h"

#include "worker/core/state/local_resources.h"
#include "worker/core/state/store.h"
#include "worker/core/state/task_state.h"
#include "worker/core/transfers/fetch.h"
#include "worker/core/transfers/outcome.h"

#include <stdalign.h>
#include <stdlib.h>

void local_tasks_destroy(struct worker_core *core, struct local_task *task)
{
    task_state_set(core, task, LOCAL_TASK_GONE);
    local_resources_release(core, task);
    blob_release(task->job.why);
    if (task->job.loan_notes != NULL) {
        free(task->job.loan_notes);
    }
    while (task->discards != NULL) {
        struct local_object *discard = task->discards;
        task->discards = discard->next_owned;
        discard->state = LOCAL_OBJECT_FAILED;
        discard->n_pins--;
        store_reclaim(core, discard);
    }
    if (task->job.member != NULL) {
        list_remove(&local_task_member(task)->link);
    }
    core->tasks.count--;
    if (!task->is_in_heap) {
        core_free(core, task, task->size);
    }
}

struct local_task *local_tasks_find(const struct worker_core *core, uint64_t id)
{
    const struct local_object *output = id_map_get(&core->store.objects, id);
    return output != NULL ? output->producer : NULL;
}

void local_tasks_stall_readers(struct worker_core *core, struct local_object *object)
{
    LIST_FOR_EACH (link, &object->readers) {
        struct task_input *edge = CONTAINER_OF(link, struct task_input, link);
        struct local_task *task = edge->task;
        if (edge->is_met && task->state != LOCAL_TASK_FAILING) {
            edge->is_met = false;
            task->n_unmet++;
            task_state_set(core, task, LOCAL_TASK_WAITING);
            local_resources_release(core, task);
        }
        if (object->is_actor) {
            return;
        }
    }
}

/* A task that was stolen may come here after its output has been asked for elsewhere. */
static bool expect_output(struct worker_core *core, uint64_t id, uint64_t attempt)
{
    struct local_object *object = id_map_get(&core->store.objects, id);
    if (object != NULL && object->state == LOCAL_OBJECT_FAILED) {
        outcome_forget(core, object);
    }
    object = store_find_or_add(core, id);
    if (object == NULL) {
        return false;
    }
    if (object->state > LOCAL_OBJECT_EXPECTED || object->producer != NULL) {
        return core_check(core, status_set(CC_ERROR_PROTOCOL, "the scheduler sent a task twice"));
    }
    fetch_cancel(core, object);
    object->state = LOCAL_OBJECT_EXPECTED;
    object->attempt = (uint16_t)attempt;
    return true;
}

/* Returns whether the scheduler has no use for an output. Call it for each output in turn, with a
 * `cursor` that starts at zero. */
static bool is_unwanted(const struct message_run *run, size_t index, size_t *cursor)
{
    bool is_listed = *cursor < run->unwanted.count && numbers_get(run->unwanted, *cursor) == index;
    *cursor += is_listed;
    return is_listed;
}

/* Checks that the task's function and inputs are known, and adds its outputs to the table. */
static bool prepare_objects(struct worker_core *core, const struct message_run *run)
{
    bool is_valid = run->function < core->functions.count &&
                    core->functions.table[run->function].name != NULL &&
                    (run->gang.count == 0 || run->rank < run->gang.count);
    for (size_t i = 0; is_valid && i < run->inputs.count; i++) {
        is_valid = id_map_get(&core->store.objects, numbers_get(run->inputs, i)) != NULL;
    }
    if (!is_valid) {
        return core_check(core, status_set(CC_ERROR_PROTOCOL, "a task needs what is not here"));
    }
    for (size_t i = 0, cursor = 0; is_valid && i < run->output_sizes.count; i++) {
        is_valid = is_unwanted(run, i, &cursor) || expect_output(core, run->id + i, run->attempt);
    }
    return is_valid;
}

/* The other members hold their threads until this one starts, so it goes before all other tasks. */
static void join_gang(struct worker_core *core, struct local_task *task,
                      struct local_member *member, const struct message_run *run)
{
    *member = (struct local_member){
        {run->gang_run, (uint32_t)run->rank, (uint32_t)run->gang.count, member->workers},
        .task = task};
    memcpy(member->workers, run->gang.data, run->gang.count * sizeof(uint64_t));
    list_append(&core->tasks.members, &member->link);
    task->job.member = &member->shown;
    task->job.is_pipelined = false;
    task->job.is_blocking = task->is_blocking = task->is_unrepeatable = true;
    task->rank = 0;
}

static struct local_task *create(struct worker_core *core, const struct message_run *run)
{
    static const struct task_extras no_extras;
    size_t n_inputs = run->inputs.count;
    size_t n_objects = n_inputs + run->output_sizes.count;
    const struct known_function *function = &core->functions.table[run->function];
    bool is_at_home = (function->flags & CC_FUNCTION_AT_HOME) != 0;
    size_t input_size =
        sizeof(struct task_input) + (is_at_home ? sizeof(cc_object *) + sizeof(cc_object) : 0);
    size_t args_at = align_up(sizeof(struct local_task) + n_inputs * input_size +
                                  n_objects * sizeof(cc_object *),
                              alignof(max_align_t));
    size_t extras_at = align_up(args_at + run->args.size, alignof(struct task_extras));
    size_t resources_at = extras_at + (run->extras.size != 0 ? sizeof no_extras : 0);
    size_t size = resources_at + run->resources.size;
    size_t member_at = align_up(size, alignof(struct local_member));
    if (run->gang.count != 0) {
        size = member_at + sizeof(struct local_member) + run->gang.count * sizeof(uint64_t);
    }
    char *record = core_allocate(core, size);
    if (record == NULL) {
        return NULL;
    }
    bool is_blocking = (function->flags & CC_FUNCTION_BLOCKING) != 0;
    struct local_task *task = (void *)record;
    *task = (struct local_task){
        .job = {.task = run->id,
                .owner = (uint32_t)run->owner,
                .name = function->name,
                .form = function->form,
                .state = function->state,
                .value_type = function->value_type,
                .args = {record + args_at, run->args.size},
                .extras = &no_extras,
                .objects = (cc_object **)(void *)(task->inputs + n_inputs),
                .n_inputs = (uint32_t)n_inputs,
                .n_outputs = (uint32_t)run->output_sizes.count,
                .is_blocking = is_blocking,
                .is_at_home = is_at_home},
        .id = run->id,
        .resources = {record + resources_at, run->resources.size},
        .size = (uint32_t)size,
        .function = (uint32_t)run->function,
        .n_unmet = (uint32_t)n_inputs,
        .is_blocking = is_blocking,
        .is_unrepeatable = (function->flags & CC_FUNCTION_NOT_REPEATABLE) != 0,
    };
    bytes_copy(record + args_at, run->args);
    bytes_copy(record + resources_at, run->resources);
    if (run->extras.size != 0) {
        struct task_extras *extras = (void *)(record + extras_at);
        *extras = task_extras_of(run->extras);
        extras->retries = run->gang.count == 0 ? extras->retries : 0;
        task->job.extras = extras;
    }
    task->job.is_pipelined = (function->flags & CC_FUNCTION_PIPELINED) != 0 &&
                             core->memory.limits.device == CC_DEVICE_CUDA &&
                             local_task_kind(task) == JOB_BLOCKING;
    uint64_t urgency = (uint16_t)(INT16_MAX - task->job.extras->priority);
    task->rank = urgency << 48 | core->tasks.n_received++;
    if (run->gang.count != 0) {
        join_gang(core, task, (void *)(record + member_at), run);
    }
    list_init(&task->link);
    core->tasks.count++;
    return task;
}

static struct local_object *add_discard(struct worker_core *core, struct local_task *task)
{
    struct local_object *discard = store_add_nameless(core, &task->discards);
    if (discard != NULL) {
        discard->state = LOCAL_OBJECT_EXPECTED;
        discard->n_pins = 1;
    }
    return discard;
}

static bool link_outputs(struct worker_core *core, struct local_task *task,
                         const struct message_run *run)
{
    unsigned flags = task->job.extras->flags;
    for (size_t i = 0, cursor = 0; i < run->output_sizes.count; i++) {
        struct local_object *output = is_unwanted(run, i, &cursor)
                                          ? add_discard(core, task)
                                          : id_map_get(&core->store.objects, task->id + i);
        if (output == NULL) {
            return false;
        }
        uint64_t size = numbers_get(run->output_sizes, i);
        output->producer = task;
        output->is_actor = (flags & TASK_MAKES_ACTOR) != 0;
        output->is_size_late = size == SIZE_UNKNOWN;
        output->content.view.size = output->is_size_late ? 0 : size;
        output->content.is_sized_by_job =
            output->is_size_late && !(i == 0 && (flags & TASK_CONSUMES) != 0);
        task->job.objects[task->job.n_inputs + i] = &output->content.view;
    }
    return true;
}

void local_tasks_add(struct worker_core *core, const struct message_run *run)
{
    struct local_task *task = prepare_objects(core, run) ? create(core, run) : NULL;
    if (task == NULL || !link_outputs(core, task, run)) {
        return;
    }
    core->tasks.has_reported_idle = false;
    task_state_set(core, task, run->inputs.count != 0 ? LOCAL_TASK_WAITING : LOCAL_TASK_READY);
    for (size_t i = 0; i < run->inputs.count; i++) {
        struct local_object *input = id_map_get(&core->store.objects, numbers_get(run->inputs, i));
        task->job.objects[i] = &input->content.view;
        task->inputs[i] = (struct task_input){.task = task};
        list_append(&input->readers, &task->inputs[i].link);
        task_state_review_input(core, &task->inputs[i], input);
        if (input->is_actor && input->attempt != run->actor_attempt) {
            task_state_put_out_of_turn(core, task);
        }
    }
}

void local_tasks_unlink(struct worker_core *core, struct local_task *task)
{
    core->tasks.has_reported_idle = false;
    for (size_t i = 0; i < task->job.n_outputs; i++) {
        local_task_output(task, i)->producer = NULL;
    }
    for (size_t i = 0; i < task->job.n_inputs; i++) {
        struct local_object *input = local_task_input(task, i);
        list_remove(&task->inputs[i].link);
        if (input->is_actor && input->state != LOCAL_OBJECT_FAILED) {
            task_state_wake_readers(core, input);
        }
        store_reclaim(core, input);
    }
}

void local_tasks_relink(struct worker_core *core, struct local_task *task)
{
    size_t n_inputs = task->job.n_inputs;
    for (size_t i = 0; i < task->job.n_outputs; i++) {
        local_task_output(task, i)->producer = task;
    }
    for (size_t i = n_inputs; i-- > 0;) {
        struct local_object *input = local_task_input(task, i);
        if (input->is_actor) {
            local_tasks_stall_readers(core, input);
        }
        task->inputs[i].is_met = false;
        list_insert_before(input->readers.next, &task->inputs[i].link);
    }
    task->n_unmet = (uint32_t)n_inputs;
    task_state_set(core, task, n_inputs != 0 ? LOCAL_TASK_WAITING : LOCAL_TASK_READY);
    for (size_t i = 0; i < n_inputs; i++) {
        task_state_review_input(core, &task->inputs[i], local_task_input(task, i));
    }
}

void local_tasks_note_activity(struct worker_core *core)
{
    core->tasks.has_reported_idle = false;
}

void local_tasks_report_idle(struct worker_core *core)
{
    if (core->tasks.count > core->executors.n_seceded && !core->tasks.has_reported_idle &&
        core_is_quiet(core)) {
        core->tasks.has_reported_idle = true;
        core_send(core, message_subject(MESSAGE_IDLE, core->tasks.n_received));
    }
}
