/* The machine's RAM, and what this process holds of it.
 *
 * On Grace Hopper, Grace Blackwell and POWER9, NVIDIA's driver gives each GPU's memory to Linux as
 * NUMA nodes without CPUs. The kernel then counts it as RAM, and the functions here do not.
 *
 * `root` goes before every path, such as /proc/meminfo. It is "" for this machine. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

bool ram_has_gpu_nodes(const char *root);

uint64_t ram_total(const char *root);

/* Returns the RAM that is free, or can be reclaimed or swapped out. It is UINT64_MAX if the kernel
 * does not say. */
uint64_t ram_available(const char *root);

/* Returns the resident bytes that belong to this process alone, or zero if the kernel does not say.
 * Mapped files, libraries, shared memory and a driver's mappings are not among them. */
uint64_t ram_of_process(void);

/* Adds to what ram_of_process() returns. It is for files in memory that only this process uses. */
void ram_count_shared(int64_t change);
