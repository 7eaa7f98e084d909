/* Runs loops of `mix`, and computes the same states in the test. */
#include "tests/system/checkpoint_cases.h"

#include "tests/fake_cuda/test_gate.h"
#include "tests/plugin/test_plugin.h"
#include "tests/system/values.h"

static struct {
    cc_future future;
    size_t length;
    uint64_t *elements;
} state;

static void begin_loop(size_t size)
{
    const struct value *start = value_put(size);
    state.future = start->future;
    state.length = size / sizeof *state.elements;
    state.elements = start->elements;
}

static void submit_step(bool has_gate)
{
    const struct gate_args args = {.path = GATE};
    cc_future input = state.future;
    cc_task task = {CC_TASK_INIT,
                    .function = has_gate ? "gate" : "mix",
                    .args = &args,
                    .args_size = has_gate ? sizeof args : 0,
                    .inputs = &input,
                    .n_inputs = 1,
                    .output_size = state.length * sizeof *state.elements};
    if (cc_submit(testbed.client, &task, &state.future) != CC_OK ||
        cc_release(testbed.client, input) != CC_OK) {
        ck_abort_msg("%s", cc_last_error());
    }
    const struct mix_input old = {state.elements, state.length};
    for (size_t i = 0; i < state.length; i++) {
        state.elements[i] = mix_element(0, 0, i, &old, 1);
    }
}

static void check_state(void)
{
    value_check(
        &(struct value){state.future, state.length * sizeof *state.elements, state.elements});
}

START_TEST(a_loop_of_100000_steps_recomputes_under_one_percent_of_them)
{
    enum { N_STEPS = 100000, LAST_BEFORE_DEATH = 99900 };
    testbed_start((size_t)_i, STRINGS("--n-workers", _i == 1 ? "1" : "2"));
    begin_loop(8);
    for (size_t step = 0; step < N_STEPS; step++) {
        submit_step(step == LAST_BEFORE_DEATH);
    }
    pid_t worker = gate_await_arrival(GATE, 1);
    /* The worker's last reports may still be on their way. */
    AWAIT(number_at(testbed_status(), "lineage_bytes") < 300000);
    ck_assert_int_eq(kill(worker, SIGKILL), 0);
    gate_await_arrival(GATE, 2);
    gate_open(GATE);
    check_state();
    ck_assert_int_lt(testbed_task_count("recomputed"), N_STEPS / 100);
    AWAIT(number_at(testbed_status(), "checkpoint_bytes") == 8);
}

/* The put is too large for a backup, so only a checkpoint can bring the state back. */
START_TEST(a_state_of_several_chunks_outlives_all_workers_twice)
{
    testbed_start(TESTBED_WORKERS, STRINGS("--lineage-limit", "64KiB"));
    begin_loop(LARGE_SIZE);
    while (number_at(testbed_status(), "objects_saved") == 0) {
        submit_step(false);
        assert_ok(cc_wait(testbed.client, state.future, CC_FOREVER));
    }
    for (size_t death = 0; death < 2; death++) {
        cc_worker_id ids[] = {testbed_worker(0).id, testbed_worker(1).id};
        pid_t pids[] = {testbed_worker_pid(0), testbed_worker_pid(1)};
        ck_assert(kill(pids[0], SIGKILL) == 0 && kill(pids[1], SIGKILL) == 0);
        testbed_await_replacement(ids[0]);
        testbed_await_replacement(ids[1]);
        check_state();
    }
}

void add_checkpoint_cases(TCase *tests)
{
    tcase_add_test(tests, a_state_of_several_chunks_outlives_all_workers_twice);
}

void add_long_loop_cases(TCase *tests)
{
    tcase_add_loop_test(tests, a_loop_of_100000_steps_recomputes_under_one_percent_of_them, 1, 3);
}
