/* The function that every simulated task runs. Like a CUDA form, it only enqueues work on its
 * stream. That work checks its inputs both when it begins and when it ends, and its outputs hold
 * garbage in between. */
#include "tests/simulator/sim_state.h"

#define TASK_FORMAT "task " ID_FORMAT " on %s"
#define TASK_PARTS(work) ID_PARTS((work)->task->outputs->id), (work)->worker->node.name

const char *const work_names[SIM_UNKNOWN + 1] = {"map",  "segment", "reduce", "blocking",
                                                 "once", "at_home", "values", "unknown"};

struct bytes work_licences(size_t count, char text[RESOURCES_TEXT_SIZE])
{
    text[0] = '\0';
    if (count != 0) {
        resources_add(text, bytes_of_text("licence"), (double)count);
    }
    return bytes_of_text(text);
}

static struct timeline *timeline_of(const struct work *work)
{
    return &work->worker->node.sim->timeline;
}

static void check_place(const struct work *work)
{
    const struct sim_task_options *options = &work->task->options;
    bool is_allowed = options->workers[0] == NULL;
    for (size_t i = 0; i < SIM_MAX_CHOSEN_WORKERS; i++) {
        is_allowed |= options->workers[i] == work->worker;
    }
    is_allowed &= options->device == 0 || options->device == work->worker->options.device;
    is_allowed &= options->actor == NULL || options->actor->task->worker == work->worker;
    EXPECT(timeline_of(work), is_allowed, TASK_FORMAT " may not run there", TASK_PARTS(work));
}

/* Only damage can take a host object's home from it. */
static void check_home(const struct work *work, const cc_object *input,
                       const struct sim_shape *shape)
{
    struct sim *sim = work->worker->node.sim;
    cc_device device = work->worker->options.device;
    bool is_at_home =
        work->task->options.function == SIM_AT_HOME || work->task->options.function == SIM_VALUES;
    bool is_on_host =
        input->size != 0 && sim_block_at(work->worker, input->data)->tier == TIER_HOST;
    bool must_be_on_host = is_at_home && shape->is_on_host && input->size != 0 &&
                           device == CC_DEVICE_CUDA && !sim->has_losses;
    EXPECT(timeline_of(work),
           input->device == (is_on_host ? CC_DEVICE_HOST : device) &&
               (is_on_host || !must_be_on_host) &&
               (is_at_home || (!is_on_host && (uintptr_t)input->data % POOL_ALIGNMENT == 0)),
           TASK_FORMAT " has an input in the wrong place", TASK_PARTS(work));
    sim->totals.n_inputs_read_on_host += is_on_host;
}

static void check_call(const struct work *work, const cc_call *call)
{
    const struct sim_task *task = work->task;
    EXPECT(timeline_of(work),
           call->n_inputs == task->n_inputs && call->n_outputs == task->options.n_outputs,
           TASK_FORMAT " has %zu inputs and %zu outputs", TASK_PARTS(work), call->n_inputs,
           call->n_outputs);
    EXPECT(timeline_of(work),
           task->options.gang != NULL || (task->n_calls <= task->options.retries &&
                                          !task->has_succeeded && !task->must_not_run),
           TASK_FORMAT " is called once too often", TASK_PARTS(work));
    for (size_t i = 0; i < call->n_inputs; i++) {
        const cc_object *input = call->inputs[i];
        if (work->has_value[i] && input->size + input->metadata_size == 0) {
            continue;
        }
        EXPECT(timeline_of(work), input->size == task->options.inputs[i]->shape.size,
               TASK_FORMAT " has an input of %zu bytes", TASK_PARTS(work), input->size);
        check_home(work, input, &task->options.inputs[i]->shape);
        oracle_check_metadata(task->options.inputs[i],
                              (struct bytes){input->metadata, input->metadata_size});
    }
}

static void destroy_actor(void *state)
{
    struct sim_task *maker = state;
    struct sim_worker *worker = maker->worker;
    EXPECT(&worker->node.sim->timeline,
           maker->is_actor_alive && (!maker->is_actor_busy || worker->node.has_ended),
           "the actor " ID_FORMAT " is destroyed twice, or in use", ID_PARTS(maker->outputs->id));
    maker->is_actor_alive = false;
    worker->n_actors--;
}

