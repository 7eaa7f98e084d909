/* Decides whether each task of a dead worker is sent again or fails. Any of them may have killed
 * the worker, so each suspect is run again alone on a worker, and only a task that ran alone is
 * blamed. A worker whose device fails, or whose memory runs out, names the tasks that were in
 * flight, and its goodbye clears the others.
 *
 * Beside seceded tasks no task can be quite alone, so being sent as a suspect is enough for blame.
 * A parent answers for its children too, since they are new tasks each time that it runs. A member
 * of a gang cannot run alone, so every death during its run counts against it. */
#include "scheduler/core/recovery/suspects.h"

#include "scheduler/core/graph/parents.h"
#include "scheduler/core/graph/tasks.h"
#include "scheduler/core/model/backoff.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/recovery/recovery.h"

/* Tasks that leak memory may exhaust each new worker while it recomputes what the last one lost. No
 * single task kills a worker twice, so such deaths are counted for the whole cluster, until a
 * worker dies in a task that runs for the first time. */
static void note_exhaustion(struct scheduler_core *core, const struct task *task)
{
    struct worker *worker = task->window->worker;
    if (!worker->is_exhausted) {
        worker->is_exhausted = true;
        core->n_exhausted_again = task->has_finished ? core->n_exhausted_again + 1 : 0;
    }
}

void suspects_note_fault(struct scheduler_core *core, struct task *task,
                         const struct message_outcome *fault)
{
    struct retry_state *retry = backoff_state(core, task->id);
    if (retry != NULL && !task->has_faulted) {
        task->has_retry_state = task->has_faulted = true;
        task->window->worker->n_faulted++;
        blob_release(retry->fault);
        retry->fault = blob_create(fault->text);
    }
    if (fault->status == CC_ERROR_MEMORY) {
        note_exhaustion(core, task);
    }
}

/* Returns CC_OK if the task is to be sent again, and otherwise the failure that it is to get. */
static cc_status judge(struct scheduler_core *core, struct task *task, bool is_suspect,
                       bool may_blame, const struct blob *why)
{
    const char *name = task->function->name;
    struct retry_state *retry = is_suspect ? backoff_state(core, task->id) : NULL;
    if (retry != NULL) {
        task->has_retry_state = true;
        retry->n_deaths++;
        const struct worker *worker = task->window->worker;
        if (task->has_faulted && worker->n_faulted == 1 && !worker->is_exhausted) {
            return status_set(CC_ERROR_DEVICE, "%s", blob_text(retry->fault));
        }
        if (task->has_faulted && worker->is_exhausted && task->has_finished &&
            core->n_exhausted_again > core->options.allowed_failures) {
            return status_set(CC_ERROR_MEMORY, "workers keep dying as they recompute: %s",
                              blob_text(retry->fault));
        }
        if (may_blame && retry->n_deaths >= core->options.allowed_failures) {
            return status_set(CC_ERROR_LOST,
                              "'%s' has killed %u worker%s, and allowed_failures is %u: %s", name,
                              retry->n_deaths, retry->n_deaths == 1 ? "" : "s",
                              core->options.allowed_failures, blob_text(why));
        }
    }
    if (!task_has_worker_left(core, task)) {
        return status_set(CC_ERROR_LOST, "the workers that '%s' may run on have left: %s", name,
                          blob_text(why));
    }
    if (task->is_cancelled || !task_is_repeatable(task)) {
        return status_set(CC_ERROR_LOST, "'%s' is not run again, since it %s: %s", name,
                          task_has_unrepeatable_function(task) ? "is not repeatable"
                                                               : "belongs to an actor",
                          blob_text(why));
    }
    return CC_OK;
}

void suspects_judge_tasks(struct scheduler_core *core, struct worker *worker,
                          enum leave_reason leave_reason, struct blob *why)
{
    bool was_alone = worker_task_count(worker) == 1;
    bool was_shared = core->parents.n_seceded != 0;
    /* A suspect that no task has submitted clears those that only waited beside it. */
    bool clears_parents = worker->suspect != NULL && task_extras(worker->suspect)->level == 0;
    bool is_unexplained = leave_reason == LEAVE_UNEXPLAINED;
    for (size_t executor = 0; executor < EXECUTOR_COUNT; executor++) {
        const struct list *sent = &worker->windows[executor].sent;
        while (!list_is_empty(sent)) {
            struct task *task = CONTAINER_OF(sent->next, struct task, link);
            const struct parent *parent = parents_find(core, task);
            bool has_seceded = parent != NULL && parent->generation != NULL;
            bool is_cleared = has_seceded && parent->is_seceded && clears_parents;
            bool is_suspect = (is_unexplained || task->has_faulted) && !is_cleared;
            bool may_blame =
                was_alone || task->is_member || (task->is_suspect && (was_shared || has_seceded));
            cc_status status = judge(core, task, is_suspect, may_blame, why);
            if (status == CC_OK) {
                task->is_suspect |= is_suspect;
                recovery_resend(core, task);
                continue;
            }
            struct blob *cause = blob_create(bytes_of_text(cc_last_error()));
            tasks_fail(core, task, status, cause);
            blob_release(cause);
        }
    }
}
