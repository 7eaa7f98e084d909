/* The graph: tasks enter it, find a place, and end. */
#include "scheduler_state.h"

#include "resources.h"

#include <cudacluster/task.h>

#include <inttypes.h>

static size_t size_of(const struct task *task)
{
    return sizeof *task + task->n_inputs * sizeof(struct edge) +
           task->n_outputs * sizeof(struct object *) + task->n_workers * sizeof(uint64_t) +
           (task->has_extras ? sizeof(struct task_extras) : 0) + task->args_size +
           task->resources_size;
}

static void set_state(struct scheduler_core *core, struct task *task, enum task_state state)
{
    core->n_tasks[task->state]--;
    task->state = (uint8_t)state;
    if (state != TASK_ENDED) {
        core->n_tasks[state]++;
    }
}

/* A task whose client is leaving stays as it is, to be cancelled in its turn. */
static void count_placed(struct scheduler_core *core, struct task *task)
{
    if (--task->n_unplaced == 0 && nodes_find_client(core, id_owner(task->id)) != NULL) {
        set_state(core, task, TASK_QUEUED);
        queues_add(core, task);
    }
}

/* An actor's readers are its methods, in order. Each waits until the one before has been sent. */
static bool is_held_by_earlier_method(const struct edge *edge)
{
    const struct list *earlier = edge->link.previous;
    return earlier != &edge->object->readers &&
           CONTAINER_OF(earlier, struct edge, link)->task->state != TASK_SENT;
}

static void release_next_method(struct scheduler_core *core, const struct task *task)
{
    const struct edge *edge = task_actor(task);
    if (edge != NULL && edge->link.next != &edge->object->readers &&
        !is_held_by_earlier_method(edge)) {
        count_placed(core, CONTAINER_OF(edge->link.next, struct edge, link)->task);
    }
}

static cc_status check_submit(struct scheduler_core *core, struct client *client,
                              const struct message_submit *submit, unsigned flags)
{
    size_t n_inputs = submit->inputs.count;
    bool is_method = (flags & TASK_IS_METHOD) != 0;
    if (submit->function.size > CC_MAX_FUNCTION_NAME || submit->args.size > CC_MAX_ARGS_SIZE ||
        n_inputs > (size_t)CC_MAX_INPUTS + is_method ||
        submit->output_sizes.count > CC_MAX_OUTPUTS ||
        submit->resources.size > RESOURCES_TEXT_SIZE ||
        n_inputs < (size_t)((flags & TASK_CONSUMES) != 0) + is_method) {
        return status_set(CC_ERROR_PROTOCOL, "a task is outside the limits");
    }
    for (size_t i = 0; i < n_inputs; i++) {
        struct object *input;
        TRY(objects_find(core, client, numbers_get(submit->inputs, i), &input));
        if (input->is_actor != (is_method && i + 1 == n_inputs)) {
            return status_set(CC_ERROR_PROTOCOL, "a task mixes up an actor and an object");
        }
    }
    return objects_claim_ids(client, submit->id, submit->output_sizes.count);
}

static void link_input(struct scheduler_core *core, struct task *task, struct edge *edge,
                       struct object *input)
{
    *edge = (struct edge){.task = task, .object = input};
    list_append(&input->readers, &edge->link);
    input->n_unsent_readers++;
    const struct task *producer = input->producer;
    uint32_t depth = producer != NULL ? producer->depth + 1U : 1U;
    task->depth = (uint16_t)MAX(task->depth, MIN(depth, UINT16_MAX));
    task->n_unplaced +=
        producer != NULL ? producer->state != TASK_SENT : object_is_being_put(input);
    task->n_unplaced += input->is_actor && is_held_by_earlier_method(edge);
    if (input->state == OBJECT_FAILED && list_is_empty(&task->doom)) {
        list_append(&core->doomed, &task->doom);
    }
}

