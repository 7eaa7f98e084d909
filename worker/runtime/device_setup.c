/* Creates a worker's pools and executors, and ends the spare executors that it no longer needs. */
#include "worker/runtime/device_setup.h"

#include "common/base/array.h"
#include "common/base/clock.h"
#include "common/os/thread.h"

#include <stdlib.h>

#define FIRST_STAGING_SLAB_SIZE (256 * KIB)

/* A spare executor ends once it has had no job for one or two such intervals. */
#define REVIEW_INTERVAL (500 * MILLISECOND)

static void unmap_slab(void *context, struct pool_slab *slab)
{
    const struct worker_runtime *worker = context;
    if (slab->tag != NULL && worker->network.transport != NULL &&
        transport_unmap(worker->network.transport, slab->tag)) {
        slab->data = NULL;
        worker_core_note_pending_frees(worker->core, true);
    }
}

static cc_status create_pools(struct worker_runtime *worker)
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
    return copier_create(device, &worker->copier);
}

/* The spin budget does not count blocking executors, so only the first spins, and only if there are
 * CPUs to spare. */
static cc_status add_executor(struct worker_runtime *worker)
{
    bool is_stream = worker->n_executors == 0;
    TRY(is_stream ? create_pools(worker) : CC_OK);
    bool spins = is_stream || (worker->n_executors == 1 &&
                               thread_spin_span(2 * worker->options.workers_on_cpus) != 0);
    TRY(array_reserve(&worker->executors, &worker->executors_capacity, worker->n_executors + 1));
    TRY(executor_create(worker->device, &worker->bell, &worker->watchdog, &worker->shared_client,
                        spins ? worker->spin_span : 0, &worker->executors[worker->n_executors]));
    worker->n_executors++;
    return CC_OK;
}

cc_status device_setup_need_executor(struct worker_runtime *worker, size_t index)
{
    while (worker->n_executors <= index && worker->failure.status == CC_OK) {
        runtime_check(worker, add_executor(worker));
    }
    return worker->n_executors > index ? CC_OK : failure_raise(&worker->failure);
}

static size_t count_lasting_executors(const struct worker_runtime *worker)
{
    return 1 + (size_t)worker->options.config->threads_per_worker;
}

cc_status device_setup_need_spare_executor(struct worker_runtime *worker, size_t index)
{
    TRY(device_setup_need_executor(worker, count_lasting_executors(worker) - 1));
    worker->spare_executors.n_needed = MAX(worker->spare_executors.n_needed, index + 1);
    while (worker->n_executors <= index) {
        TRY(add_executor(worker));
    }
    return CC_OK;
}

int64_t device_setup_next_review(const struct worker_runtime *worker)
{
    const struct spare_executors *spare = &worker->spare_executors;
    bool has_any = worker->n_executors > count_lasting_executors(worker) || spare->n_stopped != 0;
    return has_any ? spare->next_review : CLOCK_NEVER;
}

/* Jobs go to the first executor that is free, so those that are not needed are the last. */
void device_setup_review_executors(struct worker_runtime *worker, int64_t now)
{
    struct spare_executors *spare = &worker->spare_executors;
    for (size_t i = spare->n_stopped; i-- > 0;) {
        if (executor_try_destroy(spare->stopped[i])) {
            spare->stopped[i] = spare->stopped[--spare->n_stopped];
        }
    }
    size_t n_busy = 1 + worker_core_last_busy_executor(worker->core);
    size_t n_kept = MAX(MAX(spare->n_needed, n_busy), count_lasting_executors(worker));
    while (worker->n_executors > n_kept &&
           array_reserve(&spare->stopped, &spare->capacity, spare->n_stopped + 1) == CC_OK) {
        struct executor *executor = worker->executors[--worker->n_executors];
        executor_stop(executor);
        spare->stopped[spare->n_stopped++] = executor;
    }
    spare->n_needed = n_busy;
    spare->next_review = now + REVIEW_INTERVAL;
}

/* All are told to stop first, since the function on one may be waiting for that on another. */
void device_setup_destroy_executors(struct worker_runtime *worker)
{
    for (size_t i = 0; i < worker->n_executors; i++) {
        executor_stop(worker->executors[i]);
    }
    for (size_t i = 0; i < worker->n_executors; i++) {
        executor_destroy(worker->executors[i]);
    }
    for (size_t i = 0; i < worker->spare_executors.n_stopped; i++) {
        executor_destroy(worker->spare_executors.stopped[i]);
    }
    free(worker->executors);
    free(worker->spare_executors.stopped);
}

void device_setup_restore(struct worker_runtime *worker)
{
    if (worker->has_entered_device) {
        runtime_check(worker, device_reenter(worker->device));
    }
}
