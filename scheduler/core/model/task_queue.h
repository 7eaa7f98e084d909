/* The heaps in which ready tasks wait to be placed. */
#pragma once

#include "scheduler/core/model/state.h"

void task_queue_init_client(struct scheduler_core *core, struct client *client);

/* These take the top task, and the queue has then had its turn. They return NULL if that task has
 * stopped being queued since it was pushed, and free it if it has ended. */
struct task *task_queue_pop(struct scheduler_core *core, struct queue *queue);
struct task *task_queue_pop_suspect(struct scheduler_core *core);

void task_queue_push(struct scheduler_core *core, struct queue *queue, struct task *task);

/* Adds a ready task to its client's queue, or to the heap of suspects. A member of a gang joins
 * no queue, since its gang does. */
void task_queue_add(struct scheduler_core *core, struct task *task);

struct task *task_queue_pop_immediate(struct scheduler_core *core);

/* These do the same for a heap that takes no turns. The first returns false without memory. */
bool task_queue_push_heap(struct scheduler_core *core, struct heap *heap, struct task *task);
struct task *task_queue_pop_heap(struct scheduler_core *core, struct heap *heap);
