/* The graph: tasks enter it, are sent, and end. */
#include "scheduler_state.h"

#include "array.h"

#include <cudacluster/task.h>

#include <inttypes.h>

static size_t size_of(const struct task *task)
{
    return sizeof *task + task->n_inputs * sizeof(struct edge) +
           task->n_outputs * sizeof(struct object *) + task->n_workers * sizeof(uint64_t) +
           task->args_size;
}

static void set_state(struct scheduler_core *core, struct task *task, enum task_state state)
{
    core->n_tasks[task->state]--;
    task->state = state;
    if (state != TASK_ENDED) {
        core->n_tasks[state]++;
    }
}

static void enqueue(struct scheduler_core *core, struct task *task)
{
    set_state(core, task, TASK_QUEUED);
    queues_add(core, task);
}

static cc_status check_submit(struct scheduler_core *core, struct client *client,
                              const struct message_submit *submit)
{
    if (submit->function.size > CC_MAX_FUNCTION_NAME || submit->args.size > CC_MAX_ARGS_SIZE ||
        submit->inputs.count > CC_MAX_INPUTS || submit->output_sizes.count > CC_MAX_OUTPUTS) {
        return status_set(CC_ERROR_PROTOCOL, "a task exceeds the limits");
    }
    for (size_t i = 0; i < submit->inputs.count; i++) {
        struct object *input;
        TRY(objects_find(core, client, numbers_get(submit->inputs, i), &input));
        if (input->state == OBJECT_PENDING && input->producer == NULL) {
            return status_set(CC_ERROR_PROTOCOL, "a task reads an object that is still being put");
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
    task->depth = MAX(task->depth, producer != NULL ? producer->depth + 1 : 1);
    task->n_unplaced += producer != NULL && producer->state != TASK_SENT;
    if (input->state == OBJECT_FAILED && list_is_empty(&task->link)) {
        list_append(&core->doomed, &task->link);
    }
}

cc_status tasks_submit(struct scheduler_core *core, struct client *client,
                       const struct message_submit *submit)
{
    TRY(check_submit(core, client, submit));
    struct task header = {.id = submit->id,
                          .function = functions_intern(core, submit->function),
                          .n_inputs = (uint32_t)submit->inputs.count,
                          .n_outputs = (uint32_t)submit->output_sizes.count,
                          .n_workers = (uint32_t)submit->workers.count,
                          .args_size = (uint32_t)submit->args.size};
    struct task *task = recycler_take(&core->records, size_of(&header));
    if (!core_check(core, task != NULL)) {
        return CC_OK;
    }
    *task = header;
    list_init(&task->link);
    core->n_tasks[TASK_WAITING]++;
    bytes_copy(task_workers(task),
               (struct bytes){submit->workers.data, task->n_workers * sizeof(uint64_t)});
    bytes_copy(task_args(task), submit->args);
    for (size_t i = 0; i < task->n_outputs; i++) {
        struct object *output =
            object_create(core, client, task->id + i, numbers_get(submit->output_sizes, i));
        if (output == NULL) {
            return CC_OK;
        }
        output->producer = task;
        task_outputs(task)[i] = output;
    }
    for (size_t i = 0; i < task->n_inputs; i++) {
        link_input(core, task, &task->inputs[i],
                   id_map_get(&core->objects, numbers_get(submit->inputs, i)));
    }
    if (task->n_unplaced == 0 && list_is_empty(&task->link) && !core->is_out_of_memory) {
        enqueue(core, task);
    }
    return CC_OK;
}

static uint64_t output_bytes(const struct task *task)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < task->n_outputs; i++) {
        bytes += task_outputs(task)[i]->size;
    }
    return bytes;
}

