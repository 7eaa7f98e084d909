/* Holds the worker's whole process to `memory_limit`.
 *
 * Unmanaged memory is what the process holds beside its objects, such as what functions allocate by
 * themselves. It takes room from the objects, which spill. A function cannot be stopped, so the
 * worker ends when unmanaged memory alone goes far past the limit.
 *
 * The control thread takes a reading at fixed intervals, whatever the number of tasks. */
#pragma once

#include "worker/runtime/state.h"

/* Call it before the worker registers, since a task may come with the scheduler's answer. */
void memory_monitor_start(struct worker_runtime *worker);

static inline bool memory_monitor_is_due(const struct memory_monitor *monitor, int64_t now)
{
    return monitor->is_on && now >= monitor->next_reading;
}

/* Call it before the jobs that have ended are taken, since the memory may be theirs. After
 * CC_ERROR_MEMORY the worker has to end, and its outbox says which tasks are to blame. */
cc_status memory_monitor_check(struct worker_runtime *worker, int64_t now);

/* Returns how many nanoseconds the worker may sleep before the next check, or CLOCK_NEVER. */
int64_t memory_monitor_longest_sleep(const struct worker_runtime *worker);
