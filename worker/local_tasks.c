/* A task's way through a worker. Tasks whose inputs are available launch in the order they came,
 * and only a little ahead of the device: what has not been launched holds no memory. */
#include "worker_state.h"

#include "clock.h"

#include <stdalign.h>

enum { MIN_JOBS_IN_FLIGHT = 2 };
#define LAUNCH_AHEAD MILLISECOND
#define SHORTEST_ESTIMATE INT64_C(100)

static size_t args_offset(size_t n_inputs, size_t n_outputs)
{
    return align_up(sizeof(struct local_task) + n_inputs * sizeof(struct use) +
                        (n_inputs + n_outputs) * sizeof(cc_object *),
                    alignof(max_align_t));
}

static struct item *input_of(const struct local_task *task, size_t index)
{
    return CONTAINER_OF(job_object(&task->job, index), struct item, object);
}

static struct item *output_of(const struct local_task *task, size_t index)
{
    return input_of(task, task->job.n_inputs + index);
}

static void destroy(struct worker_core *core, struct local_task *task)
{
    const struct job *job = &task->job;
    list_remove(&task->link);
    blob_release(job->why);
    core->n_tasks--;
    recycler_give(&core->records, task,
                  args_offset(job->n_inputs, job->n_outputs) + job->args.size);
}

/* A task with a failed input is ready too: to fail. */
static void make_ready(struct worker_core *core, struct local_task *task)
{
    task->n_missing = 0;
    heap_push(&core->ready, task->arrival, task);
}

static bool is_runnable(struct worker_core *core, const struct message_run *run)
{
    bool is_valid = run->function < core->n_functions;
    for (size_t i = 0; is_valid && i < run->inputs.count; i++) {
        is_valid = id_map_get(&core->items, numbers_get(run->inputs, i)) != NULL;
    }
    if (!is_valid) {
        return keep_going(core, status_set(CC_ERROR_PROTOCOL, "a task needs what is not here"));
    }
    for (size_t i = 0; is_valid && i < run->output_sizes.count; i++) {
        is_valid = store_expect(core, run->id + i, numbers_get(run->output_sizes, i)) != NULL;
    }
    return is_valid && keep_going(core, heap_reserve(&core->ready, core->n_tasks + 1));
}

void local_tasks_add(struct worker_core *core, const struct message_run *run)
{
    size_t n_inputs = run->inputs.count;
    size_t n_outputs = run->output_sizes.count;
    size_t offset = args_offset(n_inputs, n_outputs);
    struct local_task *task =
        is_runnable(core, run) ? take_record(core, offset + run->args.size) : NULL;
    if (task == NULL) {
        return;
    }
    *task = (struct local_task){
        .job = {.form = core->functions[run->function].form,
                .args = {(char *)task + offset, run->args.size},
                .objects = (cc_object **)(void *)(task->uses + n_inputs),
                .n_inputs = (uint32_t)n_inputs,
                .n_outputs = (uint32_t)n_outputs},
        .id = run->id,
        .arrival = core->n_arrivals++,
        .function = (uint32_t)run->function,
    };
    bytes_copy((char *)task + offset, run->args);
    list_append(&core->unlaunched, &task->link);
    core->n_tasks++;

    bool is_doomed = false;
    for (size_t i = 0; i < n_inputs; i++) {
        struct item *input = id_map_get(&core->items, numbers_get(run->inputs, i));
        task->job.objects[i] = &input->object.view;
        task->uses[i].task = task;
        list_append(&input->readers, &task->uses[i].link);
        task->n_missing += input->state < ITEM_LAUNCHED;
        is_doomed |= input->state == ITEM_FAILED;
    }
    for (size_t i = 0; i < n_outputs; i++) {
        struct item *output = id_map_get(&core->items, run->id + i);
        task->job.objects[n_inputs + i] = &output->object.view;
    }
    if (task->n_missing == 0 || is_doomed) {
        make_ready(core, task);
    }
}

/* The item has become available, or has failed. */
void local_tasks_wake_readers(struct worker_core *core, struct item *item)
{
    LIST_FOR_EACH (link, &item->readers) {
        struct local_task *task = CONTAINER_OF(link, struct use, link)->task;
        if (task->n_missing != 0 && (item->state == ITEM_FAILED || --task->n_missing == 0)) {
            make_ready(core, task);
        }
    }
}

static const struct item *find_failed_input(const struct local_task *task)
{
    for (size_t i = 0; i < task->job.n_inputs; i++) {
        if (input_of(task, i)->state == ITEM_FAILED) {
            return input_of(task, i);
        }
    }
    return NULL;
}

static void stop_reading(struct worker_core *core, struct local_task *task)
{
    for (size_t i = 0; i < task->job.n_inputs; i++) {
        list_remove(&task->uses[i].link);
        store_tidy(core, input_of(task, i));
    }
}

static void destroy_unlaunched(struct worker_core *core, struct local_task *task)
{
    stop_reading(core, task);
    destroy(core, task);
}

