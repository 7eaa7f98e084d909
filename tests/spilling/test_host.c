/* Runs the cases of spilling on host workers. */
#include "tests/spilling/pressure.h"

Suite *test_suite(void)
{
    Suite *suite = suite_create("spilling on host workers");
    TCase *tests = testbed_case(suite, "spilling", testbed_use_host);
    add_task_cases(tests, CC_DEVICE_HOST);
    add_pool_cases(tests, CC_DEVICE_HOST);
    add_tier_cases(tests, CC_DEVICE_HOST);
    add_disk_cases(tests);
    add_graph_cases(tests);
    add_folder_cases(tests);
    add_value_cases(testbed_case(suite, "values", testbed_use_host));
    add_home_cases(testbed_case(suite, "homes", testbed_use_host), CC_DEVICE_HOST);
    return suite;
}
