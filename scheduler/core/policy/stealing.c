/* Moves tasks from crowded workers to idle ones. Stealing keeps the cluster balanced when tasks
 * that were sent ahead turn out longer than expected. Only the worker knows whether a task has
 * started. It answers a steal request with the task and those of its dependents that it has, or
 * with nothing. These tasks are sent on at once, past any window, because their readers may already
 * fill the windows. */
#include "scheduler/core/policy/stealing.h"

#include "scheduler/core/graph/replicas.h"
#include "scheduler/core/graph/tasks.h"
#include "scheduler/core/graph/windows.h"
#include "scheduler/core/model/node.h"
#include "scheduler/core/model/object.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/policy/placement.h"
#include "scheduler/core/policy/queuing.h"
#include "scheduler/core/recovery/recovery.h"

#include <inttypes.h>

enum { MAX_THIEVES = 16, MAX_VICTIMS = 8, MAX_TASKS_SEEN = 512 };

static bool may_steal(const struct task *task, const struct window *thief, int64_t waited)
{
    return task->thief == 0 && !task->is_started && !task->is_cancelled &&
           placement_is_worth_moving(task, thief->worker, waited);
}

/* Asks for every other task that is worth moving, from the newest back, since the oldest are
 * running. */
static bool request_half(struct scheduler_core *core, struct window *victim, struct window *thief,
                         int64_t waited)
{
    size_t n_waiting = window_load(victim) - MIN(window_load(victim), victim->width);
    size_t n_found = 0;
    struct list *link = victim->sent.previous;
    for (size_t n = MIN(n_waiting, MAX_TASKS_SEEN); n > 0; n--, link = link->previous) {
        struct task *task = CONTAINER_OF(link, struct task, link);
        if (may_steal(task, thief, waited) && n_found++ % 2 == 0) {
            task->thief = thief->worker->node.number & MAX_NODE;
            thief->n_awaited++;
            victim->worker->n_steal_requests++;
            core_send(core, &victim->worker->node, message_subject(MESSAGE_STEAL, task->id));
        }
    }
    return n_found != 0;
}

/* Victims take turns, so that all are looked at in time. */
static void find_work_for(struct scheduler_core *core, struct window *thief)
{
    const struct list *crowded = &core->windows[thief->executor][WINDOWS_CROWDED];
    const struct list *last = crowded->previous;
    for (size_t n = 0; n < MAX_VICTIMS && !list_is_empty(crowded); n++) {
        struct window *victim = windows_take_turn(core, thief->executor, WINDOWS_CROWDED);
        int64_t waited = core->now - MAX(thief->listed_since, victim->listed_since);
        if (waited >= SHORTEST_STEAL_WAIT && (queuing_steal_parked(core, victim, thief, waited) ||
                                              request_half(core, victim, thief, waited))) {
            windows_schedule_stealing(core);
            return;
        }
        if (&victim->links[WINDOWS_CROWDED] == last) {
            return;
        }
    }
}

static void steal_for_idle(struct scheduler_core *core, enum executor_kind executor)
{
    const struct list *last = core->windows[executor][WINDOWS_IDLE].previous;
    for (size_t n = 0; n < MAX_THIEVES && windows_are_uneven(core, executor); n++) {
        struct window *thief = windows_take_turn(core, executor, WINDOWS_IDLE);
        if (thief->n_awaited == 0) {
            find_work_for(core, thief);
        }
        if (&thief->links[WINDOWS_IDLE] == last) {
            return;
        }
    }
}

int64_t stealing_run(struct scheduler_core *core)
{
    uint64_t n_enqueued = core->queues.n_enqueued;
    if (core->now >= core->next_steal) {
        windows_note_steal_pass(core);
        steal_for_idle(core, EXECUTOR_STREAM);
        steal_for_idle(core, EXECUTOR_THREADS);
    }
    return n_enqueued != core->queues.n_enqueued ? core->now : core->next_steal;
}

void stealing_request_all(struct scheduler_core *core, struct worker *worker)
{
    for (size_t executor = 0; executor < EXECUTOR_COUNT; executor++) {
        LIST_FOR_EACH (link, &worker->windows[executor].sent) {
            worker->n_steal_requests++;
            core_send(core, &worker->node,
                      message_subject(MESSAGE_STEAL, CONTAINER_OF(link, struct task, link)->id));
        }
    }
}

static bool has_placed_inputs(const struct task *task)
{
    for (size_t i = 0; i < task->n_inputs; i++) {
        const struct object *input = task->inputs[i].object;
        if (!input->is_placed || input->state == OBJECT_FAILED) {
            return false;
        }
    }
    return true;
}

/* A task that moves has not started, so its outputs keep their attempt, and their readers wait on.
 * One that is cancelled, or has lost an input, cannot be sent. */
static void resend(struct scheduler_core *core, struct task *task, struct window *old,
                   struct worker *thief)
{
    if (task->is_cancelled || !has_placed_inputs(task)) {
        recovery_requeue(core, task);
        if (task->is_cancelled) {
            tasks_fail(core, task, CC_ERROR_CANCELLED, NULL);
        }
        return;
    }
    struct window *window =
        thief != NULL && worker_takes_work(thief) ? &thief->windows[old->executor] : NULL;
    if (window == NULL && placement_choose(core, task, &window) != CC_OK) {
        window = old;
    }
    for (size_t i = 0; i < task->n_outputs; i++) {
        if (task_outputs(task)[i]->is_being_made) {
            replicas_redirect(core, task_outputs(task)[i], old->worker, window->worker);
        }
    }
    queuing_send(core, window, task);
    if (window != old) {
        core_count(core, COUNTER_STOLEN);
    }
}

cc_status stealing_note_stolen(struct scheduler_core *core, struct worker *worker,
                               const struct message_stolen *stolen)
{
    struct numbers ids = stolen->tasks;
    bool is_valid = worker->n_steal_requests != 0;
    for (size_t i = 0; is_valid && i < ids.count; i++) {
        const struct task *task = task_find_sent(core, numbers_get(ids, i), worker);
        is_valid = task != NULL && !task->is_member &&
                   (i == 0 || numbers_get(ids, i - 1) < numbers_get(ids, i));
    }
    if (!is_valid) {
        return status_set(CC_ERROR_PROTOCOL, "the return of %" PRIu64 " makes no sense",
                          stolen->id);
    }
    worker->n_steal_requests--;
    struct task *requested = task_find_sent(core, stolen->id, worker);
    if (ids.count == 0 && requested != NULL) {
        requested->is_started = true;
        windows_end_steal_request(core, requested);
        windows_schedule_stealing(core);
    }
    struct worker *thief = requested != NULL ? node_find_worker(core, requested->thief) : NULL;

    /* All tasks leave before any is placed, so that none counts as a reader that stays. Their order
     * places producers first. */
    struct heap tasks = {0};
    if (!core_check(core, heap_reserve(&tasks, ids.count) == CC_OK)) {
        return CC_OK;
    }
    for (size_t i = 0; i < ids.count; i++) {
        struct task *task = task_find_sent(core, numbers_get(ids, i), worker);
        tasks_withdraw(core, task);
        heap_push(&tasks, task->order, task);
    }
    for (struct task *task; (task = heap_pop(&tasks)) != NULL;) {
        resend(core, task, &worker->windows[task->definition->executor],
               task == requested ? thief : NULL);
    }
    heap_clear(&tasks);
    return CC_OK;
}
