/* Chooses the worker for a task. A task goes to the worker on which it could finish soonest,
 * counting the work that is ahead of it there, the producers that it must wait for, and the inputs
 * that must move. Only the holders of its inputs and a few workers with room are considered, so the
 * cost of a choice does not grow with the cluster. */
#include "scheduler/core/policy/placement.h"

#include "common/protocol/resources.h"
#include "scheduler/core/model/functions.h"
#include "scheduler/core/model/node.h"
#include "scheduler/core/model/object.h"
#include "scheduler/core/model/plugin.h"
#include "scheduler/core/model/task.h"

enum { MAX_HOLDERS = 8, MAX_HOLDERS_OF_ONE_INPUT = 4, MAX_IDLE_WORKERS = 1, MAX_OPEN_WORKERS = 4 };

/* These costs of a fetch are rough. What matters is their order of magnitude beside a task's
 * length. */
#define FETCH_LATENCY (50 * MICROSECOND)
#define AVOIDED_FETCH_LATENCY (10 * SECOND)
#define LONGEST_FETCH (3600 * SECOND)
#define VALUE_LATENCY (10 * MICROSECOND)
enum { BYTES_PER_NANOSECOND_NEARBY = 20, BYTES_PER_NANOSECOND_REMOTE = 3 };

/* A task that stays with its inputs counts each fetch so many times. The weight is finite so that
 * a task with small inputs does not wait for the whole of a long one. */
enum { STAYING_FETCH_WEIGHT = 1000 };

/* A task this short costs less than waking a worker does. */
#define LONGEST_BRIEF_TASK (100 * MICROSECOND)

/* A worker that is still awake is preferred until it holds this much more than the next in turn. */
#define LARGEST_AWAKE_SURPLUS MIB

static int64_t time_to_fetch(const struct object *object, bool is_nearby)
{
    if ((object_has_backup(object) && object_is_inline(object)) || object->replicas == NULL) {
        return VALUE_LATENCY;
    }
    uint64_t time = is_nearby ? object->size / BYTES_PER_NANOSECOND_NEARBY
                              : object->size / BYTES_PER_NANOSECOND_REMOTE;
    return FETCH_LATENCY + (int64_t)MIN(time, (uint64_t)LONGEST_FETCH);
}

static int64_t fetch_cost(const struct task *task, const struct object *object,
                          const struct worker *worker)
{
    if (object_replica(object, worker) != NULL) {
        return 0;
    }
    int64_t time = time_to_fetch(object, object->replicas != NULL &&
                                             object->replicas->worker->host_id == worker->host_id);
    return task_has_flag(task, TASK_STAYS_WITH_INPUTS)
               ? MIN(time * STAYING_FETCH_WEIGHT, LONGEST_FETCH)
               : time;
}

int64_t placement_start_delay(const struct task *task, const struct window *window)
{
    int64_t wait =
        window_load(window) < window->width || window->is_starved ? 0 : window->sent_work;
    int64_t fetching = 0;
    for (size_t i = 0; i < task->n_inputs; i++) {
        const struct object *input = task->inputs[i].object;
        const struct task *producer = input->producer;
        int64_t fetch = fetch_cost(task, input, window->worker);
        fetch += task->avoids_fetches && fetch != 0 ? AVOIDED_FETCH_LATENCY : 0;
        if (input->is_being_made && producer->window != NULL) {
            int64_t remaining = producer->finish_time - producer->window->ended_work;
            wait = MAX(wait, MAX(remaining, 0) + fetch);
        }
        fetching += fetch;
    }
    return wait + fetching;
}

/* An obstacle keeps a worker from running a task. They are ordered from the least informative to
 * the most. */
enum obstacle { IS_ABSENT, HAS_OTHER_DEVICE, LACKS_FUNCTION, LACKS_RESOURCE, NO_OBSTACLE };

static enum obstacle find_obstacle(const struct task *task, const struct worker *worker,
                                   struct resource *need)
{
    uint32_t device = task_extras(task)->device;
    if (!worker_takes_work(worker)) {
        return IS_ABSENT;
    }
    if (device != 0 && device != worker->device) {
        return HAS_OTHER_DEVICE;
    }
    if (id_map_get(&worker->functions, task->definition->number) == NULL) {
        return LACKS_FUNCTION;
    }
    if (task->resources_size != 0 &&
        resources_find_shortfall(blob_bytes(worker->resources), task_resources(task), need)) {
        return LACKS_RESOURCE;
    }
    return NO_OBSTACLE;
}

