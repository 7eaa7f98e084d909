/* Puts a worker's pool behind an allocator that any thread may call, and that keeps a cache.
 *
 * These calls are for the process of a worker that a launcher has started. They need no cc_call,
 * and work from the first set-up until the worker stops. docs/functions.md lists them. */
#ifndef CUDACLUSTER_POOL_H
#define CUDACLUSTER_POOL_H

#include <cudacluster/status.h>

#include <stddef.h>

/* Takes memory on loan as cc_borrow() does, and makes no CUDA call. It waits while objects spill.
 * It never waits for a task to end, and passes `device_memory_limit` instead, so a task's own
 * thread should prefer cc_borrow(). */
CC_API cc_status cc_pool_borrow(size_t size, void **data);

/* Does the same without waiting for spills, for a thread that a spill may be waiting for. */
CC_API cc_status cc_pool_borrow_now(size_t size, void **data);

/* Ends a loan from those two, cc_borrow() or cc_keep_input(), without waiting. All work on
 * the memory must be over. An address that is not on loan is ignored. */
CC_API cc_status cc_pool_give_back(void *data);

/* Why the worker asks a cache for memory. */
typedef enum cc_reclaim {
    CC_RECLAIM_UNUSED = 1, /* The worker is short of memory, or idle. Give back all of `size`. */
    /* Nothing more can spill. Also give up what is costly to make again, such as a plan. */
    CC_RECLAIM_ALL = 2
} cc_reclaim;

/* A cache holds loans that nobody is using. */
typedef struct cc_cache {
    size_t struct_size;
    /* Returns how many bytes `reclaim` would give back now. Any thread may call it, and often, so
     * it must not wait. */
    size_t (*size)(void *state);
    /* Calls cc_pool_give_back(). It runs on a thread of its own, with the worker's CUDA context,
     * and may wait for the GPU. It must not wait for a task, which may be waiting for it. */
    void (*reclaim)(void *state, cc_reclaim reason);
    void *state;
} cc_cache;

#define CC_CACHE_INIT .struct_size = sizeof(cc_cache)

/* Copies `cache`. A process has one cache, whose code must stay loaded. */
CC_API cc_status cc_pool_set_cache(const cc_cache *cache);

/* Says how much of the worker's GPU other allocators in this process hold. Objects spill to keep
 * the sum within `device_memory_limit`. A host worker ignores this. */
CC_API void cc_pool_set_outside(size_t size);

#endif
