/* Tasks that are clients: a blocking function may submit tasks and wait for them. docs/nesting.md
 * has an example. Make these calls on the thread that runs the function. In a set-up, or in a
 * function that is not blocking, they fail. They leave their message in `call`, as cc_fail() does,
 * and for cc_last_error(). */
#ifndef CUDACLUSTER_NESTING_H
#define CUDACLUSTER_NESTING_H

#include <cudacluster/client.h>
#include <cudacluster/function.h>

/* Stores a client of the task's cluster. The worker has one, which connects at its first use and
 * lasts until the worker ends, so do not disconnect it. A task that the function's thread submits
 * through it is a child of the function's task. Release its futures as those of any client. */
CC_API cc_status cc_task_client(cc_call *call, cc_client **client);

/* Makes an output keep the objects of these futures, which are the task's client's, for as long as
 * it is in use. So it may carry their handles to its readers. A live value's `serialize` may call
 * this too. */
CC_API cc_status cc_add_references(cc_call *call, size_t output, const cc_future *futures,
                                   size_t count);

/* Gives up the task's place among the worker's `threads_per_worker`, and its `resources`, so that
 * other tasks run while this one waits. Every wait of a client does that by itself, so this is for
 * other waits. It does nothing if the task has seceded. The function may return in that state. */
CC_API cc_status cc_secede(cc_call *call);

/* Waits until the task has its place and its resources again, ahead of tasks that have not
 * started. It does nothing unless the task has seceded. */
CC_API cc_status cc_rejoin(cc_call *call);

#endif
