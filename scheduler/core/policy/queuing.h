/* Decides when ready tasks are sent, and sends them. */
#pragma once

#include "scheduler/core/model/state.h"

void queuing_dispatch(struct scheduler_core *core);

/* Sends the thief a task that is next in one of the victim's backlogs, if one is worth moving. */
bool queuing_steal_parked(struct scheduler_core *core, struct window *victim, struct window *thief,
                          int64_t waited);

/* Queues afresh the tasks that are parked at a worker which no longer takes work. */
void queuing_remove_worker(struct scheduler_core *core, struct worker *worker);

/* Frees the queues of a client that has left. Its tasks that go on join those of the orphans. */
void queuing_remove_client(struct scheduler_core *core, struct client *client);

/* Sends a task that is in TASK_SENT but in no window, whether the window has room or not. */
void queuing_send(struct scheduler_core *core, struct window *window, struct task *task);

/* Sends a queued task in the same way, which may make its readers ready. */
void queuing_assign(struct scheduler_core *core, struct task *task, struct window *window);

/* Fails a task that no worker can run, with this thread's message, unless a replacement that is
 * expected may be able to. The start of any worker ends that wait. */
void queuing_refuse(struct scheduler_core *core, struct task *task, cc_status status);
