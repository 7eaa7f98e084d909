/* Spilling on the driver's double. */
#include "pressure.h"

#include "fake_cuda.h"

START_TEST(objects_still_move_when_no_memory_can_be_pinned)
{
    setenv("FAKE_CUDA_FAIL", "cuMemHostAlloc=2,cuMemHostRegister=2", 1);
    pressure_start(2, NULL);
    value_check(make_on(0, KIB));
    const struct value *large = make_on(0, 2 * MIB);
    value_check(large);
    check_on(1, large);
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
    add_disk_cases(tests);
    add_graph_cases(tests);
    return suite;
}
