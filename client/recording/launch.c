/* Implements cc_launch(), which submits a task for each segment. It changes nothing in the
 * recording. */
#include "client/api/submit.h"
#include "client/recording/model.h"
#include "client/state/future_table.h"
#include "client/state/watcher.h"
#include "client/state/worker_table.h"
#include "common/base/sized.h"
#include "common/protocol/recording_image.h"

#include <stdlib.h>

#define refuse(...) status_set(CC_ERROR_ARGUMENT, __VA_ARGS__)

struct replacement {
    const struct step *step;
    const void *args;
};

struct launch {
    const cc_recording *recording;
    cc_launch_options options;
    cc_future *slots;
    struct replacement *replacements; /* They are sorted by segment, and then by position. */
    size_t n_replaced;                /* So many belong to segments that have been submitted. */
};

static cc_status check_input(const cc_recording *recording, size_t index, cc_future future)
{
    struct record *record;
    TRY(future_table_find(recording->client, future, RECORD_OBJECT, &record));
    size_t size = recording->values[recording->inputs.items[index]].size;
    return size == record->size || size == CC_SIZE_LATER || record->size == SIZE_UNKNOWN
               ? CC_OK
               : refuse("it has %zu bytes, but was recorded with %zu", (size_t)record->size, size);
}

static cc_status read_inputs(struct launch *launch)
{
    const cc_recording *recording = launch->recording;
    const cc_launch_options *options = &launch->options;
    if (options->n_inputs != recording->inputs.count) {
        return refuse("the recording takes %zu inputs, not %zu", recording->inputs.count,
                      options->n_inputs);
    }
    cc_status status = CC_OK;
    client_lock(recording->client);
    for (size_t i = 0; status == CC_OK && i < options->n_inputs; i++) {
        launch->slots[i] = options->inputs[i];
        status = check_input(recording, i, options->inputs[i]);
        if (status != CC_OK) {
            status_prepend("input %zu of the launch", i);
        }
    }
    return client_unlock(recording->client, status);
}

static int compare_replacements(const void *first, const void *second)
{
    const struct step *a = ((const struct replacement *)first)->step;
    const struct step *b = ((const struct replacement *)second)->step;
    return a->segment != b->segment ? (a->segment > b->segment) - (a->segment < b->segment)
                                    : (a > b) - (a < b);
}

static cc_status read_replacements(struct launch *launch)
{
    const cc_recording *recording = launch->recording;
    size_t count = launch->options.n_args;
    for (size_t i = 0; i < count; i++) {
        const cc_step_args *given = &launch->options.args[i];
        const struct recorded_value *value = recording_find_output(recording, given->step);
        if (value == NULL) {
            return refuse("'args[%zu]' names no step of this recording", i);
        }
        const struct step *step = &recording->steps[value->producer];
        if (given->args_size != step->task.args_size) {
            return refuse("'args[%zu]' has %zu bytes, but step %zu was recorded with %zu", i,
                          given->args_size, value->producer, step->task.args_size);
        }
        if (given->args == NULL && given->args_size != 0) {
            return refuse("'args[%zu]' is NULL, but has %zu bytes", i, given->args_size);
        }
        launch->replacements[i] = (struct replacement){step, given->args};
    }
    qsort(launch->replacements, count, sizeof *launch->replacements, compare_replacements);
    for (size_t i = 1; i < count; i++) {
        if (launch->replacements[i].step == launch->replacements[i - 1].step) {
            return refuse("'args' names step %td twice",
                          launch->replacements[i].step - recording->steps);
        }
    }
    return CC_OK;
}

/* Returns the next replacement if it belongs to this segment, and else NULL. */
static const struct replacement *take_replacement(struct launch *launch, size_t segment)
{
    const struct replacement *next = &launch->replacements[launch->n_replaced];
    bool is_taken = launch->n_replaced < launch->options.n_args && next->step->segment == segment;
    launch->n_replaced += is_taken;
    return is_taken ? next : NULL;
}

static void find_futures(const struct launch *launch, const uint64_t *values, size_t count,
                         cc_future *futures)
{
    for (size_t i = 0; i < count; i++) {
        const struct recorded_value *value = &launch->recording->values[values[i]];
        futures[i] = value->constant != 0 ? value->constant : launch->slots[value->slot];
    }
}

/* Returns how many of the task's workers are in the cluster, and stores those. */
static size_t find_present_workers(cc_client *client, const cc_task *task, cc_worker_id *present)
{
    size_t count = 0;
    client_lock(client);
    for (size_t i = 0; i < task->n_workers; i++) {
        present[count] = task->workers[i];
        count += worker_table_find(client, task->workers[i]) != NULL;
    }
    client_unlock(client, CC_OK);
    return count;
}

/* Only the first task waits for credit, so a launch that times out has no effect. */
static cc_status try_submit(const struct launch *launch, size_t segment, const cc_task *task)
{
    const cc_recording *recording = launch->recording;
    cc_future *outputs = &launch->slots[recording->segments[segment].first_slot];
    return segment == 0 ? cc_submit(recording->client, task, outputs)
                        : submit_past_credit(recording->client, task, outputs);
}

