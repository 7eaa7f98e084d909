/* How much device memory a task's inputs and outputs take. */
#pragma once

#include "worker/core/model/local_task.h"

/* Returns `sum` plus a block of `size` bytes. It saturates, since sizes come from users. */
static inline uint64_t footprint_add_block(uint64_t sum, uint64_t size)
{
    uint64_t most = UINT64_MAX / 4;
    return MIN(sum + align_up(MIN(size, most), POOL_ALIGNMENT), most);
}

/* While a running job may still write the size, the block that it has been given counts. */
static inline size_t footprint_of_object(const struct local_object *object)
{
    const struct pool_block *block = object->copies[TIER_DEVICE];
    return !object->is_size_late || !object->content.is_sized_by_job ? object->content.view.size
           : block != NULL                                           ? block->size
                                                                     : 0;
}

static inline size_t footprint_of_input(const struct local_task *task, size_t index)
{
    const struct local_object *input = local_task_input(task, index);
    return local_task_read_tier(task, input) == TIER_DEVICE ? footprint_of_object(input) : 0;
}

static inline size_t footprint_of_output(const struct local_task *task, size_t index)
{
    return footprint_of_object(index == 0 && local_task_consumes(task)
                                   ? local_task_input(task, 0)
                                   : local_task_output(task, index));
}

static inline uint64_t footprint_of_outputs(const struct local_task *task, size_t first)
{
    uint64_t total = 0;
    for (size_t i = first; i < task->job.n_outputs; i++) {
        if (local_task_write_tier(task, i) == TIER_DEVICE) {
            total = footprint_add_block(total, footprint_of_output(task, i));
        }
    }
    return total;
}

static inline bool footprint_is_last_reader(const struct local_task *task, size_t index)
{
    const struct local_object *input = local_task_input(task, index);
    return input->is_last_use && input->readers.next == input->readers.previous;
}

/* Returns whether the task can update its first input without a copy: it consumes that input, is
 * its last reader, runs after all others, and shares its block with no view. A load that the task
 * waits for pins the input, but will have ended by then. */
static inline bool footprint_is_in_place(const struct local_task *task)
{
    if (!local_task_consumes(task) || !footprint_is_last_reader(task, 0)) {
        return false;
    }
    const struct local_object *input = local_task_input(task, 0);
    enum tier tier = local_task_read_tier(task, input);
    return input->n_pins == (input->is_reading && input->copies[tier] == NULL) &&
           (!task->is_blocking || input->n_jobs == 0) && !input->is_shared[tier];
}

/* Returns what the task's inputs and outputs take together. */
static inline uint64_t footprint_total(const struct local_task *task, bool is_in_place)
{
    uint64_t need = footprint_of_outputs(task, is_in_place);
    for (size_t i = 0; i < task->job.n_inputs; i++) {
        struct local_object *input = local_task_input(task, i);
        need = footprint_add_block(need, input->is_counted ? 0 : footprint_of_input(task, i));
        input->is_counted = true;
    }
    for (size_t i = 0; i < task->job.n_inputs; i++) {
        local_task_input(task, i)->is_counted = false;
    }
    return need;
}

/* Returns what the task still has to be given on the host. */
static inline uint64_t footprint_lacking_on_host(const struct local_task *task)
{
    uint64_t total = local_task_write_tier(task, 0) == TIER_HOST && !footprint_is_in_place(task)
                         ? footprint_of_output(task, 0)
                         : 0;
    for (size_t i = 0; i < task->job.n_inputs; i++) {
        const struct local_object *input = local_task_input(task, i);
        if (local_task_read_tier(task, input) == TIER_HOST && input->is_spilled) {
            total = footprint_add_block(total, input->content.view.size);
        }
    }
    return total;
}

/* Returns by how much the device is fuller after the task than before, or zero. */
static inline uint64_t footprint_growth(const struct local_task *task)
{
    uint64_t growth = footprint_of_outputs(task, 0);
    for (size_t i = 0; i < task->job.n_inputs; i++) {
        growth -= footprint_is_last_reader(task, i)
                      ? MIN(footprint_add_block(0, footprint_of_input(task, i)), growth)
                      : 0;
    }
    return growth;
}
