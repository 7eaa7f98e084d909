/* Tiers on the device fixture's device, with no worker around them. Bytes are named by a seed. */
#pragma once

#include "common/base/macros.h"
#include "tests/common/device/device_fixture.h"
#include "worker/memory/tiers.h"

/* Each tier has this limit. */
#define LIMIT (16 * MIB)

/* This size is more than the disk queue's two buffers hold, and no multiple of a buffer. */
#define LARGE_SIZE (3 * MIB + 5)

#define SPILL_FOLDER "spill-files"

extern struct tiers *tiers;

/* Open and close the tiers while the device fixture is open. */
void open_tiers(void);
void close_tiers(void);

struct placed {
    enum tier tier;
    struct pool_block *block;
    size_t size;
};

struct placed place(enum tier tier, size_t size);
void drop(struct placed placed);

struct placed make_on_device(size_t size, uint64_t seed);
void expect_bytes(struct placed placed, uint64_t seed);

/* The move's token is the target's block. */
void start_move(struct placed from, struct placed to);

/* Sleeps as a worker does until a move has ended, and returns that move's outcome. */
cc_status await_move(void **token);

/* Makes one move and returns its result. No other move may be in flight. */
cc_status try_move(struct placed from, struct placed to);

/* Moves the bytes to a new block, and frees the old one unless a mapping shows it. */
struct placed move_to(enum tier tier, struct placed from);

/* Moves bytes through every pair of tiers that the device has, and checks them. */
void expect_round_trips(size_t size);

void add_tiers_cases(TCase *tests);
