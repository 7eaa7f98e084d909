/* Runs the common cases on the driver's double, and tests starts with a driver that fails or
 * hangs. */
#include "tests/fake_cuda/fake_cuda.h"
#include "tests/system/checkpoint_cases.h"
#include "tests/system/inspection.h"
#include "tests/system/job_cases.h"
#include "tests/system/nesting_cases.h"
#include "tests/system/pipeline_cases.h"
#include "tests/system/values.h"
#include "tests/worker/launcher/machine.h"

/* The first rule hangs the helper that lists the GPUs, and the second hangs a worker. */
static const char *const hangs[] = {"cuInit=" GATE, "context=" GATE};

START_TEST(contexts_are_made_at_the_start_unless_they_are_put_off)
{
    unsetenv("CUDACLUSTER_PRELOAD");
    testbed_start(TESTBED_WORKERS, _i == 0 ? NULL : STRINGS("--no-create-cuda-context"));
    ck_assert_uint_eq(fake_cuda_holders(NULL, 0), _i == 0 ? TESTBED_WORKERS : 0);
    value_check(value_put(LARGE_SIZE));
    ck_assert_uint_eq(fake_cuda_holders(NULL, 0), _i == 0 ? TESTBED_WORKERS : 1);
}

START_TEST(each_worker_has_the_listed_gpu_and_is_bound_beside_it)
{
    const char *near = machine_keep_cpus(1);
    machine_use((struct machine){.cpus = {ABSENT_CPU, near}, .has_no_ports = true});
    setenv("FAKE_CUDA_GPUS", "4", 1);
    setenv("CUDA_VISIBLE_DEVICES", "3,2", 1);
    testbed_start(TESTBED_WORKERS, NULL);
    struct fake_cuda_holder holders[TESTBED_WORKERS];
    ck_assert_uint_eq(fake_cuda_holders(holders, TESTBED_WORKERS), TESTBED_WORKERS);
    for (size_t i = 0; i < TESTBED_WORKERS; i++) {
        const json_t *worker = testbed_worker_status(i);
        pid_t pid = (pid_t)number_at(worker, "pid");
        ck_assert_int_eq(holders[holders[1].pid == pid].gpu,
                         strcmp(text_at(worker, "name"), "0") == 0 ? 3 : 2);
        inspect_cpus(pid, near);
    }
}

START_TEST(a_driver_that_fails_ends_the_program_with_its_reason)
{
    setenv("FAKE_CUDA_FAIL", "cuInit=CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", 1);
    expect_run(STRINGS(_i == 0 ? SCHEDULER : WORKER, BY_FILE, "--device", "auto"), 1,
               "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH");
    expect_nothing_left();
}

START_TEST(no_visible_gpu_means_host_workers_or_an_error_and_never_gpu_0)
{
    setenv("CUDA_VISIBLE_DEVICES", _i == 0 ? "" : "NoDevFiles", 1);
    expect_run(STRINGS(SCHEDULER), 1, "CUDA_VISIBLE_DEVICES");
    testbed_start(1, STRINGS("--device", "auto", "--n-workers", "1"));
    ck_assert_int_eq(testbed_worker(0).device, CC_DEVICE_HOST);
    ck_assert_uint_eq(fake_cuda_holders(NULL, 0), 0);
}

START_TEST(startup_timeout_ends_a_start_that_hangs)
{
    setenv("FAKE_CUDA_GATE", hangs[_i], 1);
    expect_run(STRINGS(SCHEDULER, BY_FILE, "--n-workers", "1", "--startup-timeout", "0.3"), 1,
               "0.3 s (startup_timeout)");
    expect_nothing_left();
}

START_TEST(a_worker_that_is_stopped_as_it_starts_is_named_with_its_phase_and_replaced)
{
    setenv("FAKE_CUDA_GATE", hangs[1], 1);
    testbed_start(0, STRINGS("--n-workers", "1", "--startup-timeout", "2"));
    pid_t stopped = gate_await_arrival(GATE, 1);
    ck_assert_int_eq(kill(stopped, SIGSTOP), 0);
    const char *line = process_wait_for_line(&testbed.scheduler, "worker 0 made no progress");
    gate_open(GATE);
    ck_assert_ptr_nonnull(memmem(line, strcspn(line, "\n"), "context", strlen("context")));
    ck_assert_int_ne(kill(stopped, 0), 0);
    assert_ok(cc_wait_for_workers(testbed.client, 1, CC_FOREVER));
    value_check(value_submit((struct recipe){"cuda_only", .size = SMALL_SIZE}));
}

