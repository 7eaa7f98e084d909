/* Passes jobs between the core and the executors, and keeps the lock that lets a blocking job's
 * thread do that for itself. The control thread holds the lock except while it uses its socket,
 * polls the device or waits. Whoever holds it may do all that the control thread may. */
#pragma once

#include "worker/runtime/state.h"

/* Only between these two may other threads use the core. The control thread has the lock after the
 * first, and needs none after the second. */
void job_flow_open(struct worker_runtime *worker);
void job_flow_close(struct worker_runtime *worker);

void job_flow_lock(struct worker_runtime *worker);
void job_flow_unlock(struct worker_runtime *worker);

/* Returns what the executors of this worker call. */
struct executor_owner job_flow_owner(struct worker_runtime *worker);

/* Returns what lets the members of gangs use the transport. */
struct mailbox_owner job_flow_mailbox_owner(struct worker_runtime *worker);

/* Gives the core the jobs that have returned or ended, and the requests of those that run. */
cc_status job_flow_collect(struct worker_runtime *worker, bool *is_active);

/* Has the core dispatch, and starts the jobs that it has launched. */
cc_status job_flow_dispatch(struct worker_runtime *worker);

/* Returns whether a thread has taken its own next job since the last call. If so, no such thread
 * wakes the control thread for as long as it has a job, until job_flow_end_pause(). One that runs
 * out of jobs ends the pause. */
bool job_flow_begin_pause(struct worker_runtime *worker);
void job_flow_end_pause(struct worker_runtime *worker);

/* The control thread may call this without the lock. */
static inline bool job_flow_is_paused(const struct worker_runtime *worker)
{
    return atomic_load_explicit(&worker->flow.is_paused, memory_order_relaxed);
}
