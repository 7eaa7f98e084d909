/* An application as a worker, on the host and on the driver's double. */
#include "common/base/macros.h"
#include "common/device/device.h"
#include "tests/client/embed/functions.h"
#include "tests/client/embed/hosted_fixture.h"
#include "tests/fake_cuda/fake_cuda.h"
#include "tests/plugin/test_plugin.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static void use_double(void)
{
    fake_cuda_use("2");
    use_cuda();
}

START_TEST(an_application_knows_that_no_launcher_started_it)
{
    struct process asking = process_run(STRINGS(APPLICATION), NULL);
    ck_assert_str_eq(asking.out.text, "not a worker\n");
    struct process insisting = process_run(STRINGS(APPLICATION, "insist"), NULL);
    ck_assert_int_eq(insisting.exit_code, 1);
    assert_contains(insisting.err.text, "no launcher started this process");
    process_free(&asking);
    process_free(&insisting);
}

START_TEST(a_failing_set_up_fails_the_start)
{
    setenv("HOSTED_REFUSAL", "no plan fits", 1);
    cc_config *config = hosted_config(
        STRINGS("n_workers", "1", "worker_command", test_build_path(APPLICATION).text));
    cc_cluster *cluster;
    assert_fails(cc_cluster_start(config, &cluster), CC_ERROR_PLUGIN, "no plan fits");
    cc_config_destroy(config);

    cc_worker *worker;
    cluster = hosted_cluster(STRINGS("n_workers", "0"));
    assert_fails(hosted_start_worker(cc_cluster_address(cluster), STRINGS(NULL), &worker),
                 CC_ERROR_PLUGIN, "the set-up of 'echo' failed: no plan fits");
    ck_assert_ptr_null(worker);
    cc_cluster_stop(cluster);
}

START_TEST(a_start_that_cannot_work_says_why)
{
    cc_cluster *cluster = hosted_cluster(STRINGS("n_workers", "0"));
    const char *address = cc_cluster_address(cluster);
    cc_worker *worker;
    assert_fails(cc_worker_start(address, NULL, OWN_FUNCTIONS, NULL), CC_ERROR_ARGUMENT,
                 "'worker'");
    assert_fails(cc_worker_start(address, NULL, NULL, sizeof(cc_function), 1, &worker),
                 CC_ERROR_PLUGIN, "is NULL");
    assert_fails(cc_worker_start(address, NULL, own_functions, 1, sizeof(cc_function), &worker),
                 CC_ERROR_PLUGIN, "stride is 1");
    cc_function unblocking = own_functions[0];
    unblocking.flags = CC_FUNCTION_AT_HOME;
    assert_fails(cc_worker_start(address, NULL, &unblocking, sizeof unblocking, 1, &worker),
                 CC_ERROR_PLUGIN, "is not blocking");
    unblocking.flags = CC_FUNCTION_PIPELINED;
    assert_fails(cc_worker_start(address, NULL, &unblocking, sizeof unblocking, 1, &worker),
                 CC_ERROR_PLUGIN, "CC_FUNCTION_PIPELINED, but is not blocking");
    assert_fails(
        hosted_start_worker(
            NULL, STRINGS("scheduler_file", "absent.json", "connect_timeout", "0.1"), &worker),
        CC_ERROR_CONNECTION, "absent.json");
    cc_cluster_stop(cluster);
}

START_TEST(waiting_tells_a_shutdown_from_a_lost_scheduler)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGKILL};
    bool is_lost = signals[_i] != SIGINT;
    struct process scheduler = hosted_scheduler();
    cc_worker *worker;
    assert_ok(hosted_start_worker(NULL, STRINGS("scheduler_file", "scheduler.json"), &worker));
    process_signal(&scheduler, signals[_i]);
    ck_assert_int_eq(cc_worker_wait(worker, CC_FOREVER), is_lost ? CC_ERROR_CONNECTION : CC_OK);
    ck_assert_int_eq(access(TORN_DOWN, F_OK), 0);
    cc_worker_stop(worker);
    process_free(&scheduler);
}

static cc_worker *start_with_plugin(cc_cluster *cluster)
{
    cc_worker *worker;
    assert_ok(hosted_start_worker(cc_cluster_address(cluster),
                                  STRINGS("preload", test_build_path(TEST_PLUGIN).text), &worker));
    return worker;
}

START_TEST(a_worker_that_is_stopped_hands_its_objects_over)
{
    cc_cluster *cluster = hosted_cluster(STRINGS("n_workers", "1"));
    cc_client *client = cc_cluster_client(cluster);
    cc_worker *worker = start_with_plugin(cluster);
    static uint64_t elements[32 * KIB];
    cc_future only_there;
    cc_task task = {CC_TASK_INIT, .function = "mix", .output_size = sizeof elements};
    assert_ok(cc_submit(client, &task, &only_there));
    assert_ok(cc_wait(client, only_there, CC_FOREVER));
    cc_worker_stop(worker);
    hosted_get(client, only_there, elements, sizeof elements);
    ck_assert_uint_eq(elements[7], mix_element(0, 0, 7, NULL, 0));
    cc_cluster_stop(cluster);
}