static cc_status act(const struct work *work, cc_call *call)
{
    struct sim_task *task = work->task;
    if (task->options.actor != NULL) {
        struct sim_task *maker = task->options.actor->task;
        const struct sim_task *last = maker->last_method;
        bool is_in_turn = last == NULL || last->outputs->client != task->outputs->client ||
                          last->outputs->id < task->outputs->id;
        EXPECT(timeline_of(work), call->actor == maker && maker->is_actor_alive && is_in_turn,
               TASK_FORMAT " is out of turn, or has not its actor", TASK_PARTS(work));
        maker->last_method = task;
    }
    if (task->options.makes_actor) {
        TRY(cc_set_actor(call, task, destroy_actor));
        task->is_actor_alive = true;
        work->worker->n_actors++;
    }
    return CC_OK;
}

static cc_status prepare_output(struct work *work, cc_call *call, size_t index)
{
    const struct sim_future *output = &work->task->outputs[index];
    const struct sim_shape *shape = &output->shape;
    work->outputs[index] = NULL;
    if (sim_values_leave_output(work, call, index)) {
        return CC_OK;
    }
    if (shape->viewed_input != 0) {
        TRY(cc_view(call, index, shape->viewed_input - 1, shape->offset, shape->size));
        work->worker->node.sim->totals.n_views_shared +=
            shape->size != 0 &&
            call->outputs[index]->data ==
                (char *)call->inputs[shape->viewed_input - 1]->data + shape->offset;
    } else if (shape->is_sized_later && shape->size != 0) {
        TRY((shape->is_on_host ? cc_allocate_on_host : cc_allocate)(call, index, shape->size));
    }
    bool is_inherited = index == 0 && work->task->options.consumes;
    if (output->shape.metadata_size != 0 || is_inherited) {
        char buffer[CC_MAX_METADATA_SIZE];
        struct bytes metadata = oracle_metadata(output, buffer);
        TRY(cc_set_metadata(call, index, metadata.data, metadata.size));
    }
    EXPECT(timeline_of(work),
           output->shape.size == 0 || call->outputs[index]->size == output->shape.size,
           TASK_FORMAT " has an output of %zu bytes", TASK_PARTS(work), call->outputs[index]->size);
    work->outputs[index] = call->outputs[index]->data;
    return CC_OK;
}

/* A task may run again only after a loss, and only if it is repeatable and has no actor. A worker
 * that has yet to hear of its dismissal may start the task after its successor has. */
static void note_rerun(const struct work *work)
{
    struct sim_task *task = work->task;
    const struct sim_task_options *options = &task->options;
    struct sim *sim = work->worker->node.sim;
    if (task->n_calls != 0 &&
        (task->has_succeeded || task->ended_at != 0 || task->worker->node.has_ended ||
         task->worker->node.is_dismissed || work->worker->node.is_dismissed) &&
        sim->has_losses && options->function != SIM_UNREPEATABLE && options->actor == NULL &&
        !options->makes_actor) {
        task->n_calls = 0;
        task->has_succeeded = false;
        sim->totals.n_reruns++;
    }
}

static cc_status prepare(struct work *work, cc_call *call)
{
    struct sim_task *task = work->task;
    if (task->options.gang != NULL) {
        sim_gangs_note_call(work, call);
    } else if (work->n_tries++ == 0 || work->worker->node.is_dismissed) {
        note_rerun(work);
    }
    check_place(work);
    for (size_t i = 0; task->options.function == SIM_VALUES && i < call->n_inputs; i++) {
        TRY(sim_values_read_input(work, call, i));
    }
    check_call(work, call);
    task->worker = work->worker;
    task->n_calls++;
    for (size_t i = 0; i < call->n_inputs; i++) {
        work->inputs[i] = call->inputs[i]->data;
    }
    if (task->options.scratch_size != 0) {
        TRY(cc_scratch(call, task->options.scratch_size, &work->scratch));
    }
    for (size_t i = 0; i < call->n_outputs; i++) {
        TRY(prepare_output(work, call, i));
    }
    TRY(sim_waits_for_tasks(&task->options) ? sim_nesting_run(work, call) : CC_OK);
    TRY(act(work, call));
    bool is_member = task->options.gang != NULL;
    if (task->n_calls <= task->options.n_failures ||
        (is_member && task->options.n_failures > task->options.retries)) {
        return cc_fail(call, "it was told to");
    }
    return is_member ? sim_gangs_meet(work, call) : CC_OK;
}

bool work_may_request(const struct job *job)
{
    const struct sim_task *task;
    memcpy(&task, job->args.data, sizeof task);
    bool may_request = task->options.scratch_size != 0 || job->member != NULL ||
                       sim_waits_for_tasks(&task->options);
    for (size_t i = 0; i < task->options.n_outputs; i++) {
        may_request |= task->outputs[i].shape.is_sized_later;
    }
    for (size_t i = 0; i < task->n_inputs; i++) {
        may_request |= task->options.inputs[i]->shape.viewed_input != 0;
    }
    return may_request;
}

