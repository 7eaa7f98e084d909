/* When the scheduler makes checkpoints, and where it keeps them. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/clock.h"
#include "common/base/macros.h"

#include <stdbool.h>
#include <stdint.h>

/* A policy of zeros makes no checkpoints. */
struct checkpoint_policy {
    uint64_t limit;     /* All saved objects together take at most this many bytes. */
    uint64_t ram_limit; /* Large objects go to the disk once half of this is taken. */

    /* An object at the end of a chain of at most this many tasks is never saved. */
    uint16_t short_chain;
    /* A checkpoint is due once the lineage has grown by any of these three. */
    uint16_t long_chain;
    int64_t long_work; /* This is the run time for each worker. */
    uint64_t long_bytes;

    bool ignores_cost; /* A checkpoint that is due is made, however long copying takes. */
};

static inline struct checkpoint_policy checkpoint_policy_default(uint64_t limit,
                                                                 uint64_t lineage_limit)
{
    return (struct checkpoint_policy){.limit = limit,
                                      .ram_limit = 128 * MIB,
                                      .short_chain = 4,
                                      .long_chain = 500,
                                      .long_work = 10 * SECOND,
                                      .long_bytes = MIN(lineage_limit / 4, 32 * MIB)};
}

/* An extent is the room of one object on the disk. It is written and read in chunks of
 * MAX_CHUNK_SIZE. Without a disk, `reserve` is NULL. */
struct checkpoint_disk {
    /* Returns NULL if there is no room. */
    void *(*reserve)(void *context, uint64_t size);
    bool (*write)(void *context, void *extent, uint64_t offset, struct bytes chunk);
    /* Returns a chunk that lasts until the next call, or no bytes if it is damaged. */
    struct bytes (*read)(void *context, void *extent, uint64_t offset, size_t size);
    void (*free)(void *context, void *extent);
    void *context;
};
