/* Tests of config/deploy/cudacluster.sbatch, and of dask-jobqueue, under a real Slurm. */
#include "tests/slurm/slurm.h"

#include "tests/fake_cuda/fake_cuda.h"
#include "tests/hosts/job.h"

#define PYTHON ".deps/python/bin/python"

static void connect_to_job(size_t n_workers)
{
    char line[64] = "";
    text_append(line, sizeof line, "cudacluster: %zu workers are running", n_workers);
    slurm_await_output(line);
    ck_assert_int_eq(symlink(JOB_SCHEDULER_FILE, SCHEDULER_FILE), 0);
    testbed.client = testbed_connect(NULL);
    ck_assert_uint_eq(json_array_size(json_object_get(testbed_status(), "workers")), n_workers);
    ck_assert_uint_ne(host_worker(EAST), 0);
    ck_assert_uint_ne(host_worker(WEST), 0);
}

/* The machines have GPUs and more CPUs, but the job has not asked for them. */
START_TEST(a_job_keeps_to_its_cpus_and_memory_and_scancel_leaves_nothing)
{
    static struct job job;
    if (fake_cuda_is_built()) {
        fake_cuda_use("2");
    }
    slurm_submit(STRINGS("--cpus-per-task=1", "--mem-per-cpu=1000M"), NULL);
    connect_to_job(2);
    for (size_t i = 0; i < 2; i++) {
        const json_t *worker = testbed_worker_status(i);
        ck_assert_str_eq(text_at(worker, "device"), "host");
        ck_assert_int_eq(number_at(json_object_get(worker, "memory"), "limit_bytes"), 800 * MIB);
    }
    job_run_round(&job);
    job_begin_round(&job);
    expect_run(STRINGS("scancel", "1"), 0, "");
    slurm_expect_end("JobState=CANCELLED");
    cc_disconnect(testbed.client);
}
END_TEST

START_TEST(a_job_has_workers_on_its_own_gpus_and_ends_with_a_shutdown)
{
    fake_cuda_use("2");
    slurm_submit(STRINGS("--gres=gpu:1", "--mem=2G"), STRINGS("--workers-per-gpu", "2"));
    connect_to_job(4);
    for (size_t i = 0; i < 4; i++) {
        ck_assert_str_eq(text_at(testbed_worker_status(i), "cuda_visible_devices"),
                         fake_cuda_uuid(0).text);
    }
    assert_ok(cc_shutdown(testbed.client));
    slurm_expect_end("JobState=COMPLETED");
    cc_disconnect(testbed.client);
}
END_TEST

START_TEST(a_command_finds_the_cluster_and_gives_the_job_its_exit_code)
{
    const char *command = "\"$0\" --scheduler-file \"$CUDACLUSTER_SCHEDULER_FILE\" blobs.npy 3 && "
                          "cudacluster status --json && exit 7";
    expect_run(STRINGS("examples/make-blobs", "blobs.npy", "2000", "4", "3"), 0, "");
    slurm_submit(STRINGS("--mem=2G"), STRINGS("--memory-limit", "123 MB", "--", "sh", "-c", command,
                                              test_build_path("examples/kmeans").text));
    slurm_expect_end("ExitCode=7:0");
    assert_contains(slurm_output(), "inertia");
    assert_contains(slurm_output(), "\"host\": \"west\"");
    assert_contains(slurm_output(), "\"limit_bytes\": 123000000");
}
END_TEST

START_TEST(workers_that_cannot_start_fail_the_job_with_their_reason)
{
    slurm_submit(STRINGS("--mem=2G"), STRINGS("--preload", "absent.so", "--", "touch", "ran"));
    slurm_expect_end("JobState=FAILED");
    assert_contains(slurm_output(), "absent.so");
    ck_assert_int_ne(access("ran", F_OK), 0);
}
END_TEST

START_TEST(dask_jobqueue_starts_python_workers_and_retires_them)
{
    setenv("CUDACLUSTER_PREFIX", test_build_path("").text, 1);
    setenv("PYTHONPATH", test_source_path("python").text, 1);
    struct path script = test_source_path("tests/slurm/with_jobqueue.py");
    struct process program =
        process_start(STRINGS(test_source_path(PYTHON).text, script.text), NULL);
    process_expect_exit(&program, 0);
    ck_assert_str_eq(program.out.text, "machines: east west\nthreads: 4 4\njoined: 200001\n"
                                       "kept: 1 100000 100001\n");
    process_free(&program);
    /* The jobs have used the user's own key, which the scheduler has made. */
    expect_run(STRINGS("/bin/rm", "-r", ".config"), 0, "");
    slurm_expect_end("JobName=dask-worker");
}
END_TEST

Suite *test_suite(void)
{
    slurm_require();
    Suite *suite = suite_create("slurm");
    TCase *tests = testbed_case(suite, "slurm", slurm_use);
    tcase_add_test(tests, a_job_keeps_to_its_cpus_and_memory_and_scancel_leaves_nothing);
    if (fake_cuda_is_built()) {
        tcase_add_test(tests, a_job_has_workers_on_its_own_gpus_and_ends_with_a_shutdown);
    }
    tcase_add_test(tests, a_command_finds_the_cluster_and_gives_the_job_its_exit_code);
    tcase_add_test(tests, workers_that_cannot_start_fail_the_job_with_their_reason);
    /* A sanitized library loads into no ordinary program. */
    if (TEST_THINNING == 1 && access(test_source_path(PYTHON).text, X_OK) == 0) {
        tcase_add_test(tests, dask_jobqueue_starts_python_workers_and_retires_them);
    }
    return suite;
}
