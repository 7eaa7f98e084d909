/* Runs one launch of a segment. It compares the task's objects and arguments with those of the
 * launch before, and then goes through the steps in order: it launches the graph of those that have
 * one, captures those that can have one, and calls the rest. Calling is always right, so it is the
 * answer to every doubt. */
#include "worker/replay/replay.h"

#include "common/base/log.h"
#include "common/protocol/recording_image.h"
#include "worker/replay/runs.h"
#include "worker/replay/steps.h"

/* This is for a failure whose cause is in the thread's message. */
static cc_status forward(cc_call *call, cc_status status)
{
    if (status != CC_OK) {
        cc_fail(call, "%s", cc_last_error());
    }
    return status;
}

static cc_status check_objects(const struct segment *segment, cc_call *call)
{
    if (call->n_inputs != segment->n_inputs || call->n_outputs < segment->n_outputs) {
        return cc_fail(call, "only cc_launch() submits this function");
    }
    for (size_t i = 0; i < segment->n_outputs; i++) {
        if (call->outputs[i]->size != segment->outputs[i]->size) {
            return cc_fail(call, "only cc_launch() submits this function");
        }
    }
    for (size_t i = 0; i < segment->n_inputs; i++) {
        size_t size = segment->values[i].size;
        if (size != call->inputs[i]->size && size != SIZE_UNKNOWN) {
            return cc_fail(call, "an input has %zu bytes, but was recorded with %zu",
                           call->inputs[i]->size, size);
        }
    }
    return CC_OK;
}

static void set_args(struct segment *segment, struct step *step, const void *args)
{
    if (memcmp(step->args, args, step->job.args.size) != 0) {
        memcpy(step->args, args, step->job.args.size);
        if (segment->n_launches > 1) {
            runs_exclude_step(segment, step);
        }
    }
}

static cc_status bind_args(struct segment *segment, cc_call *call)
{
    size_t offset = 0;
    bool may_differ = segment->has_replaced_args || call->args_size != 0;
    for (size_t position = 0; may_differ && position < segment->n_steps; position++) {
        struct step *step = &segment->steps[position];
        const struct replaced_args own = {position, step->job.args.size};
        const char *next = (const char *)call->args + offset;
        bool is_replaced = call->args_size - offset >= replaced_args_size(own.size) &&
                           memcmp(next, &own, sizeof own) == 0;
        set_args(segment, step, is_replaced ? next + sizeof own : step->recorded_args);
        offset += is_replaced ? replaced_args_size(own.size) : 0;
    }
    segment->has_replaced_args = call->args_size != 0;
    return offset == call->args_size ? CC_OK
                                     : cc_fail(call, "only cc_launch() submits this function");
}

static cc_status bind_arena(struct launch *launch)
{
    struct segment *segment = launch->segment;
    void *arena;
    TRY(cc_scratch(launch->call, segment->values_size + segment->scratch_size, &arena));
    launch->scratch = arena != NULL ? (char *)arena + segment->values_size : NULL;
    launch->scratch_size = segment->scratch_size;
    if (arena == segment->arena) {
        return CC_OK;
    }
    segment->arena = arena;
    runs_note_new_arena(segment);
    for (size_t i = 0; i < segment->n_values; i++) {
        struct value *value = &segment->values[i];
        if (!value->is_outer && value->offset != NO_OFFSET) {
            value->object.view.data = segment->arena + value->offset;
        }
    }
    return CC_OK;
}

static void bind_address(struct segment *segment, struct value *value, void *data)
{
    if (value->has_been_bound && data != value->outer_data) {
        runs_demote_value(segment, value,
                          value->offset != NO_OFFSET ? VALUE_COPIED : VALUE_VARYING);
    }
    value->has_been_bound = true;
    value->outer_data = data;
    value->object.view.data = value->mode == VALUE_COPIED ? segment->arena + value->offset : data;
}

