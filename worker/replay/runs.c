/* A graph holds addresses and arguments, and updating a node of it costs about as much as launching
 * its kernel. So graphs are never updated. Whatever has changed once is expected to change again:
 * its steps are called in every launch, between the graphs of the others. A capture costs more
 * than a launch, so it waits for a launch that finds nothing newly changed. */
#include "worker/replay/runs.h"

#include <stdlib.h>

/* A graph of one step saves too little. The upper bound limits what one change makes stale. */
enum { SHORTEST_RUN = 2, LONGEST_RUN = 512 };

/* Each eviction doubles the wait for the next capture, up to this many times. */
enum { MAX_DOUBLINGS = 6 };

static bool may_capture(const struct step *step)
{
    bool may = step->is_capturable && step->run == NULL;
    for (size_t i = 0; may && i < step_n_values(step); i++) {
        may = step_value(step, i)->mode != VALUE_VARYING;
    }
    return may;
}

size_t runs_find_end(const struct segment *segment, size_t first)
{
    size_t last_end = segment->n_launches < segment->first_capture
                          ? first
                          : MIN(segment->n_steps, first + LONGEST_RUN);
    size_t end = first;
    while (end < last_end && may_capture(&segment->steps[end])) {
        end++;
    }
    return end - first >= SHORTEST_RUN ? end : first;
}

cc_status runs_add(struct segment *segment, struct graph *graph, size_t first, size_t end)
{
    struct run *run = malloc(sizeof *run);
    if (run == NULL) {
        graph_destroy(graph);
        return status_no_memory();
    }
    *run = (struct run){graph, first, end};
    do {
        segment->steps[first++].run = run;
    } while (first < end);
    segment->n_runs++;
    return CC_OK;
}

static void drop(struct segment *segment, struct run *run)
{
    if (run == NULL) {
        return;
    }
    for (size_t i = run->first; i < run->end; i++) {
        segment->steps[i].run = NULL;
    }
    segment->n_runs--;
    graph_destroy(run->graph);
    free(run);
}

void runs_drop_all(struct segment *segment)
{
    for (size_t i = 0; segment->n_runs != 0; i++) {
        drop(segment, segment->steps[i].run);
    }
}

void runs_put_off(struct segment *segment, uint64_t n_launches)
{
    segment->first_capture = MAX(segment->first_capture, segment->n_launches + n_launches + 1);
}

static bool uses(const struct step *step, const struct value *value)
{
    for (size_t i = 0; i < step_n_values(step); i++) {
        if (step_value(step, i) == value) {
            return true;
        }
    }
    return false;
}

void runs_demote_value(struct segment *segment, struct value *value, enum value_mode mode)
{
    if (mode <= value->mode) {
        return;
    }
    value->mode = mode;
    for (size_t i = 0; segment->n_runs != 0 && i <= value->last_use; i++) {
        if (uses(&segment->steps[i], value)) {
            drop(segment, segment->steps[i].run);
        }
    }
    runs_put_off(segment, 0);
}

void runs_exclude_step(struct segment *segment, struct step *step)
{
    if (step->is_capturable) {
        step->is_capturable = false;
        drop(segment, step->run);
        runs_put_off(segment, 0);
    }
}

void runs_note_new_arena(struct segment *segment)
{
    segment->n_evictions += segment->n_runs != 0 && segment->n_evictions < MAX_DOUBLINGS;
    runs_drop_all(segment);
    runs_put_off(segment, (UINT64_C(1) << segment->n_evictions) - 1);
}