static struct task *create(struct scheduler_core *core, const struct message_submit *submit,
                           const struct task_extras *extras)
{
    struct task header = {.id = submit->id,
                          .function = functions_intern(core, submit->function),
                          .n_unplaced = 1, /* until its inputs are linked */
                          .n_inputs = (uint32_t)submit->inputs.count,
                          .n_outputs = (uint32_t)submit->output_sizes.count,
                          .n_workers = (uint32_t)submit->workers.count,
                          .args_size = (uint32_t)submit->args.size,
                          .resources_size = (uint16_t)submit->resources.size,
                          .has_extras = submit->extras.size != 0};
    struct task *task =
        header.function != NULL ? recycler_take(&core->records, size_of(&header)) : NULL;
    if (!core_check(core, task != NULL)) {
        return NULL;
    }
    *task = header;
    list_init(&task->link);
    list_init(&task->doom);
    core->n_tasks[TASK_WAITING]++;
    const struct bytes parts[] = {{submit->workers.data, task->n_workers * sizeof(uint64_t)},
                                  {extras, task_extra_bytes(task).size},
                                  submit->args,
                                  submit->resources};
    char *end = (char *)task_workers(task);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        bytes_copy(end, parts[i]);
        end += parts[i].size;
    }
    return task;
}

/* The first output is the first input, updated. */
static void consume(struct scheduler_core *core, struct task *task)
{
    struct object *input = task->inputs[0].object;
    struct object *output = task_outputs(task)[0];
    output->size = input->size;
    output->is_size_unknown = input->is_size_unknown;
    input->is_consumed = true;
    object_release(core, input);
}

cc_status tasks_submit(struct scheduler_core *core, struct client *client,
                       const struct message_submit *submit)
{
    struct task_extras extras = task_extras_of(submit->extras);
    TRY(check_submit(core, client, submit, extras.flags));
    struct task *task = create(core, submit, &extras);
    if (task == NULL) {
        return CC_OK;
    }
    for (size_t i = 0; i < task->n_outputs; i++) {
        struct object *output =
            object_create(core, client, task->id + i, numbers_get(submit->output_sizes, i));
        if (output == NULL) {
            return CC_OK;
        }
        output->producer = task;
        output->is_actor = (extras.flags & TASK_MAKES_ACTOR) != 0;
        task_outputs(task)[i] = output;
    }
    for (size_t i = 0; i < task->n_inputs; i++) {
        link_input(core, task, &task->inputs[i],
                   id_map_get(&core->objects, numbers_get(submit->inputs, i)));
    }
    if ((extras.flags & TASK_CONSUMES) != 0) {
        consume(core, task);
    }
    count_placed(core, task);
    return CC_OK;
}

/* Its place is now known, so its readers can follow it without waiting for it to exist. */
void tasks_note_placed(struct scheduler_core *core, struct object *object)
{
    LIST_FOR_EACH (link, &object->readers) {
        count_placed(core, CONTAINER_OF(link, struct edge, link)->task);
    }
}

/* For a task that has come off its queue. False if it has nothing to wait for. */
bool task_defer(struct scheduler_core *core, struct task *task)
{
    for (size_t i = 0; i < task->n_inputs; i++) {
        struct object *input = task->inputs[i].object;
        if (input->state == OBJECT_PENDING) {
            input->has_deferred_readers = true;
            task->n_unplaced++;
        }
    }
    task->is_deferred = task->n_unplaced != 0;
    if (task->is_deferred) {
        set_state(core, task, TASK_WAITING);
    }
    return task->is_deferred;
}

static void resume_deferred_readers(struct scheduler_core *core, struct object *object)
{
    LIST_FOR_EACH (link, &object->readers) {
        struct task *reader = CONTAINER_OF(link, struct edge, link)->task;
        if (reader->is_deferred) {
            count_placed(core, reader);
        }
    }
}

void task_send(struct scheduler_core *core, struct task *task, struct window *window)
{
    set_state(core, task, TASK_SENT);
    window_add(core, window, task);
    for (size_t i = 0; i < task->n_outputs; i++) {
        tasks_note_placed(core, task_outputs(task)[i]);
    }
    release_next_method(core, task);
}

