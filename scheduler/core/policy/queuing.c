/* Takes ready tasks off their queues, and sends them. A task is placed only when some window has
 * room, so that the choice is made as late as possible. If the best window for it is full, the task
 * is parked in that window's backlog. Clients take turns.
 *
 * A task that is suspected of killing a worker is sent only to a worker that has no other task. If
 * there is none, one worker is reserved, and gets no new tasks until it is empty. */
#include "scheduler/core/policy/queuing.h"

#include "scheduler/core/graph/objects.h"
#include "scheduler/core/graph/pacing.h"
#include "scheduler/core/graph/readiness.h"
#include "scheduler/core/graph/replicas.h"
#include "scheduler/core/graph/tasks.h"
#include "scheduler/core/graph/windows.h"
#include "scheduler/core/model/backoff.h"
#include "scheduler/core/model/functions.h"
#include "scheduler/core/model/gang.h"
#include "scheduler/core/model/node.h"
#include "scheduler/core/model/object.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_queue.h"
#include "scheduler/core/policy/backlog_prefetch.h"
#include "scheduler/core/policy/placement.h"
#include "scheduler/core/recovery/checkpoints.h"
#include "scheduler/core/recovery/recovery.h"

#include <assert.h>
#include <stdlib.h>

/* A window is starved when all its tasks wait for inputs, and then gets one more. After this many
 * it takes only tasks whose inputs exist. Otherwise it would take every waiting task, at a round
 * trip each, before it got one that can run. */
enum { MAX_EXTRA_TASKS = 8 };

/* The outputs that one run makes share an attempt, which is the latest that any of them has had. */
static uint16_t join_attempts(const struct task *task)
{
    const struct object *latest = NULL;
    for (size_t i = 0; i < task->n_outputs; i++) {
        const struct object *output = task_outputs(task)[i];
        if (output->is_being_made &&
            (latest == NULL || attempt_is_before(latest->attempt, output->attempt))) {
            latest = output;
        }
    }
    return latest != NULL ? latest->attempt : 0;
}

/* `workers` has room for the gang's. */
static void describe_member(const struct scheduler_core *core, const struct task *task,
                            uint64_t *workers, struct message_run *run)
{
    const struct gang_member *member = gang_member_of(core, task);
    const struct gang *gang = member->gang;
    for (size_t rank = 0; rank < gang->size; rank++) {
        workers[rank] = gang->members[rank].worker->node.number;
    }
    run->gang = (struct numbers){workers, gang->size};
    run->rank = (uint64_t)(member - gang->members);
    run->gang_run = gang->run.number;
}

static void send_run(struct scheduler_core *core, const struct task *task, struct worker *worker)
{
    size_t n_members = task->is_member ? gang_of(core, task)->size : 0;
    uint64_t *inputs = core_scratch(core, task->n_inputs + 2 * (size_t)task->n_outputs + n_members);
    if (inputs == NULL) {
        return;
    }
    uint64_t *sizes = inputs + task->n_inputs;
    uint64_t *unwanted = sizes + task->n_outputs;
    size_t n_unwanted = 0;
    uint16_t attempt = join_attempts(task);
    for (size_t i = 0; i < task->n_inputs; i++) {
        inputs[i] = task->inputs[i].object->id;
    }
    for (size_t i = 0; i < task->n_outputs; i++) {
        struct object *output = task_outputs(task)[i];
        sizes[i] = output->is_size_late ? SIZE_UNKNOWN : output->size;
        if (output->is_being_made) {
            output->attempt = attempt;
        } else {
            unwanted[n_unwanted++] = i;
        }
    }
    uintptr_t number_plus_one = (uintptr_t)id_map_get(&worker->functions, task->definition->number);
    const struct edge *actor = task_actor(task);
    struct message_run run = {.id = task->id,
                              .function = number_plus_one - 1,
                              .args = task_args(task),
                              .inputs = {inputs, task->n_inputs},
                              .output_sizes = {sizes, task->n_outputs},
                              .extras = task_extra_bytes(task),
                              .resources = task_resources(task),
                              .unwanted = {unwanted, n_unwanted},
                              .owner = task->owner,
                              .attempt = attempt,
                              .actor_attempt = actor != NULL ? actor->object->attempt : 0};
    if (task->is_member) {
        describe_member(core, task, unwanted + task->n_outputs, &run);
    }
    worker->n_runs++;
    core_send(core, &worker->node, (struct message){MESSAGE_RUN, .run = run});
}

