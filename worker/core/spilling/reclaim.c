/* One reclaim runs at a time. Its blocks come back as any loans do, before it ends. */
#include "worker/core/spilling/reclaim.h"

static uint64_t cached_bytes(const struct worker_core *core)
{
    return core->actions->cached_bytes != NULL ? core->actions->cached_bytes(core->context) : 0;
}

bool reclaim_start(struct worker_core *core, cc_reclaim reason)
{
    if (core->reclaim.is_running || core->actions->reclaim == NULL) {
        return false;
    }
    core->reclaim.coming_bytes = reason != CC_RECLAIM_REQUESTED ? cached_bytes(core) : 0;
    core->reclaim.is_running = core->actions->reclaim(core->context, reason);
    return core->reclaim.is_running;
}

uint64_t reclaim_unused(struct worker_core *core)
{
    if (core->loans.bytes != 0 && cached_bytes(core) != 0) {
        reclaim_start(core, CC_RECLAIM_UNUSED);
    }
    /* A reclaim that promises nothing is awaited too, since the next may follow it. */
    return core->reclaim.is_running ? MAX(core->reclaim.coming_bytes, 1) : 0;
}

bool reclaim_all(struct worker_core *core)
{
    uint64_t n_events = core->loans.n_lent + core->tasks.n_received;
    if (core->loans.bytes != 0 && n_events != core->reclaim.n_events_at_last &&
        reclaim_start(core, CC_RECLAIM_ALL)) {
        core->reclaim.n_events_at_last = n_events;
    }
    return core->reclaim.is_running;
}

void reclaim_end(struct worker_core *core)
{
    core->reclaim.is_running = false;
    core_request_dispatch(core);
}
