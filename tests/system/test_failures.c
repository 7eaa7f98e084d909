/* A cluster goes on when one of its parts is killed or stopped. */
#include "inspection.h"
#include "test_gate.h"
#include "values.h"

#include <sys/resource.h>
#include <sys/wait.h>

/* Short for the tests' sake, and long enough for a loaded machine. */
#define SHORT_HEARTBEAT "--heartbeat-timeout", "2"

START_TEST(a_killed_workers_tasks_and_objects_fail_and_it_is_replaced)
{
    testbed_start(TESTBED_WORKERS, NULL);
    cc_worker_info victim = testbed_worker(0);
    cc_worker_id other = testbed_worker(1).id;
    const struct value *held = value_submit((struct recipe){.size = MIB, .worker = victim.id});
    const struct value *kept = value_submit((struct recipe){.size = MIB, .worker = other});
    const struct value *running =
        value_submit((struct recipe){"gate", .inputs = {held}, .size = 8, .worker = victim.id});
    const struct value *next = value_submit((struct recipe){.inputs = {running}, .worker = other});
    ck_assert_int_eq(kill(gate_await_arrival(GATE, 1), SIGKILL), 0);

    char cause[sizeof victim.name + 32] = "";
    text_append(cause, sizeof cause, "worker %s has died", victim.name);
    assert_fails(value_wait(running), CC_ERROR_LOST, cause);
    /* Its worker may find the holder gone before the scheduler does. */
    char source[sizeof cause] = "";
    text_append(source, sizeof source, "cannot get an object from %s", victim.name);
    ck_assert_int_eq(value_wait(next), CC_ERROR_LOST);
    ck_assert_msg(strstr(cc_last_error(), cause) || strstr(cc_last_error(), source), "%s",
                  cc_last_error());
    assert_fails(value_wait(value_submit((struct recipe){.inputs = {held}})), CC_ERROR_LOST, cause);
    process_wait_for_line(&testbed.scheduler, "was killed by signal 9");
    testbed_await_replacement(victim.id);
    ck_assert_pstr_eq(testbed_worker(1).name, victim.name);
    value_check(kept);
    values_exchange();
}

START_TEST(a_task_that_aborts_takes_only_its_worker)
{
    ck_assert_int_eq(setrlimit(RLIMIT_CORE, &(struct rlimit){0}), 0);
    testbed_start(TESTBED_WORKERS, NULL);
    cc_worker_id victim = testbed_worker(0).id;
    assert_fails(value_wait(value_submit((struct recipe){"crash", .worker = victim})),
                 CC_ERROR_LOST, "has died");
    testbed_await_replacement(victim);
    values_exchange();
}

START_TEST(a_stopped_worker_is_dropped_and_joins_afresh_when_it_is_continued)
{
    testbed_start(TESTBED_WORKERS, STRINGS(SHORT_HEARTBEAT));
    cc_worker_id victim = testbed_worker(0).id;
    const struct value *running = value_submit((struct recipe){"gate", .worker = victim});
    pid_t pid = gate_await_arrival(GATE, 1);
    ck_assert_int_eq(kill(pid, SIGSTOP), 0);
    assert_fails(value_wait(running), CC_ERROR_LOST, "2 s");
    value_check(value_submit((struct recipe){.size = LARGE_SIZE}));

    gate_open(GATE);
    ck_assert_int_eq(kill(pid, SIGCONT), 0);
    testbed_await_replacement(victim);
    ck_assert_int_eq(value_wait(running), CC_ERROR_LOST);
    values_exchange();
}

START_TEST(a_task_may_outlast_the_heartbeat_timeout)
{
    testbed_start(TESTBED_WORKERS, STRINGS(SHORT_HEARTBEAT));
    const struct value *running = value_submit((struct recipe){"gate", .size = SMALL_SIZE});
    gate_await_arrival(GATE, 1);
    ck_assert_int_eq(cc_wait(testbed.client, running->future, 2.5), CC_ERROR_TIMEOUT);
    gate_open(GATE);
    value_check(running);
}