struct least_memory {
    uint64_t total;
    uint64_t on_host; /* A CUDA worker has so much of the total in RAM. */
};

/* An object that is read twice counts once. A task's edges to one object lie side by side among
 * that object's readers. */
static struct least_memory least_memory(const struct task *task)
{
    struct least_memory need = {0};
    for (size_t i = 0; i < task->n_inputs; i++) {
        const struct edge *edge = &task->inputs[i];
        uintptr_t previous = (uintptr_t)edge->link.previous;
        bool is_repeated = previous >= (uintptr_t)task->inputs && previous < (uintptr_t)edge;
        prefetch_range(edge->object->replicas, sizeof(struct replica));
        uint64_t size = is_repeated ? 0 : edge->object->size;
        need.total += size;
        need.on_host += edge->object->is_on_host && task->definition->is_at_home ? size : 0;
    }
    for (size_t i = task_has_flag(task, TASK_CONSUMES); i < task->n_outputs; i++) {
        const struct object *output = task_outputs(task)[i];
        need.total += output->size;
        need.on_host += output->is_on_host ? output->size : 0;
    }
    return need;
}

static bool fits(struct least_memory need, const struct worker *worker)
{
    return need.total - (worker->device == CC_DEVICE_CUDA ? need.on_host : 0) <=
           worker->memory_size;
}

/* Returns an immovable input that lies elsewhere than on `worker`, which may be NULL. One on a
 * retiring worker does not count, since it is about to be made again elsewhere. */
static const struct object *find_fixed_input(const struct task *task, const struct worker *worker)
{
    for (size_t i = 0; i < task->n_inputs; i++) {
        const struct worker *holder = object_fixed_holder(task->inputs[i].object);
        if (holder != NULL && holder != worker && worker_takes_work(holder)) {
            return task->inputs[i].object;
        }
    }
    return NULL;
}

static bool is_listed(const struct task *task, const struct worker *worker)
{
    bool is_found = task->n_workers == 0;
    for (size_t i = 0; i < task->n_workers; i++) {
        is_found |= task_workers(task)[i] == worker->node.number;
    }
    return is_found;
}

static bool may_run_on(const struct task *task, const struct worker *worker)
{
    return !task_is_pinned(task) || is_listed(task, worker);
}

bool placement_allows(const struct task *task, const struct worker *worker)
{
    return may_run_on(task, worker) && find_fixed_input(task, worker) == NULL &&
           fits(least_memory(task), worker) &&
           find_obstacle(task, worker, &(struct resource){0}) == NO_OBSTACLE;
}

/* A member passes the worker's queue, so only fetches take time. Any time counts for less than a
 * preference for other workers, and that for less than a lack of memory. */
int64_t placement_member_cost(const struct task *task, const struct worker *worker)
{
    if (!may_run_on(task, worker) || find_fixed_input(task, worker) != NULL ||
        find_obstacle(task, worker, &(struct resource){0}) != NO_OBSTACLE) {
        return PLACEMENT_FORBIDDEN;
    }
    int64_t cost = 0;
    for (size_t i = 0; i < task->n_inputs; i++) {
        int64_t fetch = fetch_cost(task, task->inputs[i].object, worker);
        fetch += task->avoids_fetches && fetch != 0 ? AVOIDED_FETCH_LATENCY : 0;
        cost = MIN(cost + fetch, LONGEST_FETCH);
    }
    cost += is_listed(task, worker) ? 0 : 4 * LONGEST_FETCH;
    return cost + (fits(least_memory(task), worker) ? 0 : 16 * LONGEST_FETCH);
}

bool placement_is_bound(const struct task *task)
{
    return task_is_pinned(task) || find_fixed_input(task, NULL) != NULL;
}

bool placement_is_worth_moving(const struct task *task, const struct worker *worker, int64_t waited)
{
    for (size_t i = 0; i < task->n_inputs; i++) {
        const struct object *input = task->inputs[i].object;
        waited -= fetch_cost(task, input, worker);
        if (input->state != OBJECT_FINISHED || task->avoids_fetches || waited < 0) {
            return false;
        }
    }
    return !task_has_flag(task, TASK_MAKES_ACTOR | TASK_IS_METHOD) && is_listed(task, worker) &&
           placement_allows(task, worker);
}

