/* When tasks go. Each worker has a window of tasks that it has been sent and has not finished:
 * wide enough that it never waits for us, and no wider, so that the rest can still go to whoever
 * turns out to be free.
 *
 * Clients take turns. Within a client the deepest task goes first, so that a graph finishes what
 * it has begun, and frees its memory, before it starts on more roots. */
#include "scheduler_state.h"

#include "clock.h"

#include <stdlib.h>

enum { WINDOW_MIN_TASKS = 2, WINDOW_MAX_TASKS = 8192, WINDOW_MEMORY_SHARE = 8 };
#define WINDOW_WORK (5 * MILLISECOND)

static uint64_t rank_of(const struct task *task)
{
    const uint64_t deepest = UINT64_MAX >> ID_COUNT_BITS;
    uint64_t count = task->id & ((UINT64_C(1) << ID_COUNT_BITS) - 1);
    return (deepest - MIN(task->depth, deepest)) << ID_COUNT_BITS | count;
}

static void push(struct scheduler_core *core, struct heap *heap, struct task *task)
{
    if (core_check(core, heap_reserve(heap, heap->count + 1) == CC_OK)) {
        heap_push(heap, rank_of(task), task);
    }
}

/* Puts `link` in the list, at the back, or takes it out. It keeps its place if it has one. */
static void set_membership(struct list *list, struct list *link, bool is_member)
{
    if (!is_member) {
        list_remove(link);
    } else if (list_is_empty(link)) {
        list_append(list, link);
    }
}

static bool has_room(const struct worker *worker)
{
    return worker->state == WORKER_RUNNING &&
           (worker->n_sent < WINDOW_MIN_TASKS ||
            (worker->n_sent < WINDOW_MAX_TASKS && worker->sent_work < WINDOW_WORK &&
             worker->sent_bytes < worker->memory_size / WINDOW_MEMORY_SHARE));
}

void queues_review_worker(struct scheduler_core *core, struct worker *worker)
{
    bool is_open = has_room(worker);
    set_membership(&core->open, &worker->open_link, is_open);
    set_membership(&core->draining, &worker->drain_link, is_open && !list_is_empty(&worker->turns));
}

void queues_add(struct scheduler_core *core, struct task *task)
{
    struct client *client = nodes_find_client(core, id_owner(task->id));
    push(core, &client->ready, task);
    set_membership(&core->turns, &client->turn, client->ready.count != 0);
}

/* The worker goes to the back of the line, so that placement looks at others first. */
static void send(struct scheduler_core *core, struct task *task, struct worker *worker)
{
    task_send(core, task, worker);
    list_remove(&worker->open_link);
    list_remove(&worker->drain_link);
    queues_review_worker(core, worker);
}

static struct backlog *find_backlog(struct scheduler_core *core, struct worker *worker,
                                    uint32_t client)
{
    struct backlog *backlog = id_map_get(&worker->backlogs, client);
    if (backlog != NULL) {
        return backlog;
    }
    backlog = calloc(1, sizeof *backlog);
    if (!core_check(core,
                    backlog != NULL && id_map_put(&worker->backlogs, client, backlog) == CC_OK)) {
        free(backlog);
        return NULL;
    }
    list_init(&backlog->turn);
    return backlog;
}

static void park(struct scheduler_core *core, struct task *task, struct worker *worker)
{
    struct backlog *backlog = find_backlog(core, worker, id_owner(task->id));
    if (backlog != NULL) {
        task->work = function_estimate(task->function, worker);
        worker->backlog_work += task->work;
        push(core, &backlog->tasks, task);
        set_membership(&worker->turns, &backlog->turn, backlog->tasks.count != 0);
        queues_review_worker(core, worker);
    }
}

/* Takes the next task off a heap that is not empty. NULL if that one had ended meanwhile. */
static struct task *pop(struct scheduler_core *core, struct heap *heap, struct worker *parked_at)
{
    struct task *task = heap_pop(heap);
    if (parked_at != NULL) {
        parked_at->backlog_work -= task->work;
    }
    if (task->state == TASK_ENDED) {
        task_free(core, task);
        return NULL;
    }
    return task;
}

/* For a task that has come off its heap. */
static void give_up(struct scheduler_core *core, struct task *task, cc_status status,
                    struct blob *why)
{
    task_fail(core, task, status, why);
    task_free(core, task);
}

static void place_next(struct scheduler_core *core, struct client *client)
{
    struct task *task = pop(core, &client->ready, NULL);
    set_membership(&core->turns, &client->turn, client->ready.count != 0);
    if (task == NULL) {
        return;
    }
    struct worker *worker;
    cc_status status = placement_choose(core, task, &worker);
    if (status != CC_OK) {
        struct blob *why = blob_create(bytes_of_text(cc_last_error()));
        give_up(core, task, status, why);
        blob_release(why);
        tasks_fail_doomed(core);
    } else if (has_room(worker) && list_is_empty(&worker->turns)) {
        send(core, task, worker);
    } else {
        park(core, task, worker);
    }
}

static void send_parked(struct scheduler_core *core, struct worker *worker)
{
    struct backlog *backlog = CONTAINER_OF(list_pop(&worker->turns), struct backlog, turn);
    struct task *task = pop(core, &backlog->tasks, worker);
    set_membership(&worker->turns, &backlog->turn, backlog->tasks.count != 0);
    if (task != NULL) {
        send(core, task, worker);
    } else {
        queues_review_worker(core, worker);
    }
}

void scheduler_core_dispatch(struct scheduler_core *core)
{
    while (!list_is_empty(&core->open) && !core->is_out_of_memory) {
        struct list *turn = list_pop(&core->turns);
        if (turn != NULL) {
            place_next(core, CONTAINER_OF(turn, struct client, turn));
        }
        if (!list_is_empty(&core->draining)) {
            send_parked(core, CONTAINER_OF(core->draining.next, struct worker, drain_link));
        } else if (turn == NULL) {
            return;
        }
    }
}

static void destroy_backlog(struct backlog *backlog)
{
    list_remove(&backlog->turn);
    heap_clear(&backlog->tasks);
    free(backlog);
}

/* What was parked for it is placed afresh. */
void queues_remove_worker(struct scheduler_core *core, struct worker *worker)
{
    struct backlog *backlog;
    ID_MAP_FOR_EACH (backlog, &worker->backlogs) {
        while (backlog->tasks.count != 0) {
            struct task *task = pop(core, &backlog->tasks, worker);
            if (task != NULL) {
                queues_add(core, task);
            }
        }
        destroy_backlog(backlog);
    }
    id_map_clear(&worker->backlogs);
    queues_review_worker(core, worker);
}

static void cancel_all(struct scheduler_core *core, struct heap *heap, struct worker *parked_at)
{
    while (heap->count != 0) {
        struct task *task = pop(core, heap, parked_at);
        if (task != NULL) {
            give_up(core, task, CC_ERROR_CANCELLED, NULL);
        }
    }
}

/* Each of its waiting tasks depends on a queued one, and so fails with it. */
void queues_remove_client(struct scheduler_core *core, struct client *client)
{
    cancel_all(core, &client->ready, NULL);
    heap_clear(&client->ready);
    list_remove(&client->turn);
    LIST_FOR_EACH (link, &core->workers) {
        struct worker *worker = CONTAINER_OF(link, struct worker, node.link);
        struct backlog *backlog = id_map_remove(&worker->backlogs, client->node.number);
        if (backlog != NULL) {
            cancel_all(core, &backlog->tasks, worker);
            destroy_backlog(backlog);
            queues_review_worker(core, worker);
        }
    }
}
