/* A client is a connection to a cluster. Through it an application puts objects, submits tasks that
 * read them, and gets the results. Any number of threads may share one. */
#ifndef CUDACLUSTER_CLIENT_H
#define CUDACLUSTER_CLIENT_H

#include <cudacluster/config.h>
#include <cudacluster/function.h>
#include <cudacluster/status.h>

#include <stddef.h>
#include <stdint.h>

typedef struct cc_client cc_client;

/* A future names an immutable object, and keeps it alive until the future is released. It is never
 * 0, is never reused, and is valid only with the client that made it. share.h gives other clients
 * futures of the same object. */
typedef uint64_t cc_future;

/* A worker id names one process, and is never 0. A worker that replaces another has a new id. */
typedef uint64_t cc_worker_id;

/* Timeouts are in seconds. A timeout of 0 does not wait, and CC_FOREVER never runs out. */
#define CC_FOREVER (-1.0)

/* Connects within `connect_timeout`. `address` is "tcp://HOST:PORT", "HOST:PORT", "HOST" or what
 * cc_cluster_address() returns. With NULL, the `scheduler_file` option names the scheduler, and
 * without that it is the one on this machine. */
CC_API cc_status cc_connect(const char *address, const cc_config *config, cc_client **client);

/* Frees the client. Its futures are released, and its tasks that have not started are dropped,
 * except those that are detached or that a name or another client needs. */
CC_API void cc_disconnect(cc_client *client);

/* Lets this process put and get device memory: creates the primary context of the GPU that
 * `cuda_device_index` names, and sets up UCX from the transport options. Call it once, before
 * connecting. The calling thread's current context stays as it was. */
CC_API cc_status cc_initialize(const cc_config *config);

/* Sends a plugin (see function.h) to every worker, also to those that join later, and returns
 * when the present ones have loaded it. Its functions serve only this client, and replace those of
 * the same name in its later tasks. It is unloaded when no client, task or actor needs it. */
CC_API cc_status cc_upload_plugin(cc_client *client, const char *path);

typedef struct cc_worker_info {
    cc_worker_id id;
    cc_device device;
    char name[128];
    char address[128]; /* It is empty without the option `serves_distributed`. */
} cc_worker_info;

/* Describes up to `capacity` running workers, oldest first, and stores how many there are in all.
 * `stride` is sizeof(cc_worker_info). */
CC_API cc_status cc_list_workers(cc_client *client, cc_worker_info *workers, size_t stride,
                                 size_t capacity, size_t *count);

/* Waits until at least `count` workers run. */
CC_API cc_status cc_wait_for_workers(cc_client *client, size_t count, double timeout);

/* Stores what `cudacluster status --json` prints. The caller frees it with free(). */
CC_API cc_status cc_describe(cc_client *client, char **json);

/* Writes the workers' recent timeline to a file that Perfetto opens. Unless `n_dropped` is NULL, it
 * gets the number of older events that the scheduler no longer has. */
CC_API cc_status cc_write_trace(cc_client *client, const char *path, uint64_t *n_dropped);

/* If one of the next four calls returns CC_ERROR_TIMEOUT, only the wait has ended. The operation
 * goes on. */

/* Returns once the worker has finished its running tasks, handed its objects to others and left. It
 * is not replaced. If no other worker can take them, it stays, and the call is CC_ERROR_LOST. */
CC_API cc_status cc_retire(cc_client *client, cc_worker_id worker, double timeout);

/* Fails every client's futures with CC_ERROR_CANCELLED, and replaces the workers with fresh
 * processes. Returns when as many workers run as the launchers had before. */
CC_API cc_status cc_restart(cc_client *client, double timeout);

/* Replaces only these workers, and returns as cc_restart() does. Their tasks and objects fare as at
 * their deaths, but no task is blamed. It stops at the first that is not in the cluster. */
CC_API cc_status cc_restart_workers(cc_client *client, const cc_worker_id *workers, size_t count,
                                    double timeout);

/* Starts or retires workers on the scheduler's machine, and returns once its launcher runs
 * `n_workers`. More than the machine can have is CC_ERROR_CONFIG, and changes nothing. */
CC_API cc_status cc_scale(cc_client *client, size_t n_workers, double timeout);

/* Stops the scheduler and all of its workers. */
CC_API cc_status cc_shutdown(cc_client *client);

#endif
