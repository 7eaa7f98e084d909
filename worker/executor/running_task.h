/* The blocking task that the calling thread runs, if there is one, and its secession. A client's
 * calls find their task here, since they are given no cc_call. */
#pragma once

#include "worker/executor/services.h"

/* Says which call this thread is in. With NULL it is in none. */
void running_task_set(struct running_call *running);

/* Returns NULL unless the thread is in a blocking function, for a task. */
struct running_call *running_task_get(void);

/* Both return once the worker's core has agreed. They fail only if the worker stops, and then leave
 * this thread's message as it was. */
cc_status running_task_secede(struct running_call *running);
cc_status running_task_rejoin(struct running_call *running);

/* Returns whether the thread has a task that has not seceded. Only then may it begin a wait. */
bool running_task_has_slot(void);

/* These secede and rejoin for a wait of a client, and say whether the thread is between the two. */
void running_task_begin_wait(void);
void running_task_end_wait(void);
bool running_task_is_in_wait(void);