struct choice {
    const struct task *task;
    struct least_memory memory;
    struct window *best;
    int64_t best_finish;
    struct window *too_small; /* This is the largest of the workers that lack only memory. */
    const struct worker *considered[MAX_HOLDERS];
    size_t n_considered;
    enum obstacle obstacle; /* This is the most informative obstacle so far. */
    struct resource need;
};

/* Inputs often share their holders, and each worker is considered only once. */
static bool was_considered(struct choice *choice, const struct worker *worker)
{
    for (size_t i = 0; i < choice->n_considered; i++) {
        if (choice->considered[i] == worker) {
            return true;
        }
    }
    if (choice->n_considered < COUNT_OF(choice->considered)) {
        choice->considered[choice->n_considered++] = worker;
    }
    return false;
}

static void consider(struct choice *choice, struct worker *worker)
{
    struct window *window = &worker->windows[choice->task->definition->executor];
    if (window == choice->best || was_considered(choice, worker)) {
        return;
    }
    id_map_prefetch(&window->backlogs, choice->task->owner);
    enum obstacle obstacle = find_obstacle(choice->task, worker, &choice->need);
    if (obstacle != NO_OBSTACLE) {
        choice->obstacle = MAX(choice->obstacle, obstacle);
        return;
    }
    if (!fits(choice->memory, worker)) {
        bool is_roomier = choice->too_small == NULL ||
                          worker->memory_size > choice->too_small->worker->memory_size;
        choice->too_small = is_roomier ? window : choice->too_small;
        return;
    }
    int64_t finish = placement_start_delay(choice->task, window) + window->backlog_work +
                     functions_estimate(choice->task->function, worker);
    if (choice->best == NULL || finish < choice->best_finish) {
        choice->best = window;
        choice->best_finish = finish;
    }
}

static void consider_holders(struct choice *choice)
{
    size_t n_considered = 0;
    for (size_t i = 0; i < choice->task->n_inputs && n_considered < MAX_HOLDERS; i++) {
        const struct replica *replica = choice->task->inputs[i].object->replicas;
        for (size_t n = 0; replica != NULL && n < MAX_HOLDERS_OF_ONE_INPUT; n++) {
            n_considered += choice->best == NULL || replica->worker != choice->best->worker;
            consider(choice, replica->worker);
            replica = replica->next;
        }
    }
}

static void consider_first(struct scheduler_core *core, struct choice *choice,
                           enum window_list list, size_t limit)
{
    const struct list *windows = &core->windows[choice->task->definition->executor][list];
    for (struct list *link = windows->next; link != windows && limit-- > 0; link = link->next) {
        consider(choice, window_of_link(link, list)->worker);
    }
}

/* Idle workers take turns, so a client that waits for each of its tasks would find each worker
 * asleep. The one that has been idle for the shortest time is probably still spinning. */
static void consider_awake(struct scheduler_core *core, struct choice *choice)
{
    const struct task *task = choice->task;
    const struct list *idle = &core->windows[task->definition->executor][WINDOWS_IDLE];
    if (core->tasks.counts[TASK_SENT] != 0 || list_is_empty(idle) ||
        task_has_flag(task, TASK_MAKES_ACTOR)) {
        return;
    }
    struct worker *latest = window_of_link(idle->previous, WINDOWS_IDLE)->worker;
    const struct worker *next = window_of_link(idle->next, WINDOWS_IDLE)->worker;
    if (functions_estimate(task->function, latest) < LONGEST_BRIEF_TASK &&
        latest->replica_bytes <= next->replica_bytes + LARGEST_AWAKE_SURPLUS) {
        consider(choice, latest);
    }
}

/* Returns when the task would finish on an idle worker with the best one's device, which is near
 * all the inputs and has none of them. */
static int64_t least_finish_elsewhere(const struct choice *choice)
{
    const struct task *task = choice->task;
    int64_t finish = functions_estimate(task->function, choice->best->worker);
    for (size_t i = 0; i < task->n_inputs; i++) {
        finish += time_to_fetch(task->inputs[i].object, true);
    }
    return finish;
}

