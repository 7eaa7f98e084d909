/* Puts each step into the newest segment that has the same limits, or else into a new one.
 *
 * A segment starts when all its inputs exist, and its outputs exist when all its steps have run. So
 * merging could make two workers take turns where their steps would run side by side. A segment
 * therefore takes no step that makes it wait for a further segment on other workers, and none at
 * all once other workers read it. */
#include "client/recording/segments.h"

#include "common/base/array.h"
#include "common/protocol/recording_image.h"

#include <stdlib.h>

struct cut {
    cc_recording *recording;
    uint64_t max_bytes;
    struct id_map newest; /* It maps a hash of limits to the index of a segment, plus one. */
};

cc_status indices_add(struct indices *indices, uint64_t index)
{
    TRY(array_reserve(&indices->items, &indices->capacity, indices->count + 1));
    indices->items[indices->count++] = index;
    return CC_OK;
}

static struct bytes workers_of(const struct step *step)
{
    return (struct bytes){step->task.workers, step->task.n_workers * sizeof(cc_worker_id)};
}

static uint64_t hash_limits(const struct step *step)
{
    const cc_task *task = &step->task;
    const uint64_t limits[] = {step->found.workers,
                               task->flags & ~(unsigned)CC_TASK_CONSUME,
                               task->device,
                               (uint64_t)task->priority,
                               id_of_bytes(task->workers, workers_of(step).size),
                               id_of_bytes(task->resources, strlen(task->resources)),
                               id_of_bytes(task->label, strlen(task->label))};
    return id_of_bytes(limits, sizeof limits);
}

static bool have_same_limits(const struct step *a, const struct step *b)
{
    return a->found.workers == b->found.workers &&
           ((a->task.flags ^ b->task.flags) & ~(unsigned)CC_TASK_CONSUME) == 0 &&
           a->task.device == b->task.device && a->task.priority == b->task.priority &&
           bytes_equal(workers_of(a), workers_of(b)) &&
           strcmp(a->task.resources, b->task.resources) == 0 &&
           strcmp(a->task.label, b->task.label) == 0;
}

static bool needs_own_task(const cc_recording *recording, const struct step *step)
{
    const cc_task *task = &step->task;
    bool has_late_size = false;
    for (size_t i = 0; i < task->n_outputs; i++) {
        has_late_size |= recording->values[step->first_output + i].size == CC_SIZE_LATER;
    }
    return has_late_size || step->found.workers == 0 || task->actor != 0 || task->deadline > 0 ||
           task->n_references != 0 || (task->flags & CC_TASK_IMMEDIATE) != 0;
}

/* Returns the step that makes one of this step's inputs, or NULL. */
static const struct step *producer_of(const cc_recording *recording, const struct step *step,
                                      size_t input)
{
    size_t producer = recording->values[step->task.inputs[input]].producer;
    return producer != NO_STEP ? &recording->steps[producer] : NULL;
}

static bool is_new_input(const cc_recording *recording, size_t index, const struct step *step,
                         size_t input)
{
    const struct step *producer = producer_of(recording, step, input);
    return (producer == NULL || producer->segment != index) &&
           id_map_get(&recording->segments[index].read, step->task.inputs[input]) == NULL;
}

/* An object whose size is not known is taken to be large. */
static uint64_t bytes_of(const struct cut *cut, size_t value)
{
    size_t size = cut->recording->values[value].size;
    return size != CC_SIZE_LATER ? size : cut->max_bytes / 2;
}

static bool may_join(const struct cut *cut, size_t index, const struct step *step)
{
    const cc_recording *recording = cut->recording;
    const struct segment *segment = &recording->segments[index];
    const cc_task *task = &step->task;
    uint64_t bytes = segment->live_bytes;
    size_t n_values = segment->n_values + task->n_outputs;
    for (size_t i = 0; i < task->n_inputs && bytes <= cut->max_bytes; i++) {
        const struct step *producer = producer_of(recording, step, i);
        if (producer != NULL && (producer->segment > index ||
                                 (!bytes_equal(workers_of(producer), workers_of(step)) &&
                                  id_map_get(&segment->awaited, producer->segment) == NULL))) {
            return false;
        }
        if (is_new_input(recording, index, step, i)) {
            bytes += bytes_of(cut, task->inputs[i]);
            n_values++;
        }
    }
    for (size_t i = 0; i < task->n_outputs && bytes <= cut->max_bytes; i++) {
        bytes += bytes_of(cut, step->first_output + i);
    }
    return !segment->is_closed && bytes <= cut->max_bytes && n_values <= MAX_SEGMENT_VALUES &&
           segment->args_size + replaced_args_size(task->args_size) <= CC_MAX_ARGS_SIZE &&
           have_same_limits(&recording->steps[segment->steps.items[0]], step);
}

