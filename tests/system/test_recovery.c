/* Tests of what is recomputed when a worker is killed, and of what is not. */
#include "tests/fake_cuda/test_gate.h"
#include "tests/system/checkpoint_cases.h"
#include "tests/system/values.h"

static void kill_both_workers(void)
{
    cc_worker_id ids[] = {testbed_worker(0).id, testbed_worker(1).id};
    pid_t pids[] = {testbed_worker_pid(0), testbed_worker_pid(1)};
    ck_assert(kill(pids[0], SIGKILL) == 0 && kill(pids[1], SIGKILL) == 0);
    testbed_await_replacement(ids[0]);
    testbed_await_replacement(ids[1]);
}

START_TEST(a_killed_workers_task_runs_again_with_its_lost_input)
{
    testbed_start(TESTBED_WORKERS, NULL);
    const struct value *input = value_submit((struct recipe){.size = MIB});
    const struct value *running =
        value_submit((struct recipe){"gate", .inputs = {input}, .size = MIB});
    const struct value *next = value_submit((struct recipe){.inputs = {running}, .size = MIB});
    ck_assert_int_eq(kill(gate_await_arrival(GATE, 1), SIGKILL), 0);
    gate_await_arrival(GATE, 2);
    gate_open(GATE);
    value_check(next);
    process_wait_for_line(&testbed.scheduler, "was killed by signal 9");
    ck_assert_int_gt(testbed_task_count("resent"), 0);
    ck_assert_int_eq(testbed_task_count("failed"), 0);
}

START_TEST(an_object_is_recomputed_through_released_ones_back_to_its_puts)
{
    testbed_start(TESTBED_WORKERS, NULL);
    const struct value *small = value_put(SMALL_SIZE);
    const struct value *last = value_put(LARGE_SIZE);
    for (size_t i = 0; i < 5; i++) {
        const struct value *input = last;
        last = value_submit((struct recipe){.size = MIB, .inputs = {input, small}});
        assert_ok(cc_release(testbed.client, input->future));
    }
    assert_ok(cc_release(testbed.client, small->future));
    assert_ok(value_wait(last));
    kill_both_workers();
    value_check(last);
    ck_assert_int_ge(testbed_task_count("recomputed"), 5);
}

START_TEST(what_was_tied_to_the_dead_worker_fails)
{
    testbed_start(TESTBED_WORKERS, NULL);
    cc_worker_info victim = testbed_worker(0);
    const struct value *held = value_submit((struct recipe){.size = MIB, .worker = victim.id});
    const struct value *kept =
        value_submit((struct recipe){.size = MIB, .worker = testbed_worker(1).id});
    const struct value *running =
        value_submit((struct recipe){"gate", .inputs = {held}, .worker = victim.id});
    gate_await_arrival(GATE, 1);
    testbed_kill_worker(0);
    assert_fails(value_wait(running), CC_ERROR_LOST, "worker");
    assert_fails(value_wait(value_submit((struct recipe){.inputs = {held}})), CC_ERROR_LOST,
                 "worker");
    ck_assert_pstr_eq(testbed_worker(1).name, victim.name);
    value_check(kept);
}

START_TEST(a_function_that_is_not_repeatable_runs_once_whether_it_had_finished_or_not)
{
    bool has_finished = _i != 0;
    testbed_start(TESTBED_WORKERS, NULL);
    const struct value *once = value_submit((struct recipe){"unrepeatable_gate", .size = MIB});
    gate_await_arrival(GATE, 1);
    if (has_finished) {
        gate_open(GATE);
        assert_ok(value_wait(once));
    }
    kill_both_workers();
    gate_open(GATE);
    assert_fails(value_wait(value_submit((struct recipe){.inputs = {once}})), CC_ERROR_LOST,
                 "repeatable");
    ck_assert_int_eq(testbed_task_count("recomputed"), 0);
}

START_TEST(a_lost_object_is_made_again_while_an_old_readers_worker_is_stopped)
{
    testbed_start(TESTBED_WORKERS, STRINGS("--heartbeat-timeout", "1000"));
    const struct value *lost = value_submit((struct recipe){.size = MIB});
    assert_ok(value_wait(lost));
    size_t victim = number_at(testbed_worker_status(0), "object_bytes") != 0 ? 0 : 1;
    cc_worker_id holder = testbed_worker(victim).id;
    cc_worker_id other = testbed_worker(1 - victim).id;
    pid_t pids[] = {testbed_worker_pid(victim), testbed_worker_pid(1 - victim)};
    ck_assert_int_eq(kill(pids[1], SIGSTOP), 0);
    const struct value *reader =
        value_submit((struct recipe){.inputs = {lost}, .size = MIB, .worker = other});
    AWAIT(testbed_task_count("sent") == 1);
    ck_assert_int_eq(kill(pids[0], SIGKILL), 0);
    testbed_await_replacement(holder);
    AWAIT(testbed_task_count("recomputed") == 1);
    ck_assert_int_eq(kill(pids[1], SIGCONT), 0);
    value_check(reader);
    value_check(lost);
}

static cc_future extend(cc_future state, size_t n_steps)
{
    for (size_t step = 0; step < n_steps; step++) {
        cc_future input = state;
        cc_task task = {CC_TASK_INIT, .function = "mix", .inputs = &input, .n_inputs = 1,
                        .output_size = 8};
        assert_ok(cc_submit(testbed.client, &task, &state));
        assert_ok(cc_release(testbed.client, input));
    }
    assert_ok(cc_wait(testbed.client, state, CC_FOREVER));
    return state;
}

START_TEST(without_checkpoints_a_job_stays_within_lineage_limit_and_a_loss_beyond_it_says_so)
{
    testbed_start(TESTBED_WORKERS, STRINGS("--lineage-limit", "64KiB", "--checkpoint-limit", "0"));
    cc_future state = value_put(8)->future;
    for (size_t round = 0; round < 5; round++) {
        state = extend(state, 2000);
        ck_assert_int_le(number_at(testbed_status(), "lineage_bytes"), 64 * KIB);
    }
    const struct value *recent = value_submit((struct recipe){.size = MIB});
    assert_ok(value_wait(recent));
    kill_both_workers();
    value_check(recent);
    cc_future next;
    cc_task task = {CC_TASK_INIT, .function = "mix", .inputs = &state, .n_inputs = 1};
    assert_ok(cc_submit(testbed.client, &task, &next));
    assert_fails(cc_wait(testbed.client, next, CC_FOREVER), CC_ERROR_LOST, "lineage_limit");
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("recovery");
    TCase *tests = testbed_case(suite, "recovery", testbed_use_host);
    tcase_add_test(tests, a_killed_workers_task_runs_again_with_its_lost_input);
    tcase_add_test(tests, an_object_is_recomputed_through_released_ones_back_to_its_puts);
    tcase_add_test(tests, what_was_tied_to_the_dead_worker_fails);
    tcase_add_loop_test(
        tests, a_function_that_is_not_repeatable_runs_once_whether_it_had_finished_or_not, 0, 2);
    tcase_add_test(
        tests, without_checkpoints_a_job_stays_within_lineage_limit_and_a_loss_beyond_it_says_so);
    tcase_add_test(tests, a_lost_object_is_made_again_while_an_old_readers_worker_is_stopped);
    add_checkpoint_cases(tests);
    add_long_loop_cases(tests);
    return suite;
}
