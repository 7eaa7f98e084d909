/* Submitting tasks. */
#ifndef CUDACLUSTER_TASK_H
#define CUDACLUSTER_TASK_H

#include <cudacluster/client.h>

/* This stands for an output size that the function sets as it runs, with cc_allocate(). */
#define CC_SIZE_LATER ((size_t)-1)

enum cc_task_flags {
    /* The first output starts as the first input, for the function to update in place; its size is
     * left zero. Submitting releases that input, after waiting for any put or get of it. If other
     * tasks have yet to read it, or anything else refers to it, the function gets a copy. */
    CC_TASK_CONSUME = 1,
    /* The task runs only for the sake of its outputs. It is cancelled once they are all released
     * and no task needs them, so cancelling the end of a graph of such tasks stops all of it. */
    CC_TASK_CANCEL_IF_UNUSED = 2,
    /* The task starts as soon as it has its inputs, on a spare thread, however busy its worker is.
     * It is for short work such as inspecting that worker, and its function must be blocking. */
    CC_TASK_IMMEDIATE = 256,
    /* The task's `workers` are a preference: any other may run it when none of those can. */
    CC_TASK_PREFER_WORKERS = 512,
    /* The task is placed once its inputs exist, and then where most of their bytes lie, even behind
     * other work. It is for a task that only gathers its inputs into one result. */
    CC_TASK_STAY_WITH_INPUTS = 1024,
    /* Where submitting would wait, it has no effect and returns CC_ERROR_TIMEOUT at once. It is for
     * a caller that must first give up a lock of its own. */
    CC_TASK_SUBMIT_NO_WAIT = 4096,
    /* Among such tasks of one priority, the first submitted goes first, and not the one that lies
     * deepest in the graph. It is for a client that has chosen a good order itself. */
    CC_TASK_IN_ORDER = 2048,
    /* The key alone identifies the result, so a known key is used even if its call was another. */
    CC_TASK_TRUST_KEY = 8
};

typedef struct cc_task {
    size_t struct_size;
    const char *function;
    const void *args; /* They are copied when the task is submitted. */
    size_t args_size;
    const cc_future *inputs;
    size_t n_inputs;
    size_t output_size;         /* This is the size of a task's only output, and may be zero. */
    const size_t *output_sizes; /* A task with several outputs gives their sizes here instead. */
    size_t n_outputs;

    /* These limit where the task runs. By default, any worker that has the function may run it. */
    const cc_worker_id *workers;
    size_t n_workers;
    /* The task holds this much of a worker's `resources` while it runs, such as "a=1,b=0.5". */
    const char *resources;
    cc_future actor; /* The task runs on this actor's worker, after the actor's earlier tasks. */
    cc_device device;

    int priority;     /* Among one client's tasks, a higher priority goes first. */
    unsigned retries; /* A function that fails is called again up to this many times. */
    unsigned flags;   /* These are cc_task_flags. */

    /* These shape the launch of a kernel from cc_register_kernel(). Zeros mean blocks of 256
     * threads, a few for each multiprocessor, which suits a grid-stride loop. */
    unsigned grid[3];
    unsigned block[3];
    size_t shared_memory_size;

    /* The task may run for this many seconds from its start, or without limit if it is zero. Past
     * that it fails with CC_ERROR_TIMEOUT, and its worker ends, since nothing else stops a
     * kernel. */
    double deadline;

    /* A label names the kind of work, for a function that does many kinds. It is shown for the
     * task, and the scheduler learns a run time for each label. It has at most CC_MAX_FUNCTION_NAME
     * bytes. */
    const char *label;

    /* If the cluster knows this key from the same call, the task does not run, and its futures name
     * the earlier outputs. After a different call it runs, and takes the key over. A key has at
     * most CC_MAX_KEY_SIZE bytes. An actor and its tasks have none. */
    const char *key;

    /* The function can import these objects by their handles, also when it is run again. The task
     * does not wait for them, and they are not brought to its worker. */
    const cc_future *references;
    size_t n_references;
} cc_task;

#define CC_TASK_INIT .struct_size = sizeof(cc_task)

#define CC_MAX_ARGS_SIZE 65536
#define CC_MAX_INPUTS 1048576 /* A task may have as many references too. */
#define CC_MAX_OUTPUTS 65536
#define CC_MAX_PRIORITY 32767 /* The lowest priority is its negative. */

/* Queues the task and stores a future for each output. It returns at once, unless the client is
 * far ahead of the cluster: then it waits for earlier tasks. */
CC_API cc_status cc_submit(cc_client *client, const cc_task *task, cc_future *outputs);

/* Limits how long the client's later submits and puts wait while it is far ahead of the cluster. A
 * call that times out has no effect, and returns CC_ERROR_TIMEOUT. The default is CC_FOREVER. */
CC_API cc_status cc_set_submit_timeout(cc_client *client, double timeout);

/* Submits `count` tasks, or none if one is wrong, and stores all their outputs in order. `stride`
 * is sizeof(cc_task). */
CC_API cc_status cc_submit_many(cc_client *client, const cc_task *tasks, size_t stride,
                                size_t count, cc_future *outputs);

/* Submits the task once for each item, which goes before the task's own inputs. */
CC_API cc_status cc_map(cc_client *client, const cc_task *task, const cc_future *items,
                        size_t count, cc_future *outputs);

/* Submits a task with one output to each running worker, or to each that has `task->device` if that
 * is set. Stores the number of workers, a future for each and, unless `workers` is NULL, their ids.
 * If there are more than `capacity`, it submits nothing and returns CC_ERROR_BUFFER. */
CC_API cc_status cc_run_everywhere(cc_client *client, const cc_task *task, cc_future *outputs,
                                   cc_worker_id *workers, size_t capacity, size_t *count);

/* Submits a task, with no output, whose function makes mutable state with cc_set_actor(). Tasks
 * that name `*actor` run there one at a time, in the order of their submission, and are never moved
 * or retried. Releasing it destroys the state after them. */
CC_API cc_status cc_create_actor(cc_client *client, const cc_task *task, cc_future *actor);

/* Unless the future's task has ended, it fails with CC_ERROR_CANCELLED, and so do its dependents. A
 * function that is running is not interrupted. The future must still be released. Only this
 * client's futures fail: a task goes on while something else needs it. */
CC_API cc_status cc_cancel(cc_client *client, cc_future future);

/* Works like cc_cancel(), but the future has failed when the call returns, even if it had settled
 * before. It then keeps its object no more. Tasks that were submitted still get one that exists. */
CC_API cc_status cc_revoke(cc_client *client, cc_future future);

/* Stores the task of a future, also if it has ended or failed, in a form that cc_submit() takes. It
 * has no key. Its inputs and references are new futures, which must be released, and any that had
 * gone are made again. One call of free() on the task frees all that it points to.
 *
 * `output` gets the future's index among the task's outputs. A task with several is refused if it
 * is NULL, or unless all their sizes were CC_SIZE_LATER.
 *
 * The status is CC_ERROR_LOST if the scheduler has not kept the task, and CC_ERROR_TIMEOUT while an
 * input is with the last tasks that read it: then try again later. */
CC_API cc_status cc_recall(cc_client *client, cc_future future, cc_task **task, size_t *output);

#endif