static void send_run(struct scheduler_core *core, const struct task *task)
{
    size_t count = (size_t)task->n_inputs + task->n_outputs;
    if (!core_check(core, array_reserve(&core->scratch, &core->scratch_capacity, count) == CC_OK)) {
        return;
    }
    uint64_t *inputs = core->scratch;
    uint64_t *sizes = inputs + task->n_inputs;
    for (size_t i = 0; i < task->n_inputs; i++) {
        inputs[i] = task->inputs[i].object->id;
    }
    for (size_t i = 0; i < task->n_outputs; i++) {
        sizes[i] = task_outputs(task)[i]->size;
    }
    uintptr_t number_plus_one =
        (uintptr_t)id_map_get(&task->worker->functions, task->function->number);
    core_send(core, &task->worker->node,
              (struct message){MESSAGE_RUN, .run = {.id = task->id,
                                                    .function = number_plus_one - 1,
                                                    .args = {task_args(task), task->args_size},
                                                    .inputs = {inputs, task->n_inputs},
                                                    .output_sizes = {sizes, task->n_outputs}}});
}

/* Its place is now known, so its readers can follow it without waiting for it to exist. */
static void place_output(struct scheduler_core *core, struct object *output, struct worker *worker)
{
    object_add_replica(core, output, worker);
    movement_read(core, output);
    LIST_FOR_EACH (link, &output->readers) {
        struct task *reader = CONTAINER_OF(link, struct edge, link)->task;
        if (--reader->n_unplaced == 0) {
            enqueue(core, reader);
        }
    }
    object_tidy(core, output);
}

void task_send(struct scheduler_core *core, struct task *task, struct worker *worker)
{
    set_state(core, task, TASK_SENT);
    task->worker = worker;
    task->work = function_estimate(task->function, worker);
    task->finish_time = worker->ended_work + placement_start_delay(task, worker) + task->work;
    list_append(&worker->sent, &task->link);
    worker->n_sent++;
    worker->sent_work += task->work;
    worker->sent_bytes += output_bytes(task);

    for (size_t i = 0; i < task->n_inputs; i++) {
        movement_deliver(core, task->inputs[i].object, worker);
    }
    send_run(core, task);
    for (size_t i = 0; i < task->n_inputs; i++) {
        task->inputs[i].object->n_unsent_readers--;
        object_tidy(core, task->inputs[i].object);
    }
    for (size_t i = 0; i < task->n_outputs; i++) {
        place_output(core, task_outputs(task)[i], worker);
    }
}

void task_free(struct scheduler_core *core, struct task *task)
{
    recycler_give(&core->records, task, size_of(task));
}

static void leave_window(struct scheduler_core *core, const struct task *task)
{
    struct worker *worker = task->worker;
    worker->n_sent--;
    worker->sent_work -= task->work;
    worker->ended_work += task->work;
    worker->sent_bytes -= output_bytes(task);
    queues_review_worker(core, worker);
}

static void end(struct scheduler_core *core, struct task *task, cc_status status, struct blob *why)
{
    enum task_state state = task->state;
    set_state(core, task, TASK_ENDED);
    list_remove(&task->link);
    if (state == TASK_SENT) {
        leave_window(core, task);
    }
    for (size_t i = 0; i < task->n_outputs; i++) {
        struct object *output = task_outputs(task)[i];
        output->producer = NULL;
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
        edge->object->n_unsent_readers -= state != TASK_SENT;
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

cc_status tasks_report(struct scheduler_core *core, struct worker *worker,
                       const struct message *report)
{
    bool is_done = report->type == MESSAGE_DONE;
    uint64_t id = report->subject.id;
    const struct object *output = id_map_get(&core->objects, id);
    struct task *task = output != NULL ? output->producer : NULL;
    if (task == NULL || task->worker != worker || (!is_done && report->outcome.status == CC_OK)) {
        return status_set(CC_ERROR_PROTOCOL, "the report on task %" PRIu64 " makes no sense", id);
    }
    if (is_done) {
        function_observe(task->function, worker, report->done.duration);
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
        struct task *task = CONTAINER_OF(link, struct task, link);
        const struct edge *edge = task->inputs;
        while (edge->object->state != OBJECT_FAILED) {
            edge++;
        }
        task_fail(core, task, edge->object->status, edge->object->content);
    }
}
