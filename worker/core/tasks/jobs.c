/* Hands jobs to the executors, and takes their results or undoes their launch. */
#include "worker/core/tasks/jobs.h"

#include "worker/core/state/arenas.h"
#include "worker/core/state/copies.h"
#include "worker/core/state/executor_slots.h"
#include "worker/core/state/known_functions.h"
#include "worker/core/state/local_resources.h"
#include "worker/core/state/store.h"
#include "worker/core/state/task_state.h"
#include "worker/core/tasks/job_objects.h"
#include "worker/core/tasks/loans.h"
#include "worker/core/tasks/local_tasks.h"
#include "worker/core/tasks/task_end.h"
#include "worker/core/tasks/value_jobs.h"

#include <assert.h>

void jobs_start(struct worker_core *core, struct local_task *task)
{
    assert(task->state != LOCAL_TASK_LAUNCHED && task->n_unmet == 0);
    struct job *job = &task->job;
    job->estimate =
        estimate_or(&core->functions.table[task->function].estimate, LONGEST_COVERED_JOB);
    task->executor = executor_slots_take(core, task);
    task_state_set(core, task, LOCAL_TASK_LAUNCHED);
    if (task->mode == RUN_MODE_EXCLUSIVE) {
        core->exclusive = task;
    }
    for (size_t i = 0; i < (size_t)job->n_inputs + job->n_outputs; i++) {
        struct local_object *object = local_task_input(task, i);
        local_task_count_use(task, object, +1);
        object->used_in = core->round;
        object->is_reload_unused = false;
    }
    if (job->is_at_home) {
        job_objects_show_homes(task);
    }
    local_tasks_unlink(core, task);
    if (job->value_type != NULL) {
        value_jobs_prepare_task(core, task);
    }
    for (size_t i = 0; i < job->n_outputs; i++) {
        struct local_object *output = local_task_output(task, i);
        job->is_awaited |= local_object_is_requested(output);
        if (!task->is_blocking) {
            output->state = LOCAL_OBJECT_LAUNCHED;
            task_state_wake_readers(core, output);
            store_reclaim(core, output);
        }
    }
    if (task->owned != NULL) {
        store_reclaim(core, task->owned);
    }
    if (job->member == NULL) {
        core->actions->launch(core->context, task->executor, job);
    } else {
        core_send(core, message_subject(MESSAGE_READY, task->id));
    }
}

static void give_block_back(struct worker_core *core, struct local_object *object)
{
    struct local_object *reused = object->reused_from;
    store_unmark_reusable(core, object);
    if (reused == NULL) {
        copies_drop_all(core, object);
        return;
    }
    copies_move_block(reused, object, TIER_DEVICE);
    reused->reused_by = object->reused_from = NULL;
    store_reclaim(core, reused);
}

/* Puts a task whose job has left its executor back among the unlaunched ones, with no memory. */
static void roll_back(struct worker_core *core, struct local_task *task)
{
    assert(task->state == LOCAL_TASK_LAUNCHED);
    struct job *job = &task->job;
    while (task->owned != NULL) {
        struct local_object *owned = task->owned;
        task->owned = owned->next_owned;
        give_block_back(core, owned);
        local_task_count_use(task, owned, -1);
        store_reclaim(core, owned);
    }
    for (size_t i = 0; i < job->n_outputs; i++) {
        struct local_object *output = local_task_output(task, i);
        give_block_back(core, output);
        local_task_count_use(task, output, -1);
        output->state = LOCAL_OBJECT_EXPECTED;
        output->content.view.data = NULL;
        local_tasks_stall_readers(core, output);
    }
    for (size_t i = 0; i < job->n_inputs; i++) {
        store_unmark_reusable(core, local_task_input(task, i));
        local_task_count_use(task, local_task_input(task, i), -1);
    }
    if (task->has_arena) {
        arenas_release(core, task);
    }
    job->scratch = NULL;
    job->scratch_size = 0;
    job->is_aborted = false;
    local_tasks_relink(core, task);
    local_resources_release(core, task);
    for (size_t i = 0; i < job->n_inputs; i++) {
        store_reclaim(core, local_task_input(task, i));
    }
}

/* The jobs are undone from the last to the first, so that each reused block finds its way back to
 * the object that gave it up. */
void jobs_roll_back_behind(struct worker_core *core, const struct local_task *requester)
{
    bool has_begun = false;
    for (struct list *link = core->queues.launched.previous; link != &requester->link;) {
        struct local_task *task = local_task_of(link);
        link = link->previous;
        if (task->is_blocking) {
            continue;
        }
        if (!has_begun) {
            has_begun = true;
            core->actions->roll_back(core->context);
        }
        executor_slots_release(core, task);
        roll_back(core, task);
    }
}

