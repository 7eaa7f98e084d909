/* Opens and queries NVML. The toolkit may come without NVML's header, so the few calls that we make
 * are declared here. Each returns zero for success, and NVIDIA never changes one without giving it
 * a new name. */
#include "common/device/nvml_query.h"

#include "common/base/macros.h"
#include "common/os/library.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#define LIBRARY "libnvidia-ml.so.1"

struct memory_info {
    unsigned long long total, free, used;
};

struct utilization {
    unsigned gpu, memory;
};

struct process_info {
    unsigned pid;
    unsigned long long memory; /* It is ULLONG_MAX if it is not known. */
    unsigned gpu_instance, compute_instance;
};

enum { MAX_PROCESSES = 256 };

struct nvml {
    int (*init)(void);
    int (*shutdown)(void);
    const char *(*error_text)(int result);
    int (*release)(char *text, unsigned size);
    int (*find_gpu)(const char *pci_bus_id, void **gpu);
    int (*persistence)(void *gpu, int *is_on);
    int (*memory)(void *gpu, struct memory_info *memory);
    int (*utilization)(void *gpu, struct utilization *utilization);
    /* An old driver lacks this one. */
    int (*processes)(void *gpu, unsigned *count, struct process_info *processes);
};

/* The library stays loaded, since it may leave threads and exit handlers behind. */
static cc_status start(struct nvml *nvml)
{
    const struct library_entry entries[] = {
        {"nvmlInit_v2", &nvml->init},
        {"nvmlShutdown", &nvml->shutdown},
        {"nvmlErrorString", &nvml->error_text},
        {"nvmlSystemGetDriverVersion", &nvml->release},
        {"nvmlDeviceGetHandleByPciBusId_v2", &nvml->find_gpu},
        {"nvmlDeviceGetPersistenceMode", &nvml->persistence},
        {"nvmlDeviceGetMemoryInfo", &nvml->memory},
        {"nvmlDeviceGetUtilizationRates", &nvml->utilization},
    };
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (library == NULL || !library_bind(library, entries, COUNT_OF(entries))) {
        return status_set(CC_ERROR_DEVICE, "cannot load NVML: %s", dlerror());
    }
    const struct library_entry optional = {"nvmlDeviceGetComputeRunningProcesses_v3",
                                           &nvml->processes};
    library_bind(library, &optional, 1);
    int result = nvml->init();
    if (result != 0) {
        return status_set(CC_ERROR_DEVICE, "NVML does not start: %s", nvml->error_text(result));
    }
    return CC_OK;
}

cc_status nvml_open(struct nvml **nvml)
{
    struct nvml *opened = calloc(1, sizeof *opened);
    if (opened == NULL) {
        return status_no_memory();
    }
    cc_status status = start(opened);
    if (status != CC_OK) {
        free(opened);
        return status;
    }
    *nvml = opened;
    return CC_OK;
}

void nvml_close(struct nvml *nvml)
{
    nvml->shutdown();
    free(nvml);
}

struct nvml_release nvml_read_release(const struct nvml *nvml)
{
    struct nvml_release release;
    return nvml->release(release.text, sizeof release.text) == 0 ? release
                                                                 : (struct nvml_release){0};
}

struct nvml_gpu nvml_read_gpu(const struct nvml *nvml, const char *pci_bus_id)
{
    struct nvml_gpu gpu = {0};
    void *handle;
    if (nvml->find_gpu(pci_bus_id, &handle) != 0) {
        return gpu;
    }
    int is_on;
    if (nvml->persistence(handle, &is_on) == 0) {
        gpu.persistence = is_on ? NVML_PERSISTENCE_ON : NVML_PERSISTENCE_OFF;
    }
    struct memory_info memory;
    if (nvml->memory(handle, &memory) == 0) {
        gpu.memory_size = memory.total;
        gpu.free_memory = memory.free;
    }
    return gpu;
}

int nvml_read_utilization(const struct nvml *nvml, const char *pci_bus_id)
{
    void *handle;
    struct utilization utilization;
    return nvml->find_gpu(pci_bus_id, &handle) == 0 && nvml->utilization(handle, &utilization) == 0
               ? (int)utilization.gpu
               : -1;
}

/* A sandbox may give several processes one id, and their figures then say nothing. */
uint64_t nvml_read_own_memory(const struct nvml *nvml, const char *pci_bus_id)
{
    void *handle;
    struct process_info processes[MAX_PROCESSES];
    unsigned count = MAX_PROCESSES;
    if (nvml->processes == NULL || nvml->find_gpu(pci_bus_id, &handle) != 0 ||
        nvml->processes(handle, &count, processes) != 0) {
        return 0;
    }
    uint64_t bytes = 0;
    unsigned n_matches = 0;
    for (unsigned i = 0; i < count; i++) {
        if (processes[i].pid == (unsigned)getpid()) {
            bytes = processes[i].memory;
            n_matches++;
        }
    }
    return n_matches == 1 && bytes != ULLONG_MAX ? bytes : 0;
}
