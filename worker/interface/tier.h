/* The places where a worker keeps objects. This is all that its core knows of them. */
#pragma once

#include "common/device/pool.h"

#include <stdint.h>

enum tier {
    TIER_DEVICE, /* Tasks work on this tier. For a host worker it is RAM. */
    TIER_HOST,   /* A CUDA worker keeps host objects and spilled ones in this RAM. */
    TIER_DISK,   /* A block on disk has no `data`. */
    /* A mapping keeps nothing: it is a checked, read-only look at a block on disk, for sending it.
     * It has its `data` once a move into it has ended, and is freed before the block it shows. */
    TIER_MAPPING,
    TIER_COUNT = TIER_MAPPING
};

/* What a block is allocated as. */
enum block_kind {
    BLOCK_USUAL,       /* On the host, the block is pinned, for an object that is spilled. */
    BLOCK_LAST_RESORT, /* On the device, a new slab has just the block's size, and may pass the
                          limit. */
    BLOCK_HOST_OBJECT  /* On the host, the block is ordinary RAM, and may pass the limit. */
};

/* A limit of UINT64_MAX means that there is none. */
struct memory_limits {
    /* Each tier may hold this many bytes in blocks. Only a task that needs more than the device's
     * limit, and is alone there, passes that. Host objects in use may pass the host's. */
    uint64_t tiers[TIER_COUNT];
    uint64_t device_maximum;  /* No task takes the device past this many bytes. */
    const char *maximum_name; /* Errors name the maximum by this text, such as "the GPU". */
    cc_device device;         /* Only with CUDA is the host a home apart from the device. */
    uint64_t host_maximum;    /* No host object takes the host past this many bytes. */
};

/* A copy between any two of device, host and disk, or from the disk to a mapping. */
struct tier_move {
    enum tier from_tier;
    enum tier to_tier;
    struct pool_block *from;
    struct pool_block *to;
    size_t size; /* The size is never zero. */
};
