/* Opens the tiers for a test, and makes, moves and checks blocks of known bytes. */
#include "tests/worker/memory/tiers_fixture.h"

#include "common/base/clock.h"

#include <stdlib.h>

struct tiers *tiers;

static cc_config *config;
static struct memory_plan plan;
static struct doorbell bell;

static bool has_host_tier(void)
{
    return test_device->kind == CC_DEVICE_CUDA;
}

void open_tiers(void)
{
    assert_ok(cc_config_create(&config));
    assert_ok(cc_config_set(config, "local_directory", SPILL_FOLDER));
    assert_ok(doorbell_open(&bell));
    plan.limits = (struct memory_limits){{LIMIT, has_host_tier() ? LIMIT : 0, LIMIT}, LIMIT};
    struct tiers_options options = {"tested", test_device, config, &plan, &bell};
    assert_ok(tiers_create(&options, &tiers));
}

void close_tiers(void)
{
    tiers_destroy(tiers);
    doorbell_close(&bell);
    cc_config_destroy(config);
}

struct placed place(enum tier tier, size_t size)
{
    struct placed placed = {tier, NULL, size};
    assert_ok(tiers_allocate(tiers, tier, size, BLOCK_USUAL, &placed.block));
    return placed;
}

void drop(struct placed placed)
{
    tiers_free(tiers, placed.tier, placed.block);
}

/* The caller frees the bytes. */
static void *bytes_of(size_t size, uint64_t seed)
{
    size_t count = size / sizeof seed + 1;
    uint64_t *words = malloc(count * sizeof seed);
    ck_assert_ptr_nonnull(words);
    uint64_t first = test_random(&seed);
    for (size_t i = 0; i < count; i++) {
        words[i] = first * (i + 1);
    }
    return words;
}

struct placed make_on_device(size_t size, uint64_t seed)
{
    struct placed placed = place(TIER_DEVICE, size);
    void *bytes = bytes_of(size, seed);
    fixture_copy(placed.block->data, bytes, size);
    free(bytes);
    return placed;
}

void expect_bytes(struct placed placed, uint64_t seed)
{
    void *expected = bytes_of(placed.size, seed);
    void *found = malloc(placed.size);
    fixture_copy(found, placed.block->data, placed.size);
    ck_assert_int_eq(memcmp(found, expected, placed.size), 0);
    free(found);
    free(expected);
}

void start_move(struct placed from, struct placed to)
{
    struct tier_move move = {from.tier, to.tier, from.block, to.block, from.size};
    assert_ok(tiers_start_move(tiers, &move, to.block));
}

cc_status await_move(void **token)
{
    for (;;) {
        cc_status status = tiers_poll(tiers, token);
        if (*token != NULL) {
            return status;
        }
        doorbell_arm(&bell);
        int64_t longest = tiers_longest_sleep(tiers);
        doorbell_sleep(&bell, NULL, 0, longest == CLOCK_NEVER ? longest : clock_now() + longest);
    }
}

cc_status try_move(struct placed from, struct placed to)
{
    start_move(from, to);
    void *token = NULL;
    cc_status status = await_move(&token);
    ck_assert_ptr_eq(token, to.block);
    return status;
}

struct placed move_to(enum tier tier, struct placed from)
{
    struct placed to = place(tier, from.size);
    assert_ok(try_move(from, to));
    if (tier != TIER_MAPPING) {
        drop(from);
    }
    return to;
}

void expect_round_trips(size_t size)
{
    static const enum tier ways[][3] = {{TIER_DISK, TIER_DEVICE},
                                        {TIER_DISK, TIER_MAPPING},
                                        {TIER_HOST, TIER_DEVICE},
                                        {TIER_HOST, TIER_DISK, TIER_DEVICE},
                                        {TIER_DISK, TIER_HOST, TIER_DEVICE}};
    /* This block keeps the later ones on disk from starting at a page boundary. */
    struct placed first = place(TIER_DISK, 1);
    for (size_t way = 0; way < (has_host_tier() ? COUNT_OF(ways) : 2); way++) {
        struct placed start = make_on_device(size, way);
        struct placed placed = move_to(ways[way][0], start);
        /* A block that is used again must not hold the right bytes already. */
        drop(make_on_device(size, COUNT_OF(ways)));
        struct placed pool_slab = placed;
        for (size_t i = 1; placed.tier != TIER_DEVICE && placed.tier != TIER_MAPPING; i++) {
            placed = move_to(ways[way][i], placed);
        }
        expect_bytes(placed, way);
        drop(placed);
        if (placed.tier == TIER_MAPPING) {
            drop(pool_slab);
        }
    }
    drop(first);
}
