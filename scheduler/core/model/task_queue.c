/* The order of ready tasks. Within a client, priority comes first, and then depth, so a graph
 * finishes what it has begun, and frees its memory, before it starts on more roots. A task whose
 * client has chosen the order counts as a root. A task that stops being queued stays in its heap
 * until it comes to the top. */
#include "scheduler/core/model/task_queue.h"

#include "scheduler/core/model/node.h"
#include "scheduler/core/model/task.h"

#include <assert.h>

static uint64_t rank_of(const struct task *task)
{
    enum { ORDER_BITS = 36, DEPTH_BITS = 12 };
    const uint64_t deepest = (UINT64_C(1) << DEPTH_BITS) - 1;
    uint64_t urgency = (uint16_t)(INT16_MAX - task_extras(task)->priority);
    uint64_t order = task->order & ((UINT64_C(1) << ORDER_BITS) - 1);
    uint64_t depth = task_has_flag(task, TASK_IS_IN_ORDER) ? 0 : MIN(task->depth, deepest);
    return (urgency << DEPTH_BITS | (deepest - depth)) << ORDER_BITS | order;
}

bool task_queue_push_heap(struct scheduler_core *core, struct heap *heap, struct task *task)
{
    task->is_in_heap = core_check(core, heap_reserve(heap, heap->count + 1) == CC_OK);
    if (task->is_in_heap) {
        heap_push(heap, rank_of(task), task);
    }
    return task->is_in_heap;
}

struct task *task_queue_pop_heap(struct scheduler_core *core, struct heap *heap)
{
    struct task *task = heap_pop(heap);
    enum task_state state = task->state;
    task_prefetch(heap_peek(heap));
    if (state == TASK_QUEUED) {
        task_prefetch_objects(task);
    }
    task->is_in_heap = false;
    if (state == TASK_ENDED) {
        task_free(core, task);
    }
    return state == TASK_QUEUED ? task : NULL;
}

void task_queue_init_client(struct scheduler_core *core, struct client *client)
{
    for (size_t executor = 0; executor < EXECUTOR_COUNT; executor++) {
        client->ready[executor].turns = &core->queues.turns[executor];
        list_init(&client->ready[executor].turn);
    }
}

struct task *task_queue_pop(struct scheduler_core *core, struct queue *queue)
{
    list_remove(&queue->turn);
    if (queue->tasks.count > 1) {
        list_append(queue->turns, &queue->turn);
    }
    return task_queue_pop_heap(core, &queue->tasks);
}

struct task *task_queue_pop_suspect(struct scheduler_core *core)
{
    return task_queue_pop_heap(core, &core->queues.suspects);
}

struct task *task_queue_pop_immediate(struct scheduler_core *core)
{
    return task_queue_pop_heap(core, &core->queues.immediate);
}

void task_queue_push(struct scheduler_core *core, struct queue *queue, struct task *task)
{
    if (task_queue_push_heap(core, &queue->tasks, task) && list_is_empty(&queue->turn)) {
        list_append(queue->turns, &queue->turn);
    }
}

void task_queue_add(struct scheduler_core *core, struct task *task)
{
    assert(task->state == TASK_QUEUED);
    struct client *client = node_find_client(core, task->owner);
    if (client == NULL) {
        client = core->orphans;
        task->owner = 0;
    }
    core->queues.n_enqueued++;
    task->is_misplaced = task->is_in_heap;
    if (task->is_in_heap || task->is_member) {
        return;
    }
    if (task->is_suspect) {
        task_queue_push_heap(core, &core->queues.suspects, task);
    } else if (task_has_flag(task, TASK_IS_IMMEDIATE)) {
        task_queue_push_heap(core, &core->queues.immediate, task);
    } else {
        task_queue_push(core, &client->ready[task->definition->executor], task);
    }
}