void queuing_send(struct scheduler_core *core, struct window *window, struct task *task)
{
    assert(task->state == TASK_SENT && task->window == NULL);
    struct worker *worker = window->worker;
    int64_t estimate = functions_estimate(task->function, worker);
    bool is_immediate = task_has_flag(task, TASK_IS_IMMEDIATE);
    task->work = is_immediate ? 0 : estimate / (int64_t)window->width;
    task->finish_time = window->ended_work + placement_start_delay(task, window) + estimate;
    task->window = window;
    list_append(&window->sent, &task->link);
    window->n_sent++;
    window->n_slotless += is_immediate;
    window->sent_work += task->work;
    window->n_extra += window->is_starved;
    window->is_starved = false;
    worker->sent_bytes += task_output_bytes(task, worker);

    for (size_t i = 0; i < task->n_inputs; i++) {
        if (object_replica(task->inputs[i].object, worker) == NULL) {
            replicas_fetch(core, task->inputs[i].object, worker);
        }
    }
    send_run(core, task, worker);
    for (size_t i = 0; i < task->n_inputs; i++) {
        task->inputs[i].object->n_unsent_readers--;
        objects_review(core, task->inputs[i].object);
    }
    for (size_t i = 0; i < task->n_outputs; i++) {
        struct object *output = task_outputs(task)[i];
        if (!output->is_being_made) {
            continue;
        }
        if (object_replica(output, worker) == NULL) {
            object_add_replica(core, output, worker);
        }
        replicas_answer_client(core, output);
        objects_review(core, output);
    }
    windows_move_back(core, window);
}

void queuing_assign(struct scheduler_core *core, struct task *task, struct window *window)
{
    assert(task->state == TASK_QUEUED && task->n_awaited == 0);
    task_set_state(core, task, TASK_SENT);
    task->is_deferred = false;
    for (size_t i = 0; i < task->n_outputs; i++) {
        readiness_review(core, task_outputs(task)[i]);
    }
    queuing_send(core, window, task);
    readiness_release_next_method(core, task);
    if (!task->is_member) {
        checkpoints_note_placed(core, task);
    }
}

/* Returns NULL if the queue's next task is no longer queued, or has been queued afresh. */
static struct task *pop(struct scheduler_core *core, struct queue *queue)
{
    int64_t work = ((const struct task *)heap_peek(&queue->tasks))->work;
    struct task *task = task_queue_pop(core, queue);
    if (queue->window != NULL) {
        queue->window->backlog_work -= work;
        windows_review(core, queue->window);
    }
    if (task != NULL && task->is_misplaced) {
        task_queue_add(core, task);
        return NULL;
    }
    return task;
}

static void park(struct scheduler_core *core, struct task *task, struct window *window)
{
    struct queue *backlog = id_map_get(&window->backlogs, task->owner);
    if (backlog == NULL) {
        backlog = core_add_record(core, &window->backlogs, task->owner, sizeof *backlog);
        if (backlog == NULL) {
            return;
        }
        *backlog = (struct queue){.turns = &window->turns, .window = window};
        list_init(&backlog->turn);
    }
    task->work = functions_estimate(task->function, window->worker) / (int64_t)window->width;
    window->backlog_work += task->work;
    task_queue_push(core, backlog, task);
    windows_review(core, window);
}

static void offer(struct scheduler_core *core, struct task *task, struct window *window)
{
    bool is_deferred = window->n_extra >= MAX_EXTRA_TASKS && readiness_defer(core, task);
    if (!is_deferred && (core->pacing.by_key.count == 0 || !pacing_defer(core, task, window))) {
        queuing_assign(core, task, window);
    }
}

