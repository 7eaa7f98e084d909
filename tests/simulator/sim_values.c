/* The live values of the function SIM_VALUES, and the spare threads that run their callbacks. A
 * value has no bytes of its own, but knows its object, and counts its readers so that an early end
 * fails the test. */
#include "tests/simulator/sim_state.h"

struct sim_value {
    struct sim_worker *worker;
    const struct sim_future *future;
    size_t n_readers;
    bool is_destroyed;
    struct event job_end;
    struct live_value *record; /* while it has a job */
};

/* The simulator plays the callbacks itself, so only this address matters. */
const cc_value_type sim_value_type;

static struct timeline *timeline_of(const struct sim_worker *worker)
{
    return &worker->node.sim->timeline;
}

static cc_value create(struct sim_worker *worker, const struct sim_future *future)
{
    struct sim_value *value = timeline_allocate(timeline_of(worker), sizeof *value);
    *value = (struct sim_value){.worker = worker, .future = future};
    worker->n_values++;
    size_t estimate = random_below(timeline_of(worker), 2 * future->shape.size + 1);
    size_t on_device = random_chance(timeline_of(worker), 25) ? estimate / 2 : 0;
    return (cc_value){CC_VALUE_INIT, value, estimate - on_device, on_device};
}

static void destroy(struct sim_value *value)
{
    struct sim_worker *worker = value->worker;
    EXPECT(timeline_of(worker),
           !value->is_destroyed && (value->n_readers == 0 || worker->node.has_ended),
           "%s destroys the value of " ID_FORMAT " twice, or in use", worker->node.name,
           ID_PARTS(value->future->id));
    value->is_destroyed = true;
    worker->n_values--;
}

cc_status sim_values_read_input(struct work *work, cc_call *call, size_t index)
{
    struct sim_worker *worker = work->worker;
    struct timeline *timeline = timeline_of(worker);
    const struct sim_future *future = work->task->options.inputs[index];
    struct sim_value *value = cc_input_value(call, index);
    EXPECT(timeline,
           value == NULL || (value->future->value_id == future->value_id &&
                             value->worker == worker && !value->is_destroyed),
           "%s shows a wrong value for " ID_FORMAT, worker->node.name, ID_PARTS(future->id));
    work->has_value[index] = value != NULL;
    worker->node.sim->totals.n_values_read += value != NULL;
    if (random_chance(timeline, 70) && cc_take_input(call, index)) {
        worker->node.sim->totals.n_inputs_taken++;
        work->is_taken[index] = true;
        if (value != NULL) {
            destroy(value);
        }
    } else if (value != NULL && work->values[index] == NULL) {
        work->values[index] = value;
        value->n_readers++;
    } else if (!(index == 0 && work->task->options.consumes) && random_chance(timeline, 40)) {
        cc_value cache = create(worker, future);
        return cc_attach_value(call, index, &cache);
    }
    return CC_OK;
}

void sim_values_end_reading(struct work *work)
{
    for (size_t i = 0; i < SIM_MAX_INPUTS; i++) {
        if (work->values[i] != NULL) {
            work->values[i]->n_readers--;
        }
    }
}

bool sim_values_leave_output(struct work *work, cc_call *call, size_t index)
{
    const struct sim_future *output = &work->task->outputs[index];
    if (!output->shape.is_live ||
        (!output->shape.is_immovable && cc_output_is_wanted(call, index) &&
         random_chance(timeline_of(work->worker), 50))) {
        return false;
    }
    cc_value value = create(work->worker, output);
    EXPECT_OK(timeline_of(work->worker), cc_set_value(call, index, &value));
    return true;
}

static void serialize(const struct sim_value *value, struct value_outcome *outcome,
                      char metadata[CC_MAX_METADATA_SIZE])
{
    const struct sim_future *future = value->future;
    EXPECT(timeline_of(value->worker), !value->is_destroyed && future->shape.is_live,
           "%s serializes a cache, or a value that has gone", value->worker->node.name);
    if (future->shape.is_immovable) {
        outcome->status = CC_ERROR_TASK;
        outcome->why = blob_create(bytes_of_text("it was told not to"));
        return;
    }
    outcome->size = future->shape.size;
    outcome->metadata = oracle_metadata(future, metadata);
    if (outcome->size != 0) {
        outcome->block = sim_memory_make_loose(value->worker, outcome->size);
        oracle_fill(outcome->block->data, outcome->size, future->value_id);
    }
}

static void end_job(struct event *event)
{
    struct sim_value *value = CONTAINER_OF(event, struct sim_value, job_end);
    struct sim_worker *worker = value->worker;
    if (worker->node.has_ended) {
        return;
    }
    struct value_outcome outcome = {CC_OK};
    char metadata[CC_MAX_METADATA_SIZE];
    bool is_serializing = value->record->job == VALUE_JOB_SERIALIZE;
    timeline_trace(timeline_of(worker), "%s %s the value of " ID_FORMAT, worker->node.name,
                   is_serializing ? "serializes" : "destroys", ID_PARTS(value->future->id));
    if (is_serializing) {
        serialize(value, &outcome, metadata);
    } else {
        destroy(value);
    }
    sim_worker_check(worker, worker_core_end_value_job(worker->core, value->record, &outcome));
    blob_release(outcome.why);
    sim_node_wake(&worker->node);
}

cc_status sim_values_start_job(void *node, struct live_value *record)
{
    struct sim *sim = ((struct sim_node *)node)->sim;
    struct sim_value *value = record->value.data;
    value->record = record;
    int64_t span = sim_pause(sim) * (random_chance(&sim->timeline, 20) ? 200 : 5);
    timeline_schedule(&sim->timeline, &value->job_end, span, end_job);
    return CC_OK;
}

void sim_values_destroy_now(void *node, struct live_value *record)
{
    (void)node;
    destroy(record->value.data);
}
