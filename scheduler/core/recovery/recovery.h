/* Sends tasks again, and recomputes lost objects from their lineage. */
#pragma once

#include "scheduler/core/model/state.h"

/* Returns a task that was sent, and has not run to its end, to TASK_WAITING. */
void recovery_resend(struct scheduler_core *core, struct task *task);

/* Does the same for a task that tasks_withdraw() has taken from its window. */
void recovery_requeue(struct scheduler_core *core, struct task *task);

void recovery_lose_replica(struct scheduler_core *core, struct replica *replica, struct blob *why);

/* Works off the graph's worklists, and prunes the lineage. Call it after each event. Worklists
 * take the place of recursion, because a chain can be millions of tasks long. */
void recovery_settle(struct scheduler_core *core);
