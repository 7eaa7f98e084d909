/* What holds for the tiers of every kind of device. */
#include "tests/worker/memory/tiers_fixture.h"

#include "tests/system/inspection.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

static const size_t sizes[] = {1, MIB, LARGE_SIZE};

START_TEST(bytes_survive_every_way_through_the_tiers)
{
    expect_round_trips(sizes[_i]);
}

/* Neighbours share pages of the file, and new blocks take the place of those whose holes are still
 * to be punched. */
START_TEST(freeing_blocks_on_disk_harms_neither_their_neighbours_nor_their_successors)
{
    enum { N_BLOCKS = 24 };
    const size_t size = 150 * KIB + 1;
    struct placed sources[N_BLOCKS];
    struct placed spilled[N_BLOCKS];
    for (size_t i = 0; i < N_BLOCKS; i++) {
        spilled[i] = move_to(TIER_DISK, make_on_device(size, i % 2 == 0 ? N_BLOCKS : i));
        sources[i] = make_on_device(size, i);
    }
    for (size_t i = 0; i < N_BLOCKS; i += 2) {
        drop(spilled[i]);
        spilled[i] = place(TIER_DISK, size);
        start_move(sources[i], spilled[i]);
    }
    for (size_t i = 0; i < N_BLOCKS; i += 2) {
        void *token = NULL;
        assert_ok(await_move(&token));
    }
    for (size_t i = 0; i < N_BLOCKS; i++) {
        expect_bytes(move_to(TIER_DEVICE, spilled[i]), i);
    }
}

START_TEST(whole_chunks_that_changed_places_on_disk_count_as_damage)
{
    static char chunks[2 * MIB];
    struct placed damaged = move_to(TIER_DISK, make_on_device(LARGE_SIZE, 1));
    struct placed whole = move_to(TIER_DISK, make_on_device(LARGE_SIZE, 2));
    int fd = open(inspect_open_file(getpid(), SPILL_FOLDER).text, O_RDWR | O_CLOEXEC);
    ck_assert_int_eq(pread(fd, chunks, 2 * MIB, 0), 2 * MIB);
    ck_assert_int_eq(pwrite(fd, chunks, MIB, MIB), MIB);
    ck_assert_int_eq(pwrite(fd, chunks + MIB, MIB, 0), MIB);
    close(fd);

    assert_fails(try_move(damaged, place(TIER_DEVICE, LARGE_SIZE)), CC_ERROR_LOST, "checksum");
    struct placed mapping = place(TIER_MAPPING, LARGE_SIZE);
    assert_fails(try_move(damaged, mapping), CC_ERROR_LOST, SPILL_FOLDER);
    ck_assert_ptr_null(mapping.block->data);
    drop(mapping);
    expect_bytes(move_to(TIER_DEVICE, whole), 2);
}

START_TEST(a_write_that_fails_half_way_leaves_its_source_whole_and_can_be_tried_again)
{
    struct placed earlier = move_to(TIER_DISK, make_on_device(MIB, 1));
    struct placed source = make_on_device(LARGE_SIZE, 2);
    struct placed target = place(TIER_DISK, LARGE_SIZE);
    struct rlimit usual;
    ck_assert_int_eq(getrlimit(RLIMIT_FSIZE, &usual), 0);
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){2 * MIB + 1, usual.rlim_max}), 0);
    assert_fails(try_move(source, target), CC_ERROR_MEMORY, "cannot spill 3.00 MiB to ");
    assert_contains(cc_last_error(), SPILL_FOLDER ", where 1.00 MiB is spilled");
    drop(target);

    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &usual), 0);
    expect_bytes(move_to(TIER_DEVICE, move_to(TIER_DISK, source)), 2);
    expect_bytes(move_to(TIER_DEVICE, earlier), 1);
}

START_TEST(each_tier_takes_its_limit_and_no_more)
{
    for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
        struct pool_block *block = NULL;
        if (tier == TIER_HOST && test_device->kind == CC_DEVICE_HOST) {
            assert_fails(tiers_allocate(tiers, tier, 1, BLOCK_USUAL, &block), CC_ERROR_MEMORY,
                         "no host");
            continue;
        }
        place(tier, LIMIT / 2);
        struct placed second = place(tier, LIMIT / 2);
        assert_fails(tiers_allocate(tiers, tier, 1, BLOCK_USUAL, &block), CC_ERROR_MEMORY,
                     "16.00 MiB");
        drop(second);
        place(tier, LIMIT / 2);
    }
}

START_TEST(a_stop_ends_every_move_once_and_refuses_new_ones)
{
    enum { N_MOVES = 8 };
    struct placed source = make_on_device(MIB, 1);
    struct placed targets[N_MOVES];
    for (size_t i = 0; i < N_MOVES; i++) {
        bool is_to_host = i % 2 == 0 && test_device->kind == CC_DEVICE_CUDA;
        targets[i] = place(is_to_host ? TIER_HOST : TIER_DISK, MIB);
        start_move(source, targets[i]);
    }
    tiers_stop(tiers);
    struct tier_move late = {TIER_DEVICE, TIER_DISK, source.block, targets[1].block, MIB};
    assert_fails(tiers_start_move(tiers, &late, &late), CC_ERROR_CANCELLED, "stopping");

    unsigned ended = 0;
    void *token = NULL;
    for (size_t n = 0; n < N_MOVES; n++) {
        cc_status status = tiers_poll(tiers, &token);
        ck_assert(status == CC_OK || status == CC_ERROR_CANCELLED);
        for (size_t i = 0; i < N_MOVES; i++) {
            ended |= (unsigned)(token == targets[i].block) << i;
        }
    }
    ck_assert_uint_eq(ended, (1U << N_MOVES) - 1);
    assert_ok(tiers_poll(tiers, &token));
    ck_assert_ptr_null(token);
    for (size_t i = 0; i < N_MOVES; i++) {
        drop(targets[i]);
    }
}

void add_tiers_cases(TCase *tests)
{
    tcase_add_checked_fixture(tests, open_tiers, close_tiers);
    tcase_add_loop_test(tests, bytes_survive_every_way_through_the_tiers, 0, COUNT_OF(sizes));
    tcase_add_test(tests,
                   freeing_blocks_on_disk_harms_neither_their_neighbours_nor_their_successors);
    tcase_add_test(tests, whole_chunks_that_changed_places_on_disk_count_as_damage);
    tcase_add_test(tests,
                   a_write_that_fails_half_way_leaves_its_source_whole_and_can_be_tried_again);
    tcase_add_test(tests, each_tier_takes_its_limit_and_no_more);
    tcase_add_test(tests, a_stop_ends_every_move_once_and_refuses_new_ones);
}
