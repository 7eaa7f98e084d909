/* The calls that make a recording. A step is checked as a task is, and copied. */
#include "client/api/task_spec.h"
#include "client/recording/segments.h"
#include "client/recording/upload.h"
#include "client/state/future_table.h"
#include "client/state/watcher.h"
#include "common/base/array.h"
#include "common/base/sized.h"

#include <inttypes.h>
#include <stdlib.h>

/* A segment may hold this share of a worker's memory limit, so that others can be loaded, run and
 * spilled beside it. */
enum { SEGMENTS_IN_LIMIT = 4 };

/* Placeholders lie among the scheduler's ids, so no client has a future of the same number. Each
 * recording has a range of them, which is used again only after this many others. */
#define N_RANGES (node_first_id(1) / CC_MAX_PLACEHOLDERS - 1)

#define refuse(...) status_set(CC_ERROR_ARGUMENT, __VA_ARGS__)

cc_status cc_recording_create(cc_client *client, cc_recording **recording)
{
    static _Atomic uint64_t n_created;
    REQUIRE(client);
    REQUIRE(recording);
    *recording = calloc(1, sizeof **recording);
    if (*recording == NULL) {
        return status_no_memory();
    }
    (*recording)->client = client;
    (*recording)->tag = (1 + n_created++ % N_RANGES) * CC_MAX_PLACEHOLDERS;
    return CC_OK;
}

void cc_recording_destroy(cc_recording *recording)
{
    if (recording == NULL) {
        return;
    }
    recording_drop_upload(recording);
    segments_clear(recording);
    for (size_t i = 0; i < recording->n_steps; i++) {
        free(recording->steps[i].storage);
    }
    id_map_clear(&recording->constants);
    free(recording->values);
    free(recording->inputs.items);
    free(recording->steps);
    free(recording->outputs.items);
    free(recording->segments);
    free(recording);
}

static cc_status check_unfinished(const cc_recording *recording)
{
    return recording->is_finished ? refuse("the recording has been finished") : CC_OK;
}

static cc_status reserve_values(cc_recording *recording, size_t count)
{
    if (recording->n_values + count > CC_MAX_PLACEHOLDERS) {
        return refuse("a recording has at most %d objects", CC_MAX_PLACEHOLDERS);
    }
    return array_reserve(&recording->values, &recording->values_capacity,
                         recording->n_values + count);
}

cc_status cc_record_input(cc_recording *recording, size_t size, cc_future *placeholder)
{
    REQUIRE(recording);
    REQUIRE(placeholder);
    TRY(check_unfinished(recording));
    TRY(task_spec_check_size(size, "an input"));
    TRY(reserve_values(recording, 1));
    TRY(indices_add(&recording->inputs, recording->n_values));
    *placeholder = recording->tag + recording->n_values;
    recording->values[recording->n_values++] = (struct recorded_value){
        .size = size, .producer = NO_STEP, .slot = recording->inputs.count - 1};
    return CC_OK;
}

static cc_status find_constant(cc_recording *recording, cc_future future, uint64_t *index)
{
    cc_client *client = recording->client;
    struct record *record;
    client_lock(client);
    cc_status status = future_table_find(client, future, RECORD_OBJECT, &record);
    size_t size = status == CC_OK ? record->size : 0;
    TRY(client_unlock(client, status));
    if (id_map_get(&recording->constants, future) == NULL) {
        TRY(reserve_values(recording, 1));
        TRY(id_map_put(&recording->constants, future, (void *)(recording->n_values + 1)));
        recording->values[recording->n_values++] =
            (struct recorded_value){.size = size, .constant = future, .producer = NO_STEP};
    }
    *index = (uintptr_t)id_map_get(&recording->constants, future) - 1;
    return CC_OK;
}

static cc_status find_value(cc_recording *recording, cc_future input, uint64_t *index)
{
    if (input >= node_first_id(1)) {
        return find_constant(recording, input, index);
    }
    *index = input - recording->tag;
    if (*index >= recording->n_values || recording->values[*index].constant != 0) {
        return status_set(CC_ERROR_FUTURE, "%" PRIu64 " is no placeholder of this recording",
                          input);
    }
    return recording->values[*index].is_consumed
               ? status_set(CC_ERROR_FUTURE, "an earlier step has consumed it")
               : CC_OK;
}

static struct bytes with_nul(const char *text)
{
    return text != NULL ? (struct bytes){text, strlen(text) + 1} : (struct bytes){"", 1};
}

