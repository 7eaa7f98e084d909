/* Cuts large slabs of a device's memory into blocks, in constant time. Its records are kept outside
 * the slabs, which the CPU may be unable to read. Only one thread may use a pool at a time. */
#pragma once

#include "common/device/device.h"
#include "common/device/pool_log.h"

#include <stddef.h>

enum { POOL_ALIGNMENT = 256 };

struct pool;

struct pool_slab {
    void *data;
    size_t size;
    void *tag; /* the user's, such as the slab's registration with UCX; NULL at first */
};

struct pool_block {
    void *data;
    size_t size; /* at least what was asked for */
    struct pool_slab *slab;
};

struct pool_options {
    struct device *device;
    enum device_memory memory;
    size_t first_slab_size; /* later slabs grow from this, so that there are few */
    /* Unless it is NULL, this is called before a slab is freed. By setting `data` to NULL it takes
     * the memory over. */
    void (*on_slab_release)(void *context, struct pool_slab *slab);
    void *context;
    size_t largest_slab_size; /* the cap on growth, unless a block needs more; zero: 1 GiB */
    /* `limit` and `maximum` bound the sum of the slabs, and zero means no bound. What a GPU adds to
     * the slabs by rounding stays below 16 MiB past the limit. Only a reserved slab and a last
     * resort may pass the limit, and nothing passes the maximum. */
    size_t limit;
    size_t maximum;
    bool is_direct;       /* each block is a slab, which goes back when it is freed */
    bool leaves_freeing;  /* `on_slab_release` frees the slab's memory, now or later */
    struct pool_log *log; /* outlives the pool; or NULL */
};

struct pool_usage {
    size_t reserved; /* in slabs */
    size_t used;     /* in blocks */
    size_t peak_reserved;
};

/* Takes no memory from the device. */
cc_status pool_create(const struct pool_options *options, struct pool **pool);

/* Frees the slabs, with any blocks that are still in them. */
void pool_destroy(struct pool *pool);

/* Adds a slab of this size now, so that later allocations need not. It may be larger than the
 * limit, and then serves blocks past it. A direct pool cannot reserve. */
cc_status pool_reserve(struct pool *pool, size_t size);

/* `size` is not zero. Adds a slab if it must, and to make room gives back empty ones that were not
 * reserved. CC_ERROR_MEMORY names the sizes. A refusal by the limit changes nothing. */
cc_status pool_allocate(struct pool *pool, size_t size, struct pool_block **block);

/* Returns whether pool_allocate() would find the block in a slab that the pool has already. */
bool pool_has_free_block(struct pool *pool, size_t size);

/* Allocates like pool_allocate(), but a new slab has just this size, and may pass the limit. So
 * after pool_trim() of an unused pool, any blocks fit whose sizes, rounded to POOL_ALIGNMENT, add
 * up to the maximum. */
cc_status pool_allocate_last_resort(struct pool *pool, size_t size, struct pool_block **block);

/* The memory may be handed out again at once: all work on it must be over. While the pool is past
 * its limit, a slab that this empties goes back, unless it was reserved. */
void pool_free(struct pool *pool, struct pool_block *block);

/* Gives back all empty slabs, reserved ones too. */
void pool_trim(struct pool *pool);

/* Replaces the limit, which is not zero. Slabs past it go back as they become empty. */
void pool_set_limit(struct pool *pool, size_t limit);

/* Calls `visit` with each free range, as a block. It may not change the pool. */
void pool_visit_free(const struct pool *pool,
                     void (*visit)(void *context, const struct pool_block *range), void *context);

struct pool_usage pool_usage(const struct pool *pool);