void task_free(struct scheduler_core *core, struct task *task)
{
    recycler_give(&core->records, task, size_of(task));
}

static void end(struct scheduler_core *core, struct task *task, cc_status status, struct blob *why)
{
    enum task_state state = task->state;
    if (state == TASK_SENT) {
        window_remove(core, task);
    } else {
        release_next_method(core, task);
    }
    set_state(core, task, TASK_ENDED);
    list_remove(&task->doom);
    for (size_t i = 0; i < task->n_outputs; i++) {
        struct object *output = task_outputs(task)[i];
        output->producer = NULL;
        if (status == CC_OK && output->state == OBJECT_PENDING && output->has_deferred_readers) {
            resume_deferred_readers(core, output);
        }
        if (status == CC_OK) {
            object_finish(core, output);
        } else {
            object_fail(core, output, status, why);
        }
        object_tidy(core, output);
    }
    for (size_t i = 0; i < task->n_inputs; i++) {
        struct edge *edge = &task->inputs[i];
        list_remove(&edge->link);
        edge->object->n_unsent_readers--;
        object_tidy(core, edge->object);
    }
    if (state != TASK_QUEUED) {
        task_free(core, task);
    }
}

void task_fail(struct scheduler_core *core, struct task *task, cc_status status, struct blob *why)
{
    core->n_failed++;
    end(core, task, status, why);
}

/* The client hears at once. A task that was sent keeps its place until its worker reports. */
void task_cancel(struct scheduler_core *core, struct task *task, cc_status status, struct blob *why)
{
    if (task->state != TASK_SENT) {
        task_fail(core, task, status, why);
    } else if (!task->is_cancelled) {
        task->is_cancelled = true;
        core_send(core, &task->window->worker->node, message_subject(MESSAGE_CANCEL, task->id));
        for (size_t i = 0; i < task->n_outputs; i++) {
            object_fail(core, task_outputs(task)[i], status, why);
        }
    }
}

static void describe_output(struct scheduler_core *core, struct worker *worker,
                            struct object *output, const struct message_object *report)
{
    worker->sent_bytes += report->size - output->size;
    object_set_size(output, report->size);
    if (report->metadata.size != 0 && output->metadata == NULL) {
        output->metadata = blob_create(report->metadata);
        core_check(core, output->metadata != NULL);
    }
}

cc_status tasks_report(struct scheduler_core *core, struct worker *worker,
                       const struct message *report)
{
    struct object *output = id_map_get(&core->objects, report->subject.id);
    struct task *task = output != NULL ? output->producer : NULL;
    if (task == NULL || task->window == NULL || task->window->worker != worker ||
        (report->type == MESSAGE_FAILED && report->outcome.status == CC_OK)) {
        return status_set(CC_ERROR_PROTOCOL, "the report on %" PRIu64 " makes no sense",
                          report->subject.id);
    }
    if (report->type == MESSAGE_OUTPUT) {
        describe_output(core, worker, output, &report->object);
    } else if (report->type == MESSAGE_DONE) {
        estimate_learn(&task->function->estimates[worker->device], (int64_t)report->done.duration);
        core->n_done++;
        worker->n_done++;
        end(core, task, CC_OK, NULL);
    } else {
        struct blob *why = blob_create(report->outcome.text);
        task_fail(core, task, (cc_status)report->outcome.status, why);
        blob_release(why);
    }
    return CC_OK;
}

/* A list, not recursion: a chain of dependents can be millions long. */
void tasks_fail_doomed(struct scheduler_core *core)
{
    for (struct list *link; (link = list_pop(&core->doomed)) != NULL;) {
        struct task *task = CONTAINER_OF(link, struct task, doom);
        const struct edge *edge = task->inputs;
        while (edge->object->state != OBJECT_FAILED) {
            edge++;
        }
        task_cancel(core, task, edge->object->status, edge->object->content);
    }
}
