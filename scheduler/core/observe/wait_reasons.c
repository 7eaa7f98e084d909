/* Counts the waiting tasks by reason when the status is asked for. Only the list of tasks in
 * TASK_WAITING is maintained for this, and a long one is sampled at its two ends. Workers count
 * the tasks that they hold back themselves. */
#include "scheduler/core/observe/wait_reasons.h"

#include "common/base/text.h"
#include "common/protocol/resources.h"
#include "scheduler/core/model/gang.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/observe/json_text.h"

enum { MAX_SAMPLE = 512, MAX_INPUTS_EXAMINED = 32, EXAMPLE_SIZE = 768 };

enum reason {
    WAIT_NO_WORKER,
    WAIT_PUT,
    WAIT_INPUT,
    WAIT_ACTOR,
    WAIT_WINDOW,
    WAIT_RESOURCE,
    WAIT_MEMORY,
    WAIT_RECOVERY,
    WAIT_BACKOFF,
    WAIT_SUSPECT,
    WAIT_GANG,
    WAIT_GANG_SIZE,
    WAIT_COUNT
};

static const struct {
    const char *name;
    const char *text;
} reasons[WAIT_COUNT] = {
    [WAIT_NO_WORKER] = {"no_worker", "for a worker to join"},
    [WAIT_PUT] = {"put", "for an input that is still being put"},
    [WAIT_INPUT] = {"input", "for an input that is still to be made"},
    [WAIT_ACTOR] = {"actor", "for an earlier task of the same actor"},
    [WAIT_WINDOW] = {"window", "for room on a busy worker"},
    [WAIT_RESOURCE] = {"resource", "for a resource that other tasks hold"},
    [WAIT_MEMORY] = {"memory", "for memory, or for an input that was spilled"},
    [WAIT_RECOVERY] = {"recovery", "for a lost object to be made again"},
    [WAIT_BACKOFF] = {"rest", "for another try after a failed fetch"},
    [WAIT_SUSPECT] = {"suspect", "to run alone, after a worker died"},
    [WAIT_GANG] = {"gang", "for the rest of a gang, or for workers that other gangs have"},
    [WAIT_GANG_SIZE] = {"gang_size", "for more workers, since a gang needs one for each member"},
};

struct wait {
    uint64_t n_tasks;
    uint64_t n_sampled;
    const struct task *example;
    const struct object *input; /* The example waits for this input, unless it is NULL. */
};

static void note(struct wait *wait, uint64_t n_tasks, const struct task *example)
{
    wait->n_tasks += n_tasks;
    if (wait->example == NULL && n_tasks != 0) {
        wait->example = example;
    }
}

static enum reason classify(const struct task *task, const struct object **input)
{
    if (task->is_backing_off) {
        return task->awaits_worker ? WAIT_NO_WORKER : WAIT_BACKOFF;
    }
    /* Producers are placed in order, so the last inputs are the likeliest to be missing. */
    for (size_t i = task->n_inputs; i != 0 && task->n_inputs - i < MAX_INPUTS_EXAMINED; i--) {
        const struct object *object = task->inputs[i - 1].object;
        if (task->is_deferred ? object->state == OBJECT_PENDING : !object->is_placed) {
            *input = object;
            return object_is_being_put(object)                               ? WAIT_PUT
                   : object->state == OBJECT_PENDING && object->attempt == 0 ? WAIT_INPUT
                                                                             : WAIT_RECOVERY;
        }
    }
    if (task->n_inputs > MAX_INPUTS_EXAMINED) {
        return WAIT_INPUT;
    }
    return task_actor(task) != NULL ? WAIT_ACTOR : WAIT_RECOVERY;
}

static void sample(struct wait *waits, const struct list *link)
{
    const struct task *task = CONTAINER_OF(link, struct task, link);
    const struct object *input = NULL;
    struct wait *wait = &waits[classify(task, &input)];
    if (wait->n_sampled++ == 0) {
        wait->example = task;
        wait->input = input;
    }
}

static void count_waiting(const struct scheduler_core *core, struct wait *waits)
{
    size_t n_waiting = core->tasks.counts[TASK_WAITING];
    size_t n_sampled = MIN(n_waiting, MAX_SAMPLE);
    const struct list *link = &core->tasks.waiting;
    for (size_t i = 0; i < n_sampled - n_sampled / 2; i++) {
        link = link->next;
        sample(waits, link);
    }
    link = &core->tasks.waiting;
    for (size_t i = 0; i < n_sampled / 2; i++) {
        link = link->previous;
        sample(waits, link);
    }
    /* Each reason takes its share of what is left, so that the shares add up. */
    for (struct wait *wait = waits; n_sampled != 0; wait++) {
        wait->n_tasks = n_waiting * wait->n_sampled / n_sampled;
        n_waiting -= wait->n_tasks;
        n_sampled -= wait->n_sampled;
    }
}