static cc_status bind_input(struct launch *launch, struct value *value, const cc_object *input)
{
    cc_object *view = &value->object.view;
    struct bytes metadata = {input->metadata, input->metadata_size};
    if (input->size != view->size || !bytes_equal(metadata, blob_bytes(value->object.metadata))) {
        if (value->has_been_bound) {
            runs_demote_value(launch->segment, value, VALUE_VARYING);
        }
        TRY(forward(launch->call, job_object_set_metadata(&value->object, metadata)));
        view->size = input->size;
    }
    bind_address(launch->segment, value, input->data);
    return view->data != input->data ? cc_copy(launch->call, view->data, input->data, input->size)
                                     : CC_OK;
}

static cc_status bind(struct launch *launch)
{
    struct segment *segment = launch->segment;
    cc_call *call = launch->call;
    TRY(check_objects(segment, call));
    TRY(bind_args(segment, call));
    TRY(bind_arena(launch));
    for (size_t i = 0; i < segment->n_inputs; i++) {
        TRY(bind_input(launch, &segment->values[i], call->inputs[i]));
    }
    for (size_t i = 0; i < segment->n_outputs; i++) {
        bind_address(segment, segment->outputs[i], call->outputs[i]->data);
    }
    return CC_OK;
}

/* Returns the position of the step that has spoilt the capture, or else `end`. */
static size_t capture_steps(struct launch *launch, size_t first, size_t end)
{
    struct segment *segment = launch->segment;
    size_t position = first;
    launch->is_capture_spoilt = false;
    while (position < end && steps_call(launch, &segment->steps[position]) == CC_OK &&
           !launch->is_capture_spoilt && graph_check_capture(launch->capture) == CC_OK &&
           segment->n_launches >= segment->first_capture) {
        position++;
    }
    return position;
}

/* None of the work has run when this returns, whether or not the steps have a graph. */
static void try_to_capture(struct launch *launch, size_t first, size_t end)
{
    struct segment *segment = launch->segment;
    struct device_stream *stream;
    if (graph_begin_capture(&stream) != CC_OK) {
        runs_put_off(segment, 0);
        return;
    }
    launch->capture = stream;
    size_t stop = capture_steps(launch, first, end);
    launch->capture = NULL;
    struct graph *graph = NULL;
    cc_status status = graph_end_capture(stream, stop == end ? &graph : NULL);
    if (stop != end) {
        struct step *step = &segment->steps[stop];
        log_info("step %zu of %s, '%s', cannot be captured", (size_t)step->number, segment->name,
                 step->name);
        runs_exclude_step(segment, step);
    } else if (status != CC_OK || runs_add(segment, graph, first, end) != CC_OK) {
        log_info("%zu steps of %s have no graph: %s", end - first, segment->name, cc_last_error());
        for (size_t position = first; position < end; position++) {
            runs_exclude_step(segment, &segment->steps[position]);
        }
    }
}

static cc_status run_steps(struct launch *launch)
{
    struct segment *segment = launch->segment;
    for (size_t position = 0; position < segment->n_steps;) {
        struct step *step = &segment->steps[position];
        size_t end = runs_find_end(segment, position);
        if (end != position) {
            try_to_capture(launch, position, end);
        }
        if (step->run != NULL) {
            TRY(forward(launch->call, graph_launch(step->run->graph, launch->call->stream)));
            position = step->run->end;
        } else {
            TRY(steps_call(launch, step));
            position++;
        }
    }
    return CC_OK;
}

static cc_status deliver_outputs(const struct segment *segment, cc_call *call)
{
    for (size_t i = 0; i < segment->n_outputs; i++) {
        const cc_object *made = &segment->outputs[i]->object.view;
        void *data = call->outputs[i]->data;
        TRY(made->data != data ? cc_copy(call, data, made->data, made->size) : CC_OK);
        TRY(cc_set_metadata(call, i, made->metadata, made->metadata_size));
    }
    return CC_OK;
}

/* A function's first call may load code or allocate, which a capture forbids. So all the steps are
 * called once before any is captured. */
cc_status replay_segment(cc_call *call)
{
    struct segment *segment = call->state;
    struct launch launch = {segment, call};
    segment->n_launches++;
    if (!segment->is_warm) {
        runs_put_off(segment, 0);
    }
    TRY(bind(&launch));
    TRY(run_steps(&launch));
    segment->is_warm = true;
    return deliver_outputs(segment, call);
}
