/* Runs the cases of recordings on a real GPU. */
#include "tests/recording/recording_cases.h"
#include "tests/support/real_gpu.h"

Suite *test_suite(void)
{
    test_skip_without_gpu();
    Suite *suite = suite_create("recordings on a GPU");
    TCase *tests = testbed_case(suite, "gpu", testbed_use_gpu);
    add_recording_cases(tests);
    add_cuda_recording_cases(tests);
    return suite;
}
