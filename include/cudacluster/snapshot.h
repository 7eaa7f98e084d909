/* Snapshots of host memory, from which each reader gets a private copy that costs nothing until it
 * is written to. A function that keeps a large value can so hand it to code that may change it.
 *
 * A snapshot takes no file descriptor of its own. It is worth its cost from about 2 MiB. */
#ifndef CUDACLUSTER_SNAPSHOT_H
#define CUDACLUSTER_SNAPSHOT_H

#include <cudacluster/status.h>

#include <stddef.h>

typedef struct cc_snapshot cc_snapshot;
typedef struct cc_mapping cc_mapping;

/* Copies `size` bytes, which is not zero. It fails in a child forked after the first snapshot. */
CC_API cc_status cc_snapshot_create(const void *data, size_t size, cc_snapshot **snapshot);

/* The snapshot's mappings stay valid, and each keeps only the bytes that it shows. */
CC_API void cc_snapshot_destroy(cc_snapshot *snapshot);

/* Makes a writable copy of the snapshot at `*data`, which is aligned to a page. */
CC_API cc_status cc_snapshot_map(cc_snapshot *snapshot, cc_mapping **mapping, void **data);

/* Gives up all of the mapping but the `size` bytes at `data`, which stay where they are. Up to
 * 2 MiB on each side of them are kept too. */
CC_API cc_status cc_mapping_narrow(cc_mapping *mapping, const void *data, size_t size);

CC_API void cc_mapping_destroy(cc_mapping *mapping);

#endif
