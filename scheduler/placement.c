/* Where a task goes: to the worker on which it could start soonest, counting the work that is ahead
 * of it there, the producers that it must wait for, and the inputs that must move.
 *
 * Only the holders of its inputs and a few workers with room are weighed, so the cost of a choice
 * does not grow with the cluster. */
#include "scheduler_state.h"

#include "clock.h"

#include <inttypes.h>

enum { MAX_HOLDERS = 8, MAX_HOLDERS_OF_ONE_INPUT = 4, MAX_OPEN_WORKERS = 4 };

/* Rough costs of a fetch. What matters is their order of magnitude beside a task's length. */
#define FETCH_LATENCY (50 * MICROSECOND)
#define VALUE_LATENCY (10 * MICROSECOND)
enum { BYTES_PER_NANOSECOND_NEARBY = 20, BYTES_PER_NANOSECOND_REMOTE = 3 };

static int64_t fetch_time(const struct object *object, const struct worker *worker)
{
    if (object_replica(object, worker) != NULL) {
        return 0;
    }
    if (object->content != NULL || object->replicas == NULL) {
        return VALUE_LATENCY;
    }
    bool is_nearby = object->replicas->worker->host_id == worker->host_id;
    uint64_t time =
        object->size / (is_nearby ? BYTES_PER_NANOSECOND_NEARBY : BYTES_PER_NANOSECOND_REMOTE);
    return FETCH_LATENCY + (int64_t)MIN(time, (uint64_t)(3600 * SECOND));
}

/* Fetches are added in full, though they may overlap the wait: they also cost the holder time, and
 * the cluster memory. */
int64_t placement_start_delay(const struct task *task, const struct worker *worker)
{
    int64_t wait = worker->sent_work;
    int64_t fetching = 0;
    for (size_t i = 0; i < task->n_inputs; i++) {
        const struct object *input = task->inputs[i].object;
        const struct task *producer = input->producer;
        if (producer != NULL) {
            wait = MAX(wait, producer->finish_time - producer->worker->ended_work);
        }
        fetching += fetch_time(input, worker);
    }
    return wait + fetching;
}

struct choice {
    const struct task *task;
    struct worker *best;
    int64_t best_finish;
};

static void weigh(struct choice *choice, struct worker *worker)
{
    const struct task *task = choice->task;
    if (worker == choice->best || worker->state != WORKER_RUNNING ||
        id_map_get(&worker->functions, task->function->number) == NULL) {
        return;
    }
    int64_t finish = placement_start_delay(task, worker) + worker->backlog_work +
                     function_estimate(task->function, worker);
    if (choice->best == NULL || finish < choice->best_finish) {
        choice->best = worker;
        choice->best_finish = finish;
    }
}

static void weigh_holders(struct choice *choice)
{
    size_t n_weighed = 0;
    for (size_t i = 0; i < choice->task->n_inputs && n_weighed < MAX_HOLDERS; i++) {
        const struct replica *replica = choice->task->inputs[i].object->replicas;
        for (size_t n = 0; replica != NULL && n < MAX_HOLDERS_OF_ONE_INPUT; n++) {
            n_weighed += replica->worker != choice->best;
            weigh(choice, replica->worker);
            replica = replica->next;
        }
    }
}

static cc_status choose_among_allowed(struct scheduler_core *core, struct choice *choice)
{
    const struct task *task = choice->task;
    const struct worker *present = NULL;
    for (size_t i = 0; i < task->n_workers; i++) {
        struct worker *worker = nodes_find_worker(core, task_workers(task)[i]);
        if (worker != NULL) {
            present = worker;
            weigh(choice, worker);
        }
    }
    if (present == NULL) {
        return status_set(CC_ERROR_LOST,
                          "'%s' was to run on worker %" PRIu64 ", which is not in the cluster",
                          task->function->name, task_workers(task)[0]);
    }
    if (choice->best == NULL) {
        return status_set(CC_ERROR_FUNCTION, "worker %s has no function '%s'",
                          blob_text(present->name), task->function->name);
    }
    return CC_OK;
}

static cc_status choose_among_all(struct scheduler_core *core, struct choice *choice)
{
    weigh_holders(choice);
    struct list *link = core->open.next;
    for (size_t n = 0; link != &core->open && n < MAX_OPEN_WORKERS; n++, link = link->next) {
        weigh(choice, CONTAINER_OF(link, struct worker, open_link));
    }
    if (choice->best == NULL) {
        LIST_FOR_EACH (any, &core->workers) {
            weigh(choice, CONTAINER_OF(any, struct worker, node.link));
        }
    }
    if (choice->best == NULL) {
        return status_set(CC_ERROR_FUNCTION,
                          "no worker has a function '%s': its plugin is not loaded, or has no "
                          "form for these workers' device",
                          choice->task->function->name);
    }
    return CC_OK;
}

cc_status placement_choose(struct scheduler_core *core, const struct task *task,
                           struct worker **worker)
{
    struct choice choice = {.task = task};
    cc_status status = task->n_workers != 0 ? choose_among_allowed(core, &choice)
                                            : choose_among_all(core, &choice);
    *worker = choice.best;
    return status;
}
