/* Takes memory back from the cache of an allocator that borrows from the pool. */
#pragma once

#include "worker/core/model/core.h"

/* Has the cache give back its unused blocks. Returns how many bytes are on their way. */
uint64_t reclaim_unused(struct worker_core *core);

/* Has the allocator give up its unused blocks, or else all that it can, unless it has done so and
 * nothing has happened since. Returns whether any reclaim is running. */
bool reclaim_all(struct worker_core *core);

/* Returns whether the loans in use have passed the limit by themselves, and little has been added.
 * Reclaiming for each request would then only make every allocation slow. */
bool reclaim_is_futile(const struct worker_core *core);

/* Starts a reclaim, unless one is running. Returns whether it did. */
bool reclaim_start(struct worker_core *core, cc_reclaim reason);

void reclaim_end(struct worker_core *core);
