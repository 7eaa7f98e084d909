/* Chooses the worker for a task. */
#pragma once

#include "scheduler/core/model/state.h"

/* Estimates how long the task would wait in the window. Fetches are added in full, though they
 * may overlap the wait, because they also cost the holder time and the cluster memory. The fetch
 * of an input that is still to be made cannot overlap its making, so a task follows its last
 * producer. */
int64_t placement_start_delay(const struct task *task, const struct window *window);

bool placement_allows(const struct task *task, const struct worker *worker);

/* A task that could start at once on the idle worker moves when its wait has cost as much as the
 * move will. Whatever comes next, that is at most twice the cost of the best choice. Estimates
 * of run times play no part, since they have failed if a task waits while a worker idles. */
bool placement_is_worth_moving(const struct task *task, const struct worker *worker,
                               int64_t waited);

/* Fails if no worker can run the task. A task that fits in no worker's memory still goes to one,
 * which can say what limits it. */
cc_status placement_choose(struct scheduler_core *core, const struct task *task,
                           struct window **window);

#define PLACEMENT_FORBIDDEN INT64_MAX

/* Returns what it costs to run a member of a gang on the worker, or PLACEMENT_FORBIDDEN. */
int64_t placement_member_cost(const struct task *task, const struct worker *worker);

/* Returns whether no worker that joins later could run the task. */
bool placement_is_bound(const struct task *task);