START_TEST(a_stopped_scheduler_fails_its_clients_and_gets_its_workers_back)
{
    testbed_start(TESTBED_WORKERS, STRINGS(SHORT_HEARTBEAT));
    const struct value *running = value_submit((struct recipe){"gate"});
    gate_await_arrival(GATE, 1);
    process_signal(&testbed.scheduler, SIGSTOP);
    assert_fails(value_wait(running), CC_ERROR_CONNECTION, "has been silent for 2 s");
    pid_t worker = gate_await_arrival(GATE, 1);
    ck_assert_int_eq(kill(worker, SIGKILL), 0);
    process_signal(&testbed.scheduler, SIGCONT);
    process_wait_for_line(&testbed.scheduler, "replacing it");
    expect_run(STRINGS(CLI, "wait", "--workers", "2", BY_FILE), 0, "");
}

/* To such a worker, the end of its wrapper looks like the end of its launcher. */
START_TEST(a_worker_that_outlives_its_wrapper_leaves_the_schedulers_socket)
{
    setenv("PROGRAM", test_build_path(WORKER).text, 1);
    test_write_file("wrapper", "setsid \"$PROGRAM\" &\nwait\n");
    testbed_start(1, STRINGS("--n-workers", "1", "--worker-command", "sh wrapper"));
    pid_t worker = testbed_worker_pid(0);
    ck_assert_int_eq(kill(inspect_parent(worker), SIGKILL), 0);
    AWAIT(waitpid(worker, NULL, 0) == worker);
    ck_assert_uint_eq(count_files("cudacluster-*/*"), 1);
}

static _Noreturn void hold_objects(void)
{
    testbed.client = testbed_connect(NULL);
    const struct value *inputs[] = {value_put(SMALL_SIZE), value_put(LARGE_SIZE)};
    value_check(value_submit((struct recipe){.size = MIB, .inputs = {inputs[0], inputs[1]}}));
    gate_pass("never");
    _Exit(EXIT_FAILURE);
}

START_TEST(the_objects_of_a_client_that_is_killed_or_stopped_go)
{
    testbed_spawn(_i == 0 ? STRINGS("--heartbeat-timeout", "1h") : STRINGS(SHORT_HEARTBEAT));
    expect_run(STRINGS(CLI, "wait", "--workers", "2", BY_FILE), 0, "");
    if (fork() == 0) {
        hold_objects();
    }
    pid_t client = gate_await_arrival("never", 1);
    ck_assert_int_eq(number_at(testbed_status(), "objects"), 3);
    ck_assert_int_eq(kill(client, _i == 0 ? SIGKILL : SIGSTOP), 0);
    AWAIT(number_at(testbed_status(), "objects") == 0);
    ck_assert_int_eq(kill(client, SIGKILL), 0);
    testbed.client = testbed_connect(NULL);
    for (size_t i = 0; i < TESTBED_WORKERS; i++) {
        ck_assert_int_eq(number_at(testbed_worker_status(i), "object_bytes"), 0);
    }
    values_exchange();
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("failures");
    TCase *tests = testbed_case(suite, "failures", testbed_use_host);
    tcase_add_test(tests, a_killed_workers_tasks_and_objects_fail_and_it_is_replaced);
    tcase_add_test(tests, a_task_that_aborts_takes_only_its_worker);
    tcase_add_test(tests, a_stopped_worker_is_dropped_and_joins_afresh_when_it_is_continued);
    tcase_add_test(tests, a_task_may_outlast_the_heartbeat_timeout);
    tcase_add_test(tests, a_stopped_scheduler_fails_its_clients_and_gets_its_workers_back);
    tcase_add_test(tests, a_worker_that_outlives_its_wrapper_leaves_the_schedulers_socket);
    tcase_add_loop_test(tests, the_objects_of_a_client_that_is_killed_or_stopped_go, 0, 2);
    return suite;
}
