/* Takes live values from tasks' jobs, and starts and ends the jobs of their callbacks. */
#pragma once

#include "worker/core/model/core.h"

/* These two are for a task whose function has a type of value. The first comes when the task has
 * its pins and has left its inputs' readers. The second comes when its job has ended. */
void value_jobs_prepare_task(struct worker_core *core, struct local_task *task);
void value_jobs_collect(struct worker_core *core, struct local_task *task, bool has_succeeded);

void value_jobs_start_due(struct worker_core *core);

void value_jobs_end(struct worker_core *core, struct live_value *value,
                    const struct value_outcome *outcome);

/* Destroys every value at once. No job may be running, and no task may be left. */
void value_jobs_clear(struct worker_core *core);

/* Does the outputs' part of value_jobs_collect() early, for a pipelined job that has returned. */
void value_jobs_collect_outputs(struct worker_core *core, const struct local_task *task,
                                bool has_succeeded);
