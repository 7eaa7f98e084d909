/* Runs the cases of spilling on a real GPU. */
#include "tests/spilling/pressure.h"

#include "tests/support/real_gpu.h"

Suite *test_suite(void)
{
    test_skip_without_gpu();
    Suite *suite = suite_create("spilling on a GPU");
    TCase *tests = testbed_case(suite, "spilling", testbed_use_gpu);
    add_task_cases(tests, CC_DEVICE_CUDA);
    add_pool_cases(tests, CC_DEVICE_CUDA);
    add_tier_cases(tests, CC_DEVICE_CUDA);
    add_disk_cases(tests);
    add_graph_cases(tests);
    add_value_cases(testbed_case(suite, "values", testbed_use_gpu));
    add_home_cases(testbed_case(suite, "homes", testbed_use_gpu), CC_DEVICE_CUDA);
    return suite;
}
