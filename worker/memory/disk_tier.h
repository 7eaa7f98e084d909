/* Blocks in the spill file, and mappings of them. The calls are those of tiers.h, for this tier. */
#pragma once

#include "worker/memory/disk_queue.h"
#include "worker/memory/extent_map.h"

struct disk_tier {
    uint64_t limit;
    uint64_t spilled; /* The bytes in blocks that have been written. */
    bool is_stopped;
    struct spill_file file;
    struct disk_queue writer;
    struct disk_queue reader;
    struct extent_map extents;
};

/* Tests the folder. The tier is to be stopped and cleared even if that fails. */
cc_status disk_tier_init(struct disk_tier *disk, const struct tiers_options *options);

/* Call this before the first move. */
cc_status disk_tier_create_streams(struct disk_tier *disk);

/* Ends every move, by waiting for it or cancelling it. */
void disk_tier_stop(struct disk_tier *disk);

/* Call this after disk_tier_stop(), once all moves have been taken. */
void disk_tier_clear(struct disk_tier *disk);

cc_status disk_tier_allocate(struct disk_tier *disk, size_t size, struct pool_block **block);
void disk_tier_free(struct disk_tier *disk, struct pool_block *block);

cc_status disk_tier_allocate_mapping(size_t size, struct pool_block **block);
void disk_tier_free_mapping(struct pool_block *block);

cc_status disk_tier_start(struct disk_tier *disk, struct move *move);

/* Stores a move that has ended, else NULL. A failure is that move's. */
cc_status disk_tier_poll(struct disk_tier *disk, struct move **move);
bool disk_tier_has_events(const struct disk_tier *disk);
