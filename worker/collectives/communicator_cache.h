/* Keeps the communicators that no member is using, for later gangs on the same workers in the same
 * order. Any thread may call these functions, and none holds the lock while it calls NCCL. */
#pragma once

#include "common/base/list.h"
#include "worker/collectives/communicator.h"

struct communicator_cache {
    pthread_mutex_t lock;
    struct list entries; /* The one that was used longest ago is first. */
};

struct cached_communicator {
    struct list link;
    struct communicator *communicator;
    uint64_t made_in; /* This run's number tells it from others on the same workers. */
    bool has_lost_worker;
    size_t size;
    uint64_t nodes[];
};

void communicator_cache_init(struct communicator_cache *cache);

/* Returns `made_in` of the communicator that would serve the run, or zero. */
uint64_t communicator_cache_peek(struct communicator_cache *cache, const struct gang_run *run);

void communicator_cache_lose_worker(struct communicator_cache *cache, uint64_t node);

/* The device has been entered for the remaining calls. */

/* Takes that communicator out of the cache, and attaches it to the run. */
cc_status communicator_cache_take(struct communicator_cache *cache, struct gang_run *run,
                                  uint64_t made_in, struct cached_communicator **entry);

/* Makes a communicator for the run, after destroying those that are of no more use. */
cc_status communicator_cache_make(struct communicator_cache *cache,
                                  const struct communicator_site *site, struct gang_run *run,
                                  const struct nccl_id *id, struct cached_communicator **entry);

/* Detaches the communicator from its run, and keeps it if it is sound. */
void communicator_cache_give_back(struct communicator_cache *cache,
                                  struct cached_communicator *entry, bool has_function_failed);

void communicator_cache_clear(struct communicator_cache *cache);
