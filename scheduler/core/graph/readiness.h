/* Decides when an unsent task is ready to be queued. */
#pragma once

#include "scheduler/core/model/state.h"

/* These count from scratch what the task, or each unsent reader of the object, waits for. */
void readiness_count(struct scheduler_core *core, struct task *task);
void readiness_count_readers(struct scheduler_core *core, const struct object *object);

void readiness_change(struct scheduler_core *core, struct task *task, int change);

/* Updates `is_placed` and the readers' counts. Call it after any change to the object's state,
 * its save, its last use or its producer's state. */
void readiness_review(struct scheduler_core *core, struct object *object);

/* Makes a task that has come off its queue wait until its inputs have finished. Returns false if
 * they all have. */
bool readiness_defer(struct scheduler_core *core, struct task *task);

/* Ends the wait of the readers that readiness_defer() has held back for this object. Call it just
 * before the object finishes. */
void readiness_resume_deferred(struct scheduler_core *core, struct object *object);

/* Stops the task from holding back the next method of its actor. Call it when the task has been
 * sent, or ends while it holds that back. */
void readiness_release_next_method(struct scheduler_core *core, const struct task *task);
