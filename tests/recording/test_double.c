/* Runs the cases of recordings on the driver's double, and those that need its failures or its
 * counts. */
#include "tests/fake_cuda/fake_cuda.h"
#include "tests/recording/recording_cases.h"

static const char *const failures[] = {"cuStreamBeginCapture=CUDA_ERROR_OUT_OF_MEMORY",
                                       "cuGraphInstantiateWithFlags=CUDA_ERROR_OUT_OF_MEMORY"};

static struct script *start_with_chain(void)
{
    testbed_start(1, STRINGS(ONE_WORKER_FLAGS, "--lineage-limit", "0"));
    struct script *script = script_begin();
    script_add(script, (struct line){.size = SMALL_SIZE});
    script_add_chain(script, "captured_mix", 5);
    script_finish(script);
    return script;
}

static size_t count_graphs(void)
{
    struct fake_cuda_holder holder;
    ck_assert_uint_eq(fake_cuda_holders(&holder, 1), 1);
    return holder.n_graphs;
}

START_TEST(without_graphs_the_steps_are_called)
{
    setenv("FAKE_CUDA_FAIL", failures[_i], 1);
    const struct script *script = start_with_chain();
    const struct value *input = value_put(SMALL_SIZE);
    for (int i = 0; i < 8; i++) {
        script_run(script, &input, 0);
    }
    ck_assert_uint_eq(count_graphs(), 0);
    script_end();
}

START_TEST(a_destroyed_recording_leaves_no_graph_and_no_arena)
{
    const struct script *script = start_with_chain();
    const struct value *input = value_put(SMALL_SIZE);
    run_until_replayed(script, &input, 0);
    ck_assert_uint_eq(count_graphs(), 1);
    assert_ok(cc_release(testbed.client, input->future));
    script_end();
    AWAIT(count_graphs() == 0);
    AWAIT(number_at(json_object_get(testbed_worker_status(0), "memory"), "device_bytes") == 0);
}

Suite *test_suite(void)
{
    if (!fake_cuda_is_built()) {
        test_skip("this build has no CUDA");
    }
    Suite *suite = suite_create("recordings on the driver's double");
    TCase *tests = testbed_case(suite, "double", testbed_use_double);
    add_recording_cases(tests);
    add_cuda_recording_cases(tests);
    tcase_add_loop_test(tests, without_graphs_the_steps_are_called, 0, COUNT_OF(failures));
    tcase_add_test(tests, a_destroyed_recording_leaves_no_graph_and_no_arena);
    return suite;
}
