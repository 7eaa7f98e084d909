/* An object's own `content` always describes its copy on the device, since jobs on the stream point
 * at that. A job that reads at home gets descriptions of its own. No reader of a blocking job's
 * output is launched before the function has returned, so the output's home and block can wait till
 * then. */
#include "worker/core/tasks/job_objects.h"

#include "worker/core/state/copies.h"
#include "worker/core/state/shared_blocks.h"

void job_objects_show_homes(const struct local_task *task)
{
    cc_object **pointers = job_inputs(&task->job);
    cc_object *shown = (cc_object *)(void *)(pointers + task->job.n_inputs);
    for (size_t i = 0; i < task->job.n_inputs; i++) {
        const struct local_object *input = local_task_input(task, i);
        shown[i] = input->content.view;
        if (input->home == TIER_HOST) {
            const struct local_object *holder =
                task->is_in_place && i == 0 ? local_task_output(task, 0) : input;
            shown[i].data = holder->copies[TIER_HOST]->data;
            shown[i].device = CC_DEVICE_HOST;
        }
        pointers[i] = &shown[i];
    }
}

static void settle(struct worker_core *core, const struct local_task *task,
                   struct local_object *output)
{
    struct job_object *content = &output->content;
    bool belongs_on_host = content->belongs_on_host;
    if (content->viewed_input != 0 || content->view.size == 0) {
        copies_drop_all(core, output);
    }
    if (content->viewed_input != 0) {
        struct local_object *input = local_task_input(task, content->viewed_input - 1);
        enum tier tier = local_task_read_tier(task, input);
        belongs_on_host = input->content.belongs_on_host && tier == input->home;
        shared_blocks_add_view(core, output, input, tier,
                               (struct bytes){content->view.data, content->view.size});
    }
    copies_set_home(core, output, belongs_on_host);
    content->view.device = core->memory.limits.device;
    content->view.data = output->home == TIER_DEVICE ? content->view.data : NULL;
}

bool job_objects_keep_their_blocks(const struct local_task *task)
{
    for (size_t i = 0; i < task->job.n_outputs; i++) {
        const struct local_object *output = local_task_output(task, i);
        for (enum tier tier = 0; tier < TIER_DISK; tier++) {
            const struct pool_block *block = output->copies[tier];
            if (block != NULL && block->data != output->content.view.data) {
                return false;
            }
        }
    }
    return true;
}

void job_objects_settle_outputs(struct worker_core *core, struct local_task *task)
{
    task->has_set_outputs = true;
    for (size_t i = 0; i < task->job.n_outputs; i++) {
        settle(core, task, local_task_output(task, i));
    }
}
