/* Tests of collectives between two workers on a real GPU, by the real NCCL and without it. */
#include "common/device/nccl_library.h"
#include "tests/collectives/common_cases.h"
#include "tests/support/real_gpu.h"

static void start_with_nccl(const char *const *flags)
{
    fixture_start(2, flags);
    ck_assert_str_eq(run_with_own_nccl_call(2).text, "");
}

START_TEST(nccl_gives_the_right_results_and_never_sees_a_mismatch)
{
    start_with_nccl(NULL);
    check_operations(2, 1);
    check_operations(2, 600000);
    check_types_and_reductions();
    check_misuse(2);
}

START_TEST(without_nccl_the_operations_go_through_host_memory)
{
    setenv(NCCL_LIBRARY_VARIABLE, "none", 1);
    fixture_start(2, NULL);
    check_operations(2, 600000);
}

START_TEST(a_killed_worker_leaves_no_hang_and_no_wrong_result)
{
    start_with_nccl(STRINGS(KILL_FLAGS));
    check_kills(2, 10);
}

Suite *test_suite(void)
{
    test_skip_without_gpu();
    Suite *suite = suite_create("collectives on a GPU");
    TCase *tests = testbed_case(suite, "staged", testbed_use_gpu);
    tcase_add_test(tests, without_nccl_the_operations_go_through_host_memory);
    if (nccl_open(&(const struct nccl *){NULL}) != CC_OK) {
        fprintf(stderr, "The cases of NCCL are left out: %s\n", cc_last_error());
        return suite;
    }
    tests = testbed_case(suite, "nccl", testbed_use_gpu);
    tcase_add_test(tests, nccl_gives_the_right_results_and_never_sees_a_mismatch);
    tests = testbed_case(suite, "kills", testbed_use_gpu);
    tcase_add_test(tests, a_killed_worker_leaves_no_hang_and_no_wrong_result);
    allow_for_kills(tests);
    return suite;
}
