/* Limits how many tasks each worker is sent. Each executor of a worker has a window of tasks that
 * it has been sent and has not finished. The window is wide enough that the worker never waits for
 * the scheduler, and no wider, so that the other tasks can still go to whichever worker turns out
 * to be free. */
#include "scheduler/core/graph/windows.h"

#include "scheduler/core/model/node.h"

#include <assert.h>

enum { MAX_TASKS = 8192, MEMORY_SHARE = 8 };
#define MAX_WORK (5 * MILLISECOND)

/* Windows narrow to this much work as unsent tasks run out, so that workers finish together. */
#define MIN_WORK (500 * MICROSECOND)

/* Passes that find nothing to steal grow rarer, up to this interval. */
#define LONGEST_STEAL_INTERVAL (50 * MILLISECOND)

void windows_init(struct worker *worker)
{
    for (enum executor_kind executor = 0; executor < EXECUTOR_COUNT; executor++) {
        struct window *window = &worker->windows[executor];
        *window = (struct window){.worker = worker, .executor = executor, .width = 1};
        list_init(&window->sent);
        list_init(&window->turns);
        for (size_t i = 0; i < COUNT_OF(window->links); i++) {
            list_init(&window->links[i]);
        }
    }
}

/* The limit on work does not apply to a worker that reloads objects: the more of its coming tasks
 * it knows, the better it chooses what to evict and to reload. */
static bool is_below_limits(const struct scheduler_core *core, const struct window *window)
{
    const struct worker *worker = window->worker;
    size_t n_unsent = core->tasks.counts[TASK_WAITING] + core->tasks.counts[TASK_QUEUED];
    size_t n_workers = core->cluster.n_running_workers;
    int64_t limit =
        n_workers == 1 || window_load(window) * n_workers < n_unsent ? MAX_WORK : MIN_WORK;
    bool is_short = worker->is_reloading ||
                    (window->sent_work < limit && worker->sent_bytes < worker->memory_limit / 2);
    return window_load(window) <= window->width ||
           (window_load(window) < MAX_TASKS && is_short &&
            worker->sent_bytes < worker->expiring_bytes + worker->memory_limit / MEMORY_SHARE);
}

/* Returns whether the window has just joined the list. It keeps its place if it has one. */
static bool set_listed(struct scheduler_core *core, struct window *window, enum window_list list,
                       bool is_listed)
{
    struct list *link = &window->links[list];
    bool joins = is_listed && list_is_empty(link);
    if (joins) {
        list_append(&core->windows[window->executor][list], link);
    } else if (!is_listed) {
        list_remove(link);
    }
    return joins;
}

void windows_review(struct scheduler_core *core, struct window *window)
{
    const struct worker *worker = window->worker;
    bool is_running =
        worker_takes_work(worker) && worker->suspect == NULL && worker != core->reserved;
    bool is_below = is_below_limits(core, window);
    /* The tasks of a worker that is kept for a suspect may be waiting for a seceded task, and that
     * for its children. */
    bool may_unblock = core->parents.n_seceded != 0 && worker_takes_work(worker);
    bool has_room = (is_running && is_below) || ((is_running || may_unblock) && window->is_starved);
    window->n_extra = is_below ? 0 : window->n_extra;
    bool has_backlog = !list_is_empty(&window->turns);
    bool is_idle = (window_load(window) < window->width || window->is_starved) && !has_backlog;
    bool is_crowded = !is_idle && (window_load(window) > window->width || has_backlog);
    set_listed(core, window, WINDOWS_OPEN, has_room);
    if (set_listed(core, window, WINDOWS_DRAINING, has_room && has_backlog)) {
        prefetch_range(queue_in_turn(&window->turns), sizeof(struct queue));
    }
    bool turns_idle = set_listed(core, window, WINDOWS_IDLE, is_running && is_idle);
    bool turns_crowded = set_listed(core, window, WINDOWS_CROWDED, is_running && is_crowded);
    if (turns_idle || turns_crowded) {
        window->listed_since = core->now;
        if (windows_are_uneven(core, window->executor)) {
            windows_schedule_stealing(core);
        }
    }
}

void windows_review_worker(struct scheduler_core *core, struct worker *worker)
{
    for (size_t executor = 0; executor < EXECUTOR_COUNT; executor++) {
        windows_review(core, &worker->windows[executor]);
    }
}

void windows_move_back(struct scheduler_core *core, struct window *window)
{
    list_remove(&window->links[WINDOWS_OPEN]);
    list_remove(&window->links[WINDOWS_DRAINING]);
    windows_review(core, window);
}

