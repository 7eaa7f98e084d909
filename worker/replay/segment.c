/* Checks an uploaded recording, and makes each of its steps a job that can be called many times. */
#include "worker/replay/segment.h"

#include "common/protocol/recording_image.h"
#include "worker/replay/arena_layout.h"
#include "worker/replay/runs.h"

#include <stdlib.h>

/* The sizes of a segment's values add up without overflow. */
#define LARGEST_VALUE (SIZE_MAX / 2 / MAX_SEGMENT_VALUES)

static cc_status require(bool condition)
{
    return condition ? CC_OK : recording_image_refuse();
}

/* Returns a copy that is aligned for any type and has a NUL after it, or NULL without memory. */
static void *duplicate(struct bytes bytes)
{
    void *copy = calloc(1, bytes.size + 1);
    if (copy != NULL) {
        bytes_copy(copy, bytes);
    }
    return copy;
}

static struct value *add_value(struct segment *segment, cc_device device, size_t size)
{
    struct value *value = &segment->values[segment->n_values++];
    value->size = size;
    value->object.view = (cc_object){.size = size, .device = device};
    return value;
}

static cc_status link_values(struct segment *segment, struct step *step,
                             const struct recorded_step *recorded, cc_device device)
{
    struct job *job = &step->job;
    for (size_t i = 0; i < job->n_inputs; i++) {
        uint64_t number = numbers_get(recorded->inputs, i);
        TRY(require(number < segment->n_values));
        job->objects[i] = &segment->values[number].object.view;
    }
    for (size_t i = 0; i < job->n_outputs; i++) {
        uint64_t size = numbers_get(recorded->output_sizes, i);
        TRY(require(size <= LARGEST_VALUE));
        job->objects[job->n_inputs + i] = &add_value(segment, device, size)->object.view;
    }
    for (size_t i = 0; i < step_n_values(step); i++) {
        step_value(step, i)->last_use = (size_t)(step - segment->steps);
        step_value(step, i)->is_capturable |= step->is_capturable;
    }
    return require((step->extras.flags & TASK_CONSUMES) == 0 ||
                   (job->n_inputs != 0 && job->n_outputs != 0 &&
                    step_value(step, 0)->size == step_value(step, job->n_inputs)->size));
}

static void bind_function(struct segment *segment, struct step *step, uint64_t plugin,
                          const struct function_finder *finder)
{
    cc_function function;
    bool is_gpu = finder->device == CC_DEVICE_CUDA;
    if (finder->find(finder->context, plugin, step->name, &function, &step->job.state) &&
        (function.flags & (CC_FUNCTION_BLOCKING | CC_FUNCTION_NOT_REPEATABLE)) == 0) {
        step->job.form = is_gpu ? function.cuda : function.host;
        step->is_capturable = is_gpu && (function.flags & CC_FUNCTION_CAPTURABLE) != 0;
    }
    segment->is_runnable &= step->job.form != NULL;
}

static cc_status load_step(struct segment *segment, struct bytes *rest,
                           const struct function_finder *finder)
{
    struct recorded_step recorded;
    TRY(recording_image_read_step(rest, &recorded));
    struct step *step = &segment->steps[segment->n_steps++];
    *step = (struct step){
        .job = {.extras = &step->extras,
                .objects = calloc(recorded.inputs.count + recorded.output_sizes.count + 1,
                                  sizeof(cc_object *)),
                .n_inputs = (uint32_t)recorded.inputs.count,
                .n_outputs = (uint32_t)recorded.output_sizes.count},
        .extras = task_extras_of(recorded.extras),
        .number = recorded.number,
        .name = duplicate(recorded.function),
        .recorded_args = duplicate(recorded.args),
        .args = duplicate(recorded.args)};
    if (step->job.objects == NULL || step->name == NULL || step->recorded_args == NULL ||
        step->args == NULL) {
        return status_no_memory();
    }
    step->job.name = step->name;
    step->job.args = (struct bytes){step->args, recorded.args.size};
    TRY(require((step->extras.flags & (TASK_MAKES_ACTOR | TASK_IS_METHOD)) == 0));
    bind_function(segment, step, recorded.plugin, finder);
    return link_values(segment, step, &recorded, finder->device);
}

static cc_status count_values(const struct recorded_segment *recorded, struct bytes rest,
                              size_t *count)
{
    *count = recorded->input_sizes.count;
    for (size_t i = 0; i < recorded->n_steps; i++) {
        struct recorded_step step;
        TRY(recording_image_read_step(&rest, &step));
        *count += step.output_sizes.count;
    }
    return require(*count <= MAX_SEGMENT_VALUES);
}

static cc_status load(struct segment *segment, struct bytes *rest,
                      const struct function_finder *finder)
{
    struct recorded_segment recorded;
    size_t n_values;
    TRY(recording_image_read_segment(rest, &recorded));
    TRY(count_values(&recorded, *rest, &n_values));
    TRY(require(recorded.name.size != 0 && recorded.name.size <= CC_MAX_FUNCTION_NAME));
    *segment = (struct segment){.name = duplicate(recorded.name),
                                .is_runnable = true,
                                .values = calloc(n_values + 1, sizeof(struct value)),
                                .outputs = calloc(recorded.outputs.count + 1, sizeof(void *)),
                                .steps = calloc(recorded.n_steps + 1, sizeof(struct step))};
    if (segment->name == NULL || segment->values == NULL || segment->outputs == NULL ||
        segment->steps == NULL) {
        return status_no_memory();
    }
    while (segment->n_inputs < recorded.input_sizes.count) {
        size_t size = numbers_get(recorded.input_sizes, segment->n_inputs++);
        add_value(segment, finder->device, size)->is_outer = true;
    }
    while (segment->n_steps < recorded.n_steps) {
        TRY(load_step(segment, rest, finder));
    }
    while (segment->n_outputs < recorded.outputs.count) {
        uint64_t number = numbers_get(recorded.outputs, segment->n_outputs);
        TRY(require(number < n_values && !segment->values[number].is_outer));
        segment->values[number].is_outer = true;
        segment->outputs[segment->n_outputs++] = &segment->values[number];
    }
    return arena_layout_make(segment);
}

cc_status segments_load(struct bytes image, const struct function_finder *finder,
                        struct segment **first)
{
    for (struct segment **place = first; image.size != 0; place = &(*place)->next) {
        *place = calloc(1, sizeof **place);
        TRY(*place != NULL ? load(*place, &image, finder) : status_no_memory());
    }
    return CC_OK;
}

void segments_destroy(struct segment *first)
{
    while (first != NULL) {
        struct segment *segment = first;
        first = segment->next;
        runs_drop_all(segment);
        for (size_t i = 0; i < segment->n_steps; i++) {
            struct step *step = &segment->steps[i];
            free(step->job.objects);
            free(step->name);
            free(step->recorded_args);
            free(step->args);
        }
        for (size_t i = 0; i < segment->n_values; i++) {
            blob_release(segment->values[i].object.metadata);
            blob_release(segment->values[i].metadata);
        }
        free(segment->name);
        free(segment->values);
        free(segment->outputs);
        free(segment->steps);
        free(segment);
    }
}
