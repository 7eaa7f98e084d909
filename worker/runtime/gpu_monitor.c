/* The thread that reads NVML, and the hand-over of its last reading. */
#include "worker/runtime/gpu_monitor.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/device/nvml_query.h"

#define INTERVAL SECOND

static void take_reading(struct gpu_monitor *monitor, const struct nvml *nvml)
{
    struct nvml_gpu gpu = nvml_read_gpu(nvml, monitor->pci_bus_id);
    int percent = nvml_read_utilization(nvml, monitor->pci_bus_id);
    atomic_store(&monitor->process_bytes, nvml_read_own_memory(nvml, monitor->pci_bus_id));
    pthread_mutex_lock(&monitor->thread.lock);
    monitor->use =
        (struct message_gpu_use){.percent = percent >= 0 ? (uint64_t)percent : UINT64_MAX,
                                 .used_bytes = gpu.memory_size - gpu.free_memory,
                                 .total_bytes = gpu.memory_size};
    atomic_store(&monitor->has_news, true);
    pthread_mutex_unlock(&monitor->thread.lock);
    doorbell_ring(monitor->owner);
}

static void *watch(void *argument)
{
    struct gpu_monitor *monitor = argument;
    if (!periodic_thread_sleep(&monitor->thread, clock_now() + INTERVAL)) {
        return NULL;
    }
    struct nvml *nvml;
    if (nvml_open(&nvml) != CC_OK) {
        log_debug("the GPU's use is not known: %s", cc_last_error());
        return NULL;
    }
    do {
        take_reading(monitor, nvml);
    } while (periodic_thread_sleep(&monitor->thread, clock_now() + INTERVAL));
    nvml_close(nvml);
    return NULL;
}

cc_status gpu_monitor_start(struct gpu_monitor *monitor, const char *pci_bus_id,
                            struct doorbell *owner)
{
    monitor->pci_bus_id = pci_bus_id;
    monitor->owner = owner;
    return periodic_thread_start(&monitor->thread, "cc-gpu-monitor", watch, monitor);
}

bool gpu_monitor_take(struct gpu_monitor *monitor, struct message_gpu_use *use)
{
    if (!atomic_load_explicit(&monitor->has_news, memory_order_relaxed)) {
        return false;
    }
    pthread_mutex_lock(&monitor->thread.lock);
    *use = monitor->use;
    atomic_store(&monitor->has_news, false);
    pthread_mutex_unlock(&monitor->thread.lock);
    return true;
}

bool gpu_monitor_take_process_bytes(struct gpu_monitor *monitor, uint64_t *bytes)
{
    if (atomic_load_explicit(&monitor->process_bytes, memory_order_relaxed) == 0) {
        return false;
    }
    *bytes = atomic_exchange(&monitor->process_bytes, 0);
    return true;
}