static void consider_candidates(struct scheduler_core *core, struct choice *choice)
{
    const struct task *task = choice->task;
    if (task_actor(task) != NULL) {
        consider(choice, task_actor(task)->object->replicas->worker);
        return;
    }
    for (size_t i = 0; i < task->n_workers; i++) {
        struct worker *worker = node_find_worker(core, task_workers(task)[i]);
        if (worker != NULL) {
            consider(choice, worker);
        }
    }
    if (task_is_pinned(task) || choice->best != NULL) {
        return;
    }
    consider_holders(choice);
    if (choice->best == NULL || choice->best_finish > least_finish_elsewhere(choice)) {
        consider_awake(core, choice);
        consider_first(core, choice, WINDOWS_IDLE, MAX_IDLE_WORKERS);
        consider_first(core, choice, WINDOWS_OPEN, MAX_OPEN_WORKERS);
    }
    if (choice->best == NULL) {
        LIST_FOR_EACH (link, &core->cluster.workers) {
            consider(choice, CONTAINER_OF(link, struct worker, node.link));
        }
    }
}

static cc_status explain(const struct choice *choice)
{
    const struct task *task = choice->task;
    const char *name = task->definition->function->name;
    const struct plugin *plugin = task->definition->plugin;
    const char *workers = task_is_pinned(task) || task_actor(task) != NULL
                              ? "no worker that the task may run on"
                              : "no worker";
    switch (choice->obstacle) {
    case IS_ABSENT:
        return status_set(CC_ERROR_LOST, "the workers that '%s' may run on have left the cluster",
                          name);
    case HAS_OTHER_DEVICE:
        return status_set(CC_ERROR_FUNCTION, "%s has the %s device that '%s' asks for", workers,
                          task_extras(task)->device == CC_DEVICE_CUDA ? "cuda" : "host", name);
    case LACKS_FUNCTION:
        return status_set(CC_ERROR_FUNCTION, "%s has a function '%s': %s", workers, name,
                          plugin != NULL && plugin->status != CC_OK
                              ? blob_text(plugin->why)
                              : "its plugin is neither preloaded nor uploaded by this client, or "
                                "has no form for the worker's device");
    default:
        return status_set(CC_ERROR_FUNCTION, "%s has the resource %.*s=%g that '%s' needs", workers,
                          BYTES_FORMAT(choice->need.name), resource_amount(&choice->need), name);
    }
}

/* The task can run only where its immovable input lies. */
static cc_status choose_holder(const struct task *task, const struct object *fixed,
                               struct window **window)
{
    struct worker *holder = object_fixed_holder(fixed);
    const struct object *other = find_fixed_input(task, holder);
    const char *name = task->definition->function->name;
    if (other != NULL) {
        return status_set(CC_ERROR_TASK,
                          "'%s' has inputs on the workers %s and %s that cannot be moved: %s", name,
                          blob_text(holder->name), blob_text(object_fixed_holder(other)->name),
                          blob_text(fixed->metadata));
    }
    bool has_actor_elsewhere =
        task_actor(task) != NULL && task_actor(task)->object->replicas->worker != holder;
    if (has_actor_elsewhere || !may_run_on(task, holder) ||
        find_obstacle(task, holder, &(struct resource){0}) != NO_OBSTACLE) {
        return status_set(CC_ERROR_TASK, "'%s' may not run on the worker that has its input: %s",
                          name, blob_text(fixed->metadata));
    }
    *window = &holder->windows[task->definition->executor];
    return CC_OK;
}

cc_status placement_choose(struct scheduler_core *core, const struct task *task,
                           struct window **window)
{
    const struct object *fixed = find_fixed_input(task, NULL);
    if (fixed != NULL) {
        return choose_holder(task, fixed, window);
    }
    struct choice choice = {.task = task, .memory = least_memory(task)};
    /* If the task is sent, its readers are placed next. */
    const struct list *readers = &task_outputs(task)[0]->readers;
    edge_prefetch_task(readers->next);
    edge_prefetch_task(readers->previous);
    consider_candidates(core, &choice);
    *window = choice.best != NULL ? choice.best : choice.too_small;
    return *window != NULL ? CC_OK : explain(&choice);
}
