/* A run has a barrier at each end. No member starts until all are ready, and no output appears
 * until all are done, so nothing has read the outputs of a run that is aborted.
 *
 * A member may fail because another's worker has died, and be heard first. So the cause of an abort
 * stands only once every worker has answered, which shows that it outlived the failure. Each
 * member goes back to the graph as it returns, and the gang then runs again or fails as a whole. */
#include "scheduler/core/recovery/gang_runs.h"

#include "scheduler/core/graph/attempts.h"
#include "scheduler/core/graph/lineage.h"
#include "scheduler/core/graph/live_objects.h"
#include "scheduler/core/graph/objects.h"
#include "scheduler/core/graph/parents.h"
#include "scheduler/core/graph/replicas.h"
#include "scheduler/core/graph/tasks.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/recovery/checkpoints.h"
#include "scheduler/core/recovery/recovery.h"
#include "scheduler/core/recovery/retries.h"

#include <inttypes.h>

static void tell(struct scheduler_core *core, const struct gang_member *member,
                 enum message_type type)
{
    core_send(core, &member->worker->node, message_subject(type, member->task->id));
}

static bool is_sent(const struct gang_member *member)
{
    return member->task != NULL && member->task->state == TASK_SENT;
}

static cc_status refuse(const struct task *task)
{
    return status_set(CC_ERROR_PROTOCOL, "the report on member %" PRIu64 " is out of turn",
                      task->id);
}

cc_status gang_runs_note_ready(struct scheduler_core *core, const struct task *task)
{
    struct gang_member *ready = gang_member_of(core, task);
    if (ready == NULL || ready->is_ready) {
        return refuse(task);
    }
    struct gang *gang = ready->gang;
    ready->is_ready = true;
    if (++gang->run.n_ready == gang->size && gang->phase == GANG_GATHERING) {
        gang->phase = GANG_RUNNING;
        gang->run.has_started = true;
        GANG_FOR_EACH (member, gang) {
            tell(core, member, MESSAGE_START);
        }
    }
    return CC_OK;
}

static void take_back(struct scheduler_core *core, struct gang_member *member)
{
    member->is_done = false;
    recovery_resend(core, member->task);
    gang_set_review_due(core, true);
}

static void abort_run(struct scheduler_core *core, struct gang *gang)
{
    if (gang->phase == GANG_ABORTING) {
        return;
    }
    gang->phase = GANG_ABORTING;
    gang->run.aborted_at = core->now;
    GANG_FOR_EACH (member, gang) {
        member->is_awaited = true;
        tell(core, member, MESSAGE_ABORT);
        if (member->is_done) {
            take_back(core, member);
        }
    }
}

static void commit(struct scheduler_core *core, struct gang *gang)
{
    gang_end_run(core, gang);
    gang->n_failures = gang->n_breakdowns = 0;
    GANG_FOR_EACH (member, gang) {
        tasks_finish(core, member->task);
        for (size_t i = 0; i < member->task->n_outputs; i++) {
            struct object *output = task_outputs(member->task)[i];
            if (object_fixed_holder(output) != NULL) {
                live_objects_announce_immovable(core, output);
            }
            replicas_answer_client(core, output);
        }
    }
    checkpoints_note_placed(core, gang->members->task);
}

/* A member that is done holds nothing on its worker, and must not seem to. */
static void secede_when_done(struct scheduler_core *core, struct task *task)
{
    const struct parent *parent = parents_find(core, task);
    if (parent == NULL || !parent->is_seceded) {
        parents_set_seceded(core, task, true);
    }
}

cc_status gang_runs_note_done(struct scheduler_core *core, struct task *task)
{
    struct gang_member *member = gang_member_of(core, task);
    struct gang *gang = member->gang;
    if (!gang->run.has_started || member->is_done) {
        return refuse(task);
    }
    if (gang->is_dissolved) {
        tasks_fail(core, task, gang->status, gang->why);
    } else if (gang->phase == GANG_ABORTING) {
        take_back(core, member);
    } else if (++gang->run.n_done == gang->size) {
        commit(core, gang);
    } else {
        member->is_done = true;
        if (gang->run.has_seceded) {
            secede_when_done(core, task);
        }
    }
    return CC_OK;
}

static void blame(const struct gang_member *member, cc_status status, struct blob *why)
{
    gang_set_cause(member->gang, status, why);
    member->gang->run.retries = task_extras(member->task)->retries;
}

/* CC_ERROR_CANCELLED is what an aborted member reports. CC_ERROR_LOST means before the start that
 * an input did not come, and after it that the members have lost touch, perhaps since one failed.
 */
void gang_runs_note_failure(struct scheduler_core *core, struct task *task, cc_status status,
                            struct blob *why)
{
    struct gang_member *member = gang_member_of(core, task);
    struct gang *gang = member->gang;
    if (gang->is_dissolved) {
        tasks_fail(core, task, gang->status, gang->why);
        return;
    }
    bool is_first = gang->phase != GANG_ABORTING;
    bool is_own = status != CC_ERROR_LOST && (status != CC_ERROR_CANCELLED || is_first);
    member->is_done = false;
    abort_run(core, gang);
    if (is_own) {
        member->status = status;
        member->why = blob_retain(why);
    }
    if (is_first && status == CC_ERROR_LOST && !gang->run.has_started) {
        retries_reschedule(core, task, why);
        return;
    }
    bool has_cause = gang->status != CC_OK && gang->status != CC_ERROR_LOST;
    if ((is_first || is_own) && !has_cause && !gang->run.has_lost_worker) {
        blame(member, status, why);
    }
    take_back(core, member);
}

