/* Chooses the live values that leave a tier. */
#pragma once

#include "worker/core/model/core.h"

/* Evicts values that no task here waits for, either the caches or the others, until `leaving` bytes
 * are on their way out of the tier. */
void value_eviction_take_unread(struct worker_core *core, enum tier tier, bool is_live_only,
                                uint64_t leaving);

/* Evicts one value whose next reader has a rank of at least `horizon`, the furthest that it finds.
 * Only with `takes_claimed` may that be an input of the memory queue's front. Returns false if
 * there is none. */
bool value_eviction_take_awaited(struct worker_core *core, enum tier tier, uint64_t horizon,
                                 bool takes_claimed);
