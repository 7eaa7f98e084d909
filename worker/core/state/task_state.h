/* Moves a task from one state to another, and so from one of the core's queues to another. */
#pragma once

#include "worker/core/model/core.h"

/* Makes a task of the memory queue the one that gathers memory. `task` may be NULL. */
static inline void task_state_set_front(struct worker_core *core, struct local_task *task)
{
    core->queues.front = task;
}

/* A task that is set ready joins the memory queue instead if an input must be loaded, or if it is
 * to run alone. */
void task_state_set(struct worker_core *core, struct local_task *task, enum local_task_state state);

/* Notes that the front of the memory queue has its memory. Unless it had jumped the queue, others
 * may do so again. */
void task_state_note_admission(struct worker_core *core, const struct local_task *task);

/* Requeues the readers of an object that has left the device or its home, or has been loaded. */
void task_state_note_move(struct worker_core *core, const struct local_object *object);

/* Checks one input again. The task becomes ready if that was its last unmet one, and failing if the
 * object has failed. */
void task_state_review_input(struct worker_core *core, struct task_input *edge,
                             struct local_object *object);

/* Reviews the object's readers. Call it when the object's state has changed, and for an actor also
 * when its users have. */
void task_state_wake_readers(struct worker_core *core, struct local_object *object);

/* Fails a method because an earlier one of its actor will be sent again. */
void task_state_put_out_of_turn(struct worker_core *core, struct local_task *task);
