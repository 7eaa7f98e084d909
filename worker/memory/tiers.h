/* A worker's real memory: the device's pool, host memory, the spill file, and the copies
 * between them. The worker's core decides what goes where.
 *
 * One thread makes all calls, with the device entered. It never waits here for a copy, a disk or
 * the pinning of memory. Only freeing a slab of the GPU blocks, since the driver then waits for all
 * work there. */
#pragma once

#include "worker/memory/types.h"

struct tiers;

/* Takes the device's first slab and streams. Pinned memory, files and threads come with the first
 * spill. */
cc_status tiers_create(const struct tiers_options *options, struct tiers **tiers);

/* Stops moving, so that no block is touched afterwards. Blocks can still be freed, and moves that
 * were cut short end with CC_ERROR_CANCELLED. Both do nothing if `tiers` is NULL. */
void tiers_stop(struct tiers *tiers);
void tiers_destroy(struct tiers *tiers);

/* CC_ERROR_MEMORY names the sizes, and for the disk the folder. A tier's slabs stay within its
 * limit. As a last resort the device's may grow to its maximum, by no more than is asked for, and
 * those of host objects grow as far as the kernel lets them. A
 * mapping has no slab, and is the only block that tiers_destroy() does not free. */
cc_status tiers_allocate(struct tiers *tiers, enum tier tier, size_t size, enum block_kind kind,
                         struct pool_block **block);
void tiers_free(struct tiers *tiers, enum tier tier, struct pool_block *block);

/* Returns whether a block on the device, or that of a host object, can be allocated without a slab
 * being added or given back. */
bool tiers_has_free_block(struct tiers *tiers, enum tier tier, size_t size);

/* Gives the device's empty slabs back, the reserved one too, so that blocks can be laid out anew.
 */
void tiers_trim(struct tiers *tiers);

/* Keeps pinned memory from growing past `limit`. A host worker's free pages need no limit, since
 * tiers_release_ram() can give any of them back. */
void tiers_set_ram_limit(struct tiers *tiers, uint64_t limit);

/* Replaces the limit of the device's pool. Slabs past it go back as they become empty. */
void tiers_set_device_limit(struct tiers *tiers, uint64_t limit);

/* Gives the kernel what it can of the RAM that is in no block, and returns the most that the tiers
 * still hold. `has_transfers` says that the network may be using a slab's registration. */
uint64_t tiers_release_ram(struct tiers *tiers, bool has_transfers);

/* Starts a move, and keeps a copy of `move`. Unless this fails, tiers_poll() returns `token`, which
 * is not NULL, once. Moves end in any order. Moves to and from the device overlap each other and
 * the device's work, so all work on the source must be over. A block is read from disk with the
 * size it was written with. */
cc_status tiers_start_move(struct tiers *tiers, const struct tier_move *move, void *token);

/* Stores the token of a move that has ended, else NULL. A failure is that move's:
 *   CC_ERROR_MEMORY  the target could not take it, such as a full disk; the source is whole
 *   CC_ERROR_LOST    the source on disk is damaged or cannot be read
 *   CC_ERROR_DEVICE  the worker cannot go on */
cc_status tiers_poll(struct tiers *tiers, void **token);

/* Returns how many nanoseconds the owner may sleep before it calls tiers_poll(). The owner arms its
 * doorbell first. */
int64_t tiers_longest_sleep(struct tiers *tiers);

/* Returns the figures of the device's pool. */
struct pool_usage tiers_pool_usage(const struct tiers *tiers);