/* A task may not name a worker that has left, but a recording outlasts its workers. */
static cc_status submit(const struct launch *launch, size_t segment, cc_task task)
{
    cc_status status = try_submit(launch, segment, &task);
    cc_worker_id *present =
        status == CC_ERROR_LOST ? calloc(task.n_workers + 1, sizeof *present) : NULL;
    while (status == CC_ERROR_LOST && present != NULL) {
        size_t count = find_present_workers(launch->recording->client, &task, present);
        if (count == task.n_workers || (count == 0 && (task.flags & CC_TASK_PREFER_WORKERS) == 0)) {
            break;
        }
        task.workers = present;
        task.n_workers = count;
        status = try_submit(launch, segment, &task);
    }
    free(present);
    return status;
}

static cc_status submit_step(struct launch *launch, const struct step *step, cc_future *inputs)
{
    const cc_recording *recording = launch->recording;
    const struct replacement *replacement = take_replacement(launch, step->segment);
    cc_task task = step->task;
    find_futures(launch, task.inputs, task.n_inputs, inputs);
    task.inputs = inputs;
    task.args = replacement != NULL ? replacement->args : task.args;
    TRY(submit(launch, step->segment, task));
    if ((task.flags & CC_TASK_CONSUME) != 0) {
        launch->slots[recording->values[step->task.inputs[0]].slot] = 0;
    }
    return CC_OK;
}

/* `args` has room for the arguments of all the segment's steps. */
static cc_status submit_steps(struct launch *launch, const struct step *first, cc_future *inputs,
                              char *args)
{
    const cc_recording *recording = launch->recording;
    const struct segment *segment = &recording->segments[first->segment];
    size_t args_size = 0;
    for (const struct replacement *next; (next = take_replacement(launch, first->segment));) {
        const struct replaced_args head = {next->step->position, next->step->task.args_size};
        memset(args + args_size, 0, replaced_args_size(head.size));
        bytes_copy(mempcpy(args + args_size, &head, sizeof head),
                   (struct bytes){next->args, head.size});
        args_size += replaced_args_size(head.size);
    }
    find_futures(launch, segment->inputs.items, segment->inputs.count, inputs);
    struct recording_name name = recording_segment_name(recording, first->segment);
    const cc_task *limits = &first->task;
    const cc_task task = {CC_TASK_INIT,
                          .function = name.text,
                          .args = args,
                          .args_size = args_size,
                          .inputs = inputs,
                          .n_inputs = segment->inputs.count,
                          .output_sizes = segment->output_sizes.items,
                          .n_outputs = segment->output_sizes.count,
                          .workers = limits->workers,
                          .n_workers = limits->n_workers,
                          .resources = limits->resources,
                          .device = limits->device,
                          .priority = limits->priority,
                          .flags = limits->flags & ~(unsigned)CC_TASK_CONSUME,
                          .label = limits->label};
    return submit(launch, first->segment, task);
}

static cc_status submit_segment(struct launch *launch, const struct segment *segment)
{
    const struct step *first = &launch->recording->steps[segment->steps.items[0]];
    size_t n_inputs = MAX(segment->inputs.count, first->task.n_inputs);
    cc_future *inputs = malloc(n_inputs * sizeof *inputs + segment->args_size);
    if (inputs == NULL) {
        return status_no_memory();
    }
    cc_status status = segment->steps.count == 1
                           ? submit_step(launch, first, inputs)
                           : submit_steps(launch, first, inputs, (char *)(inputs + n_inputs));
    free(inputs);
    return status;
}

static cc_status submit_all(struct launch *launch, cc_future *outputs)
{
    const cc_recording *recording = launch->recording;
    TRY(read_inputs(launch));
    TRY(read_replacements(launch));
    struct failure failure;
    failure.status = CC_OK;
    for (size_t i = 0; failure.status == CC_OK && i < recording->n_segments; i++) {
        failure_capture(&failure, submit_segment(launch, &recording->segments[i]));
    }
    for (size_t i = 0; failure.status == CC_OK && i < recording->outputs.count; i++) {
        cc_future *slot = &launch->slots[recording->values[recording->outputs.items[i]].slot];
        outputs[i] = *slot;
        *slot = 0;
    }
    for (size_t i = recording->inputs.count; i < recording->n_slots; i++) {
        if (launch->slots[i] != 0 && failure.status != CC_OK) {
            cc_cancel(recording->client, launch->slots[i]);
        }
        if (launch->slots[i] != 0) {
            cc_release(recording->client, launch->slots[i]);
        }
    }
    return failure_raise(&failure);
}

cc_status cc_launch(const cc_recording *recording, const cc_launch_options *options,
                    cc_future *outputs)
{
    REQUIRE(recording);
    if (!recording->is_finished) {
        return refuse("call cc_recording_finish() before cc_launch()");
    }
    REQUIRE_ARRAY(outputs, recording->outputs.count);
    struct launch launch = {recording};
    if (options != NULL) {
        TRY(sized_read(&launch.options, sizeof launch.options, options, "cc_launch_options"));
        REQUIRE_ARRAY(launch.options.inputs, launch.options.n_inputs);
        REQUIRE_ARRAY(launch.options.args, launch.options.n_args);
    }
    if (launch.options.n_args > recording->n_steps) {
        return refuse("'args' is longer than the recording, which has %zu steps",
                      recording->n_steps);
    }
    launch.slots = calloc(recording->n_slots + 1, sizeof *launch.slots);
    launch.replacements = calloc(launch.options.n_args + 1, sizeof *launch.replacements);
    cc_status status = launch.slots != NULL && launch.replacements != NULL
                           ? submit_all(&launch, outputs)
                           : status_no_memory();
    free(launch.slots);
    free(launch.replacements);
    return status;
}
