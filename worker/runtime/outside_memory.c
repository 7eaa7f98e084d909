/* What nobody has declared is found from NVML's figure for the process. That has the context in it,
 * which grows as libraries load their kernels, so only a large remainder counts. */
#include "worker/runtime/outside_memory.h"

#define USUAL_CONTEXT (512 * MIB)
#define LARGEST_CONTEXT (1024 * MIB)

/* Objects keep 1/LEAST_SHARE of the limit, however much lies outside the pool. */
enum { LEAST_SHARE = 8 };

static uint64_t undeclared_beside(uint64_t process, uint64_t known)
{
    uint64_t rest = process - MIN(known, process);
    return rest > LARGEST_CONTEXT ? rest - USUAL_CONTEXT : 0;
}

/* The pool may have changed since NVML was read, so a reading gives a range, and the estimate moves
 * only as far as that demands. Slabs that peers have yet to unmap would spoil it. */
static void find_undeclared(struct worker_runtime *worker, uint64_t declared)
{
    struct outside_memory *outside = &worker->outside;
    uint64_t known = tiers_pool_usage(worker->tiers).reserved + declared;
    outside->most_known = MAX(outside->most_known, known);
    outside->least_known = MIN(outside->least_known, known);
    uint64_t process = 0;
    if (!gpu_monitor_take_process_bytes(&worker->gpu_monitor, &process)) {
        return;
    }
    if (!transport_has_pending_frees(worker->network.transport)) {
        uint64_t least = undeclared_beside(process, outside->most_known);
        uint64_t most = undeclared_beside(process, outside->least_known);
        outside->undeclared = MIN(MAX(outside->undeclared, least), most);
    }
    outside->most_known = outside->least_known = known;
}

static void lower_limit(struct worker_runtime *worker, uint64_t bytes)
{
    struct memory_limits limits = worker->plan.limits;
    uint64_t *limit = &limits.tiers[TIER_DEVICE];
    *limit -= MIN(bytes, *limit - *limit / LEAST_SHARE);
    worker_core_set_limits(worker->core, &limits);
    worker_core_set_room(worker->core, TIER_DEVICE, bytes != 0 ? *limit : UINT64_MAX);
    tiers_set_device_limit(worker->tiers, *limit);
}

void outside_memory_update(struct worker_runtime *worker, uint64_t declared)
{
    if (worker->tiers == NULL || worker->device->kind != CC_DEVICE_CUDA) {
        return;
    }
    find_undeclared(worker, declared);
    uint64_t bytes = declared + worker->outside.undeclared;
    if (bytes != worker->outside.bytes) {
        worker->outside.bytes = bytes;
        lower_limit(worker, bytes);
    }
}
