/* A task from its launch to its end: the time in which an executor has its job. */
#pragma once

#include "worker/core/model/core.h"

/* Launches a task that has its memory. A member of a gang only says that it is ready. */
void jobs_start(struct worker_core *core, struct local_task *task);

/* Rolls back the stream's jobs behind `requester`. That job waits for memory, so they have not
 * started. */
void jobs_roll_back_behind(struct worker_core *core, const struct local_task *requester);

/* Notes that the task's running job is being told to give up. It will run again alone. */
void jobs_abort(struct worker_core *core, struct local_task *task);

/* Frees a launched task, and what only it was using. */
void jobs_release(struct worker_core *core, struct local_task *task);

/* Ends a member that is ready, and has not started. */
void jobs_call_off(struct worker_core *core, struct local_task *task);

void jobs_end(struct worker_core *core, struct job *job);

void jobs_note_secession(struct worker_core *core, struct local_task *task);

/* Frees the thread of a pipelined job, and lets other such jobs read its outputs. */
void jobs_return(struct worker_core *core, struct job *job);
