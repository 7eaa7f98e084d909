/* Reads the sizes of RAM from /proc and /sys, leaving out the NUMA nodes of GPUs. */
#include "common/os/ram.h"

#include "common/base/file.h"
#include "common/base/macros.h"
#include "common/base/text.h"

#include <glob.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Returns the number after `label`, or -1 if there is no such label. `text` may be NULL. */
static long long number_after(const char *text, const char *label)
{
    const char *found = text != NULL ? strstr(text, label) : NULL;
    return found != NULL ? strtoll(found + strlen(label), NULL, 10) : -1;
}

/* The kernel writes sizes as "MemFree:   123 kB". */
static uint64_t bytes_after(const char *text, const char *label, uint64_t otherwise)
{
    long long number = number_after(text, label);
    return number >= 0 ? (uint64_t)number * KIB : otherwise;
}

/* The caller passes `*found` to globfree(). */
static void find_folders(const char *root, const char *pattern, glob_t *found)
{
    char path[PATH_MAX] = "";
    text_append(path, sizeof path, "%s/%s", root, pattern);
    *found = (glob_t){0};
    (void)glob(path, GLOB_NOSORT, NULL, found);
}

bool ram_has_gpu_nodes(const char *root)
{
    glob_t gpus;
    find_folders(root, "proc/driver/nvidia/gpus/*", &gpus);
    bool has_nodes = false;
    for (size_t i = 0; i < gpus.gl_pathc && !has_nodes; i++) {
        char *status = file_read_text(gpus.gl_pathv[i], "numa_status");
        has_nodes = number_after(status, "Node:") >= 0;
        free(status);
    }
    globfree(&gpus);
    return has_nodes;
}

/* Adds up these fields of the nodes that have CPUs. The driver's own list of GPU nodes would not
 * do: it lacks the nodes of MIG instances, and the GPUs that a container may not use. Where no GPU
 * has a node, those without CPUs are CXL memory or the like, and the result is UINT64_MAX. */
static uint64_t sum_over_cpu_nodes(const char *root, const char *const *labels, size_t n_labels)
{
    if (!ram_has_gpu_nodes(root)) {
        return UINT64_MAX;
    }
    glob_t nodes;
    find_folders(root, "sys/devices/system/node/node[0-9]*", &nodes);
    uint64_t sum = 0;
    for (size_t i = 0; i < nodes.gl_pathc; i++) {
        char *cpus = file_read_text(nodes.gl_pathv[i], "cpulist");
        char *sizes = file_read_text(nodes.gl_pathv[i], "meminfo");
        for (size_t j = 0; cpus != NULL && cpus[0] != '\n' && j < n_labels; j++) {
            sum += bytes_after(sizes, labels[j], 0);
        }
        free(sizes);
        free(cpus);
    }
    globfree(&nodes);
    return sum != 0 ? sum : UINT64_MAX;
}

uint64_t ram_total(const char *root)
{
    static const char *const labels[] = {"MemTotal:"};
    uint64_t near_cpus = sum_over_cpu_nodes(root, labels, COUNT_OF(labels));
    return MIN(near_cpus, (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE));
}

uint64_t ram_available(const char *root)
{
    static const char *const labels[] = {
        "MemFree:", "Active(file):", "Inactive(file):", "SReclaimable:"};
    uint64_t near_cpus = sum_over_cpu_nodes(root, labels, COUNT_OF(labels));
    char *sizes = file_read_text(root, "proc/meminfo");
    uint64_t anywhere = bytes_after(sizes, "MemAvailable:", UINT64_MAX);
    uint64_t swap = bytes_after(sizes, "SwapFree:", 0);
    free(sizes);
    uint64_t in_ram = MIN(near_cpus, anywhere);
    return in_ram != UINT64_MAX ? in_ram + swap : UINT64_MAX;
}

static _Atomic int64_t shared_bytes;

void ram_count_shared(int64_t change)
{
    atomic_fetch_add(&shared_bytes, change);
}

uint64_t ram_of_process(void)
{
    char *status = file_read_text("", "proc/self/status");
    uint64_t bytes = bytes_after(status, "\nRssAnon:", 0);
    free(status);
    return bytes + (uint64_t)atomic_load(&shared_bytes);
}
