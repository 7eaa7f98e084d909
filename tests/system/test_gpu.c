/* Runs the common cases of job_cases.h with two workers on a real GPU. */
#include "tests/system/checkpoint_cases.h"
#include "tests/system/job_cases.h"
#include "tests/system/nesting_cases.h"
#include "tests/system/pipeline_cases.h"
#include "tests/system/testbed.h"
#include "tests/system/upload_cases.h"

#include "tests/support/real_gpu.h"

Suite *test_suite(void)
{
    test_skip_without_gpu();
    Suite *suite = suite_create("system on a GPU");
    TCase *tests = testbed_case(suite, "gpu", testbed_use_gpu);
    add_job_cases(tests);
    add_cuda_job_cases(tests);
    add_checkpoint_cases(tests);
    add_nesting_cases(tests);
    add_cuda_upload_cases(tests);
    add_pipeline_cases(testbed_case(suite, "pipeline", testbed_use_gpu));
    tests = testbed_case(suite, "dying", testbed_use_gpu);
    add_dying_cases(tests);
    add_cuda_dying_cases(tests);
    return suite;
}
