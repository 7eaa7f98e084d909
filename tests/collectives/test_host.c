/* Tests of collectives among host workers, which go by UCX. */
#include "common/base/file.h"
#include "tests/collectives/common_cases.h"
#include "tests/fake_cuda/test_gate.h"
#include "worker/functions/collective_function.h"

#include <cudacluster/gang.h>

#define THREE_WORKERS STRINGS("--n-workers", "3")

/* The blocks are empty, go in one message, in several, as one payload, and in several chunks. */
START_TEST(each_operation_is_right_at_each_size)
{
    fixture_start(3, THREE_WORKERS);
    static const size_t lengths[] = {0, 1, 600, 3000};
    for (size_t n_ranks = 1; n_ranks <= 3; n_ranks++) {
        for (size_t i = 0; i < COUNT_OF(lengths); i++) {
            check_operations(n_ranks, lengths[i]);
        }
    }
    if (TEST_THINNING == 1) {
        check_operations(3, 530000);
    } else {
        trial_run(3, operation_of(CC_ALLREDUCE, 800000));
    }
    check_types_and_reductions();
}

/* Any other order gives 1 in place of 0. */
START_TEST(floats_are_summed_in_the_order_of_the_ranks_at_any_size)
{
    fixture_start(3, THREE_WORKERS);
    static const float values[] = {1, 1e8F, -1e8F};
    static float elements[30000];
    for (size_t count = 3; count <= COUNT_OF(elements); count *= 10000) {
        cc_future futures[3];
        for (size_t rank = 0; rank < 3; rank++) {
            for (size_t i = 0; i < count; i++) {
                elements[i] = values[rank];
            }
            futures[rank] = fixture_put(elements, count * sizeof *elements);
        }
        cc_collective_options options = {CC_COLLECTIVE_OPTIONS_INIT, CC_FLOAT32};
        assert_ok(cc_allreduce(testbed.client, futures, 3, &options, futures));
        for (size_t rank = 0; rank < 3; rank++) {
            cc_buffer buffer = cc_host_buffer(elements, count * sizeof *elements);
            assert_ok(cc_get(testbed.client, futures[rank], &buffer, CC_FOREVER));
            for (size_t i = 0; i < count; i += 1 + count / 100) {
                ck_assert_float_eq(elements[i], 0);
            }
        }
    }
}

static void check_that_all_ranks_hear_of_a_mismatch(void)
{
    struct member_args model = operation_of(CC_ALLGATHER, 5);
    model.conduct = MEMBER_HIDES_FAILURE;
    model.passes_gates = true;
    struct trial trial = trial_make(3, model);
    trial.members[1].collective.count = 4;
    trial_submit_members(&trial);
    gate_await_arrival(END_GATE, 3);
    gate_open(END_GATE);
#define MISMATCH \
    "the members disagree: rank 0 calls allgather of 5 uint32, but rank 1 calls allgather of 4 " \
    "uint32"
    trial_expect_failure(&trial, MISMATCH);
    static const char *const files[] = {"rank-0", "rank-1", "rank-2"};
    for (size_t rank = 0; rank < 3; rank++) {
        char *errors = file_read_text(".", files[rank]);
        assert_contains(errors, MISMATCH "\n");
        assert_contains(strchr(errors, '\n'), MISMATCH "\n");
        free(errors);
    }
}

static void check_misuse_on_futures(void)
{
    cc_future futures[] = {fixture_put("1234", 4), fixture_put("12345", 5)};
    cc_future outputs[2];
    cc_collective_options options = {CC_COLLECTIVE_OPTIONS_INIT, (cc_dtype)99};
    assert_fails(cc_allreduce(testbed.client, futures, 2, &options, outputs), CC_ERROR_ARGUMENT,
                 "'dtype' is 99");
    assert_fails(cc_allgather(testbed.client, futures, 0, NULL, outputs), CC_ERROR_ARGUMENT,
                 "cc_allgather: 'count' is 0");
    assert_fails(cc_alltoall(testbed.client, NULL, 2, NULL, outputs), CC_ERROR_ARGUMENT, "NULL");
    assert_ok(cc_allreduce(testbed.client, futures, 2, NULL, outputs));
    assert_fails(cc_wait(testbed.client, outputs[0], CC_FOREVER), CC_ERROR_TASK,
                 "of 4 uint8, but rank 1 calls allreduce (sum) of 5 uint8");
    options.dtype = CC_FLOAT32;
    assert_ok(cc_allreduce(testbed.client, futures, 2, &options, outputs));
    assert_fails(cc_wait(testbed.client, outputs[0], CC_FOREVER), CC_ERROR_TASK,
                 "an input of 5 bytes is no array of float32");
    struct member_args args = operation_of(CC_BARRIER, 0);
    cc_task plain = {CC_TASK_INIT, .function = "member", .args = &args, .args_size = sizeof args};
    assert_ok(cc_submit(testbed.client, &plain, outputs));
    assert_fails(cc_wait(testbed.client, outputs[0], CC_FOREVER), CC_ERROR_TASK,
                 "it is for a member of a gang");
}