void queuing_refuse(struct scheduler_core *core, struct task *task, cc_status status)
{
    if (status == CC_ERROR_FUNCTION && !task_is_pinned(task) && task->definition->is_declared &&
        node_is_replacement_awaited(core)) {
        task->has_retry_state = task->is_backing_off = task->awaits_worker = true;
        backoff_restart(core, task->id);
        readiness_count(core, task);
        return;
    }
    struct blob *why = blob_create(bytes_of_text(cc_last_error()));
    tasks_fail(core, task, status, why);
    blob_release(why);
    recovery_settle(core);
}

static void place(struct scheduler_core *core, struct task *task, enum executor_kind executor)
{
    /* The task was queued before any worker had said which executor runs its function. */
    if (task->definition->executor != executor) {
        task_queue_add(core, task);
        return;
    }
    /* Until the inputs exist, they may move, and their sizes may be unknown. */
    if (task_has_flag(task, TASK_STAYS_WITH_INPUTS) && readiness_defer(core, task)) {
        return;
    }
    struct window *window;
    cc_status status = placement_choose(core, task, &window);
    if (status != CC_OK) {
        queuing_refuse(core, task, status);
    } else if (window_has_room(window) && list_is_empty(&window->turns)) {
        offer(core, task, window);
    } else {
        park(core, task, window);
    }
}

static void dispatch_ready(struct scheduler_core *core, enum executor_kind executor)
{
    const struct list *turns = &core->queues.turns[executor];
    const struct list *open = &core->windows[executor][WINDOWS_OPEN];
    const struct list *draining = &core->windows[executor][WINDOWS_DRAINING];
    size_t n_prefetched = 0;
    while (!list_is_empty(open) && !(list_is_empty(turns) && list_is_empty(draining)) &&
           !core->is_out_of_memory) {
        struct task *task = list_is_empty(turns) ? NULL : pop(core, queue_in_turn(turns));
        if (task != NULL) {
            place(core, task, executor);
        }
        if (!list_is_empty(draining)) {
            if (n_prefetched == 0 && core_is_large(core)) {
                n_prefetched = backlog_prefetch(draining);
            }
            n_prefetched -= n_prefetched != 0;
            struct window *window = window_of_link(draining->next, WINDOWS_DRAINING);
            task = pop(core, queue_in_turn(&window->turns));
            if (task != NULL) {
                offer(core, task, window);
            }
        }
    }
}

static void send_immediate(struct scheduler_core *core, struct task *task)
{
    struct window *window;
    cc_status status = placement_choose(core, task, &window);
    if (status == CC_OK && window->executor != EXECUTOR_THREADS) {
        status = status_set(CC_ERROR_ARGUMENT,
                            "CC_TASK_IMMEDIATE is for a blocking function, and '%s' is not one",
                            task->definition->function->name);
    }
    if (status == CC_OK) {
        queuing_assign(core, task, window);
    } else {
        queuing_refuse(core, task, status);
    }
}

static void dispatch_immediate(struct scheduler_core *core)
{
    while (core->queues.immediate.count != 0 &&
           core->cluster.n_running_workers != core->cluster.n_retiring) {
        struct task *task = task_queue_pop_immediate(core);
        if (task != NULL && task->is_misplaced) {
            task_queue_add(core, task);
        } else if (task != NULL) {
            send_immediate(core, task);
        }
    }
}

/* Seceded tasks, and tasks that may be waiting for those, stay until the suspect has run. */
static bool is_as_empty_as_can_be(const struct scheduler_core *core, const struct worker *worker)
{
    return worker_active_count(worker) == 0 ||
           (core->parents.n_seceded != 0 && worker_is_starved(worker));
}

static void reserve_worker(struct scheduler_core *core, struct worker *worker)
{
    struct worker *before = core->reserved;
    core->reserved = worker;
    if (before != NULL) {
        windows_review_worker(core, before);
    }
    if (worker != NULL) {
        windows_review_worker(core, worker);
    }
}