START_TEST(ctrl_c_ends_a_program_whose_driver_hangs)
{
    setenv("FAKE_CUDA_GATE", hangs[_i % 2], 1);
    struct process program =
        process_start(STRINGS(_i < 2 ? SCHEDULER : WORKER, BY_FILE, "--pid-file", "program.pid",
                              "--startup-timeout", "1h"),
                      NULL);
    gate_await_arrival(GATE, 1);
    ck_assert_int_eq(kill(-program.pid, SIGINT), 0);
    expect_end(&program, 0, "");
    expect_nothing_left();
}

START_TEST(shutdown_ends_a_scheduler_whose_driver_hangs)
{
    setenv("FAKE_CUDA_GATE", hangs[0], 1);
    testbed_start(0, STRINGS("--startup-timeout", "1h"));
    gate_await_arrival(GATE, 1);
    assert_ok(cc_shutdown(testbed.client));
    testbed_expect_exit(0);
    expect_nothing_left();
}

START_TEST(a_command_line_for_dask_cuda_worker_joins_with_every_gpu)
{
    testbed_start(0, STRINGS("--n-workers", "0"));
    struct path address = testbed_contact("address");
    struct process joined = process_start(
        STRINGS(WORKER, address.text, "--name", "dgx", "--nthreads", "2", "--memory-limit", "auto",
                "--device-memory-limit", "0.8", "--rmm-pool-size", "64MB", "--local-directory", ".",
                "--no-dashboard", "--interface", "lo", "--enable-tcp-over-ucx",
                "--disable-infiniband", "--disable-nvlink", "--disable-jit-unspill", "--resources",
                "GPU=1", "--death-timeout", "60", "--multiprocessing-method", "spawn"),
        NULL);
    process_wait_for_line(&joined, "worker dgx-1 started in");
    assert_ok(cc_wait_for_workers(testbed.client, TESTBED_WORKERS, CC_FOREVER));
    value_check(value_submit((struct recipe){"cuda_only", .size = LARGE_SIZE}));
    testbed_stop();
    expect_end(&joined, 0, "no meaning here: --multiprocessing-method");
}

START_TEST(a_worker_that_uses_a_second_gpu_waits_for_the_streams_of_its_tasks)
{
    setenv("FAKE_CUDA_FAIL", "cuCtxRecordEvent=700,cuCtxWaitEvent=700", 1);
    pipeline_start(STRINGS(ONE_WORKER));
    assert_ok(value_wait(value_submit((struct recipe){"use_second_gpu"})));
    const struct value *last = value_submit((struct recipe){"pipelined_gate", .size = SMALL_SIZE});
    for (int i = 0; i < 4; i++) {
        last = value_submit((struct recipe){i % 2 == 0 ? "side_mix" : "pipelined_mix",
                                            .size = SMALL_SIZE, .inputs = {last}});
    }
    gate_await_arrival(GATE, 1);
    gate_open(GATE);
    value_check(last);
}

Suite *test_suite(void)
{
    if (!fake_cuda_is_built()) {
        test_skip("this build has no CUDA");
    }
    Suite *suite = suite_create("system on the driver's double");
    TCase *tests = testbed_case(suite, "jobs", testbed_use_double);
    add_job_cases(tests);
    add_cuda_job_cases(tests);
    add_checkpoint_cases(tests);
    add_nesting_cases(tests);
    tests = testbed_case(suite, "pipeline", testbed_use_double);
    add_pipeline_cases(tests);
    tcase_add_test(tests, a_worker_that_uses_a_second_gpu_waits_for_the_streams_of_its_tasks);
    tests = testbed_case(suite, "starting", testbed_use_double);
    tcase_add_loop_test(tests, contexts_are_made_at_the_start_unless_they_are_put_off, 0, 2);
    tcase_add_test(tests, each_worker_has_the_listed_gpu_and_is_bound_beside_it);
    tcase_add_loop_test(tests, a_driver_that_fails_ends_the_program_with_its_reason, 0, 2);
    tcase_add_loop_test(tests, no_visible_gpu_means_host_workers_or_an_error_and_never_gpu_0, 0, 2);
    tcase_add_loop_test(tests, startup_timeout_ends_a_start_that_hangs, 0, COUNT_OF(hangs));
    tcase_add_test(tests,
                   a_worker_that_is_stopped_as_it_starts_is_named_with_its_phase_and_replaced);
    tcase_add_loop_test(tests, ctrl_c_ends_a_program_whose_driver_hangs, 0, 3);
    tcase_add_test(tests, shutdown_ends_a_scheduler_whose_driver_hangs);
    tcase_add_test(tests, a_command_line_for_dask_cuda_worker_joins_with_every_gpu);
    return suite;
}