void jobs_abort(struct worker_core *core, struct local_task *task)
{
    task->mode = RUN_MODE_ABORTING;
    core->exclusive = task;
}

/* A job that has seceded may have submitted tasks, so it is not aborted. Nor can it run alone. */
void jobs_note_secession(struct worker_core *core, struct local_task *task)
{
    task->is_unrepeatable = true;
    task->mode = task->mode != RUN_MODE_EXCLUSIVE ? task->mode : RUN_MODE_SHARED;
    core->exclusive = core->exclusive != task ? core->exclusive : NULL;
}

void jobs_release(struct worker_core *core, struct local_task *task)
{
    for (size_t i = 0; i < (size_t)task->job.n_inputs + task->job.n_outputs; i++) {
        struct local_object *object = local_task_input(task, i);
        local_task_count_use(task, object, -1);
        if (object->is_actor && object->state != LOCAL_OBJECT_FAILED) {
            task_state_wake_readers(core, object);
        }
        store_reclaim(core, object);
    }
    while (task->owned != NULL) {
        struct local_object *object = task->owned;
        task->owned = object->next_owned;
        local_task_count_use(task, object, -1);
        store_reclaim(core, object);
    }
    if (task->has_arena) {
        arenas_release(core, task);
    }
    local_tasks_destroy(core, task);
}

void jobs_call_off(struct worker_core *core, struct local_task *task)
{
    executor_slots_release(core, task);
    if (task->job.value_type != NULL) {
        value_jobs_collect(core, task, false);
    }
    task_end_report_error(core, task, status_set(CC_ERROR_CANCELLED, "its gang was aborted"));
    jobs_release(core, task);
}

static bool has_succeeded(const struct local_task *task)
{
    return !task->job.is_aborted && task->job.status == CC_OK && !task->has_misused_loan &&
           task_end_failed_input(task) == NULL;
}

static void enqueue_outputs(struct worker_core *core, struct local_task *task)
{
    if (task->job.value_type != NULL) {
        value_jobs_collect_outputs(core, task, true);
    }
    job_objects_settle_outputs(core, task);
    for (size_t i = 0; i < task->job.n_outputs; i++) {
        local_task_output(task, i)->state = LOCAL_OBJECT_ENQUEUED;
        task_state_wake_readers(core, local_task_output(task, i));
    }
}

/* Nothing that the job's work may touch is freed here. Where setting the outputs would free a
 * block, their readers wait for the job's end. */
void jobs_return(struct worker_core *core, struct job *job)
{
    struct local_task *task = CONTAINER_OF(job, struct local_task, job);
    assert(task->state == LOCAL_TASK_LAUNCHED && job->is_pipelined);
    if (has_succeeded(task) && job_objects_keep_their_blocks(task) &&
        loans_adoptions_free_nothing(core, task)) {
        loans_apply_notes(core, task, LOAN_ADOPT);
        if (!task->has_misused_loan) {
            enqueue_outputs(core, task);
        }
    }
    executor_slots_enqueue(core, task);
    core_request_dispatch(core);
}

void jobs_end(struct worker_core *core, struct job *job)
{
    struct local_task *task = CONTAINER_OF(job, struct local_task, job);
    assert(task->state == LOCAL_TASK_LAUNCHED);
    executor_slots_release(core, task);
    core->exclusive = core->exclusive != task ? core->exclusive : NULL;
    loans_apply_notes(core, task, LOAN_KEEP_INPUT | LOAN_GIVE_BACK | LOAN_ADOPT);
    const struct local_object *failed = task_end_failed_input(task);
    if (job->value_type != NULL) {
        value_jobs_collect(core, task, has_succeeded(task));
    }
    if (job->is_aborted) {
        task->mode = RUN_MODE_EXCLUSIVE;
        task->n_lent_outside = core->loans.n_lent_outside;
        task->n_aborts++;
        roll_back(core, task);
        return;
    }
    if (failed != NULL) {
        task_end_report(core, task, failed->status, failed->why);
    } else if (job->status != CC_OK) {
        task_end_report_error(core, task, status_set(job->status, "%s", blob_text(job->why)));
    } else if (task->has_misused_loan) {
        status_format("it gave back or adopted what it had not borrowed");
        task_end_report_error(core, task, CC_ERROR_TASK);
    } else {
        if (task->is_blocking && !task->has_set_outputs) {
            job_objects_settle_outputs(core, task);
        }
        known_functions_learn(core, task);
        task_end_report(core, task, CC_OK, NULL);
    }
    jobs_release(core, task);
}