/* A job that may have changed something cannot be aborted and run again with more memory. */
bool work_can_abort(const struct job *job)
{
    const struct sim_task *task;
    memcpy(&task, job->args.data, sizeof task);
    return job->extras->flags == 0 && job->member == NULL && !job->has_taken_input &&
           task->options.function != SIM_UNREPEATABLE;
}

void work_note_abort(const struct job *job)
{
    struct sim_task *task;
    memcpy(&task, job->args.data, sizeof task);
    task->n_calls = 0;
}

cc_status work_enqueue(cc_call *call)
{
    struct work *work = call->stream;
    memcpy(&work->task, call->args, sizeof work->task);
    timeline_trace(timeline_of(work), TASK_FORMAT " is called", TASK_PARTS(work));
    cc_status status = prepare(work, call);
    work->task->has_succeeded = status == CC_OK;
    if (status != CC_OK) {
        work->task = NULL;
    }
    return status;
}

/* An input that the task consumes is in its first output, and so can be read only at the start. */
static void read_inputs(const struct work *work, bool is_start)
{
    const struct sim_task_options *options = &work->task->options;
    for (size_t i = options->consumes && !is_start; i < work->task->n_inputs; i++) {
        const void *data = i == 0 && options->consumes ? work->outputs[0] : work->inputs[i];
        if (work->has_value[i] && work->inputs[i] == NULL) {
            continue;
        }
        oracle_check_value(options->inputs[i], (struct bytes){data, options->inputs[i]->shape.size},
                           work->worker->node.name);
    }
}

static bool may_have_seceded_for_good(const struct sim_task_options *options)
{
    bool may = false;
    for (size_t rank = 0; options->gang != NULL && rank < options->gang->size; rank++) {
        may |= sim_waits_for_tasks(&options->gang->members[rank]->options);
    }
    return may;
}

static void hold(const struct work *work, bool is_held)
{
    const struct sim_task_options *options = &work->task->options;
    struct sim_worker *worker = work->worker;
    size_t n_licences = may_have_seceded_for_good(options) ? 0 : options->n_licences;
    worker->n_licences_held += is_held ? n_licences : -n_licences;
    EXPECT(timeline_of(work), worker->n_licences_held <= worker->options.n_licences,
           TASK_FORMAT " runs without its resources", TASK_PARTS(work));
    if (options->actor != NULL) {
        struct sim_task *maker = options->actor->task;
        EXPECT(timeline_of(work), maker->is_actor_alive && maker->is_actor_busy != is_held,
               TASK_FORMAT " has not its actor to itself", TASK_PARTS(work));
        maker->is_actor_busy = is_held;
    }
}

static size_t bytes_to_write(const struct work *work, size_t index)
{
    const struct sim_shape *shape = &work->task->outputs[index].shape;
    return shape->viewed_input == 0 && work->outputs[index] != NULL ? shape->size : 0;
}

int64_t work_begin(const struct work *work)
{
    struct sim_task *task = work->task;
    for (size_t i = 0; i < work->n_copies; i++) {
        bytes_copy(work->copies[i].target, work->copies[i].source);
    }
    if (task == NULL) {
        return 0;
    }
    task->started_at = timeline_of(work)->now;
    hold(work, true);
    read_inputs(work, true);
    oracle_poison(work->scratch, task->options.scratch_size);
    for (size_t i = 0; i < task->options.n_outputs; i++) {
        oracle_poison(work->outputs[i], bytes_to_write(work, i));
    }
    if (task->options.crash != SIM_NO_CRASH) {
        sim_worker_crash(work->worker, task->options.crash);
        return 1000 * SECOND;
    }
    return task->options.duration;
}

void work_end(const struct work *work)
{
    struct sim_task *task = work->task;
    if (task == NULL) {
        return;
    }
    task->ended_at = timeline_of(work)->now;
    timeline_trace(timeline_of(work), TASK_FORMAT " is done", TASK_PARTS(work));
    hold(work, false);
    read_inputs(work, false);
    for (size_t i = 0; i < task->n_inputs; i++) {
        if (work->is_taken[i] && work->inputs[i] != NULL) {
            oracle_poison((void *)work->inputs[i], task->options.inputs[i]->shape.size);
        }
    }
    for (size_t i = 0; i < task->options.n_outputs; i++) {
        oracle_fill(work->outputs[i], bytes_to_write(work, i), task->outputs[i].value_id);
    }
    oracle_poison(work->scratch, task->options.scratch_size);
}
