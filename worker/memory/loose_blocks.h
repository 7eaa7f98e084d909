/* Blocks of RAM that are in no pool, so that any thread can make one. Such a block has no slab. */
#pragma once

#include "common/device/pool.h"

#include <stdint.h>

cc_status loose_block_create(size_t size, struct pool_block **block);

/* `block` may be NULL. */
void loose_block_destroy(struct pool_block *block);

/* Returns what all such blocks of the process take. */
uint64_t loose_blocks_total(void);
