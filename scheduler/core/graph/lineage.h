/* The ended tasks that are kept so that lost objects can be made again, and failures retried. */
#pragma once

#include "scheduler/core/model/state.h"

/* Adds a task that has ended to the lineage. Even a task that nothing needs stays, with its
 * objects, until lineage_prune(). */
void lineage_keep(struct scheduler_core *core, struct task *task, cc_status status);

/* Finds the object's task, whatever its state. Fails if a client could not submit it again. */
cc_status lineage_find_task(const struct object *object, const struct task **task);

/* Call it when an object that is being made has lost a reader. It frees nothing. */
void lineage_review_producer(struct scheduler_core *core, const struct object *object);

/* Returns whether the task is optional, and nothing is going to read its outputs. */
bool lineage_is_unused(const struct task *task);

void lineage_take_out(struct scheduler_core *core, struct task *task);

/* Call it when the object has been released, and when it has become lineage only. The second call
 * may free it. */
void lineage_review(struct scheduler_core *core, struct object *object);

/* Call it when the object's backup is complete. */
void lineage_note_saved(struct scheduler_core *core, struct object *object);

/* Undoes that, if it was done. The object's task must be about to run again. */
void lineage_drop_backup(struct scheduler_core *core, struct object *object);

/* Forgets the obsolete tasks, and then the oldest until the lineage is within its limit. */
void lineage_prune(struct scheduler_core *core);
