/* The life of a task: it is submitted, and then finishes, fails or is cancelled. */
#pragma once

#include "scheduler/core/model/state.h"

cc_status tasks_submit(struct scheduler_core *core, struct client *client,
                       const struct message_submit *submit);

/* Removes from its window a task that the worker has not run. The worker has kept the objects that
 * the task uses, and forgotten any last use. */
void tasks_withdraw(struct scheduler_core *core, struct task *task);

void tasks_finish(struct scheduler_core *core, struct task *task);
void tasks_fail(struct scheduler_core *core, struct task *task, cc_status status, struct blob *why);

/* Cancels a task, and tells the client at once. A task that was sent stays in its window until its
 * worker reports. A member's failure or cancellation is its whole gang's. */
void tasks_cancel(struct scheduler_core *core, struct task *task, cc_status status,
                  struct blob *why);

/* Returns the message for a cancellation of the object, which the caller releases. */
struct blob *tasks_explain_cancel(const struct object *object);

/* Cancels the task or the put that is to make the object, if the object is still pending. */
void tasks_cancel_object(struct scheduler_core *core, struct object *object);
