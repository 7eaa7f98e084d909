/* Lookups, setters and prefetching for a task's record. */
#pragma once

#include "scheduler/core/model/state.h"

/* Makes a task in TASK_WAITING, with room for the parts that the header counts. Returns NULL
 * without memory. */
struct task *task_create(struct scheduler_core *core, const struct task *header);

bool task_is_repeatable(const struct task *task);
void task_set_state(struct scheduler_core *core, struct task *task, enum task_state state);

/* Finds a task, even a finished one that is kept, by the id of any of its outputs. */
struct task *task_find(const struct scheduler_core *core, uint64_t id);

/* Finds a task by its own id. Returns NULL unless it is in one of the worker's windows. */
struct task *task_find_sent(const struct scheduler_core *core, uint64_t id,
                            const struct worker *worker);

/* Makes the task a reader of each of its inputs. */
void task_link_inputs(struct scheduler_core *core, struct task *task);

void task_free(struct scheduler_core *core, struct task *task);

/* Returns false if the task is pinned to its workers, and all of them have gone. */
bool task_has_worker_left(const struct scheduler_core *core, const struct task *task);

enum { PREFETCHED_INPUTS = 4 };

/* In a large cluster each step of a task finds its records evicted from the CPU's cache, so these
 * two start the loads together. The first does not follow its pointer, which may be NULL or
 * stale. */
static inline void task_prefetch(const struct task *task)
{
    prefetch_range(task, sizeof *task + 2 * sizeof(struct edge) + sizeof(struct object *));
}

/* Prefetches the task of a first or second edge, without waiting for the edge's pointer to it. */
static inline void edge_prefetch_task(const void *edge)
{
    size_t before = sizeof(struct task) + sizeof(struct edge);
    prefetch_range((const char *)edge - before, before + 2 * sizeof(struct edge));
}

static inline void task_prefetch_objects(const struct task *task)
{
    for (size_t i = 0; i < MIN(task->n_inputs, PREFETCHED_INPUTS); i++) {
        prefetch_range(task->inputs[i].object, sizeof(struct object));
    }
    prefetch_range(task_outputs(task)[0], sizeof(struct object));
}