struct window *windows_take_turn(struct scheduler_core *core, enum executor_kind executor,
                                 enum window_list list)
{
    struct list *link = list_pop(&core->windows[executor][list]);
    list_append(&core->windows[executor][list], link);
    return window_of_link(link, list);
}

void windows_note_idle(struct scheduler_core *core, struct worker *worker, uint64_t n_runs)
{
    for (size_t executor = 0; executor < EXECUTOR_COUNT && n_runs == worker->n_runs; executor++) {
        worker->windows[executor].is_starved = true;
        windows_review(core, &worker->windows[executor]);
    }
}

void windows_note_memory(struct scheduler_core *core, struct worker *worker,
                         const struct message_memory *memory)
{
    bool begins = !worker->is_reloading && worker_task_count(worker) != 0 &&
                  memory->bytes_reloaded != worker->memory.bytes_reloaded;
    worker->memory = *memory;
    if (begins) {
        worker->is_reloading = true;
        windows_review_worker(core, worker);
    }
}

void windows_end_steal_request(struct scheduler_core *core, struct task *task)
{
    struct worker *thief = node_find_worker(core, task->thief);
    if (thief != NULL) {
        thief->windows[task->window->executor].n_awaited--;
        windows_schedule_stealing(core);
    }
    task->thief = 0;
}

void windows_end_isolation(struct scheduler_core *core, const struct task *task)
{
    struct worker *worker = task->window->worker;
    if (worker->suspect == task) {
        worker->suspect = NULL;
        windows_review_worker(core, worker);
    }
}

/* A seceded task goes to the front of the list, since thieves look from the back. */
void windows_set_seceded(struct scheduler_core *core, struct task *task, bool is_seceded)
{
    struct window *window = task->window;
    size_t change = is_seceded ? 1 : SIZE_MAX;
    window->worker->n_seceded += change;
    window->n_slotless += task_has_flag(task, TASK_IS_IMMEDIATE) ? 0 : change;
    window->sent_work -= task->work;
    window->ended_work += task->work;
    window->is_starved = false;
    task->work = 0;
    task->is_started = true;
    list_remove(&task->link);
    list_insert_before(window->sent.next, &task->link);
    windows_review(core, window);
    if (is_seceded && core->parents.n_seceded == 1 && core->counters[COUNTER_LOST_WORKERS] != 0) {
        LIST_FOR_EACH (link, &core->cluster.workers) {
            windows_review_worker(core, CONTAINER_OF(link, struct worker, node.link));
        }
    }
}

void windows_remove_task(struct scheduler_core *core, struct task *task)
{
    assert(task->state == TASK_SENT && task->window->n_sent != 0);
    struct window *window = task->window;
    if (task->thief != 0) {
        windows_end_steal_request(core, task);
    }
    windows_end_isolation(core, task);
    task->window = NULL;
    task->has_old_input = task->is_out_of_turn = false;
    list_remove(&task->link);
    for (size_t i = 0; i < task->n_inputs; i++) {
        task->inputs[i].object->n_unsent_readers++;
    }
    window->n_sent--;
    window->n_slotless -= task_has_flag(task, TASK_IS_IMMEDIATE);
    window->sent_work -= task->work;
    window->ended_work += task->work;
    window->is_starved = false;
    window->worker->sent_bytes -= task_output_bytes(task, window->worker);
    window->worker->is_reloading &= worker_task_count(window->worker) != 0;
    windows_review(core, window);
}

bool windows_are_uneven(const struct scheduler_core *core, enum executor_kind executor)
{
    const struct list *windows = core->windows[executor];
    return !list_is_empty(&windows[WINDOWS_IDLE]) && !list_is_empty(&windows[WINDOWS_CROWDED]);
}

void windows_schedule_stealing(struct scheduler_core *core)
{
    core->steal_interval = SHORTEST_STEAL_WAIT;
    core->next_steal = MIN(core->next_steal, core->now + SHORTEST_STEAL_WAIT);
}

void windows_note_steal_pass(struct scheduler_core *core)
{
    bool is_uneven =
        windows_are_uneven(core, EXECUTOR_STREAM) || windows_are_uneven(core, EXECUTOR_THREADS);
    core->steal_interval = MIN(core->steal_interval * 3 / 2, LONGEST_STEAL_INTERVAL);
    core->next_steal = is_uneven ? core->now + core->steal_interval : CLOCK_NEVER;
}
