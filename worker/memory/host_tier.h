/* A CUDA worker's host memory, which is pinned for spilled objects and ordinary for host objects,
 * and the copies between it and the device. The calls are those of tiers.h, for this tier. */
#pragma once

#include "common/base/id_map.h"
#include "common/device/copier.h"
#include "worker/memory/types.h"

/* One direction of the traffic. Every copy goes on the stream as it comes, so the bus does not wait
 * for the owner between two of them. */
struct copy_queue {
    struct copier *copier;
    struct list in_flight; /* The oldest move comes first. */
    int64_t oldest_since;  /* When the oldest copy was first seen to be at the front. */
};

struct host_tier {
    const struct tiers_options *options;
    struct pool *pool;   /* This is the pinned memory. The owner sets its limit. */
    struct id_map slabs; /* The slabs of `pool` are found by address. */
    struct pool *ordinary;
    struct device *ram; /* This is the device of `ordinary`. */
    struct work_queue work;
    struct device_stream *unpinned_stream; /* Only the thread uses it. */
    struct copy_queue to_host;
    struct copy_queue to_device;
    struct list ended;        /* These moves have their result. */
    uint64_t departing_bytes; /* These slabs have left the pool, and are not unmapped yet. */
    bool has_warned;
    bool is_stopped;
};

void host_tier_init(struct host_tier *host, const struct tiers_options *options);

/* Creates the pools and the streams. */
cc_status host_tier_open(struct host_tier *host);

/* Ends every move, by waiting for it or cancelling it. */
void host_tier_stop(struct host_tier *host);

/* Call this after host_tier_stop(), once host_tier_poll() returns no more moves. */
void host_tier_clear(struct host_tier *host);

cc_status host_tier_allocate(struct host_tier *host, size_t size, struct pool_block **block);
cc_status host_tier_allocate_ordinary(struct host_tier *host, size_t size,
                                      struct pool_block **block);
bool host_tier_has_free_ordinary(const struct host_tier *host, size_t size);
void host_tier_free(struct host_tier *host, struct pool_block *block);

/* Gives empty pinned slabs back. Returns the bytes of those that are still mapped. */
uint64_t host_tier_trim(struct host_tier *host);

/* Starts a move between this tier and the device. */
cc_status host_tier_start(struct host_tier *host, struct move *move);

/* Stores a move that has ended, else NULL. A failure is that move's. */
cc_status host_tier_poll(struct host_tier *host, struct move **move);
int64_t host_tier_longest_sleep(const struct host_tier *host);
