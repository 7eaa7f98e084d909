/* Runs the cases of spilling on the driver's double, and those that need a driver which fails. */
#include "tests/spilling/pressure.h"

#include "tests/fake_cuda/fake_cuda.h"

START_TEST(objects_still_move_when_no_memory_can_be_pinned)
{
    setenv("FAKE_CUDA_FAIL", "cuMemHostAlloc=2,cuMemHostRegister=2", 1);
    pressure_start(2, NULL);
    value_check(make_on(0, KIB));
    const struct value *large = make_on(0, 2 * MIB);
    value_check(large);
    check_on(1, large);
}

/* Makes an object on the first worker: as a sized output, as one sized later, or by a put. */
static cc_future make_in_way(int way, size_t size)
{
    cc_worker_id worker = testbed_worker(0).id;
    if (way == 0) {
        return SUBMIT(.function = "mix", .output_size = size, .workers = &worker, .n_workers = 1);
    }
    if (way == 1) {
        return SUBMIT(.function = "allocate", ARGS(&(struct allocate_args){.size = size}),
                      .output_size = CC_SIZE_LATER, .workers = &worker, .n_workers = 1);
    }
    cc_buffer zeros = cc_host_buffer(calloc(1, size), size);
    cc_put_options options = {CC_PUT_OPTIONS_INIT, .workers = &worker, .n_workers = 1};
    cc_future future = 0;
    assert_ok(cc_put(testbed.client, &zeros, &options, &future));
    free(zeros.data);
    return future;
}

/* Each worker has a slab of LIMIT, and the large object fits only in place of the first one's. */
START_TEST(a_slab_that_a_peer_maps_makes_room_once_the_peer_has_unmapped_it)
{
    fake_cuda_use("memory=32M");
    pressure_start(2, NULL);
    const struct value *mapped = make_on(0, MIB);
    check_on(1, mapped);
    assert_ok(cc_wait(testbed.client, make_in_way(_i, 20 * MIB), CC_FOREVER));
    value_check(mapped);
    struct fake_cuda_holder holders[2];
    ck_assert_uint_eq(fake_cuda_holders(holders, 2), 2);
    ck_assert_uint_eq(holders[0].n_mapped_frees + holders[1].n_mapped_frees, 0);
}

/* The first mapping works, and the second fails as between GPUs without peer access. */
START_TEST(the_status_follows_a_route_that_loses_cuda_ipc)
{
    setenv("FAKE_CUDA_FAIL", "cuIpcOpenMemHandle#2=217", 1);
    pressure_start(2, STRINGS("--pool-size", "none"));
    check_on(1, make_on(0, MIB));
    check_on(1, make_on(0, MIB));
    assert_contains(values_exchange_for_route(), "via pinned memory");
}

Suite *test_suite(void)
{
    if (!fake_cuda_is_built()) {
        test_skip("this build has no CUDA");
    }
    Suite *suite = suite_create("spilling on the driver's double");
    TCase *tests = testbed_case(suite, "spilling", pressure_use_double);
    add_task_cases(tests, CC_DEVICE_CUDA);
    add_pool_cases(tests, CC_DEVICE_CUDA);
    add_tier_cases(tests, CC_DEVICE_CUDA);
    tcase_add_test(tests, objects_still_move_when_no_memory_can_be_pinned);
    tcase_add_loop_test(tests, a_slab_that_a_peer_maps_makes_room_once_the_peer_has_unmapped_it, 0,
                        3);
    tcase_add_test(tests, the_status_follows_a_route_that_loses_cuda_ipc);
    add_disk_cases(tests);
    add_graph_cases(tests);
    add_value_cases(testbed_case(suite, "values", pressure_use_double));
    add_home_cases(testbed_case(suite, "homes", pressure_use_double), CC_DEVICE_CUDA);
    return suite;
}
