/* The kernels that a CUDA worker has loaded. One that was replaced stays, since jobs may still
 * point to it. The device is current on the calling thread. */
#ifndef WORKER_KERNEL_SET_H
#define WORKER_KERNEL_SET_H

#include "id_map.h"
#include "kernel_package.h"

struct loaded_kernel;

/* All zero is an empty set. */
struct kernel_set {
    struct id_map by_hash;
};

/* Loads the package whose bytes have this hash, or finds it loaded. */
cc_status kernel_set_load(struct kernel_set *set, uint64_t hash,
                          const struct kernel_package *package, struct loaded_kernel **kernel);

/* No launch may be unfinished. */
void kernel_set_clear(struct kernel_set *set);

#endif
