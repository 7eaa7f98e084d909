/* Recursion on one worker of one thread, with ample and with scarce memory. */
#include "tests/system/nesting_cases.h"

#include "tests/system/values.h"

void nesting_start(size_t n_workers, const char *const *flags)
{
    testbed_start(n_workers, flags);
    assert_ok(cc_upload_plugin(testbed.client, test_build_path(NESTING_PLUGIN).text));
}

cc_future nesting_submit(struct tree_args tree)
{
    cc_future future;
    assert_ok(cc_submit(testbed.client, &TREE_TASK(&tree), &future));
    return future;
}

struct tree_result nesting_result(cc_future tree)
{
    cc_object_info info = {CC_OBJECT_INFO_INIT};
    assert_ok(cc_stat(testbed.client, tree, &info, CC_FOREVER));
    assert_ok(cc_release(testbed.client, tree));
    struct tree_result result;
    ck_assert_uint_eq(info.metadata_size, sizeof result);
    memcpy(&result, info.metadata, sizeof result);
    return result;
}

START_TEST(one_thread_runs_trees_of_any_depth_and_width_one_task_at_a_time)
{
    nesting_start(1, STRINGS(ONE_WORKER, "--resources", "a=1"));
    struct tree_result deep = nesting_result(nesting_submit((struct tree_args){100, 1}));
    ck_assert_uint_eq(deep.n_tasks, 101);
    ck_assert_uint_eq(deep.most_begun, 100);
    ck_assert_uint_eq(deep.most_running, 1);

    struct tree_result bushy =
        nesting_result(nesting_submit((struct tree_args){4, 3, LARGE_SIZE, .resources = "a=1"}));
    ck_assert_uint_eq(bushy.n_tasks, 1 + 3 + 9 + 27 + 81);
    ck_assert_uint_eq(bushy.most_running, 1);
}

/* Each task pins 3 MiB while it waits. */
START_TEST(children_pass_the_limit_of_memory_and_fail_clearly_at_the_maximum)
{
    nesting_start(1, STRINGS(ONE_WORKER, "--device-memory-limit", "8MiB", "--rmm-pool-size", "4MiB",
                             "--rmm-maximum-pool-size", "32MiB"));
    for (int is_sized_later = 0; is_sized_later < 2; is_sized_later++) {
        struct tree_args tree = {4, 2, 3 * MIB, .is_sized_later = is_sized_later};
        ck_assert_uint_eq(nesting_result(nesting_submit(tree)).n_tasks, 31);
    }
    cc_future roots[12];
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        roots[i] = nesting_submit((struct tree_args){1, 2, 3 * MIB});
    }
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        ck_assert_uint_eq(nesting_result(roots[i]).n_tasks, 3);
    }
    cc_future too_deep = nesting_submit((struct tree_args){12, 1, 3 * MIB});
    assert_fails(cc_wait(testbed.client, too_deep, CC_FOREVER), CC_ERROR_TASK,
                 "tasks that wait for other tasks hold");
    ck_assert_uint_eq(nesting_result(nesting_submit((struct tree_args){2, 2})).n_tasks, 7);
}

void add_nesting_cases(TCase *tests)
{
    tcase_add_test(tests, one_thread_runs_trees_of_any_depth_and_width_one_task_at_a_time);
    tcase_add_test(tests, children_pass_the_limit_of_memory_and_fail_clearly_at_the_maximum);
}
