/* A test double of NVML, tests/fake_cuda/nvml/libnvidia-ml.so.1. Its release is 555.44.33, and each
 * GPU has 4 GiB of which 3 are free, and is 42% busy.
 *
 *   FAKE_NVML_GPUS   The GPUs that it knows, with their persistence mode, `on`, `off` or anything
 *                    else for one that has none: `0000:1a:00.0=on,0000:1b:00.0=off`.
 *   FAKE_NVML_OWN    The bytes that the calling process holds. Another process holds 2 GiB.
 *   FAKE_NVML_FAIL   If set, it does not start. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS, UNINITIALIZED, NOT_SUPPORTED = 3, NOT_FOUND = 6, TOO_SMALL, NO_DRIVER = 9 };

struct process_info {
    unsigned pid;
    unsigned long long memory;
    unsigned gpu_instance, compute_instance;
};

int nvmlInit_v2(void);
int nvmlShutdown(void);
const char *nvmlErrorString(int result);
int nvmlSystemGetDriverVersion(char *text, unsigned size);
int nvmlDeviceGetHandleByPciBusId_v2(const char *pci_bus_id, const char **gpu);
int nvmlDeviceGetPersistenceMode(const char *gpu, int *is_on);
int nvmlDeviceGetMemoryInfo(const char *gpu, unsigned long long total_free_and_used[3]);
int nvmlDeviceGetUtilizationRates(const char *gpu, unsigned gpu_and_memory[2]);
int nvmlDeviceGetComputeRunningProcesses_v3(const char *gpu, unsigned *count,
                                            struct process_info *processes);

static bool is_started;

int nvmlInit_v2(void)
{
    is_started = getenv("FAKE_NVML_FAIL") == NULL;
    return is_started ? SUCCESS : NO_DRIVER;
}

int nvmlShutdown(void)
{
    is_started = false;
    return SUCCESS;
}

const char *nvmlErrorString(int result)
{
    return result == NO_DRIVER ? "Driver Not Loaded" : "Unknown Error";
}

int nvmlSystemGetDriverVersion(char *text, unsigned size)
{
    if (!is_started) {
        return UNINITIALIZED;
    }
    return snprintf(text, size, "555.44.33") < (int)size ? SUCCESS : TOO_SMALL;
}

/* A handle points at the GPU's entry in the variable. */
int nvmlDeviceGetHandleByPciBusId_v2(const char *pci_bus_id, const char **gpu)
{
    if (!is_started) {
        return UNINITIALIZED;
    }
    const char *gpus = getenv("FAKE_NVML_GPUS");
    *gpu = gpus != NULL ? strcasestr(gpus, pci_bus_id) : NULL;
    return *gpu != NULL ? SUCCESS : NOT_FOUND;
}

int nvmlDeviceGetPersistenceMode(const char *gpu, int *is_on)
{
    const char *mode = gpu + strcspn(gpu, "=,");
    *is_on = strncmp(mode, "=on", 3) == 0;
    return *is_on || strncmp(mode, "=off", 4) == 0 ? SUCCESS : NOT_SUPPORTED;
}

int nvmlDeviceGetMemoryInfo(const char *gpu, unsigned long long total_free_and_used[3])
{
    (void)gpu;
    total_free_and_used[0] = 4ULL << 30;
    total_free_and_used[1] = 3ULL << 30;
    total_free_and_used[2] = 1ULL << 30;
    return SUCCESS;
}

int nvmlDeviceGetUtilizationRates(const char *gpu, unsigned gpu_and_memory[2])
{
    (void)gpu;
    gpu_and_memory[0] = 42;
    gpu_and_memory[1] = 7;
    return SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(const char *gpu, unsigned *count,
                                            struct process_info *processes)
{
    (void)gpu;
    const char *own = getenv("FAKE_NVML_OWN");
    if (*count < 2) {
        return TOO_SMALL;
    }
    processes[0] = (struct process_info){(unsigned)getppid(), 2ULL << 30};
    processes[1] = (struct process_info){(unsigned)getpid(), strtoull(own ? own : "0", NULL, 10)};
    *count = 2;
    return SUCCESS;
}
