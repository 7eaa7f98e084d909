/* A seceded job keeps its thread and its memory, and gives up its slot and its resources. It may
 * wait for any task, so nothing waits for it to end: a task that finds no room beside seceded jobs
 * passes the limit, and fails at the device's maximum.
 *
 * That is the last resort, and is meant for the tasks that those jobs wait for, which are more
 * deeply nested. Others are held back while memory is short. The most deeply nested jobs of the
 * cluster can thus always go on. Jobs may also wait for tasks that they did not submit. The cluster
 * then stalls, the scheduler says so, and no task is held back until another job secedes. */
#include "worker/core/admission/secession.h"

#include "worker/core/admission/memory_requests.h"
#include "worker/core/state/copies.h"
#include "worker/core/state/executor_slots.h"
#include "worker/core/state/footprint.h"
#include "worker/core/state/local_resources.h"
#include "worker/core/state/task_state.h"
#include "worker/core/tasks/jobs.h"
#include "worker/core/tasks/local_tasks.h"
#include "worker/core/tasks/task_end.h"

/* Seceded jobs that pin no more than 1/SMALL_SHARE of the limit hold back only what would fail. */
enum { SMALL_SHARE = 8 };

static uint64_t bytes_read_on_host(const struct local_task *task)
{
    uint64_t total = 0;
    for (size_t i = 0; i < task->job.n_inputs; i++) {
        const struct local_object *input = local_task_input(task, i);
        if (local_task_read_tier(task, input) == TIER_HOST) {
            total = footprint_add_block(total, input->content.view.size);
        }
    }
    return total;
}

static void secede(struct worker_core *core, struct local_task *task)
{
    const uint64_t pinned[UPPER_TIERS] = {[TIER_DEVICE] = footprint_total(task, task->is_in_place),
                                          [TIER_HOST] = bytes_read_on_host(task)};
    executor_slots_secede(core, task, pinned);
    jobs_note_secession(core, task);
    local_resources_release(core, task);
    local_tasks_note_activity(core);
    core_send(core, message_subject(MESSAGE_SECEDED, task->id));
}

/* A member that rejoined would need a slot that another gang may hold while it waits for this one.
 */
void secession_release_member(struct worker_core *core, struct local_task *task)
{
    if (!executor_slots_thread_of(core, task)->is_seceded) {
        secede(core, task);
    }
}

void secession_handle_request(struct worker_core *core, const struct memory_request *request)
{
    struct local_task *task = CONTAINER_OF(request->job, struct local_task, job);
    if (task->job.member != NULL) {
        secession_release_member(core, task);
        core->actions->answer(core->context, task->executor);
    } else if (request->kind == REQUEST_SECEDE) {
        secede(core, task);
        core->actions->answer(core->context, task->executor);
    } else {
        executor_slots_ask_to_rejoin(core, task);
    }
    core_request_dispatch(core);
}

/* The front of the memory queue loses its place, since it counted on a slot and on a device that
 * nobody else touches. */
static void rejoin(struct worker_core *core, const struct local_task *task)
{
    executor_slots_rejoin(core, task);
    task_state_set_front(core, NULL);
    local_tasks_note_activity(core);
    core_send(core, message_subject(MESSAGE_REJOINED, task->id));
    core->actions->answer(core->context, task->executor);
}

/* The latest threads come first: theirs tend to be the jobs that the others wait for. */
static void serve_rejoins(struct worker_core *core)
{
    const struct core_executors *executors = &core->executors;
    for (size_t i = executors->n_known; i-- > 0 && executors->n_rejoining != 0;) {
        struct local_task *task = executors->threads[i].task;
        if (executors->threads[i].is_rejoining &&
            executor_slots_have_slot(core, local_task_kind(task)) &&
            local_resources_take(core, task)) {
            rejoin(core, task);
        }
    }
}

void secession_serve(struct worker_core *core)
{
    if (core->executors.n_rejoining != 0 && core->exclusive == NULL) {
        serve_rejoins(core);
    }
    if (core->n_changes_seen != core->executors.n_changes) {
        core->n_changes_seen = core->executors.n_changes;
        LIST_FOR_EACH (link, &core->queues.held_back) {
            task_state_set(core, local_task_of(link), LOCAL_TASK_READY);
        }
    }
}

/* A blocking task may secede in its turn, so it must leave half of the limit to its children. It
 * may also allocate more than it is known to need. */
static bool is_device_short(const struct worker_core *core, const struct local_task *task)
{
    uint64_t limit = core->memory.limits.tiers[TIER_DEVICE];
    uint64_t maximum = core->memory.limits.device_maximum;
    uint64_t pinned =
        footprint_add_block(core->executors.pinned_bytes[TIER_DEVICE], core->loans.bytes);
    uint64_t need = footprint_total(task, local_task_consumes(task));
    if (pinned <= limit / SMALL_SHARE) {
        return pinned + need > maximum && need <= maximum;
    }
    return task->mode == RUN_MODE_EXCLUSIVE ||
           (task->is_blocking ? pinned + need > limit / 2 : need != 0 && pinned + need > limit);
}

static bool is_host_short(const struct worker_core *core, const struct local_task *task)
{
    uint64_t limit = copies_limit(core, TIER_HOST);
    uint64_t pinned = core->executors.pinned_bytes[TIER_HOST];
    uint64_t need = pinned > limit / SMALL_SHARE ? bytes_read_on_host(task) : 0;
    return need != 0 && pinned + need > limit / 2;
}

static bool is_deepest(const struct worker_core *core, const struct local_task *task)
{
    for (size_t i = 0; i < core->executors.n_known; i++) {
        const struct job_thread *thread = &core->executors.threads[i];
        if (thread->is_seceded && thread->task->job.extras->level >= task->job.extras->level) {
            return false;
        }
    }
    return true;
}

static bool must_hold_back(const struct worker_core *core, const struct local_task *task)
{
    return core->executors.n_seceded != 0 && !core->executors.is_stalled &&
           local_task_kind(task) != JOB_IMMEDIATE && task->job.member == NULL &&
           (is_device_short(core, task) || is_host_short(core, task)) && !is_deepest(core, task);
}

static cc_status find_thread(struct worker_core *core)
{
    uint32_t executor = executor_slots_next_thread(core);
    if (executor <= core->executors.n_slots) {
        return CC_OK;
    }
    if (executor > core->executors.n_known) {
        TRY(memory_requests_reserve(core, executor));
        TRY(executor_slots_add_thread(core));
    }
    return core->actions->need_thread(core->context, executor);
}

bool secession_check(struct worker_core *core, struct local_task *task)
{
    if (must_hold_back(core, task)) {
        task_state_set(core, task, LOCAL_TASK_HELD_BACK);
        local_resources_release(core, task);
        return false;
    }
    if (task->is_blocking && find_thread(core) != CC_OK) {
        task_end_fail(core, task,
                      status_wrap(CC_ERROR_MEMORY, "it gets no thread beside %zu tasks that wait",
                                  core->executors.n_seceded));
        return false;
    }
    return true;
}