/* The other members may be waiting for this one, and so for whatever it waits for. */
void gang_runs_note_secession(struct scheduler_core *core, const struct task *task)
{
    struct gang *gang = gang_of(core, task);
    if (gang->run.has_seceded) {
        return;
    }
    gang->run.has_seceded = true;
    gang_set_review_due(core, true);
    GANG_FOR_EACH (member, gang) {
        if (is_sent(member) && member->is_done) {
            secede_when_done(core, member->task);
        } else if (is_sent(member) && member->task != task) {
            tell(core, member, MESSAGE_SECEDE);
        }
    }
}

/* The member may be waiting for its children. Their failure can no longer pass for the cause. */
void gang_runs_note_answer(struct scheduler_core *core, const struct worker *worker, uint64_t id)
{
    struct gang_member *member = id_map_get(&core->gangs.members, id);
    if (member != NULL && member->worker == worker && member->is_awaited) {
        member->is_awaited = false;
        parents_drop_children(core, member->task);
        gang_set_review_due(core, true);
    }
}

/* A worker that goes after its member has failed, as at a deadline, makes that failure the cause.
 */
static void lose_member(struct scheduler_core *core, struct gang_member *member, struct blob *why)
{
    struct gang *gang = member->gang;
    abort_run(core, gang);
    if (member->is_awaited && member->status == CC_OK) {
        gang->run.has_lost_worker = true;
        gang_set_cause(gang, CC_ERROR_LOST, why);
    } else if (member->is_awaited && !gang->run.has_lost_worker) {
        blame(member, member->status, member->why);
    }
    if (is_sent(member) && !(member->is_awaited && gang->run.has_started)) {
        take_back(core, member);
    }
}

void gang_runs_remove_worker(struct scheduler_core *core, struct worker *worker, struct blob *why)
{
    for (struct list *link; (link = list_pop(&worker->members)) != NULL;) {
        struct gang_member *member = CONTAINER_OF(link, struct gang_member, link);
        if (!member->gang->is_dissolved) {
            lose_member(core, member, why);
        }
        member->worker = NULL;
        member->is_awaited = false;
    }
}

static bool has_returned(struct gang *gang)
{
    bool is_awaited = gang->phase != GANG_ABORTING || gang->n_tasks[TASK_SENT] != 0;
    GANG_FOR_EACH (member, gang) {
        is_awaited = is_awaited || member->is_awaited;
    }
    return !is_awaited;
}

/* Deaths are counted against the members, and failed fetches are too. */
static bool may_run_again(const struct scheduler_core *core, struct gang *gang)
{
    if (gang->status != CC_OK && gang->status != CC_ERROR_LOST) {
        return gang->run.has_started && gang->status != CC_ERROR_TIMEOUT &&
               gang->n_failures++ < gang->run.retries;
    }
    return !gang->run.has_started ||
           (task_is_repeatable(gang->members->task) &&
            (gang->run.has_lost_worker || gang->n_breakdowns++ < core->options.allowed_failures));
}

static void settle(struct scheduler_core *core, struct gang *gang)
{
    gang_end_run(core, gang);
    if (may_run_again(core, gang)) {
        return;
    }
    struct blob *why = blob_retain(gang->why);
    if (gang->status == CC_ERROR_LOST && !task_is_repeatable(gang->members->task)) {
        blob_release(why);
        status_format("the gang of '%s' is not run again, since it is not repeatable: %s",
                      gang->members->task->function->name, blob_text(gang->why));
        why = blob_create(bytes_of_text(cc_last_error()));
    }
    gang_fail(core, gang, gang->status, why);
    blob_release(why);
    recovery_settle(core);
}

bool gang_runs_settle(struct scheduler_core *core)
{
    LIST_FOR_EACH (link, &core->gangs.running) {
        struct gang *gang = CONTAINER_OF(link, struct gang, run_link);
        if (gang->phase == GANG_ABORTING && has_returned(gang)) {
            settle(core, gang);
            return true;
        }
    }
    return false;
}

struct worker *gang_runs_take_straggler(struct scheduler_core *core)
{
    LIST_FOR_EACH (link, &core->gangs.running) {
        struct gang *gang = CONTAINER_OF(link, struct gang, run_link);
        if (gang->phase != GANG_ABORTING ||
            core_time_since(core, gang->run.aborted_at) <= core->options.heartbeat_timeout) {
            continue;
        }
        GANG_FOR_EACH (member, gang) {
            if (is_sent(member) || (member->is_awaited && !gang->is_dissolved)) {
                member->is_awaited = false;
                return member->worker;
            }
        }
    }
    return NULL;
}

/* A function may not give quite the same result each time, and the members' outputs must agree. */
bool gang_runs_drop_survivors(struct scheduler_core *core, struct gang *gang)
{
    bool has_dropped = false;
    GANG_FOR_EACH (member, gang) {
        for (size_t i = 0; i < member->task->n_outputs; i++) {
            struct object *output = task_outputs(member->task)[i];
            if (output->state == OBJECT_FINISHED ||
                (output->state == OBJECT_MISSING && output->replicas != NULL)) {
                lineage_drop_backup(core, output);
                attempts_set_missing(core, output, NULL);
                attempts_begin_next(core, output);
                objects_review(core, output);
                has_dropped = true;
            }
        }
    }
    return has_dropped;
}
