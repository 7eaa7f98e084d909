/* Resolves fractions and automatic sizes against the GPU, the machine's RAM and the cgroup. */
#include "worker/memory/memory_plan.h"

#include "common/base/log.h"
#include "common/base/macros.h"
#include "common/base/text.h"
#include "common/os/cgroup.h"
#include "common/os/ram.h"
#include "config/derived.h"

/* An automatic limit takes this share of the RAM. The rest is for the processes themselves and for
 * the page cache, which spill files pass through: the kernel cannot reclaim pinned memory, so it
 * would kill a worker instead. */
#define AUTO_PERCENT 80

/* The margins leave room for the libraries that tasks load, however small the limit is. CUDA's own
 * are large, and so is what its compilers take. */
#define HOST_MARGIN (512 * MIB)
#define CUDA_MARGIN (2 * GIB)

/* An amount of memory, and what to call it in a message. */
struct bound {
    uint64_t bytes;
    const char *name;
};

static struct bound lesser(struct bound first, struct bound second)
{
    return second.bytes < first.bytes ? second : first;
}

static uint64_t host_limit(const cc_config *config, struct bound total, size_t n_workers)
{
    if (config->memory_limit.kind == CONFIG_SIZE_AUTO) {
        return total.bytes * AUTO_PERCENT / 100 / MAX(n_workers, 1);
    }
    uint64_t limit = config_size_bytes(config->memory_limit, total.bytes);
    if (limit != CONFIG_NO_LIMIT && limit > total.bytes) {
        log_warning("memory_limit is %s, but %s is %s, so that is the limit",
                    text_bytes(limit).text, total.name, text_bytes(total.bytes).text);
        return total.bytes;
    }
    return limit;
}

/* Options that are fractions are fractions of `whole`. */
static cc_status plan_pool(const cc_config *config, uint64_t whole, uint64_t limit,
                           struct bound maximum, struct memory_plan *plan)
{
    maximum = lesser(maximum, (struct bound){config_size_bytes(config->maximum_pool_size, whole),
                                             "maximum_pool_size"});
    uint64_t reserve = config_size_bytes(config->pool_size, whole);
    plan->reserve = reserve != CONFIG_NO_LIMIT ? reserve : 0;
    if (plan->reserve > maximum.bytes) {
        return status_set(CC_ERROR_CONFIG, "pool_size is %s, but %s allows only %s",
                          text_bytes(reserve).text, maximum.name, text_bytes(maximum.bytes).text);
    }
    plan->is_direct = config->pool_size.kind == CONFIG_SIZE_NONE;
    /* To a pool, zero would be no limit. */
    plan->limits.device_maximum = MAX(maximum.bytes, 1);
    plan->limits.maximum_name = maximum.name;
    plan->limits.tiers[TIER_DEVICE] = MIN(MAX(limit, 1), plan->limits.device_maximum);
    return CC_OK;
}

static cc_status plan_cuda_worker(const cc_config *config, uint64_t gpu_bytes,
                                  struct memory_plan *plan)
{
    plan->is_managed = config->managed_memory;
    plan->limits.tiers[TIER_HOST] = plan->ram.limit;
    TRY(plan_pool(config, gpu_bytes, config_device_limit(config, gpu_bytes),
                  (struct bound){gpu_bytes, "the GPU"}, plan));
    if (!plan->is_managed && plan->reserve > gpu_bytes / (uint64_t)config->workers_per_gpu) {
        return status_set(CC_ERROR_CONFIG,
                          "pool_size is %s for each of %d workers_per_gpu, but the GPU has only %s",
                          text_bytes(plan->reserve).text, config->workers_per_gpu,
                          text_bytes(gpu_bytes).text);
    }
    return CC_OK;
}

cc_status memory_plan_make_for(const cc_config *config, const struct device *device,
                               const struct memory_machine *machine, struct memory_plan *plan)
{
    bool is_cuda = device->kind == CC_DEVICE_CUDA;
    struct bound total = lesser((struct bound){machine->ram, "the machine's RAM"},
                                (struct bound){machine->cgroup_limit, "the cgroup's limit"});
    *plan = (struct memory_plan){
        .ram = {.tier = is_cuda ? TIER_HOST : TIER_DEVICE,
                .limit = host_limit(config, total, machine->n_workers),
                .margin = is_cuda ? CUDA_MARGIN : HOST_MARGIN,
                .total = total.bytes,
                .is_automatic = config->memory_limit.kind == CONFIG_SIZE_AUTO},
    };
    plan->limits.device = device->kind;
    plan->limits.host_maximum = total.bytes;
    plan->limits.tiers[TIER_DISK] = config_size_bytes(config->max_spill, 0);
    if (is_cuda) {
        return plan_cuda_worker(config, device->memory_size, plan);
    }
    struct bound limit = {plan->ram.limit, "memory_limit"};
    return plan_pool(config, total.bytes, limit.bytes,
                     plan->ram.is_automatic ? total : lesser(total, limit), plan);
}

cc_status memory_plan_make(const cc_config *config, const struct device *device, size_t n_workers,
                           struct memory_plan *plan)
{
    struct memory_machine machine = {
        .ram = ram_total(""),
        .cgroup_limit = cgroup_memory_limit(""),
        .n_workers = n_workers,
    };
    return memory_plan_make_for(config, device, &machine, plan);
}
