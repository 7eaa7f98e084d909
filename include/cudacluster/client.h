/* A client puts objects on a cluster, submits tasks that read them, and gets the results. */
#ifndef CUDACLUSTER_CLIENT_H
#define CUDACLUSTER_CLIENT_H

#include <cudacluster/config.h>
#include <cudacluster/function.h>
#include <cudacluster/status.h>

#include <stddef.h>
#include <stdint.h>

typedef struct cc_client cc_client;

/* Names an immutable object, and keeps it alive until released. Never 0, and never reused. */
typedef uint64_t cc_future;

/* Names a worker process. Never 0; a worker that replaces another has a new id. */
typedef uint64_t cc_worker_id;

/* Timeouts are in seconds. 0 only looks, and this one never runs out. */
#define CC_FOREVER (-1.0)

/* Connections */

/* Connects within `connect_timeout`. `address` is "tcp://HOST:PORT", "HOST:PORT", "HOST" or what
 * cc_cluster_address() returns. With NULL, the `scheduler_file` option names the scheduler, and
 * without that it is the one on this machine. */
CC_API cc_status cc_connect(const char *address, const cc_config *config, cc_client **client);

/* Frees the client. Its objects go, and so do its tasks that no worker has yet. */
CC_API void cc_disconnect(cc_client *client);

/* Lets this process put and get device memory: creates the primary context of the GPU that
 * `cuda_device_index` names, and sets up UCX from the transport options. Call it once, before
 * connecting. The calling thread's current context stays as it was. */
CC_API cc_status cc_initialize(const cc_config *config);

/* Objects */

typedef enum cc_memory {
    CC_MEMORY_HOST = 0,
    CC_MEMORY_DEVICE = 1 /* of the GPU given to cc_initialize() */
} cc_memory;

/* The caller's memory. The library does not touch it after the call returns. */
typedef struct cc_buffer {
    size_t struct_size;
    void *data;
    size_t size;
    cc_memory memory;
    void *stream; /* for device memory: the call first waits for the work on this CUDA stream */
} cc_buffer;

#define CC_BUFFER_INIT .struct_size = sizeof(cc_buffer)

static inline cc_buffer cc_host_buffer(const void *data, size_t size)
{
    cc_buffer buffer = {sizeof(cc_buffer), (void *)data, size, CC_MEMORY_HOST, NULL};
    return buffer;
}

typedef struct cc_put_options {
    size_t struct_size;
    const cc_worker_id *workers; /* each gets a copy; by default the scheduler picks one */
    size_t n_workers;
} cc_put_options;

#define CC_PUT_OPTIONS_INIT .struct_size = sizeof(cc_put_options)

/* Makes an object from a copy of the buffer. `options` may be NULL. */
CC_API cc_status cc_put(cc_client *client, const cc_buffer *buffer, const cc_put_options *options,
                        cc_future *future);

/* Waits until the object exists. If its task failed, or one that it depends on, returns that
 * task's status and message. */
CC_API cc_status cc_wait(cc_client *client, cc_future future, double timeout);

/* Waits like cc_wait(), then copies the object to the start of the buffer. The timeout is for the
 * wait alone. */
CC_API cc_status cc_get(cc_client *client, cc_future future, const cc_buffer *buffer,
                        double timeout);

typedef struct cc_object_info {
    size_t struct_size;
    size_t size;
} cc_object_info;

#define CC_OBJECT_INFO_INIT .struct_size = sizeof(cc_object_info)

/* Waits like cc_wait(), then describes the object. */
CC_API cc_status cc_stat(cc_client *client, cc_future future, cc_object_info *info, double timeout);

/* Gives up the future. Tasks already submitted still run, and still get the object. */
CC_API cc_status cc_release(cc_client *client, cc_future future);

/* Tasks */

typedef struct cc_task {
    size_t struct_size;
    const char *function;
    const void *args; /* at most CC_MAX_ARGS_SIZE bytes, copied by cc_submit() */
    size_t args_size;
    const cc_future *inputs;
    size_t n_inputs;
    size_t output_size;         /* of the only output, which may be empty; or else: */
    const size_t *output_sizes; /* the sizes of `n_outputs` outputs */
    size_t n_outputs;
    const cc_worker_id *workers; /* the task runs on one of these; by default on any */
    size_t n_workers;
} cc_task;

#define CC_TASK_INIT .struct_size = sizeof(cc_task)

#define CC_MAX_ARGS_SIZE 65536
#define CC_MAX_INPUTS 65536
#define CC_MAX_OUTPUTS 65536

/* Queues the task and stores a future for each output. It returns at once, unless the client is
 * far ahead of the cluster: then it waits for earlier tasks. */
CC_API cc_status cc_submit(cc_client *client, const cc_task *task, cc_future *outputs);

/* Sends a plugin (see function.h) to every worker, also to those that join later, and returns
 * when the present ones have loaded it. Its functions replace earlier ones of the same name. */
CC_API cc_status cc_upload_plugin(cc_client *client, const char *path);

/* The cluster */

typedef struct cc_worker_info {
    cc_worker_id id;
    cc_device device;
    char name[128];
} cc_worker_info;

/* Describes up to `capacity` running workers, oldest first, and stores how many there are in all.
 * `stride` is sizeof(cc_worker_info). */
CC_API cc_status cc_list_workers(cc_client *client, cc_worker_info *workers, size_t stride,
                                 size_t capacity, size_t *count);

/* Waits until at least `count` workers run. */
CC_API cc_status cc_wait_for_workers(cc_client *client, size_t count, double timeout);

/* Stores what `cudacluster status --json` prints. The caller frees it with free(). */
CC_API cc_status cc_describe(cc_client *client, char **json);

/* Stops the scheduler and all of its workers. */
CC_API cc_status cc_shutdown(cc_client *client);

#endif
