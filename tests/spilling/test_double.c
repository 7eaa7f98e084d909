/* Spilling on the driver's double. */
#include "pressure.h"

#include "fake_cuda.h"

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
    add_disk_cases(tests);
    add_graph_cases(tests);
    return suite;
}
