/* Runs an application as a worker, with functions of its own: in processes that a launcher starts,
 * or on a thread. docs/embedding.md has examples.
 *
 * `stride` is sizeof(cc_function). The array and its names must last as long as the worker. */
#ifndef CUDACLUSTER_WORKER_H
#define CUDACLUSTER_WORKER_H

#include <cudacluster/client.h>
#include <cudacluster/config.h>
#include <cudacluster/function.h>

#include <stdbool.h>

/* Whether a launcher started this process as its `worker_command`. Ask at the top of main(). */
CC_API bool cc_started_as_worker(void);

/* Runs as the worker that the launcher asked for, and returns the exit code for main(). Call it
 * before starting any thread. The worker takes over the process: it binds it to its CPUs, logs to
 * standard error, handles SIGTERM and SIGINT, and survives SIGPIPE and SIGXFSZ. The process is
 * ended if a function still runs when the worker must stop. */
CC_API int cc_worker_main(const cc_function *functions, size_t stride, size_t count);

/* Called from a function, this has its thread call `handler` when the worker ends that thread,
 * before any destructor of thread-local data. An interpreter drops its state of the thread there. A
 * thread has one handler, and NULL removes it. */
CC_API void cc_worker_on_thread_end(void (*handler)(void));

typedef struct cc_worker cc_worker;

/* Starts one worker on threads of this process, and returns once the scheduler counts it as
 * running. It finds the scheduler as cc_connect() does. A CUDA worker uses the primary context of
 * the GPU that `cuda_device_index` names. Its functions run with the caller's signal mask. */
CC_API cc_status cc_worker_start(const char *address, const cc_config *config,
                                 const cc_function *functions, size_t stride, size_t count,
                                 cc_worker **worker);

/* Returns the id by which clients know the worker. */
CC_API cc_worker_id cc_worker_get_id(const cc_worker *worker);

/* Waits until the worker has ended by itself. Returns CC_OK if it was retired or the cluster was
 * shut down, else the failure that ended it. Nothing restarts it, and it must still be stopped. */
CC_API cc_status cc_worker_wait(cc_worker *worker, double timeout);

/* Hands the worker's tasks and objects to other workers, for at most `retire_timeout`. It then
 * leaves the cluster, waits for the functions that are running, tears them down, and frees the
 * worker. The worker's own functions must not call it. */
CC_API void cc_worker_stop(cc_worker *worker);

#endif
