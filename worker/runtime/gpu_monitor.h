/* A thread that asks NVML once a second how busy and how full a GPU is. NVML is slow to start and
 * can wait for the driver, so no other thread calls it, and this one only after the first second.
 */
#pragma once

#include "common/os/doorbell.h"
#include "common/protocol/message.h"
#include "worker/runtime/periodic_thread.h"

/* All zero is a monitor that is off. */
struct gpu_monitor {
    const char *pci_bus_id;
    struct doorbell *owner;
    struct periodic_thread thread; /* The owner stops it. Its lock guards `use`. */
    atomic_bool has_news;
    struct message_gpu_use use;
    _Atomic uint64_t process_bytes; /* It is zero once it has been taken. */
};

/* `owner` is rung for each reading. It and `pci_bus_id` outlive the monitor. */
cc_status gpu_monitor_start(struct gpu_monitor *monitor, const char *pci_bus_id,
                            struct doorbell *owner);

/* Stores the last reading and returns true, unless it was taken before. Without NVML there is
 * none. */
bool gpu_monitor_take(struct gpu_monitor *monitor, struct message_gpu_use *use);

/* Does the same for the memory that this process holds on the GPU. */
bool gpu_monitor_take_process_bytes(struct gpu_monitor *monitor, uint64_t *bytes);
