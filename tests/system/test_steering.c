/* Tests of retiring, restarting and scaling, by the API, the commands and signals. The output of a
 * task that names its worker cannot be recomputed, so one that outlives that worker was handed
 * over. */
#include "tests/fake_cuda/fake_cuda.h"
#include "tests/system/inspection.h"
#include "tests/system/values.h"

#define PATIENT BY_FILE, "--connect-timeout", "60"

/* Starts a cluster, and returns a launcher that has joined it with the second worker. */
static struct process start_with_one_joined(const char *retire_timeout)
{
    setenv("CUDACLUSTER_N_WORKERS", "1", 1);
    testbed_start(1, NULL);
    struct process joined =
        process_start(STRINGS(WORKER, BY_FILE, "--retire-timeout", retire_timeout), NULL);
    assert_ok(cc_wait_for_workers(testbed.client, 2, CC_FOREVER));
    return joined;
}

static const struct value *make_on(size_t worker)
{
    const struct value *value =
        value_submit((struct recipe){.size = LARGE_SIZE, .worker = testbed_worker(worker).id});
    assert_ok(value_wait(value));
    return value;
}

static const struct value *occupy(size_t worker)
{
    const struct value *running = value_submit(
        (struct recipe){"gate", .size = LARGE_SIZE, .worker = testbed_worker(worker).id});
    gate_await_arrival(GATE, 1);
    return running;
}

static void await_retiring(size_t worker)
{
    AWAIT(strcmp(text_at(testbed_worker_status(worker), "state"), "retiring") == 0);
}

enum { BY_CALL, BY_SIGTERM, BY_SCALING, N_WAYS };

START_TEST(a_worker_that_retires_finishes_its_task_hands_all_over_and_is_not_replaced)
{
    testbed_start(TESTBED_WORKERS, STRINGS("--retire-timeout", "1h"));
    size_t place = strcmp(testbed_worker(1).name, "1") == 0;
    pid_t pid = testbed_worker_pid(place);
    const struct value *held = make_on(place);
    const struct value *running = occupy(place);
    if (_i == BY_CALL) {
        assert_fails(cc_retire(testbed.client, testbed_worker(place).id, 0.05), CC_ERROR_TIMEOUT,
                     "not left");
    } else if (_i == BY_SIGTERM) {
        ck_assert_int_eq(kill(pid, SIGTERM), 0);
    } else {
        assert_fails(cc_scale(testbed.client, 1, 0.05), CC_ERROR_TIMEOUT, "1 are wanted");
    }
    await_retiring(place);
    gate_open(GATE);
    AWAIT(kill(pid, 0) != 0);
    value_check(held);
    value_check(running);
    ck_assert_uint_eq(testbed_worker_count(), 1);
    ck_assert_int_eq(number_at(testbed_status(), "workers_lost"), 0);
    process_signal(&testbed.scheduler, SIGINT);
    process_wait(&testbed.scheduler);
    const char *started = strstr(testbed.scheduler.err.text, "worker 1 started");
    ck_assert_ptr_null(strstr(started + 1, "worker 1 started"));
    testbed_expect_exit(0);
}

START_TEST(the_last_holder_stays_and_a_scheduler_outlives_its_workers)
{
    testbed_start(TESTBED_WORKERS, NULL);
    const struct value *held = make_on(0);
    cc_worker_info first = testbed_worker(0);
    cc_worker_id last = testbed_worker(1).id;
    expect_run(STRINGS(CLI, "retire", first.name, "absent", PATIENT), 2, "'absent'");
    expect_run(STRINGS(CLI, "retire", first.name, first.name, PATIENT), 0, "");
    assert_fails(cc_retire(testbed.client, first.id, CC_FOREVER), CC_ERROR_ARGUMENT,
                 "not in the cluster");
    assert_fails(cc_retire(testbed.client, last, CC_FOREVER), CC_ERROR_LOST, "stays");
    value_check(held);
    assert_ok(cc_release(testbed.client, held->future));
    AWAIT(number_at(testbed_status(), "objects") == 0);

    char id[32] = "";
    text_append(id, sizeof id, "id:%llu", (unsigned long long)last);
    expect_run(STRINGS(CLI, "retire", testbed_contact("address").text, id, PATIENT), 0, "");
    AWAIT(testbed_worker_count() == 0);
    expect_run(STRINGS(CLI, "scale", "2", PATIENT), 0, "");
    assert_ok(cc_wait_for_workers(testbed.client, 2, CC_FOREVER));
    values_exchange();
}

START_TEST(sigterm_retires_the_workers_that_joined_even_if_they_get_it_too)
{
    struct process joined = start_with_one_joined("1h");
    const struct value *held = make_on(1);
    const struct value *running = occupy(1);
    process_signal(&joined, SIGTERM);
    await_retiring(1);
    ck_assert_int_eq(kill(testbed_worker_pid(1), SIGTERM), 0);
    await_retiring(1);
    gate_open(GATE);
    expect_end(&joined, 0, "");
    value_check(held);
    value_check(running);
}

enum { TIME_RUNS_OUT, SECOND_TO_LAUNCHER, SIGINT_TO_WORKER, N_HASTES };

