/* A launcher with real processes that stall, die and leave. */
#include "common/base/macros.h"
#include "common/base/text.h"
#include "tests/worker/launcher/rig.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct {
    bool is_own;
    const char *steps;
    const char *position;
} stalls[] = {
    {true, "begin=pool #1:stop register", "in phase pool"},
    {true, "begin=registered #1:hang register", "in phase registered"},
    {true, "begin=registered #1:stop register", "in phase registered"},
    {false, "begin=registered #1:stop register", "in phase registered"},
};

static void assert_no_children(void)
{
    ck_assert(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
}

START_TEST(workers_start_log_their_phases_and_are_dismissed)
{
    rig_set("n_workers", "3");
    assert_ok(rig_run("begin=ucx work=0.01 end=ucx register"));
    ck_assert_uint_eq(launcher_worker_count(rig.launcher), 3);
    ck_assert_int_eq(launcher_state(rig.launcher, NULL), LAUNCHER_RUNNING);
    ck_assert_uint_eq(rig_count_logged("info: worker "), 3);
    ck_assert_uint_eq(rig_count_logged(" ms, ucx "), 3);
    struct phase_times times;
    launcher_phase_times(rig.launcher, 2, &times);
    ck_assert(times.of[PHASE_UCX].has_ended && !times.of[PHASE_POOL].has_ended);
    ck_assert_int_gt(times.of[PHASE_UCX].ended, times.of[PHASE_UCX].begun);

    rig_destroy_launcher();
    ck_assert_int_eq(access("2.1.dismissed", F_OK), 0);
    assert_no_children();
}

START_TEST(a_scheduler_alone_starts_no_process)
{
    rig_set("device", "cuda");
    rig_set("n_workers", "0");
    assert_ok(rig_run(NULL));
    ck_assert_int_eq(launcher_state(rig.launcher, NULL), LAUNCHER_RUNNING);
    assert_no_children();
}

START_TEST(a_stalled_worker_is_named_reaped_and_replaced)
{
    rig.target.is_own = stalls[_i].is_own;
    rig_set("name", "slow");
    rig_set("startup_timeout", "1");
    assert_ok(rig_run(stalls[_i].steps));
    assert_contains(rig_log(), "error: worker slow made no progress for 1 s");
    assert_contains(rig_log(), stalls[_i].position);
    ck_assert(!rig_exists(rig_number("slow.1.json", "pid")));
    ck_assert(rig_exists(rig_number("slow.2.json", "pid")));
}

START_TEST(a_worker_may_wait_long_for_a_remote_scheduler)
{
    rig.target.is_own = false;
    rig_set("startup_timeout", "1");
    assert_ok(rig_run("begin=registered work=1.5 register"));
    ck_assert_uint_eq(rig_count_logged("in phase registered"), 0);
}

static void reap_everything(int signal_number)
{
    int saved = errno;
    (void)signal_number;
    while (waitpid(-1, NULL, WNOHANG) > 0) {
    }
    errno = saved;
}

START_TEST(a_dead_worker_is_replaced_whoever_reaps_it_and_its_children_are_killed)
{
    void (*const handlers[])(int) = {SIG_DFL, SIG_IGN, reap_everything};
    struct sigaction action = {.sa_handler = handlers[_i], .sa_flags = SA_RESTART};
    sigaction(SIGCHLD, &action, NULL);
    assert_ok(rig_run("children register"));
    kill(rig_number("0.1.json", "pid"), SIGKILL);
    rig_await_logged("worker 0 started", 2);
    ck_assert_uint_eq(rig_count_logged("; replacing it"), 1);
    rig_await_death(rig_number("0.1.children", "forked"));
    rig_await_death(rig_number("0.1.children", "spawned"));

    rig_destroy_launcher();
    rig_await_death(rig_number("0.2.children", "spawned"));
    assert_no_children();
}

START_TEST(the_applications_own_children_are_left_to_it)
{
    struct process own = process_start(STRINGS("sh", "-c", "exit 7"), NULL);
    assert_ok(rig_run("#1:exit=1 register"));
    rig_destroy_launcher();
    process_expect_exit(&own, 7);
    process_free(&own);
}

START_TEST(a_worker_that_asks_for_a_retry_gets_one)
{
    assert_ok(rig_run("'#1:retry=the GPU is busy' register"));
    assert_contains(rig_log(), "warning: worker 0 gave up: the GPU is busy; replacing it");
}

START_TEST(a_crash_loop_ends_in_an_error)
{
    assert_fails(rig_run("begin=plugins exit=3"), CC_ERROR_STARTUP,
                 "worker 0 failed to start 5 times in a row; it last exited with status 3 in "
                 "phase plugins");
}

START_TEST(a_fatal_departure_is_reported_once)
{
    rig_set("n_workers", "3");
    assert_fails(rig_run("'fatal=no such plugin'"), CC_ERROR_PLUGIN, ": no such plugin");
    struct failure failure;
    ck_assert_int_eq(launcher_state(rig.launcher, &failure), LAUNCHER_FAILED);
    assert_contains(failure.message, "no such plugin");
    rig_destroy_launcher();
    ck_assert_uint_eq(rig_count_logged("no such plugin"), 0);
    assert_no_children();
}

START_TEST(the_launcher_finishes_when_its_workers_have_left)
{
    rig.target.is_own = false;
    rig_set("n_workers", "2");
    assert_ok(rig_launch("register leave"));
    rig_await_state(LAUNCHER_FINISHED);
    ck_assert_uint_eq(rig_count_logged("started"), 2);
}

START_TEST(a_worker_whose_exit_is_expected_is_not_replaced)
{
    assert_ok(rig_run("register"));
    launcher_expect_exits(rig.launcher);
    kill(rig_number("0.1.json", "pid"), SIGKILL);
    rig_await_state(LAUNCHER_FINISHED);
    ck_assert_uint_eq(rig_count_logged("replacing"), 0);
}

START_TEST(workers_that_will_not_leave_are_killed)
{
    rig_set("n_workers", "2");
    assert_ok(rig_run("register 0:hang 1:stop"));
    rig_destroy_launcher();
    assert_no_children();
}

START_TEST(a_command_that_cannot_run_is_one_clear_error)
{
    rig_set("worker_command", "no-such-program");
    assert_fails(rig_run(NULL), CC_ERROR_CONFIG, "there is no no-such-program in PATH");
    assert_fails(launcher_wait(rig.launcher), CC_ERROR_CONFIG, "no-such-program");
    test_write_file("notes", "not a program\n");
    rig_set("worker_command", "./notes");
    assert_fails(rig_run(NULL), CC_ERROR_CONFIG, "notes: Permission denied");
    chmod("notes", 0700);
    assert_fails(rig_run(NULL), CC_ERROR_STARTUP, "notes: Exec format error");
    ck_assert_str_eq(rig_log(), "");
}

START_TEST(a_wrapper_may_stand_between_launcher_and_worker)
{
    char command[2 * PATH_MAX] = "";
    text_append(command, sizeof command, "sh -c '\"$@\"; exit' sh %s", rig_command("register"));
    rig_set("worker_command", command);
    assert_ok(rig_run(NULL));
    rig_destroy_launcher();
    ck_assert_int_eq(access("0.1.dismissed", F_OK), 0);
}

START_TEST(launchers_that_join_from_one_machine_give_different_names)
{
    rig.target.is_own = false;
    assert_ok(rig_run("register"));
    char name[128];
    ck_assert_int_eq(sscanf(rig_log(), "info: worker %127s", name), 1);
    assert_ok(rig_run("register"));
    ck_assert_uint_eq(rig_count_logged("started"), 2);
    ck_assert_uint_eq(rig_count_logged(name), 1);
}

START_TEST(starting_and_stopping_at_any_point_leaks_nothing)
{
    rig_set("n_workers", "2");
    size_t descriptors = test_count_entries("/proc/self/fd");
    for (int round = 0; round < 10; round++) {
        assert_ok(round % 2 == 0 ? rig_launch("register") : rig_run("register"));
        rig_destroy_launcher();
    }
    ck_assert_uint_eq(test_count_entries("/proc/self/fd"), descriptors);
    assert_no_children();
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("supervision");
    TCase *tests = rig_case(suite, "supervision");
    tcase_add_checked_fixture(tests, rig_use_one_host_worker, NULL);
    tcase_add_test(tests, workers_start_log_their_phases_and_are_dismissed);
    tcase_add_test(tests, a_scheduler_alone_starts_no_process);
    tcase_add_loop_test(tests, a_stalled_worker_is_named_reaped_and_replaced, 0, COUNT_OF(stalls));
    tcase_add_test(tests, a_worker_may_wait_long_for_a_remote_scheduler);
    tcase_add_loop_test(
        tests, a_dead_worker_is_replaced_whoever_reaps_it_and_its_children_are_killed, 0, 3);
    tcase_add_test(tests, the_applications_own_children_are_left_to_it);
    tcase_add_test(tests, a_worker_that_asks_for_a_retry_gets_one);
    tcase_add_test(tests, a_crash_loop_ends_in_an_error);
    tcase_add_test(tests, a_fatal_departure_is_reported_once);
    tcase_add_test(tests, the_launcher_finishes_when_its_workers_have_left);
    tcase_add_test(tests, a_worker_whose_exit_is_expected_is_not_replaced);
    tcase_add_test(tests, workers_that_will_not_leave_are_killed);
    tcase_add_test(tests, a_command_that_cannot_run_is_one_clear_error);
    tcase_add_test(tests, a_wrapper_may_stand_between_launcher_and_worker);
    tcase_add_test(tests, launchers_that_join_from_one_machine_give_different_names);
    tcase_add_test(tests, starting_and_stopping_at_any_point_leaks_nothing);
    return suite;
}
