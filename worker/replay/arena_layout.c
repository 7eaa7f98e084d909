/* Lays out an arena. First come the places for copies of the task's small inputs and outputs. The
 * inner values share the rest by their lifetimes: each takes the first gap that fits. */
#include "worker/replay/arena_layout.h"

#include "common/device/pool.h"

#include <stdlib.h>

/* A copy of up to this size costs no more than the launch of a kernel. */
#define LARGEST_COPIED (256 * KIB)

struct layout {
    struct segment *segment;
    size_t start;        /* The inner values lie from here on. */
    struct value **live; /* They are sorted by offset. */
    size_t n_live;
};

static size_t end_of(const struct value *value)
{
    return value->offset + align_up(value->size, POOL_ALIGNMENT);
}

static void place_in_gap(struct layout *layout, struct value *value)
{
    size_t index = 0;
    value->offset = layout->start;
    while (index < layout->n_live && end_of(value) > layout->live[index]->offset) {
        value->offset = end_of(layout->live[index++]);
    }
    memmove(&layout->live[index + 1], &layout->live[index],
            (layout->n_live++ - index) * sizeof(struct value *));
    layout->live[index] = value;
    layout->segment->values_size = MAX(layout->segment->values_size, end_of(value));
}

/* Returns whether the output has taken the place of the input, which then needs no copy. */
static bool place_over(struct layout *layout, struct value *output, const struct value *input)
{
    for (size_t i = 0; i < layout->n_live; i++) {
        if (layout->live[i] == input) {
            output->offset = input->offset;
            layout->live[i] = output;
            return true;
        }
    }
    return false;
}

static void place_outputs(struct layout *layout, size_t position)
{
    const struct step *step = &layout->segment->steps[position];
    bool consumes = (step->extras.flags & TASK_CONSUMES) != 0;
    for (size_t i = 0; i < step->job.n_outputs; i++) {
        struct value *output = step_value(step, step->job.n_inputs + i);
        if (!output->is_outer && output->size != 0 &&
            !(i == 0 && consumes && place_over(layout, output, step_value(step, 0)))) {
            place_in_gap(layout, output);
        }
    }
    size_t n_kept = 0;
    for (size_t i = 0; i < layout->n_live; i++) {
        layout->live[n_kept] = layout->live[i];
        n_kept += layout->live[i]->last_use > position;
    }
    layout->n_live = n_kept;
}

cc_status arena_layout_make(struct segment *segment)
{
    for (size_t i = 0; i < segment->n_values; i++) {
        struct value *value = &segment->values[i];
        value->offset = NO_OFFSET;
        if (value->is_outer && value->is_capturable && value->size != 0 &&
            value->size <= LARGEST_COPIED) {
            value->offset = segment->values_size;
            segment->values_size = end_of(value);
        }
    }
    struct layout layout = {segment, segment->values_size,
                            calloc(segment->n_values + 1, sizeof(struct value *))};
    if (layout.live == NULL) {
        return status_no_memory();
    }
    for (size_t position = 0; position < segment->n_steps; position++) {
        place_outputs(&layout, position);
    }
    free(layout.live);
    return CC_OK;
}
