/* One reclaim runs at a time. Its blocks come back as any loans do, before it ends. */
#include "worker/core/spilling/reclaim.h"

/* Past the limit, the loans may grow by 1/SLACK_SHARE from one full reclaim to the next. */
enum { SLACK_SHARE = 8 };

static uint64_t cached_bytes(const struct worker_core *core)
{
    return core->actions->cached_bytes != NULL ? core->actions->cached_bytes(core->context) : 0;
}

bool reclaim_start(struct worker_core *core, cc_reclaim reason)
{
    if (core->reclaim.is_running || core->actions->reclaim == NULL) {
        return false;
    }
    core->reclaim.coming_bytes = cached_bytes(core);
    core->reclaim.reason = reason;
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
    if (reclaim_unused(core) == 0 && core->loans.bytes != 0 &&
        n_events != core->reclaim.n_events_at_last && reclaim_start(core, CC_RECLAIM_ALL)) {
        core->reclaim.n_events_at_last = n_events;
    }
    return core->reclaim.is_running;
}

bool reclaim_is_futile(const struct worker_core *core)
{
    uint64_t limit = core->memory.limits.tiers[TIER_DEVICE];
    uint64_t in_use = core->reclaim.left_by_last;
    return MIN(in_use, core->loans.bytes) > limit &&
           core->loans.bytes <= in_use + in_use / SLACK_SHARE &&
           cached_bytes(core) <= in_use / SLACK_SHARE;
}

void reclaim_end(struct worker_core *core)
{
    if (core->reclaim.reason == CC_RECLAIM_ALL) {
        core->reclaim.left_by_last = core->loans.bytes;
    }
    core->reclaim.is_running = false;
    core_request_dispatch(core);
}
