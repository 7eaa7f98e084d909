/* Tests of collectives among CUDA workers, on the doubles of the driver and of NCCL. */
#include "common/device/nccl_library.h"
#include "tests/collectives/common_cases.h"
#include "tests/fake_cuda/fake_cuda.h"

#define GPU_GATE "gpu"

START_TEST(one_communicator_on_loopback_serves_all_gangs_of_two_workers)
{
    fixture_start(2, NULL);
    check_operations(2, 3000);
    check_types_and_reductions();
    ck_assert_str_eq(run_with_own_nccl_call(2).text, "");
    ck_assert_uint_eq(fixture_count_nccl_calls("init"), 2);
    ck_assert_uint_eq(fixture_count_nccl_calls("init =lo\n"), 2);
    /* NCCL has ten of the types. */
    ck_assert_uint_eq(fixture_count_nccl_calls("operation"), (size_t)2 * (5 * 2 + 10 * 5 + 1));
    check_misuse(2);

    struct member_args nesting = operation_of(CC_ALLREDUCE, 5000);
    nesting.conduct = MEMBER_NESTS_GANG;
    nesting.n_more_rounds = 1;
    trial_run(2, nesting);

    struct member_args per_thread = operation_of(CC_ALLREDUCE, 1);
    per_thread.collective.stream = CUDA_STREAM_PER_THREAD;
    trial_run(2, per_thread);
}

START_TEST(workers_that_share_a_gpu_use_nccl_unless_it_would_refuse_them)
{
    if (_i == 1) {
        setenv("NCCL_HOSTID", "same", 1);
    }
    fixture_start(2, STRINGS("--n-workers", "1", "--workers-per-gpu", "2"));
    trial_run(2, operation_of(CC_ALLREDUCE, 3000));
    struct path refusal = run_with_own_nccl_call(2);
    ck_assert_uint_eq(fixture_count_nccl_calls("operation"), _i == 0 ? 4 : 0);
    assert_contains(refusal.text, _i == 0 ? "" : "ranks 0 and 1 share a GPU");
}

/* Such a program may join other machines by an NCCL of its own. */
START_TEST(a_program_without_gangs_gets_no_settings_of_nccl)
{
    unsetenv("NCCL_SOCKET_IFNAME");
    unsetenv("NCCL_HOSTID");
    fixture_start(2, STRINGS("--n-workers", "1", "--workers-per-gpu", "2"));
    cc_task task = {CC_TASK_INIT, .function = "check_no_nccl_settings"};
    cc_future future;
    assert_ok(cc_submit(testbed.client, &task, &future));
    assert_ok(cc_wait(testbed.client, future, CC_FOREVER));
}

START_TEST(without_nccl_the_operations_go_through_host_memory)
{
    setenv("CUDACLUSTER_NCCL_LIBRARY", "./absent.so", 1);
    fixture_start(2, NULL);
    check_operations(2, 3000);
    struct path refusal = run_with_own_nccl_call(2);
    assert_contains(refusal.text, "rank 0 cannot use NCCL: cannot load NCCL from");
    process_wait_for_line(&testbed.scheduler, "collectives go through host memory");
}

START_TEST(host_workers_and_host_objects_take_part_beside_gpus)
{
    fixture_start(2, NULL);
    struct process joined =
        process_start(STRINGS(WORKER, BY_FILE, "--n-workers", "1", "--device", "host"), NULL);
    assert_ok(cc_wait_for_workers(testbed.client, 3, CC_FOREVER));
    check_operations(3, 10);
    check_operations(3, 3000);

    char text[] = "at home";
    cc_buffer buffer = cc_host_buffer(text, sizeof text);
    cc_put_options on_host = {CC_PUT_OPTIONS_INIT, .metadata = "kind",
                              .metadata_size = sizeof "kind", .flags = CC_PUT_ON_HOST};
    cc_future futures[3];
    assert_ok(cc_put(testbed.client, &buffer, &on_host, &futures[2]));
    cc_collective_options options = {CC_COLLECTIVE_OPTIONS_INIT, .reduction = CC_MAX,
                                     .device = CC_DEVICE_CUDA};
    assert_ok(cc_broadcast(testbed.client, futures[2], 2, &options, futures));
    assert_ok(cc_allreduce(testbed.client, futures, 2, &options, futures));
    memset(text, 0, sizeof text);
    assert_ok(cc_get(testbed.client, futures[1], &buffer, CC_FOREVER));
    ck_assert_str_eq(text, "at home");
    cc_object_info info = {CC_OBJECT_INFO_INIT};
    assert_ok(cc_stat(testbed.client, futures[1], &info, CC_FOREVER));
    ck_assert_str_eq((const char *)info.metadata, "kind");
    ck_assert_uint_eq(fixture_count_nccl_calls("init"), 0);
    testbed_stop();
    expect_end(&joined, 0, "");
}