static cc_status choose_segment(struct cut *cut, struct step *step)
{
    cc_recording *recording = cut->recording;
    if (!needs_own_task(recording, step)) {
        uint64_t hash = hash_limits(step);
        uintptr_t newest = (uintptr_t)id_map_get(&cut->newest, hash);
        if (newest != 0 && may_join(cut, newest - 1, step)) {
            step->segment = newest - 1;
            return CC_OK;
        }
        TRY(id_map_put(&cut->newest, hash, (void *)(recording->n_segments + 1)));
    }
    TRY(array_reserve(&recording->segments, &recording->segments_capacity,
                      recording->n_segments + 1));
    step->segment = recording->n_segments++;
    recording->segments[step->segment] = (struct segment){0};
    return CC_OK;
}

static cc_status add_input(const struct cut *cut, const struct step *step, size_t input)
{
    cc_recording *recording = cut->recording;
    struct segment *segment = &recording->segments[step->segment];
    size_t value = step->task.inputs[input];
    TRY(indices_add(&segment->inputs, value));
    TRY(id_map_put(&segment->read, value, (void *)segment->inputs.count));
    segment->live_bytes += bytes_of(cut, value);
    segment->n_values++;
    const struct step *producer = producer_of(recording, step, input);
    if (producer == NULL) {
        return CC_OK;
    }
    recording->values[value].is_exported = true;
    recording->segments[producer->segment].is_closed |=
        !bytes_equal(workers_of(producer), workers_of(step));
    return id_map_put(&segment->awaited, producer->segment, recording);
}

/* Returns the bytes that a value gives up after this step, which may read it more than once. */
static uint64_t free_if_unneeded(const struct cut *cut, size_t index, size_t step)
{
    struct recorded_value *value = &cut->recording->values[index];
    if (value->producer == NO_STEP || value->last_use != step || value->is_exported ||
        value->is_freed) {
        return 0;
    }
    value->is_freed = true;
    return bytes_of(cut, index);
}

static cc_status add_step(struct cut *cut, size_t index)
{
    struct step *step = &cut->recording->steps[index];
    const cc_task *task = &step->task;
    TRY(choose_segment(cut, step));
    struct segment *segment = &cut->recording->segments[step->segment];
    step->position = segment->steps.count;
    TRY(indices_add(&segment->steps, index));
    uint64_t freed = 0;
    for (size_t i = 0; i < task->n_inputs; i++) {
        TRY(is_new_input(cut->recording, step->segment, step, i) ? add_input(cut, step, i) : CC_OK);
        freed += free_if_unneeded(cut, task->inputs[i], index);
    }
    for (size_t i = 0; i < task->n_outputs; i++) {
        segment->live_bytes += bytes_of(cut, step->first_output + i);
        freed += free_if_unneeded(cut, step->first_output + i, index);
    }
    segment->is_closed |= segment->live_bytes > cut->max_bytes;
    segment->live_bytes -= MIN(freed, segment->live_bytes);
    segment->n_values += task->n_outputs;
    segment->args_size += replaced_args_size(task->args_size);
    return CC_OK;
}

/* A segment of one step is submitted as that step's own task, with all of its outputs. */
static cc_status list_outputs(cc_recording *recording, struct segment *segment)
{
    segment->first_slot = recording->n_slots;
    for (size_t position = 0; position < segment->steps.count; position++) {
        const struct step *step = &recording->steps[segment->steps.items[position]];
        for (size_t i = 0; i < step->task.n_outputs; i++) {
            struct recorded_value *value = &recording->values[step->first_output + i];
            if (value->is_exported || segment->steps.count == 1) {
                value->slot = segment->first_slot + segment->outputs.count;
                TRY(indices_add(&segment->outputs, step->first_output + i));
                TRY(indices_add(&segment->output_sizes, value->size));
            }
        }
    }
    TRY(segment->outputs.count == 0 ? indices_add(&segment->output_sizes, 0) : CC_OK);
    recording->n_slots += segment->output_sizes.count;
    return CC_OK;
}

cc_status segments_cut(cc_recording *recording, uint64_t max_bytes)
{
    struct cut cut = {recording, max_bytes};
    cc_status status = CC_OK;
    for (size_t i = 0; status == CC_OK && i < recording->n_steps; i++) {
        status = add_step(&cut, i);
    }
    id_map_clear(&cut.newest);
    recording->n_slots = recording->inputs.count;
    for (size_t i = 0; status == CC_OK && i < recording->n_segments; i++) {
        status = list_outputs(recording, &recording->segments[i]);
    }
    return status;
}

void segments_clear(cc_recording *recording)
{
    for (size_t i = 0; i < recording->n_segments; i++) {
        struct segment *segment = &recording->segments[i];
        free(segment->steps.items);
        free(segment->inputs.items);
        free(segment->outputs.items);
        free(segment->output_sizes.items);
        id_map_clear(&segment->read);
        id_map_clear(&segment->awaited);
    }
    recording->n_segments = 0;
    for (size_t i = 0; i < recording->n_values; i++) {
        recording->values[i].is_exported = false;
        recording->values[i].is_freed = false;
    }
}