/* The copy gives its sizes as an array, and has no text that is NULL. Its inputs come first. */
static cc_status copy_task(const struct task_spec *spec, struct step *step)
{
    const cc_task *task = &spec->task;
    struct numbers sizes = spec->message.submit.output_sizes;
    enum { INPUTS, SIZES, WORKERS, REFERENCES, ARGS, FUNCTION, RESOURCES, LABEL, N_PARTS };
    const struct bytes parts[N_PARTS] = {
        [INPUTS] = {task->inputs, task->n_inputs * sizeof(cc_future)},
        [SIZES] = {sizes.data, sizes.count * sizeof(size_t)},
        [WORKERS] = {task->workers, task->n_workers * sizeof(cc_worker_id)},
        [REFERENCES] = {task->references, task->n_references * sizeof(cc_future)},
        [ARGS] = {task->args, task->args_size},
        [FUNCTION] = with_nul(task->function),
        [RESOURCES] = with_nul(task->resources),
        [LABEL] = with_nul(task->label)};
    size_t size = 0;
    for (size_t i = 0; i < N_PARTS; i++) {
        size += parts[i].size;
    }
    char *end = step->storage = malloc(size);
    if (end == NULL) {
        return status_no_memory();
    }
    void *copies[N_PARTS];
    for (size_t i = 0; i < N_PARTS; end += parts[i++].size) {
        copies[i] = end;
        bytes_copy(end, parts[i]);
    }
    step->task = *task;
    step->task.struct_size = sizeof *task;
    step->task.inputs = copies[INPUTS];
    step->task.output_size = 0;
    step->task.output_sizes = copies[SIZES];
    step->task.n_outputs = sizes.count;
    step->task.workers = copies[WORKERS];
    step->task.references = copies[REFERENCES];
    step->task.args = copies[ARGS];
    step->task.function = copies[FUNCTION];
    step->task.resources = copies[RESOURCES];
    step->task.label = copies[LABEL];
    return CC_OK;
}

/* Replaces the step's inputs by the indices of their values, and makes room for its outputs. */
static cc_status resolve_inputs(cc_recording *recording, const struct step *step)
{
    uint64_t *inputs = step->storage;
    for (size_t i = 0; i < step->task.n_inputs; i++) {
        cc_status status = find_value(recording, inputs[i], &inputs[i]);
        if (status != CC_OK) {
            return status_wrap(status, "input %zu of '%s'", i, step->task.function);
        }
    }
    if ((step->task.flags & CC_TASK_CONSUME) != 0 &&
        recording->values[inputs[0]].producer == NO_STEP) {
        return refuse("a step can consume only the output of another step");
    }
    TRY(array_reserve(&recording->steps, &recording->steps_capacity, recording->n_steps + 1));
    return reserve_values(recording, step->task.n_outputs);
}

static void append(cc_recording *recording, struct step step, cc_future *placeholders)
{
    const cc_task *task = &step.task;
    size_t index = recording->n_steps++;
    step.first_output = recording->n_values;
    recording->steps[index] = step;
    for (size_t i = 0; i < task->n_inputs; i++) {
        recording->values[task->inputs[i]].last_use = index;
    }
    for (size_t i = 0; i < task->n_outputs; i++) {
        placeholders[i] = recording->tag + recording->n_values;
        recording->values[recording->n_values++] = (struct recorded_value){
            .size = task->output_sizes[i], .producer = index, .last_use = index};
    }
    if ((task->flags & CC_TASK_CONSUME) != 0) {
        recording->values[task->inputs[0]].is_consumed = true;
        recording->values[step.first_output].size = recording->values[task->inputs[0]].size;
    }
}

cc_status cc_record_step(cc_recording *recording, const cc_task *task, cc_future *placeholders)
{
    REQUIRE(recording);
    REQUIRE(task);
    REQUIRE(placeholders);
    TRY(check_unfinished(recording));
    struct task_spec spec;
    TRY(task_spec_read(&spec, task, (struct task_additions){0}));
    if (spec.task.key != NULL) {
        return refuse("a step runs in every launch, so it takes no 'key'");
    }
    struct step step = {0};
    TRY(copy_task(&spec, &step));
    cc_status status = resolve_inputs(recording, &step);
    if (status == CC_OK) {
        append(recording, step, placeholders);
    } else {
        free(step.storage);
    }
    return status;
}

static cc_status finish(cc_recording *recording, const cc_future *outputs, size_t n_outputs)
{
    recording->outputs.count = 0;
    for (size_t i = 0; i < n_outputs; i++) {
        struct recorded_value *value = recording_find_output(recording, outputs[i]);
        if (value == NULL || value->is_consumed || value->is_exported) {
            return refuse("output %zu of the recording %s", i,
                          value == NULL        ? "is not the output of one of its steps"
                          : value->is_consumed ? "is consumed by a step"
                                               : "is there twice");
        }
        value->is_exported = true;
        TRY(indices_add(&recording->outputs, (size_t)(value - recording->values)));
    }
    uint64_t memory_limit;
    TRY(recording_find_functions(recording, &memory_limit));
    TRY(segments_cut(recording, memory_limit / SEGMENTS_IN_LIMIT));
    return recording_upload(recording);
}

cc_status cc_recording_finish(cc_recording *recording, const cc_future *outputs, size_t n_outputs)
{
    REQUIRE(recording);
    REQUIRE_ARRAY(outputs, n_outputs);
    TRY(check_unfinished(recording));
    struct failure result;
    failure_capture(&result, finish(recording, outputs, n_outputs));
    recording->is_finished = result.status == CC_OK;
    if (!recording->is_finished) {
        recording_drop_upload(recording);
        segments_clear(recording);
    }
    return failure_raise(&result);
}
