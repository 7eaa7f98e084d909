/* Tests of processes that are stopped for longer than the timeouts, as by Ctrl-Z or a debugger, and
 * then go on. The test's own process is the client. */
#include "tests/fake_cuda/test_gate.h"
#include "tests/system/inspection.h"
#include "tests/system/values.h"

#include <fcntl.h>
#include <sys/mman.h>

#define TIMEOUT_SECONDS "2"
#define STOP_SECONDS "3"

enum { PIDS_SIZE = 128 };

static void add_pid(char pids[PIDS_SIZE], pid_t pid)
{
    text_append(pids, PIDS_SIZE, "%d ", (int)pid);
}

/* The processes are continued in the order of the list. */
static void suspend(const char *pids)
{
    const char *script = "kill -STOP $0 && sleep " STOP_SECONDS " && kill -CONT $0";
    expect_run(STRINGS("sh", "-c", script, pids), 0, "");
}

/* Keeps objects, a task and a put under way across the stop. */
static void expect_no_loss(const char *pids, double deadline)
{
    const cc_worker_id workers[] = {testbed_worker(0).id, testbed_worker(1).id};
    const struct value *put = value_put(LARGE_SIZE);
    const struct value *made = value_submit((struct recipe){.size = LARGE_SIZE, .inputs = {put}});
    value_check(made);
    const struct value *running =
        value_submit((struct recipe){"gate", .size = LARGE_SIZE, .deadline = deadline});
    gate_await_arrival(GATE, 1);
    static char bytes[LARGE_SIZE];
    cc_buffer buffer = cc_host_buffer(bytes, sizeof bytes);
    cc_put_options options = {CC_PUT_OPTIONS_INIT, .workers = workers, .n_workers = 2};
    cc_future sending;
    assert_ok(cc_put_async(testbed.client, &buffer, &options, &sending));

    suspend(pids);
    gate_open(GATE);
    assert_ok(cc_wait(testbed.client, sending, CC_FOREVER));
    value_check(running);
    value_check(put);
    value_check(made);
    values_exchange();
    ck_assert_uint_eq(testbed_worker(0).id, workers[0]);
    ck_assert_uint_eq(testbed_worker(1).id, workers[1]);
}

START_TEST(a_stopped_client_loses_nothing)
{
    testbed_start(TESTBED_WORKERS, STRINGS("--heartbeat-timeout", TIMEOUT_SECONDS));
    char pids[PIDS_SIZE] = "";
    add_pid(pids, getpid());
    expect_no_loss(pids, 0);
}

static struct {
    void *page;
    size_t page_size;
    int release[2];
} trap;

/* Holds the thread that has touched the page, as a debugger would, until the pipe is closed. */
static void hold_thread(int number)
{
    signal(number, SIG_DFL);
    if (read(trap.release[0], &(char){0}, 1) == 0) {
        /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): it is a bare system call. */
        mprotect(trap.page, trap.page_size, PROT_READ);
    }
}