static void destroy_launched(struct worker_core *core, struct local_task *task)
{
    for (size_t i = 0; i < (size_t)task->job.n_inputs + task->job.n_outputs; i++) {
        struct item *item = input_of(task, i);
        item->n_jobs--;
        store_tidy(core, item);
    }
    destroy(core, task);
}

static void report(struct worker_core *core, const struct local_task *task, cc_status status,
                   struct blob *why)
{
    tell_scheduler(
        core, status == CC_OK
                  ? (struct message){MESSAGE_DONE, .done = {task->id, (uint64_t)task->job.duration}}
                  : message_outcome(MESSAGE_FAILED, task->id, status, blob_bytes(why)));
    for (size_t i = 0; i < task->job.n_outputs; i++) {
        store_settle(core, output_of(task, i), status, why);
    }
}

/* Says which task failed, and where, before this thread's message. */
static struct blob *explain(const struct worker_core *core, const struct local_task *task)
{
    status_prepend("'%s' failed on worker %s", core->functions[task->function].name, core->name);
    return blob_create(bytes_of_text(cc_last_error()));
}

static void fail_unlaunched(struct worker_core *core, struct local_task *task, cc_status status,
                            struct blob *why)
{
    report(core, task, status, why);
    destroy_unlaunched(core, task);
}

/* Takes memory for all outputs or for none. A spare block cannot be handed back, so only the last
 * output may take one. */
static cc_status reserve(struct worker_core *core, struct local_task *task)
{
    size_t n_outputs = task->job.n_outputs;
    for (size_t i = 0; i < n_outputs; i++) {
        struct item *output = output_of(task, i);
        bool has_spare = i + 1 == n_outputs && store_take_spare(core, output);
        cc_status status = has_spare ? CC_OK : store_allocate(core, output);
        if (status != CC_OK) {
            while (i-- > 0) {
                store_free_block(core, output_of(task, i));
            }
            return status;
        }
    }
    return CC_OK;
}

static void launch(struct worker_core *core, struct local_task *task)
{
    struct job *job = &task->job;
    int64_t estimate = core->functions[task->function].estimate;
    job->estimate = estimate != 0 ? estimate : LAUNCH_AHEAD;
    list_remove(&task->link);
    list_append(&core->launched, &task->link);
    core->n_launched++;
    core->launched_work += job->estimate;
    for (size_t i = 0; i < (size_t)job->n_inputs + job->n_outputs; i++) {
        input_of(task, i)->n_jobs++;
    }
    stop_reading(core, task);
    for (size_t i = 0; i < job->n_outputs; i++) {
        struct item *output = output_of(task, i);
        output->state = ITEM_LAUNCHED;
        job->is_awaited |= output->is_value_wanted || !list_is_empty(&output->wants);
        local_tasks_wake_readers(core, output);
        store_tidy(core, output);
    }
    core->actions->launch(core->context, job);
}

static bool may_launch(const struct worker_core *core)
{
    return !core->is_memory_short &&
           (core->n_launched < MIN_JOBS_IN_FLIGHT ||
            (core->n_launched < MAX_JOBS_IN_FLIGHT && core->launched_work < LAUNCH_AHEAD));
}

void local_tasks_launch(struct worker_core *core)
{
    for (struct local_task *task; (task = heap_peek(&core->ready)) != NULL;) {
        const struct item *failed = find_failed_input(task);
        if (failed != NULL) {
            heap_pop(&core->ready);
            fail_unlaunched(core, task, failed->status, failed->why);
            continue;
        }
        if (!may_launch(core)) {
            return;
        }
        cc_status status = reserve(core, task);
        if (status == CC_ERROR_MEMORY && store_wait_for_memory(core)) {
            return;
        }
        heap_pop(&core->ready);
        if (status == CC_OK) {
            launch(core, task);
        } else {
            struct blob *why = explain(core, task);
            fail_unlaunched(core, task, status, why);
            blob_release(why);
        }
    }
}

static void observe(struct known_function *function, int64_t duration)
{
    duration = MAX(duration, SHORTEST_ESTIMATE);
    function->estimate = function->estimate == 0 ? duration : (function->estimate + duration) / 2;
}

void local_tasks_end_job(struct worker_core *core, struct job *job)
{
    struct local_task *task = CONTAINER_OF(job, struct local_task, job);
    core->n_launched--;
    core->launched_work -= job->estimate;
    core->is_memory_short = false;

    const struct item *failed = find_failed_input(task);
    if (failed != NULL) {
        report(core, task, failed->status, failed->why);
    } else if (job->status != CC_OK) {
        status_format("%s", blob_text(job->why));
        struct blob *why = explain(core, task);
        report(core, task, job->status, why);
        blob_release(why);
    } else {
        observe(&core->functions[task->function], job->duration);
        report(core, task, CC_OK, NULL);
    }
    destroy_launched(core, task);
}

void local_tasks_clear(struct worker_core *core)
{
    LIST_FOR_EACH (link, &core->unlaunched) {
        destroy_unlaunched(core, CONTAINER_OF(link, struct local_task, link));
    }
    LIST_FOR_EACH (link, &core->launched) {
        destroy_launched(core, CONTAINER_OF(link, struct local_task, link));
    }
    heap_clear(&core->ready);
}
