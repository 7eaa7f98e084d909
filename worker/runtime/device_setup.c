/* Enters a worker's device, and creates its pools and its copier. */
#include "worker/runtime/device_setup.h"

#define FIRST_STAGING_SLAB_SIZE (256 * KIB)

static void unmap_slab(void *context, struct pool_slab *slab)
{
    const struct worker_runtime *worker = context;
    if (slab->tag != NULL && worker->network.transport != NULL &&
        transport_unmap(worker->network.transport, slab->tag)) {
        slab->data = NULL;
        worker_core_note_pending_frees(worker->core, true);
    }
}

cc_status device_setup_open(struct worker_runtime *worker)
{
    struct device *device = worker->device;
    TRY(device_enter(device));
    worker->has_entered_device = true;
    struct tiers_options tiers = {.name = worker->options.name,
                                  .device = device,
                                  .config = worker->options.config,
                                  .plan = &worker->plan,
                                  .owner = &worker->bell,
                                  .on_slab_release = unmap_slab,
                                  .context = worker};
    TRY(tiers_create(&tiers, &worker->tiers));
    TRY(pool_create(&(struct pool_options){.device = device,
                                           .memory = DEVICE_MEMORY_STAGING,
                                           .first_slab_size = FIRST_STAGING_SLAB_SIZE},
                    &worker->staging));
    TRY(device->kind == CC_DEVICE_CUDA ? transport_prepare_staging(worker->network.transport)
                                       : CC_OK);
    TRY(device->kind == CC_DEVICE_CUDA ? pipeline_create(device, &worker->pipeline) : CC_OK);
    return copier_create(device, &worker->copier);
}

void device_setup_restore(struct worker_runtime *worker)
{
    if (worker->has_entered_device) {
        runtime_check(worker, device_reenter(worker->device));
    }
}
