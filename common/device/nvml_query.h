/* Asks NVML for the facts about the driver and the GPUs that CUDA does not give.
 *
 * The library is opened at run time, and may be absent even where CUDA works, as in a container.
 * It ignores CUDA_VISIBLE_DEVICES and has an order of its own, so GPUs are named by PCI address. */
#pragma once

#include "common/base/status.h"

#include <stdint.h>

struct nvml;

enum nvml_persistence { NVML_PERSISTENCE_UNKNOWN, NVML_PERSISTENCE_OFF, NVML_PERSISTENCE_ON };

/* What NVML does not know, or may not tell this user, is zero. */
struct nvml_gpu {
    enum nvml_persistence persistence;
    uint64_t memory_size;
    uint64_t free_memory;
};

struct nvml_release {
    char text[80]; /* "580.65.06", or empty */
};

cc_status nvml_open(struct nvml **nvml);
void nvml_close(struct nvml *nvml);

struct nvml_release nvml_read_release(const struct nvml *nvml);
struct nvml_gpu nvml_read_gpu(const struct nvml *nvml, const char *pci_bus_id);

/* Returns the percentage of the last moments in which a kernel ran, or -1: a MIG instance has
 * none. */
int nvml_read_utilization(const struct nvml *nvml, const char *pci_bus_id);

/* Returns how much of the GPU's memory this process holds, or zero if NVML does not say. In a
 * container it may know the process only by another id. */
uint64_t nvml_read_own_memory(const struct nvml *nvml, const char *pci_bus_id);