/* A heap may still hold tasks that have stopped being queued. */
static const struct task *first_queued(const struct heap *heap)
{
    const struct task *task = heap_peek(heap);
    return task != NULL && task->state == TASK_QUEUED ? task : NULL;
}

static const struct task *next_in_turn(const struct list *turns)
{
    return list_is_empty(turns) ? NULL : first_queued(&queue_in_turn(turns)->tasks);
}

static void count_queued(const struct scheduler_core *core, struct wait *waits)
{
    size_t n_queued = core->tasks.counts[TASK_QUEUED] - core->gangs.n_queued;
    size_t n_suspects = MIN(core->queues.suspects.count, n_queued);
    const struct task *next = NULL;
    for (size_t executor = 0; executor < EXECUTOR_COUNT; executor++) {
        next = next != NULL ? next : next_in_turn(&core->queues.turns[executor]);
        LIST_FOR_EACH (link, &core->cluster.workers) {
            const struct worker *worker = CONTAINER_OF(link, struct worker, node.link);
            next = next != NULL ? next : next_in_turn(&worker->windows[executor].turns);
        }
    }
    bool has_worker = core->cluster.n_running_workers > core->cluster.n_retiring;
    note(&waits[has_worker ? WAIT_WINDOW : WAIT_NO_WORKER], n_queued - n_suspects, next);
    note(&waits[has_worker ? WAIT_SUSPECT : WAIT_NO_WORKER], n_suspects,
         first_queued(&core->queues.suspects));
}

static void count_members(const struct scheduler_core *core, struct wait *waits)
{
    size_t n_workers = core->cluster.n_running_workers - core->cluster.n_retiring;
    size_t n_left = core->gangs.n_queued;
    LIST_FOR_EACH (link, &core->gangs.ready) {
        const struct gang *gang = CONTAINER_OF(link, struct gang, link);
        bool is_too_large = gang->size > n_workers || gang_is_unplaceable(core, gang);
        note(&waits[is_too_large ? WAIT_GANG_SIZE : WAIT_GANG], gang->size, gang->members->task);
        n_left -= gang->size;
    }
    note(&waits[WAIT_GANG], n_left, NULL);
}

static void count_constrained(const struct scheduler_core *core, struct wait *waits)
{
    LIST_FOR_EACH (link, &core->cluster.workers) {
        const struct worker *worker = CONTAINER_OF(link, struct worker, node.link);
        const struct message_constrained *constrained = &worker->telemetry.constrained;
        size_t n_sent = worker_task_count(worker);
        note(&waits[WAIT_RESOURCE], MIN(constrained->n_for_resource, n_sent),
             task_find_sent(core, constrained->first_for_resource, worker));
        note(&waits[WAIT_MEMORY], MIN(constrained->n_for_memory, n_sent),
             task_find_sent(core, constrained->first_for_memory, worker));
    }
}

static json_t *describe_example(const struct scheduler_core *core, const struct wait *wait)
{
    const struct task *task = wait->example;
    if (task == NULL) {
        return json_null();
    }
    char text[EXAMPLE_SIZE] = "";
    text_append(text, sizeof text, "'%s'", task->function->name);
    if (task->window != NULL) {
        text_append(text, sizeof text, " on worker %s", blob_text(task->window->worker->name));
    }
    if (wait->input != NULL && wait->input->producer != NULL) {
        text_append(text, sizeof text, " needs the output of '%s'",
                    wait->input->producer->function->name);
    } else if (wait->input != NULL) {
        text_append(text, sizeof text, " needs an object of %s",
                    text_bytes(wait->input->size).text);
    } else if (task->is_member && task->state == TASK_QUEUED) {
        text_append(text, sizeof text, " needs %u suitable workers, and the cluster has %zu in all",
                    gang_of(core, task)->size,
                    core->cluster.n_running_workers - core->cluster.n_retiring);
    } else {
        struct bytes needs = task_resources(task);
        const char *lead = " needs ";
        for (struct resource need; resources_next(&needs, &need); lead = ", ") {
            text_append(text, sizeof text, "%s%.*s=%g", lead, BYTES_FORMAT(need.name),
                        resource_amount(&need));
        }
    }
    return json_text(text);
}

json_t *wait_reasons_report(const struct scheduler_core *core)
{
    struct wait waits[WAIT_COUNT] = {0};
    count_waiting(core, waits);
    count_queued(core, waits);
    count_members(core, waits);
    count_constrained(core, waits);
    json_t *report = json_array();
    for (size_t i = 0; i < WAIT_COUNT; i++) {
        if (waits[i].n_tasks != 0) {
            /* clang-format off */
            json_array_append_new(report, json_pack(
                "{s:s, s:s, s:I, s:b, s:o}",
                "reason", reasons[i].name,
                "text", reasons[i].text,
                "tasks", (json_int_t)waits[i].n_tasks,
                "is_estimate", waits[i].n_sampled != 0 && core->tasks.counts[TASK_WAITING] > MAX_SAMPLE,
                "example", describe_example(core, &waits[i])));
            /* clang-format on */
        }
    }
    return report;
}