START_TEST(waiting_tells_of_a_deadline_while_the_function_still_runs_and_of_a_restart)
{
    cc_cluster *cluster = hosted_cluster(STRINGS("n_workers", "0"));
    cc_client *client = cc_cluster_client(cluster);
    cc_worker *worker = start_with_plugin(cluster);
    struct gate_args args = {.path = "gate"};
    cc_task task = {CC_TASK_INIT, .function = "gate", .args = &args, .args_size = sizeof args,
                    .deadline = 0.05};
    cc_future late;
    assert_ok(cc_submit(client, &task, &late));
    assert_fails(cc_wait(client, late, CC_FOREVER), CC_ERROR_TIMEOUT, "deadline");
    assert_fails(cc_worker_wait(worker, CC_FOREVER), CC_ERROR_TIMEOUT, "deadline");
    gate_open(args.path);
    cc_worker_stop(worker);

    worker = start_with_plugin(cluster);
    assert_ok(cc_restart(client, CC_FOREVER));
    assert_fails(cc_worker_wait(worker, CC_FOREVER), CC_ERROR_CANCELLED, "restarted");
    cc_worker_stop(worker);
    cc_cluster_stop(cluster);
}

START_TEST(blocking_functions_get_their_threads)
{
    cc_cluster *cluster = hosted_cluster(STRINGS("n_workers", "0"));
    cc_worker *worker;
    assert_ok(hosted_start_worker(
        cc_cluster_address(cluster),
        STRINGS("threads_per_worker", "2", "preload", test_build_path(TEST_PLUGIN).text), &worker));
    struct gate_args args = {.path = "gate"};
    cc_task task = {CC_TASK_INIT, .function = "blocking_gate", .args = &args,
                    .args_size = sizeof args};
    cc_future outputs[2];
    assert_ok(cc_submit(cc_cluster_client(cluster), &task, &outputs[0]));
    assert_ok(cc_submit(cc_cluster_client(cluster), &task, &outputs[1]));
    ck_assert_int_eq(gate_await_arrival(args.path, 2), getpid());
    gate_open(args.path);
    cc_worker_stop(worker);
    cc_cluster_stop(cluster);
}

START_TEST(a_worker_takes_the_chosen_gpu_and_gives_it_back)
{
    cc_cluster *cluster = hosted_cluster(STRINGS("n_workers", "0"));
    const char *address = cc_cluster_address(cluster);
    cc_worker *worker;
    assert_fails(hosted_start_worker(address, STRINGS("cuda_device_index", "2"), &worker),
                 CC_ERROR_CONFIG, "sees 2 GPUs");
    assert_ok(hosted_start_worker(address, STRINGS("cuda_device_index", "1"), &worker));
    struct fake_cuda_holder holder;
    ck_assert_uint_eq(fake_cuda_holders(&holder, 1), 1);
    ck_assert_int_eq(holder.gpu, 1);
    cc_worker_stop(worker);
    ck_assert_uint_eq(fake_cuda_holders(&holder, 1), 0);
    cc_cluster_stop(cluster);
}

START_TEST(a_context_that_the_application_shares_is_left_as_it_was)
{
    cc_cluster *cluster = hosted_cluster(STRINGS("n_workers", "0"));
    struct device *device;
    assert_ok(device_open_cuda(0, &device));
    assert_ok(device_enter(device));
    cc_worker *worker;
    assert_ok(hosted_start_worker(cc_cluster_address(cluster), STRINGS(NULL), &worker));
    assert_ok(cc_wait_for_workers(cc_cluster_client(cluster), 1, CC_FOREVER));
    check_echo(cc_cluster_client(cluster));
    cc_worker_stop(worker);

    struct fake_cuda_holder holder;
    ck_assert_uint_eq(fake_cuda_holders(&holder, 1), 1);
    ck_assert_uint_eq(holder.device_bytes + holder.pinned_bytes, 0);
    ck_assert_uint_eq(holder.n_streams + holder.n_events, 0);
    struct device_stream *stream;
    assert_ok(device_stream_create(device, &stream));
    device_leave(device);
    device_close(device);
    cc_cluster_stop(cluster);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("hosted");
    TCase *host = test_case(suite, "host");
    tcase_add_checked_fixture(host, use_host, NULL);
    add_worker_cases(host);
    tcase_add_test(host, an_application_knows_that_no_launcher_started_it);
    tcase_add_test(host, a_failing_set_up_fails_the_start);
    tcase_add_test(host, a_start_that_cannot_work_says_why);
    tcase_add_loop_test(host, waiting_tells_a_shutdown_from_a_lost_scheduler, 0, 3);
    tcase_add_test(host, a_worker_that_is_stopped_hands_its_objects_over);
    tcase_add_test(host,
                   waiting_tells_of_a_deadline_while_the_function_still_runs_and_of_a_restart);
    tcase_add_test(host, blocking_functions_get_their_threads);
    if (fake_cuda_is_built()) {
        TCase *cuda = test_case(suite, "double");
        tcase_add_checked_fixture(cuda, use_double, NULL);
        add_worker_cases(cuda);
        tcase_add_test(cuda, a_worker_takes_the_chosen_gpu_and_gives_it_back);
        tcase_add_test(cuda, a_context_that_the_application_shares_is_left_as_it_was);
    }
    return suite;
}
