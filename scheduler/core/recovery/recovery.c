/* Sends tasks again, and recomputes lost objects. Workers know nothing of recovery. They fail
 * whatever depends on a lost object, as they would for any failure, and the scheduler sends those
 * tasks again. */
#include "scheduler/core/recovery/recovery.h"

#include "scheduler/core/graph/attempts.h"
#include "scheduler/core/graph/cancellation.h"
#include "scheduler/core/graph/lineage.h"
#include "scheduler/core/graph/objects.h"
#include "scheduler/core/graph/puts.h"
#include "scheduler/core/graph/readiness.h"
#include "scheduler/core/graph/references.h"
#include "scheduler/core/graph/replicas.h"
#include "scheduler/core/graph/tasks.h"
#include "scheduler/core/model/gang.h"
#include "scheduler/core/model/node.h"
#include "scheduler/core/model/object.h"
#include "scheduler/core/model/task.h"

void recovery_resend(struct scheduler_core *core, struct task *task)
{
    tasks_withdraw(core, task);
    recovery_requeue(core, task);
}

void recovery_requeue(struct scheduler_core *core, struct task *task)
{
    core_count(core, COUNTER_RESENT);
    task_set_state(core, task, TASK_WAITING);
    task->is_started = task->has_faulted = false;
    readiness_count(core, task);
    for (size_t i = 0; i < task->n_outputs; i++) {
        if (task_outputs(task)[i]->is_being_made) {
            attempts_begin_next(core, task_outputs(task)[i]);
        }
    }
    for (size_t i = 0; i < task->n_outputs; i++) {
        objects_review(core, task_outputs(task)[i]);
    }
    for (size_t i = 0; i < task->n_inputs; i++) {
        if (task->inputs[i].object->state == OBJECT_FAILED) {
            core_defer(core, WORKLIST_FAILING, task->id);
        }
        objects_review(core, task->inputs[i].object);
    }
}

void recovery_lose_replica(struct scheduler_core *core, struct replica *replica, struct blob *why)
{
    struct object *object = replica->object;
    bool is_chosen = replica->is_chosen;
    object_remove_replica(core, replica);
    if (object->is_actor && object->state == OBJECT_FINISHED) {
        objects_fail(core, object, CC_ERROR_LOST, why);
    } else if (object->state == OBJECT_FINISHED && !object_has_backup(object) &&
               object_find_holder(object, NULL) == NULL) {
        attempts_set_missing(core, object, why);
    }
    if (object->replicas == NULL) {
        objects_set_last_use(core, object, false);
    }
    if (is_chosen && object_is_being_put(object)) {
        puts_note_failure(core, object, NULL, CC_ERROR_LOST, why);
    } else {
        puts_advance(core, object);
    }
    replicas_answer_client(core, object);
    objects_review(core, object);
}

static void give_up(struct scheduler_core *core, struct object *object)
{
    static const char *const reasons[] = {
        [ORIGIN_TASK] = "its history was dropped to stay within lineage_limit",
        [ORIGIN_PUT] = "it was put, and the scheduler has no copy (see lineage_limit and replicas)",
        [ORIGIN_UNREPEATABLE] = "its function is not repeatable",
        [ORIGIN_ACTOR] = "an actor made it"};
    const char *reason = object->producer != NULL ? "the workers that its task may run on have left"
                         : object->has_failed_gang ? "a later run of its gang has failed"
                                                   : reasons[object->origin];
    if (object->content != NULL) {
        status_format("an object cannot be made again, since %s: %s", reason,
                      blob_text(object->content));
    } else {
        status_format("an object was lost, and one that it was made from cannot be made again, "
                      "since %s",
                      reason);
    }
    struct blob *why = blob_create(bytes_of_text(cc_last_error()));
    objects_fail(core, object, CC_ERROR_LOST, why);
    blob_release(why);
    objects_review(core, object);
}

static void reopen(struct scheduler_core *core, struct task *task)
{
    core_count(core, COUNTER_RECOMPUTED);
    lineage_take_out(core, task);
    task_set_state(core, task, TASK_WAITING);
    task_link_inputs(core, task);
    readiness_count(core, task);
    for (size_t i = 0; i < task->n_inputs; i++) {
        object_set_lineage_only(core, task->inputs[i].object, false);
        objects_review(core, task->inputs[i].object);
    }
    references_hold_for_task(core, task);
}

/* Has a missing object made again. If its producer was sent for the sake of other outputs, the
 * object is listed again when that run ends. So is one that cannot be made again, when a fetch
 * that may yet bring it has ended. */
static void recompute(struct scheduler_core *core, uint64_t id)
{
    struct object *object = id_table_get(&core->objects.by_id, id);
    if (object == NULL || !object_is_needed_again(object)) {
        return;
    }
    struct task *task = object->producer;
    if (task == NULL || (task->state == TASK_KEPT && !task_has_worker_left(core, task))) {
        if (object->n_fetching == 0) {
            give_up(core, object);
        }
    } else if (task->state != TASK_SENT) {
        object_set_content(core, object, NULL);
        object->state = OBJECT_PENDING;
        object->is_being_made = true;
        attempts_begin_next(core, object);
        if (task->state == TASK_KEPT) {
            GANG_FOR_EACH_TASK (each, core, task) {
                reopen(core, each);
            }
        }
        objects_review(core, object);
    }
}

/* An input that could not be made again fails no task whose worker may have the earlier attempt. */
static void fail_with_input(struct scheduler_core *core, struct task *task)
{
    if (task == NULL || task->state == TASK_KEPT || task->is_cancelled) {
        return;
    }
    const struct gang *gang = gang_of(core, task);
    if (gang != NULL && gang->is_dissolved) {
        tasks_cancel(core, task, gang->status, gang->why);
        return;
    }
    for (size_t i = 0; i < task->n_inputs; i++) {
        const struct object *input = task->inputs[i].object;
        if (input->state == OBJECT_FAILED && !(task->has_old_input && input->is_announced)) {
            tasks_cancel(core, task, input->status, input->content);
            return;
        }
    }
}

/* A gang runs on while any of its members is needed. */
static void cancel_unused(struct scheduler_core *core, struct task *task)
{
    GANG_FOR_EACH_TASK (each, core, task) {
        if (each->is_member && !lineage_is_unused(each)) {
            return;
        }
    }
    GANG_FOR_EACH_TASK (each, core, task) {
        for (size_t i = 0; i < each->n_outputs; i++) {
            tasks_cancel_object(core, task_outputs(each)[i]);
        }
    }
}

void recovery_settle(struct scheduler_core *core)
{
    for (uint64_t id;;) {
        while ((id = core_take_deferred(core, WORKLIST_FAILING)) != 0) {
            fail_with_input(core, task_find(core, id));
        }
        lineage_prune(core);
        if ((id = core_take_deferred(core, WORKLIST_SETTLED)) != 0) {
            references_note_settled(core, id);
        } else if ((id = core_take_deferred(core, WORKLIST_EMPTIED)) != 0) {
            references_drop_contents(core, id);
        } else if ((id = core_take_deferred(core, WORKLIST_UNUSED)) != 0) {
            cancel_unused(core, task_find(core, id));
        } else if ((id = core_take_deferred(core, WORKLIST_CHILDREN)) != 0) {
            cancellation_drop_child(core, id);
        } else if ((id = core_take_deferred(core, WORKLIST_MISSING)) != 0) {
            recompute(core, id);
        } else {
            return;
        }
    }
}
