/* Moving objects between an application and a cluster. Those up to 64 KiB travel inside messages;
 * larger ones, and all that are put from device or pinned memory, go straight between the buffer
 * and a worker. */
#ifndef CUDACLUSTER_OBJECT_H
#define CUDACLUSTER_OBJECT_H

#include <cudacluster/client.h>

typedef enum cc_memory {
    CC_MEMORY_HOST = 0,
    CC_MEMORY_DEVICE = 1, /* This is memory of the GPU given to cc_initialize(). */
    CC_MEMORY_PINNED = 2  /* Work on that GPU's streams may be using this host memory. */
} cc_memory;

/* A buffer describes the caller's memory. The library does not touch it after the call returns or,
 * for a call that ends in _async, after that call's future has settled. */
typedef struct cc_buffer {
    size_t struct_size;
    void *data;
    size_t size;
    cc_memory memory;
    /* For device and pinned memory: the transfer follows the work that is on this CUDA stream when
     * the call is made. */
    void *stream;
} cc_buffer;

#define CC_BUFFER_INIT .struct_size = sizeof(cc_buffer)

static inline cc_buffer cc_host_buffer(const void *data, size_t size)
{
    cc_buffer buffer = {sizeof(cc_buffer), (void *)data, size, CC_MEMORY_HOST, NULL};
    return buffer;
}

/* As `n_workers`, with no array, this means every worker that runs now. */
#define CC_ALL_WORKERS ((size_t)-1)

#define CC_MAX_REPLICAS 255

typedef enum cc_put_flags {
    /* The scheduler keeps no copy, so the object is lost with the last worker that has it. */
    CC_PUT_NO_COPY = 1,
    /* The object's home is the host: CUDA workers keep it in RAM, and copy it to the GPU only for a
     * function that reads it there. */
    CC_PUT_ON_HOST = 2
} cc_put_flags;

/* `replicas` and CC_PUT_NO_COPY have no effect on a put of up to 64 KiB of host memory, since the
 * scheduler keeps such an object itself. */
typedef struct cc_put_options {
    size_t struct_size;
    const cc_worker_id *workers; /* Each gets a copy. By default the scheduler picks one. */
    size_t n_workers;
    const void *metadata; /* Up to CC_MAX_METADATA_SIZE bytes go with the object. */
    size_t metadata_size;
    /* This many workers keep the object, even after losses. It cannot be combined with
     * `workers`. */
    uint32_t replicas;
    uint32_t flags; /* These are cc_put_flags. */
    /* A key identifies the bytes, as a hash of them does. If an earlier put with this key, size and
     * metadata has finished and is still known, the future names that object. */
    const char *key;
} cc_put_options;

#define CC_PUT_OPTIONS_INIT .struct_size = sizeof(cc_put_options)

/* Makes an object from a copy of the buffer. `options` may be NULL. */
CC_API cc_status cc_put(cc_client *client, const cc_buffer *buffer, const cc_put_options *options,
                        cc_future *future);

/* Works like cc_put(), but does not wait for the stream or the transfer. Tasks may name the future
 * at once. The buffer must stay as it is until the future has settled, and releasing the future
 * sooner waits for that. */
CC_API cc_status cc_put_async(cc_client *client, const cc_buffer *buffer,
                              const cc_put_options *options, cc_future *future);

/* Waits like cc_wait(), then copies the object to the start of the buffer. The timeout limits the
 * wait for the object, even one that was lost and is being made again. It never cuts a transfer
 * short. */
CC_API cc_status cc_get(cc_client *client, cc_future future, const cc_buffer *buffer,
                        double timeout);

/* Works like cc_get(), but does not wait. `*done` settles when the buffer is filled or the get has
 * failed, so enqueue work that reads the buffer after that. `*done` names no object. It must be
 * released, which waits for a transfer that has begun. `future` may be released at once. */
CC_API cc_status cc_get_async(cc_client *client, cc_future future, const cc_buffer *buffer,
                              cc_future *done);

/* Gets each future into its buffer, all at the same time. `stride` is sizeof(cc_buffer). Returns
 * the failure of the first in the array that failed. */
CC_API cc_status cc_gather(cc_client *client, const cc_future *futures, const cc_buffer *buffers,
                           size_t stride, size_t count, double timeout);

typedef struct cc_object_info {
    size_t struct_size;
    size_t size;
    size_t metadata_size;
    unsigned char metadata[CC_MAX_METADATA_SIZE];
} cc_object_info;

#define CC_OBJECT_INFO_INIT .struct_size = sizeof(cc_object_info)

/* Waits like cc_wait(), then describes the object. A live value is serialized for that, which the
 * timeout limits too, and one that cannot be is CC_ERROR_TASK. A call that times out has asked for
 * the bytes all the same. */
CC_API cc_status cc_stat(cc_client *client, cc_future future, cc_object_info *info, double timeout);

/* Works like cc_stat() with no time to wait, but leaves a live value as it is. Its size is then
 * CC_SIZE_LATER, and it has no metadata. */
CC_API cc_status cc_peek(cc_client *client, cc_future future, cc_object_info *info);

/* Stores up to `capacity` of the workers that hold the object now, and how many there are in all.
 * One that was put inside a message stays with the scheduler until a task reads it. */
CC_API cc_status cc_who_has(cc_client *client, cc_future future, cc_worker_id *workers,
                            size_t capacity, size_t *count);

/* Asks the scheduler about a future, without waiting for its task. Stores the bytes of the object
 * and its metadata, which are an estimate for a live value, and the worker to which its task has
 * been sent. The size is zero until the object exists, and the worker is zero from then on. */
CC_API cc_status cc_inquire(cc_client *client, cc_future future, size_t *size,
                            cc_worker_id *worker);

/* Releases the future. Tasks and gets that were begun go on, and still get the object. */
CC_API cc_status cc_release(cc_client *client, cc_future future);

/* Releases every future that it can, and returns the first failure. */
CC_API cc_status cc_release_many(cc_client *client, const cc_future *futures, size_t count);

#endif