START_TEST(misuse_is_a_clear_error_on_all_ranks)
{
    fixture_start(3, THREE_WORKERS);
    check_misuse(3);
    check_that_all_ranks_hear_of_a_mismatch();
    check_misuse_on_futures();
}

START_TEST(a_member_hears_of_its_abort_and_may_run_a_gang_of_its_own)
{
    fixture_start(2, NULL);
    struct member_args model = operation_of(CC_ALLREDUCE, 5000);
    model.passes_gates = true;
    struct trial trial = trial_make(2, model);
    trial.members[0].conduct = MEMBER_AWAITS_ABORT;
    trial.members[1].conduct = MEMBER_FAILS_AT_ONCE;
    trial_submit_members(&trial);
    gate_await_arrival(BEGIN_GATE, 2);
    gate_open(BEGIN_GATE);
    trial_expect_failure(&trial, "rank 1 gives up");
    gate_pass(ABORT_GATE);

    model = operation_of(CC_ALLREDUCE, 5000);
    model.conduct = MEMBER_NESTS_GANG;
    model.n_more_rounds = 1;
    trial_run(2, model);
}

START_TEST(workers_that_ucx_cannot_join_go_through_the_scheduler)
{
    fixture_start(1, STRINGS("--n-workers", "1"));
    struct process joined =
        process_start(STRINGS(WORKER, BY_FILE, "--n-workers", "1", "--protocol", "tcp"), NULL);
    assert_ok(cc_wait_for_workers(testbed.client, 2, CC_FOREVER));
    check_operations(2, 600);
    trial_run(2, operation_of(CC_ALLREDUCE, 1100001 / TEST_THINNING));
    testbed_stop();
    process_wait_for_line(&joined, "objects go through the scheduler");
    process_free(&joined);
}

/* Rank 0 never gets past its gate. */
START_TEST(a_worker_inside_an_application_ends_while_its_member_waits)
{
    fixture_start(1, STRINGS("--n-workers", "1"));
    unsetenv("CUDACLUSTER_PRELOAD");
    cc_config *config;
    cc_worker *hosted;
    assert_ok(cc_config_create(&config));
    assert_ok(cc_config_set(config, "scheduler_file", SCHEDULER_FILE));
    assert_ok(cc_worker_start(NULL, config, NULL, 0, 0, &hosted));
    cc_config_destroy(config);
    struct collective_arguments waiting = {CC_BROADCAST};
    struct member_args late = {.passes_gates = true};
    cc_task members[] = {{CC_TASK_INIT, "member", &late, sizeof late},
                         {CC_TASK_INIT, COLLECTIVE_FUNCTION_NAME, &waiting, sizeof waiting,
                          .output_size = CC_SIZE_LATER}};
    cc_future outputs[2];
    assert_ok(cc_submit_gang(testbed.client, members, sizeof *members, 2, outputs));
    gate_await_arrival(BEGIN_GATE, 1);
    testbed_stop();
    assert_ok(cc_worker_wait(hosted, CC_FOREVER));
    cc_worker_stop(hosted);
}

START_TEST(a_killed_worker_leaves_no_hang_and_no_wrong_result)
{
    fixture_start(3, STRINGS("--n-workers", "3", KILL_FLAGS));
    check_kills(3, 10);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("collectives on the host");
    TCase *tests = testbed_case(suite, "host", testbed_use_host);
    tcase_add_test(tests, each_operation_is_right_at_each_size);
    tcase_add_test(tests, floats_are_summed_in_the_order_of_the_ranks_at_any_size);
    tcase_add_test(tests, misuse_is_a_clear_error_on_all_ranks);
    tcase_add_test(tests, a_member_hears_of_its_abort_and_may_run_a_gang_of_its_own);
    tcase_add_test(tests, workers_that_ucx_cannot_join_go_through_the_scheduler);
    tcase_add_test(tests, a_worker_inside_an_application_ends_while_its_member_waits);
    tests = testbed_case(suite, "kills", testbed_use_host);
    tcase_add_test(tests, a_killed_worker_leaves_no_hang_and_no_wrong_result);
    allow_for_kills(tests);
    return suite;
}
