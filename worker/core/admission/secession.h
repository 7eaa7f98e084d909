/* Jobs that give up their slot while they wait for other tasks, and what may start beside them. */
#pragma once

#include "worker/core/model/core.h"

/* Takes a running job's request to secede or to rejoin. */
void secession_handle_request(struct worker_core *core, const struct memory_request *request);

/* Makes a running member of a gang secede, unless it has. It never rejoins. */
void secession_release_member(struct worker_core *core, struct local_task *task);

/* Lets jobs rejoin, and has the tasks that were held back considered again. */
void secession_serve(struct worker_core *core);

bool secession_check(struct worker_core *core, struct local_task *task);

/* Returns whether a task that has its inputs may start, and has a thread if it needs one. If not,
 * the task has been held back or has failed. */
static inline bool secession_admits(struct worker_core *core, struct local_task *task)
{
    bool is_usual = core->executors.n_thread_jobs == core->executors.n_slots_taken &&
                    local_task_kind(task) != JOB_IMMEDIATE;
    return is_usual || secession_check(core, task);
}
