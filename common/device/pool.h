/* Cuts large slabs of a device's memory into blocks, in constant time. The books are kept outside
 * the slabs, which the CPU may be unable to read. For one thread at a time. */
#ifndef DEVICE_POOL_H
#define DEVICE_POOL_H

#include "device.h"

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
    void (*on_slab_release)(void *context, struct pool_slab *slab); /* before it goes; or NULL */
    void *context;
};

struct pool_usage {
    size_t reserved; /* in slabs */
    size_t used;     /* in blocks */
};

/* Takes no memory from the device. */
cc_status pool_create(const struct pool_options *options, struct pool **pool);

/* Frees the slabs, with any blocks that are still in them. */
void pool_destroy(struct pool *pool);

/* Adds a slab of this size now, so that later allocations need not. */
cc_status pool_reserve(struct pool *pool, size_t size);

/* `size` is not zero. Adds a slab if it must; if the device has no room for one, gives back the
 * empty slabs and asks for no more than it needs. CC_ERROR_MEMORY names the sizes. */
cc_status pool_allocate(struct pool *pool, size_t size, struct pool_block **block);

/* The memory may be handed out again at once: all work on it must be over. */
void pool_free(struct pool *pool, struct pool_block *block);

struct pool_usage pool_usage(const struct pool *pool);

#endif
