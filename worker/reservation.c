/* A job's memory. All that is known beforehand is taken at its launch, or none of it is, so that
 * tasks never hold a part and wait for the rest. */
#include "worker_state.h"

/* More outputs than this come from the pool. */
enum { MAX_INHERITED = 8 };

static size_t size_of_output(const struct local_task *task, size_t index)
{
    bool is_update = index == 0 && (task->job.extras->flags & TASK_CONSUMES) != 0;
    return (is_update ? input_of(task, 0) : output_of(task, index))->object.view.size;
}

/* Whether the task is the input's last reader, and runs after all others. */
static bool may_update_in_place(const struct local_task *task)
{
    if ((task->job.extras->flags & TASK_CONSUMES) == 0) {
        return false;
    }
    const struct item *input = input_of(task, 0);
    return input->is_last_use && input->readers.next == input->readers.previous &&
           input->n_pins == 0 && (!task->is_blocking || input->n_jobs == 0);
}

/* The item whose block an output can take over, or NULL. */
static struct item *find_donor(struct worker_core *core, const struct local_task *task,
                               size_t index)
{
    size_t size = size_of_output(task, index);
    if (size != 0 && index == 0 && may_update_in_place(task)) {
        return input_of(task, 0);
    }
    return size != 0 && !task->is_blocking ? store_claim_spare(core, size) : NULL;
}

/* It is only a guess, so the job does without if there is no room. */
static void reserve_scratch(struct worker_core *core, struct local_task *task)
{
    size_t size = core->functions[task->function].scratch_size;
    struct item *scratch = size != 0 ? store_add_owned(core, task) : NULL;
    if (scratch == NULL) {
        return;
    }
    struct item *donor = task->is_blocking ? NULL : store_claim_spare(core, size);
    if (donor != NULL) {
        store_move_block(scratch, donor);
    } else if (store_allocate(core, scratch, size) != CC_OK) {
        return;
    }
    task->job.scratch = scratch->block->data;
    task->job.scratch_size = size;
}

cc_status reservation_make(struct worker_core *core, struct local_task *task)
{
    struct item *donors[MAX_INHERITED] = {0};
    size_t n_tried = 0;
    cc_status status = CC_OK;
    for (; status == CC_OK && n_tried < task->job.n_outputs; n_tried++) {
        if (n_tried >= MAX_INHERITED ||
            (donors[n_tried] = find_donor(core, task, n_tried)) == NULL) {
            status = store_allocate(core, output_of(task, n_tried), size_of_output(task, n_tried));
        }
    }
    for (size_t i = 0; i < n_tried; i++) {
        struct item *output = output_of(task, i);
        struct item *donor = i < MAX_INHERITED ? donors[i] : NULL;
        if (status != CC_OK && donor != NULL) {
            store_tidy(core, donor);
        } else if (status != CC_OK) {
            store_free_block(core, output);
        } else {
            if (donor != NULL) {
                store_move_block(output, donor);
            }
            output->object.view.size = size_of_output(task, i);
            output->object.view.data = output->block != NULL ? output->block->data : NULL;
        }
    }
    TRY(status);
    reserve_scratch(core, task);
    return CC_OK;
}

/* It never waits: the jobs that would make room are behind this one. Nor does it hand out a spare
 * block, which jobs that were launched after this one may have yet to read. */
static cc_status grant(struct worker_core *core, struct memory_request *request)
{
    struct local_task *task = CONTAINER_OF(request->job, struct local_task, job);
    struct item *output =
        request->output != MEMORY_FOR_SCRATCH ? output_of(task, request->output) : NULL;
    if (output == NULL || output->block != NULL) {
        struct item *owned = store_add_owned(core, task);
        if (owned == NULL) {
            return CC_ERROR_MEMORY;
        }
        /* Work on the stream may still write to what an output was given before. */
        if (output != NULL) {
            store_move_block(owned, output);
        } else {
            output = owned;
        }
    }
    TRY(store_allocate(core, output, request->size));
    request->data = output->block->data;
    return CC_OK;
}

void worker_core_grant(struct worker_core *core, struct memory_request *request)
{
    failure_capture(&request->failure, grant(core, request));
}
