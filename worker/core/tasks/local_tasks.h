/* A task's record and its edges to objects, from its arrival until it is launched, fails or is
 * stolen. Until then it holds no memory. */
#pragma once

#include "worker/core/model/core.h"

/* Frees a task that has been unlinked. */
void local_tasks_destroy(struct worker_core *core, struct local_task *task);

/* Returns the task, or NULL if it is unknown or has been launched. */
struct local_task *local_tasks_find(const struct worker_core *core, uint64_t id);

/* Makes the object's readers wait again, because it can no longer be read, or because an actor's
 * next method is no longer next. */
void local_tasks_stall_readers(struct worker_core *core, struct local_object *object);

void local_tasks_add(struct worker_core *core, const struct message_run *run);

/* Takes the task out of the graph of those that are still to be launched. */
void local_tasks_unlink(struct worker_core *core, struct local_task *task);

/* Undoes local_tasks_unlink() for a launched task, which goes ahead of the other readers of its
 * inputs. */
void local_tasks_relink(struct worker_core *core, struct local_task *task);

/* Tells the scheduler, once, when all tasks here wait for other workers. They fill this worker's
 * window, so nothing else would get it more work. */
void local_tasks_report_idle(struct worker_core *core);

/* Makes an earlier report that all tasks wait out of date. */
void local_tasks_note_activity(struct worker_core *core);
