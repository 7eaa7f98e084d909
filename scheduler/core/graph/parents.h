/* Tasks that submit tasks, and tasks that give up their slot while they wait. */
#pragma once

#include "scheduler/core/model/state.h"

/* Returns NULL unless the task is sent, and has submitted a task or has seceded. */
static inline struct parent *parents_find(const struct scheduler_core *core,
                                          const struct task *task)
{
    return core->parents.by_id.count != 0 ? id_map_get(&core->parents.by_id, task->id) : NULL;
}

/* Notes that the task with this id, which may have ended since, has submitted a child. That is a
 * new task or, if its key was known, each of the references that it gave. */
void parents_add_child(struct scheduler_core *core, uint64_t id, uint64_t child);

/* Returns whether the task `id` is `ancestor`, or a child of it or of its children, and so on. */
bool parents_descends_from(struct scheduler_core *core, uint64_t id, const struct task *ancestor);

/* Handles a worker's SECEDED or REJOINED. */
cc_status parents_set_seceded(struct scheduler_core *core, struct task *task, bool is_seceded);

/* Returns what the estimate of the task's function is to learn from a run of this length. */
int64_t parents_run_time(const struct scheduler_core *core, const struct task *task,
                         int64_t duration);

/* Has the task's unfinished children cancelled at the next recovery_settle(). */
void parents_drop_children(struct scheduler_core *core, const struct task *task);

/* Call this before a task leaves its window. Its children go on only if it has succeeded. */
void parents_remove(struct scheduler_core *core, struct task *task, bool has_succeeded);

/* Tells workers when the cluster has stalled with seceded tasks. Returns when to call again. */
int64_t parents_watch(struct scheduler_core *core);