START_TEST(a_task_does_not_hold_up_a_worker_past_retire_timeout_or_a_further_signal)
{
    struct process joined = start_with_one_joined(_i == TIME_RUNS_OUT ? "0.2" : "1h");
    const struct value *running = occupy(1);
    pid_t worker = testbed_worker_pid(1);
    process_signal(&joined, SIGTERM);
    if (_i != TIME_RUNS_OUT) {
        await_retiring(1);
        ck_assert_int_eq(_i == SIGINT_TO_WORKER ? kill(worker, SIGINT) : kill(joined.pid, SIGTERM),
                         0);
    }
    expect_end(&joined, 0, _i == TIME_RUNS_OUT ? "retire_timeout" : "");
    assert_fails(value_wait(running), CC_ERROR_LOST, "left");
}

START_TEST(a_restart_cancels_all_and_brings_back_fresh_workers_however_often)
{
    struct process joined = start_with_one_joined("1h");
    const struct value *held = make_on(0);
    const struct value *running = occupy(1);
    assert_ok(cc_publish(testbed.client, "held", &held->future, 1, 0));
    expect_run(STRINGS(CLI, "restart", PATIENT), 0, "");
    assert_fails(cc_unpublish(testbed.client, "held"), CC_ERROR_NAME, "nothing is published");
    assert_fails(value_wait(running), CC_ERROR_CANCELLED, "restarted");
    assert_fails(value_wait(value_submit((struct recipe){.inputs = {held}})), CC_ERROR_CANCELLED,
                 "restarted");
    assert_ok(cc_wait_for_workers(testbed.client, 2, CC_FOREVER));
    for (size_t round = 0; round < 6; round++) {
        cc_worker_id newest = testbed_worker(1).id;
        assert_ok(cc_restart(testbed.client, CC_FOREVER));
        ck_assert_uint_eq(testbed_worker_count(), 2);
        ck_assert_uint_gt(testbed_worker(0).id, newest);
    }
    const struct value *remade = value_submit((struct recipe){.size = MIB});
    assert_ok(value_wait(remade));
    cc_worker_id holder;
    assert_ok(cc_who_has(testbed.client, remade->future, &holder, 1, &(size_t){0}));
    cc_worker_id other = testbed_worker(testbed_worker(0).id == holder).id;
    assert_ok(cc_restart_workers(testbed.client, &holder, 1, CC_FOREVER));
    ck_assert(testbed_worker(0).id == other && testbed_worker(1).id > holder);
    value_check(remade);
    assert_fails(cc_restart_workers(testbed.client, &holder, 1, 0), CC_ERROR_ARGUMENT, "not in");
    assert_fails(cc_restart_workers(testbed.client, &(cc_worker_id){0}, 1, 0), CC_ERROR_ARGUMENT,
                 "not in");
    values_exchange();
    testbed_stop();
    process_wait(&joined);
    ck_assert_msg(strstr(joined.err.text, "replacing") == NULL, "%s", joined.err.text);
    expect_end(&joined, 0, "");
}

static void scale_to(size_t count)
{
    assert_ok(cc_scale(testbed.client, count, CC_FOREVER));
    ck_assert_uint_eq(testbed_worker_count(), count);
}

START_TEST(a_scheduler_scales_from_nothing_up_and_down_and_up_again)
{
    testbed_start(0, STRINGS("--n-workers", "0"));
    scale_to(1);
    scale_to(2);
    const struct value *held[] = {make_on(0), make_on(1)};
    bool has_gpus = testbed_worker(0).device == CC_DEVICE_CUDA;
    assert_fails(cc_scale(testbed.client, has_gpus ? 3 : SIZE_MAX, CC_FOREVER), CC_ERROR_CONFIG,
                 has_gpus ? "only 2 GPUs are visible" : "at most 4096");
    scale_to(1);
    value_check(held[0]);
    value_check(held[1]);
    scale_to(0);
    scale_to(2);
    values_exchange();
    testbed_stop();
    expect_nothing_left();
}

START_TEST(scaling_up_while_a_worker_retires_replaces_it)
{
    testbed_start(1, STRINGS("--n-workers", "1", "--retire-timeout", "1h"));
    cc_worker_id first = testbed_worker(0).id;
    occupy(0);
    ck_assert_int_eq(cc_scale(testbed.client, 0, 0), CC_ERROR_TIMEOUT);
    await_retiring(0);
    ck_assert_int_eq(cc_scale(testbed.client, 1, 0), CC_ERROR_TIMEOUT);
    gate_open(GATE);
    scale_to(1);
    ck_assert_uint_ne(testbed_worker(0).id, first);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("steering");
    TCase *tests = testbed_case(suite, "host", testbed_use_host);
    tcase_add_loop_test(tests,
                        a_worker_that_retires_finishes_its_task_hands_all_over_and_is_not_replaced,
                        0, N_WAYS);
    tcase_add_test(tests, the_last_holder_stays_and_a_scheduler_outlives_its_workers);
    tcase_add_test(tests, sigterm_retires_the_workers_that_joined_even_if_they_get_it_too);
    tcase_add_loop_test(tests,
                        a_task_does_not_hold_up_a_worker_past_retire_timeout_or_a_further_signal, 0,
                        N_HASTES);
    tcase_add_test(tests, a_restart_cancels_all_and_brings_back_fresh_workers_however_often);
    tcase_add_test(tests, a_scheduler_scales_from_nothing_up_and_down_and_up_again);
    tcase_add_test(tests, scaling_up_while_a_worker_retires_replaces_it);
    if (fake_cuda_is_built()) {
        tests = testbed_case(suite, "double", testbed_use_double);
        tcase_add_test(tests, a_scheduler_scales_from_nothing_up_and_down_and_up_again);
    }
    return suite;
}
