/* Keeps a heap of ready tasks for each client. A task that stops being ready stays in its heap
 * until it is on top. */
#include "worker/core/state/ready_queue.h"

#include "common/base/heap.h"

struct ready_queue {
    struct list turn;
    uint32_t client;
    struct heap tasks;
};

static struct ready_queue *find_queue(struct worker_core *core, const struct local_task *task)
{
    struct list *turns = &core->ready[local_task_kind(task)];
    LIST_FOR_EACH (link, turns) {
        struct ready_queue *queue = CONTAINER_OF(link, struct ready_queue, turn);
        if (queue->client == task->job.owner) {
            return queue;
        }
    }
    struct ready_queue *queue = core_allocate(core, sizeof *queue);
    if (queue != NULL) {
        *queue = (struct ready_queue){.client = task->job.owner};
        list_append(turns, &queue->turn);
    }
    return queue;
}

static void destroy_queue(struct worker_core *core, struct ready_queue *queue)
{
    list_remove(&queue->turn);
    heap_clear(&queue->tasks);
    core_free(core, queue, sizeof *queue);
}

void ready_queue_add(struct worker_core *core, struct local_task *task)
{
    struct ready_queue *queue = task->is_in_heap ? NULL : find_queue(core, task);
    if (queue != NULL && core_check(core, heap_reserve(&queue->tasks, queue->tasks.count + 1))) {
        task->is_in_heap = true;
        heap_push(&queue->tasks, task->rank, task);
    }
}

static struct local_task *peek(struct worker_core *core, struct ready_queue *queue)
{
    struct local_task *task;
    while ((task = heap_peek(&queue->tasks)) != NULL && task->state != LOCAL_TASK_READY) {
        heap_pop(&queue->tasks);
        task->is_in_heap = false;
        if (task->state == LOCAL_TASK_GONE) {
            core_free(core, task, task->size);
        }
    }
    return task;
}

struct local_task *ready_queue_next(struct worker_core *core, enum job_kind kind)
{
    struct list *turns = &core->ready[kind];
    LIST_FOR_EACH (link, turns) {
        struct ready_queue *queue = CONTAINER_OF(link, struct ready_queue, turn);
        struct local_task *task = peek(core, queue);
        /* A lone queue is kept while it is empty, so that one client's tasks cost no malloc. */
        if (task != NULL || turns->next == turns->previous) {
            return task;
        }
        destroy_queue(core, queue);
    }
    return NULL;
}

void ready_queue_end_turn(struct worker_core *core, enum job_kind kind)
{
    struct list *turns = &core->ready[kind];
    struct ready_queue *queue = CONTAINER_OF(turns->next, struct ready_queue, turn);
    peek(core, queue);
    list_remove(&queue->turn);
    list_append(turns, &queue->turn);
}

void ready_queue_clear(struct worker_core *core)
{
    for (size_t i = 0; i < COUNT_OF(core->ready); i++) {
        LIST_FOR_EACH (link, &core->ready[i]) {
            struct ready_queue *queue = CONTAINER_OF(link, struct ready_queue, turn);
            peek(core, queue);
            destroy_queue(core, queue);
        }
    }
}
