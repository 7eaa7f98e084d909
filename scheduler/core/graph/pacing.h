/* Keeps the number of tasks that wait for their children, and so of threads, small. */
#pragma once

#include "scheduler/core/model/state.h"

/* Counts the sent task as a parent of its generation. Returns NULL without memory. */
struct generation *pacing_add_parent(struct scheduler_core *core, const struct task *task);
void pacing_remove_parent(struct scheduler_core *core, struct generation *generation);

/* Returns true if the queued task, which is in no heap, must not go to the window yet. It is queued
 * again later. */
bool pacing_defer(struct scheduler_core *core, struct task *task, const struct window *window);

/* Queues the tasks whose time has come. */
void pacing_release(struct scheduler_core *core);

/* No task may be left but those that have ended. */
void pacing_clear(struct scheduler_core *core);
