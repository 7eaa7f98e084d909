/* Collective operations: among the members of a gang, and on futures. They go by NCCL if all ranks'
 * buffers are on GPUs and all have NCCL, and otherwise by UCX. docs/collectives.md has examples. */
#ifndef CUDACLUSTER_COLLECTIVE_H
#define CUDACLUSTER_COLLECTIVE_H

#include <cudacluster/client.h>
#include <cudacluster/function.h>

/* In these comments there are N ranks, and a block is one Nth of a buffer. */
typedef enum cc_operation {
    CC_ALLREDUCE = 1,      /* Each output is the reduction of all inputs. */
    CC_BROADCAST = 2,      /* Each output is the root's input. */
    CC_ALLGATHER = 3,      /* Each output is all N inputs in a row. */
    CC_REDUCE_SCATTER = 4, /* The output of rank r is block r of the reduction of all inputs. */
    CC_ALLTOALL = 5,       /* Block s of the output of rank r is block r of the input of rank s. */
    CC_BARRIER = 6 /* No rank returns until all have called. It does not wait for streams. */
} cc_operation;

typedef enum cc_dtype {
    CC_UINT8 = 0,
    CC_INT8 = 1,
    CC_UINT16 = 2,
    CC_INT16 = 3,
    CC_UINT32 = 4,
    CC_INT32 = 5,
    CC_UINT64 = 6,
    CC_INT64 = 7,
    CC_FLOAT16 = 8,
    CC_BFLOAT16 = 9,
    CC_FLOAT32 = 10,
    CC_FLOAT64 = 11
} cc_dtype;

/* Integers wrap around, and their average is that sum divided by N, rounded towards zero. */
typedef enum cc_reduction {
    CC_SUM = 0,
    CC_PROD = 1,
    CC_MIN = 2,
    CC_MAX = 3,
    CC_AVG = 4
} cc_reduction;

#define CC_MAX_LAYOUT_SIZE 95

/* One rank's part in an operation. All ranks must agree on the fields from `operation` to
 * `layout`. */
typedef struct cc_collective {
    size_t struct_size;
    cc_operation operation;
    cc_dtype dtype;
    cc_reduction reduction;
    unsigned root;
    /* This is the number of elements in `input`. CC_REDUCE_SCATTER and CC_ALLTOALL need a multiple
     * of N. */
    size_t count;
    /* This is any text, such as a shape, or NULL. It is compared whole, and errors show its first
     * CC_MAX_LAYOUT_SIZE bytes. */
    const char *layout;

    /* The buffers do not overlap, except that the smaller may be this rank's block of the larger,
     * and that they may be the same in CC_ALLREDUCE and CC_BROADCAST. Only the root of a broadcast
     * needs an input. */
    const void *input;
    void *output;
    cc_device device; /* Both buffers are in this device's memory. Zero means the worker's own. */
    void *stream;     /* This is a stream of the worker's GPU. NULL means the call's. */
} cc_collective;

#define CC_COLLECTIVE_INIT .struct_size = sizeof(cc_collective)

typedef struct cc_gang_info {
    size_t struct_size;
    size_t rank;
    size_t size;
    bool is_aborted; /* Another member has failed or died, so the function should return soon. */
    /* These name the network interface that the cluster uses on this worker, such as "lo", and its
     * IP address. They last as long as the worker. */
    const char *interface;
    const char *address;
} cc_gang_info;

#define CC_GANG_INFO_INIT .struct_size = sizeof(cc_gang_info)

/* The calls that take a cc_call are for the function of a gang's member, on any thread but one at a
 * time. They leave their message in `call`, as cc_fail() does, and for cc_last_error(). */

CC_API cc_status cc_gang_describe(cc_call *call, cc_gang_info *info);

/* Has `handler` called once when the gang is aborted, or now if it has been. It is for waking a
 * function that waits in another library. It runs on any thread, and must neither wait nor call
 * this library. It is not called once it has been replaced, which NULL does too. It may still be
 * called just after the function has returned, so remove it before `state` ends. */
CC_API cc_status cc_gang_on_abort(cc_call *call, void (*handler)(void *state), void *state);

/* Takes part in an operation, and waits until all members have called. On host memory it is then
 * complete. On a GPU it is ordered on the stream, like a kernel.
 *
 * It fails with CC_ERROR_ARGUMENT if the members disagree, or one has returned without calling, and
 * with CC_ERROR_CANCELLED once the gang has been aborted. After any failure, all later calls fail
 * too, and so does the task. */
CC_API cc_status cc_gang_collective(cc_call *call, const cc_collective *collective);

/* Stores the gang's ncclComm_t, whose ranks are the members'. All members call this together. The
 * worker owns the communicator, which is non-blocking and may be used until the function returns.
 * Work on it must be on the call's stream, or be over by then. The status is
 * CC_ERROR_DEVICE on all ranks if one of them cannot use NCCL, and the gang may then go on without.
 *
 * Wait for that work with cc_synchronize(). An abort ends that wait by freeing the communicator, so
 * use it neither during a call that takes `call`, nor once such a call has failed. */
CC_API cc_status cc_gang_nccl(cc_call *call, void **communicator);

typedef struct cc_collective_options {
    size_t struct_size;
    cc_dtype dtype; /* Each input is an array of this type. */
    cc_reduction reduction;
    /* Rank r runs on workers[r], and fails if that dies. By default the ranks go to their inputs.
     */
    const cc_worker_id *workers;
    cc_device device; /* Only workers with this device take part. */
    int priority;
} cc_collective_options;

#define CC_COLLECTIVE_OPTIONS_INIT .struct_size = sizeof(cc_collective_options)

/* Each of these submits a gang of `count` ranks, and stores a future for each rank's output. They
 * return at once, as cc_submit() does. `options` may be NULL. The outputs of the first two have
 * their input's metadata, and the others have none. */
CC_API cc_status cc_allreduce(cc_client *client, const cc_future *inputs, size_t count,
                              const cc_collective_options *options, cc_future *outputs);
CC_API cc_status cc_broadcast(cc_client *client, cc_future input, size_t count,
                              const cc_collective_options *options, cc_future *outputs);
CC_API cc_status cc_allgather(cc_client *client, const cc_future *inputs, size_t count,
                              const cc_collective_options *options, cc_future *outputs);
CC_API cc_status cc_reduce_scatter(cc_client *client, const cc_future *inputs, size_t count,
                                   const cc_collective_options *options, cc_future *outputs);
CC_API cc_status cc_alltoall(cc_client *client, const cc_future *inputs, size_t count,
                             const cc_collective_options *options, cc_future *outputs);

#endif
