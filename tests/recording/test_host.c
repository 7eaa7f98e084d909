/* Runs the cases of recordings on host workers. */
#include "tests/recording/recording_cases.h"

Suite *test_suite(void)
{
    Suite *suite = suite_create("recordings on the host");
    add_recording_cases(testbed_case(suite, "host", testbed_use_host));
    return suite;
}
