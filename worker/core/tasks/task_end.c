/* Reports the results of tasks. A task that fails because an input was lost is rescheduled: the
 * scheduler finds or makes that input again, and sends the task once more. */
#include "worker/core/tasks/task_end.h"

#include "worker/core/state/task_state.h"
#include "worker/core/tasks/local_tasks.h"
#include "worker/core/transfers/outcome.h"

#include <assert.h>

void task_end_report(struct worker_core *core, const struct local_task *task, cc_status status,
                     struct blob *why)
{
    for (size_t i = 0; status == CC_OK && i < task->job.n_outputs; i++) {
        const struct local_object *output = local_task_output(task, i);
        if (output->id != 0 && (output->is_size_late || output->content.metadata != NULL ||
                                output->content.belongs_on_host)) {
            struct message_object object = {output->id, output->content.view.size,
                                            blob_bytes(output->content.metadata),
                                            .is_on_host = output->content.belongs_on_host};
            if (output->is_live_only) {
                const uint64_t *held = local_object_live(output)->held;
                object = (struct message_object){output->id, held[TIER_DEVICE] + held[TIER_HOST],
                                                 .is_on_host = true, .is_live = true};
            }
            core_send(core, (struct message){MESSAGE_OUTPUT, .object = object});
        }
    }
    if (status == CC_OK || task->job.status != CC_OK) {
        struct message_done run = {task->id, (uint64_t)task->job.duration,
                                   (uint64_t)task->job.start};
        core_send(core,
                  (struct message){status == CC_OK ? MESSAGE_DONE : MESSAGE_RAN, .done = run});
    }
    if (status != CC_OK) {
        core_send(core, message_outcome(MESSAGE_FAILED, task->id, status, blob_bytes(why)));
    }
    for (size_t i = 0; i < task->job.n_outputs; i++) {
        outcome_set(core, local_task_output(task, i), status, why);
    }
}

void task_end_report_error(struct worker_core *core, const struct local_task *task,
                           cc_status status)
{
    /* The scheduler counts every CC_ERROR_LOST, also that of a member which has lost its peers. */
    core->n_reschedules += status == CC_ERROR_LOST;
    status_prepend("'%s' failed on worker %s", task->job.name, core->name);
    struct blob *why = blob_create_with_text(cc_last_error(), blob_after_text(task->job.why));
    task_end_report(core, task, status, why);
    blob_release(why);
}

void task_end_fail(struct worker_core *core, struct local_task *task, cc_status status)
{
    assert(task->state != LOCAL_TASK_LAUNCHED);
    task_end_report_error(core, task, status);
    local_tasks_unlink(core, task);
    local_tasks_destroy(core, task);
}

const struct local_object *task_end_failed_input(const struct local_task *task)
{
    for (size_t i = 0; i < task->job.n_inputs; i++) {
        if (local_task_input(task, i)->state == LOCAL_OBJECT_FAILED) {
            return local_task_input(task, i);
        }
    }
    return NULL;
}

void task_end_cancel(struct worker_core *core, uint64_t id)
{
    struct local_task *task = local_tasks_find(core, id);
    if (task != NULL) {
        task_state_set(core, task, LOCAL_TASK_FAILING);
    }
}

/* Fails the methods that are queued behind `edge`, and those that are on their way, so that
 * they come again in their order. */
static void interrupt(struct worker_core *core, struct local_object *actor,
                      const struct task_input *edge)
{
    actor->attempt++;
    for (struct list *link = edge->link.next; link != &actor->readers; link = link->next) {
        task_state_put_out_of_turn(core, CONTAINER_OF(link, struct task_input, link)->task);
    }
}

/* The scheduler may send the task again, so its inputs stay, and its actor's order is kept. */
static void reschedule(struct worker_core *core, const struct local_task *task)
{
    core->n_reschedules++;
    for (size_t i = 0; i < task->job.n_inputs; i++) {
        struct local_object *input = local_task_input(task, i);
        input->is_last_use = input->is_forgotten;
        if (input->is_actor && !task->is_out_of_turn) {
            interrupt(core, input, &task->inputs[i]);
        }
    }
}

/* Returns an input whose bytes the task needs and can never have, or NULL. */
static const struct local_object *find_immovable_input(const struct local_task *task)
{
    for (size_t i = 0; i < task->job.n_inputs; i++) {
        const struct local_object *input = local_task_input(task, i);
        if (input->is_immovable && local_task_lacks_bytes(&task->inputs[i], input)) {
            return input;
        }
    }
    return NULL;
}

void task_end_drain_failing(struct worker_core *core)
{
    while (!list_is_empty(&core->queues.failing)) {
        struct local_task *task = local_task_of(core->queues.failing.next);
        const struct local_object *failed = task_end_failed_input(task);
        failed = failed != NULL ? failed : find_immovable_input(task);
        cc_status status = failed != NULL         ? failed->status
                           : task->is_out_of_turn ? CC_ERROR_LOST
                                                  : CC_ERROR_CANCELLED;
        const char *text = task->is_out_of_turn ? "an earlier task of its actor has lost an input"
                                                : "an input was cancelled";
        struct blob *why =
            failed != NULL ? blob_retain(failed->why) : blob_create(bytes_of_text(text));
        if (status == CC_ERROR_LOST) {
            reschedule(core, task);
        }
        task_end_report(core, task, status, why);
        blob_release(why);
        local_tasks_unlink(core, task);
        local_tasks_destroy(core, task);
    }
}