/* Returns false if the task has to wait for a worker to empty, which is reserved until then. */
static bool send_suspect(struct scheduler_core *core, struct task *task)
{
    struct worker *reserved = core->reserved;
    bool suits = reserved != NULL && placement_allows(task, reserved);
    struct window *window = suits ? &reserved->windows[task->definition->executor] : NULL;
    if (!suits || !is_as_empty_as_can_be(core, reserved)) {
        cc_status status = placement_choose(core, task, &window);
        if (status != CC_OK) {
            queuing_refuse(core, task_queue_pop_suspect(core), status);
            return true;
        }
    }
    struct worker *worker = window->worker;
    if (!is_as_empty_as_can_be(core, worker)) {
        reserve_worker(core, suits ? reserved : worker);
        return false;
    }
    worker->suspect = task;
    queuing_assign(core, task_queue_pop_suspect(core), window);
    windows_review_worker(core, worker);
    return true;
}

static void dispatch_suspects(struct scheduler_core *core)
{
    for (struct task *task; (task = heap_peek(&core->queues.suspects)) != NULL;) {
        if (task->state != TASK_QUEUED || !task->is_suspect) {
            task = task_queue_pop_suspect(core);
            if (task != NULL) {
                task_queue_add(core, task);
            }
        } else if (core->parents.n_seceded != 0 && readiness_defer(core, task)) {
            task_queue_pop_suspect(core);
        } else if (core->cluster.n_running_workers == core->cluster.n_retiring ||
                   !send_suspect(core, task)) {
            return;
        }
    }
    if (core->reserved != NULL) {
        reserve_worker(core, NULL);
    }
}

void queuing_dispatch(struct scheduler_core *core)
{
    /* Sending a task can make its readers ready, for either executor. */
    uint64_t n_enqueued;
    do {
        n_enqueued = core->queues.n_enqueued;
        dispatch_immediate(core);
        dispatch_suspects(core);
        dispatch_ready(core, EXECUTOR_STREAM);
        dispatch_ready(core, EXECUTOR_THREADS);
    } while (n_enqueued != core->queues.n_enqueued);
}

bool queuing_steal_parked(struct scheduler_core *core, struct window *victim, struct window *thief,
                          int64_t waited)
{
    LIST_FOR_EACH (link, &victim->turns) {
        struct queue *backlog = CONTAINER_OF(link, struct queue, turn);
        struct task *task = heap_peek(&backlog->tasks);
        if (task->state != TASK_QUEUED || placement_is_worth_moving(task, thief->worker, waited)) {
            if (pop(core, backlog) != NULL) {
                queuing_assign(core, task, thief);
            }
            return true;
        }
    }
    return false;
}

/* Empties the queue. Its tasks that have not ended are placed afresh. */
static void empty(struct scheduler_core *core, struct queue *queue)
{
    while (queue->tasks.count != 0) {
        struct task *task = pop(core, queue);
        if (task != NULL) {
            task_queue_add(core, task);
        }
    }
    heap_clear(&queue->tasks);
}

void queuing_remove_worker(struct scheduler_core *core, struct worker *worker)
{
    core->reserved = core->reserved != worker ? core->reserved : NULL;
    for (size_t executor = 0; executor < EXECUTOR_COUNT; executor++) {
        struct window *window = &worker->windows[executor];
        struct queue *backlog;
        ID_MAP_FOR_EACH (backlog, &window->backlogs) {
            empty(core, backlog);
            free(backlog);
        }
        id_map_clear(&window->backlogs);
        windows_review(core, window);
    }
}

void queuing_remove_client(struct scheduler_core *core, struct client *client)
{
    for (size_t executor = 0; executor < EXECUTOR_COUNT; executor++) {
        empty(core, &client->ready[executor]);
        LIST_FOR_EACH (link, &core->cluster.workers) {
            struct window *window =
                &CONTAINER_OF(link, struct worker, node.link)->windows[executor];
            struct queue *backlog = id_map_remove(&window->backlogs, client->node.number);
            if (backlog != NULL) {
                empty(core, backlog);
                free(backlog);
            }
        }
    }
}