/* The worker of the second GPU stops at this step, while the other waits for it inside NCCL. */
static const struct {
    const char *step;
    const char *last_call;
    enum member_conduct conduct;
    bool synchronizes;
} deaths[] = {
    {"cuModuleLoadData@1=" GPU_GATE, "init"},
    {"kernel@1=" GPU_GATE, "operation"},
    {"kernel@1=" GPU_GATE, "operation", .synchronizes = true},
    {"kernel@1=" GPU_GATE, "operation", MEMBER_CALLS_NCCL, .synchronizes = true},
};

/* Each worker reads an object of the other's, and so maps its memory. Unmapping that waits for the
 * GPU's kernels. NCCL does not have the type, and takes no part. */
static void map_each_other(const cc_worker_id workers[2])
{
    static const char zeros[256 * KIB];
    cc_future futures[] = {fixture_put(zeros, sizeof zeros), fixture_put(zeros, sizeof zeros)};
    cc_collective_options options = {CC_COLLECTIVE_OPTIONS_INIT, CC_INT16, .workers = workers};
    assert_ok(cc_allreduce(testbed.client, futures, 2, &options, futures));
    options.workers = (const cc_worker_id[]){workers[1], workers[0]};
    assert_ok(cc_allreduce(testbed.client, futures, 2, &options, futures));
    assert_ok(cc_wait_all(testbed.client, futures, 2, CC_FOREVER));
}

START_TEST(a_member_that_waits_in_nccl_for_a_dead_one_is_aborted_and_keeps_its_worker)
{
    setenv("FAKE_CUDA_GATE", deaths[_i].step, 1);
    fixture_start(2, STRINGS("--heartbeat-timeout", "1000"));
    cc_worker_id before[] = {testbed_worker(0).id, testbed_worker(1).id};
    map_each_other(before);
    struct member_args model = operation_of(CC_ALLREDUCE, 30000);
    model.conduct = deaths[_i].conduct;
    model.synchronizes = deaths[_i].synchronizes;
    struct trial trial = trial_make(2, model);
    trial_submit_members(&trial);
    pid_t victim = gate_await_arrival(GPU_GATE, 1);
    AWAIT(fixture_count_nccl_calls(deaths[_i].last_call) == 2);
    ck_assert_int_eq(kill(victim, SIGKILL), 0);
    AWAIT(fixture_count_nccl_calls("abort") == 1);
    gate_open(GPU_GATE);
    trial_check(&trial);
    ck_assert(testbed_worker(0).id == before[0] || testbed_worker(0).id == before[1]);
}

START_TEST(a_killed_worker_leaves_no_hang_and_no_wrong_result)
{
    fixture_start(2, STRINGS(KILL_FLAGS));
    check_kills(2, 4);
}

Suite *test_suite(void)
{
    if (!fake_cuda_is_built()) {
        test_skip("this build has no CUDA");
    }
    Suite *suite = suite_create("collectives on the doubles");
    TCase *tests = testbed_case(suite, "double", testbed_use_double);
    tcase_add_test(tests, one_communicator_on_loopback_serves_all_gangs_of_two_workers);
    tcase_add_loop_test(tests, workers_that_share_a_gpu_use_nccl_unless_it_would_refuse_them, 0, 2);
    tcase_add_test(tests, a_program_without_gangs_gets_no_settings_of_nccl);
    tcase_add_test(tests, without_nccl_the_operations_go_through_host_memory);
    tcase_add_test(tests, host_workers_and_host_objects_take_part_beside_gpus);
    tcase_add_loop_test(tests,
                        a_member_that_waits_in_nccl_for_a_dead_one_is_aborted_and_keeps_its_worker,
                        0, COUNT_OF(deaths));
    tests = testbed_case(suite, "kills", testbed_use_double);
    tcase_add_test(tests, a_killed_worker_leaves_no_hang_and_no_wrong_result);
    allow_for_kills(tests);
    return suite;
}