/* The put passes through the worker's queue, so the client's thread stops with a slot claimed. */
START_TEST(a_client_that_stops_within_a_write_to_a_queue_loses_nothing)
{
    setenv("UCX_TLS", "sysv", 1);
    testbed_start(TESTBED_WORKERS, STRINGS("--heartbeat-timeout", TIMEOUT_SECONDS));
    const cc_worker_id worker = testbed_worker(0).id;
    const struct value *made = value_submit((struct recipe){.size = LARGE_SIZE, .worker = worker});
    value_check(made);
    const struct value *running =
        value_submit((struct recipe){"gate", .size = LARGE_SIZE, .worker = worker});
    gate_await_arrival(GATE, 1);

    char *bytes =
        mmap(NULL, LARGE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(bytes, MAP_FAILED);
    memcpy(bytes, made->elements, LARGE_SIZE);
    trap.page = bytes + MIB;
    trap.page_size = (size_t)sysconf(_SC_PAGESIZE);
    ck_assert_int_eq(pipe2(trap.release, O_CLOEXEC), 0);
    signal(SIGSEGV, hold_thread);
    ck_assert_int_eq(mprotect(trap.page, trap.page_size, PROT_NONE), 0);
    cc_buffer buffer = cc_host_buffer(bytes, LARGE_SIZE);
    cc_put_options options = {CC_PUT_OPTIONS_INIT, .workers = &worker, .n_workers = 1,
                              .flags = CC_PUT_NO_COPY};
    struct value put = *made;
    assert_ok(cc_put_async(testbed.client, &buffer, &options, &put.future));
    process_wait_for_line(&testbed.scheduler, "queue has been blocked");
    close(trap.release[1]);

    gate_open(GATE);
    value_check(&put);
    value_check(running);
    value_check(made);
    values_exchange();
    ck_assert_uint_eq(testbed_worker(0).id, worker);
    ck_assert_int_eq(testbed_task_count("resent") + testbed_task_count("recomputed"), 0);
}

START_TEST(a_stopped_scheduler_is_waited_for)
{
    testbed_start(TESTBED_WORKERS, STRINGS("--heartbeat-timeout", TIMEOUT_SECONDS));
    char pids[PIDS_SIZE] = "";
    add_pid(pids, testbed.scheduler.pid);
    expect_no_loss(pids, 0);
}

START_TEST(a_stopped_application_keeps_its_cluster)
{
    setenv("CUDACLUSTER_HEARTBEAT_TIMEOUT", TIMEOUT_SECONDS, 1);
    cc_cluster *cluster;
    assert_ok(cc_cluster_start(NULL, &cluster));
    testbed.client = cc_cluster_client(cluster);
    char pids[PIDS_SIZE] = "";
    add_pid(pids, getpid());
    expect_no_loss(pids, 0);
    cc_cluster_stop(cluster);
}

START_TEST(a_stop_of_all_processes_counts_against_no_worker_and_no_deadline)
{
    testbed_start(TESTBED_WORKERS, STRINGS("--heartbeat-timeout", TIMEOUT_SECONDS));
    char pids[PIDS_SIZE] = "";
    add_pid(pids, testbed.scheduler.pid);
    add_pid(pids, getpid());
    for (size_t i = 0; i < TESTBED_WORKERS; i++) {
        add_pid(pids, testbed_worker_pid(i));
    }
    expect_no_loss(pids, strtod(STOP_SECONDS, NULL));
}

/* The worker's program starts only once the scheduler, and its launcher with it, has stopped. */
START_TEST(a_cluster_that_is_stopped_while_it_starts_comes_up_afterwards)
{
    setenv("PROGRAM", test_build_path(WORKER).text, 1);
    test_write_file("wrapper", "kill -STOP $PPID\n"
                               "(sleep " STOP_SECONDS "; kill -CONT $PPID) &\n"
                               "exec \"$PROGRAM\"\n");
    testbed_start(1,
                  STRINGS("--n-workers", "1", "--worker-command", "sh wrapper", "--connect-timeout",
                          TIMEOUT_SECONDS, "--startup-timeout", STOP_SECONDS));
    value_check(value_submit((struct recipe){.size = SMALL_SIZE}));
    ck_assert_ptr_null(strstr(testbed.scheduler.err.text, "replacing it"));
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("suspending");
    TCase *tests = testbed_case(suite, "suspending", testbed_use_host);
    tcase_add_test(tests, a_stopped_client_loses_nothing);
    tcase_add_test(tests, a_client_that_stops_within_a_write_to_a_queue_loses_nothing);
    tcase_add_test(tests, a_stopped_scheduler_is_waited_for);
    tcase_add_test(tests, a_stopped_application_keeps_its_cluster);
    tcase_add_test(tests, a_stop_of_all_processes_counts_against_no_worker_and_no_deadline);
    tcase_add_test(tests, a_cluster_that_is_stopped_while_it_starts_comes_up_afterwards);
    return suite;
}
