/* The tiers on the host and on the driver's double, which can refuse and hold up what they need. */
#include "tests/worker/memory/tiers_fixture.h"

#include "tests/fake_cuda/fake_cuda.h"

#include <stdlib.h>

#define GATE "gate"

static void open_double(void)
{
    fake_cuda_use("memory=64M");
    fixture_open_gpu();
}

static size_t pinned_bytes(void)
{
    struct fake_cuda_holder holder;
    ck_assert_uint_eq(fake_cuda_holders(&holder, 1), 1);
    return holder.pinned_bytes;
}

static void close_double(void)
{
    ck_assert_uint_eq(pinned_bytes(), 0);
    fixture_close();
}

/* Streams and pinning take some of the GPU's memory, and spilling begins when there is none. */
START_TEST(a_gpu_that_is_too_full_for_streams_and_pinning_still_spills)
{
    setenv("FAKE_CUDA_FAIL",
           "cuStreamCreate=CUDA_ERROR_OUT_OF_MEMORY,cuMemHostRegister=CUDA_ERROR_OUT_OF_MEMORY", 1);
    expect_round_trips(LARGE_SIZE);
    ck_assert_uint_eq(pinned_bytes(), 0);
}

START_TEST(the_owner_goes_on_while_a_slab_is_being_pinned)
{
    setenv("FAKE_CUDA_GATE", "cuMemHostRegister#1=" GATE, 1);
    struct placed source = make_on_device(MIB, 1);
    struct placed target = place(TIER_HOST, MIB);
    start_move(source, target);
    gate_await_arrival(GATE, 1);
    struct placed mapping = move_to(TIER_MAPPING, move_to(TIER_DISK, make_on_device(MIB, 2)));
    expect_bytes(mapping, 2);
    drop(mapping);
    gate_open(GATE);
    void *token = NULL;
    assert_ok(await_move(&token));
    expect_bytes(target, 1);
}

START_TEST(a_reload_does_not_wait_for_a_spill)
{
    setenv("FAKE_CUDA_GATE", "copy#4=" GATE, 1);
    struct placed spilled = move_to(TIER_HOST, make_on_device(MIB, 1));
    struct placed target = place(TIER_HOST, MIB);
    start_move(make_on_device(MIB, 2), target);
    gate_await_arrival(GATE, 1);
    expect_bytes(move_to(TIER_DEVICE, spilled), 1);
    gate_open(GATE);
    void *token = NULL;
    assert_ok(await_move(&token));
    expect_bytes(target, 2);
}

START_TEST(empty_pinned_slabs_make_way_for_a_larger_one)
{
    drop(move_to(TIER_HOST, make_on_device(MIB, 1)));
    ck_assert_uint_lt(pinned_bytes(), LIMIT);
    expect_bytes(move_to(TIER_HOST, make_on_device(LIMIT, 2)), 2);
    ck_assert_uint_eq(pinned_bytes(), LIMIT);
}

START_TEST(a_fault_in_a_copy_is_the_devices_and_not_the_disks)
{
    setenv("FAKE_CUDA_FAIL", "copy#2=CUDA_ERROR_ILLEGAL_ADDRESS", 1);
    struct placed source = make_on_device(LARGE_SIZE, 1);
    assert_fails(try_move(source, place(_i == 0 ? TIER_HOST : TIER_DISK, LARGE_SIZE)),
                 CC_ERROR_DEVICE, "CUDA_ERROR_ILLEGAL_ADDRESS");
}

static size_t bytes_kept_from_children(void)
{
    FILE *maps = fopen("/proc/self/smaps", "re");
    ck_assert_ptr_nonnull(maps);
    size_t total = 0;
    size_t size = 0;
    for (char line[PATH_MAX]; fgets(line, sizeof line, maps) != NULL;) {
        if (strncmp(line, "Size:", strlen("Size:")) == 0) {
            size = strtoul(line + strlen("Size:"), NULL, 10) * KIB;
        } else if (strncmp(line, "VmFlags:", strlen("VmFlags:")) == 0 && strstr(line, " dc")) {
            total += size;
        }
    }
    fclose(maps);
    return total;
}

/* After a fork, a write to a shared page would move it from under the GPU. */
START_TEST(no_pinned_page_is_shared_with_a_child)
{
    size_t before = bytes_kept_from_children();
    expect_round_trips(MIB);
    ck_assert_uint_gt(pinned_bytes(), 0);
    ck_assert_uint_ge(bytes_kept_from_children() - before, pinned_bytes());
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("tiers");
    TCase *tests = test_case(suite, "host");
    tcase_add_checked_fixture(tests, fixture_open_host, fixture_close);
    add_tiers_cases(tests);
    if (!fake_cuda_is_built()) {
        return suite;
    }
    tests = test_case(suite, "double");
    tcase_add_checked_fixture(tests, open_double, close_double);
    add_tiers_cases(tests);
    tcase_add_test(tests, a_gpu_that_is_too_full_for_streams_and_pinning_still_spills);
    tcase_add_test(tests, the_owner_goes_on_while_a_slab_is_being_pinned);
    tcase_add_test(tests, a_reload_does_not_wait_for_a_spill);
    tcase_add_test(tests, empty_pinned_slabs_make_way_for_a_larger_one);
    tcase_add_test(tests, no_pinned_page_is_shared_with_a_child);

    /* A context that has faulted unpins nothing. */
    tests = test_case(suite, "faults");
    tcase_add_checked_fixture(tests, open_double, fixture_close);
    tcase_add_checked_fixture(tests, open_tiers, close_tiers);
    tcase_add_loop_test(tests, a_fault_in_a_copy_is_the_devices_and_not_the_disks, 0, 2);
    return suite;
}
