/* Tasks that return while their work is still on the GPU, on one worker of one thread. */
#include "tests/system/pipeline_cases.h"

#include "tests/fake_cuda/test_gate.h"
#include "tests/plugin/test_plugin.h"
#include "tests/system/nesting_cases.h"
#include "tests/system/values.h"

enum { N_FORKS_TO_FORGET = 16 };

void pipeline_start(const char *const *flags)
{
    gate_open(LAUNCH_LOG);
    testbed_start(1, flags);
}

static const struct value *submit(const char *function, const struct value *input)
{
    return value_submit((struct recipe){function, .size = SMALL_SIZE, .inputs = {input}});
}

static void expect_unfinished(const struct value *value)
{
    ck_assert_int_eq(cc_wait(testbed.client, value->future, 0.01), CC_ERROR_TIMEOUT);
}

/* Returns a value that stands for a task which copies `original`. */
static struct value submit_copy(const struct value *original)
{
    struct value copy = *original;
    cc_task task = {CC_TASK_INIT, .function = "pipelined_adopt_copy", .inputs = &original->future,
                    .n_inputs = 1, .output_size = CC_SIZE_LATER};
    assert_ok(cc_submit(testbed.client, &task, &copy.future));
    return copy;
}

START_TEST(a_reader_starts_at_once_and_its_work_follows_its_producers_on_any_stream)
{
    pipeline_start(STRINGS(ONE_WORKER));
    const struct value *first = submit(_i % 2 == 0 ? "pipelined_gate" : "side_gate", NULL);
    const struct value *second = submit(_i / 2 == 0 ? "pipelined_mix" : "side_mix", first);
    gate_await_arrival(LAUNCH_LOG, 1);
    expect_unfinished(first);
    expect_unfinished(second);
    gate_open(GATE);
    value_check(second);
    value_check(first);
}

START_TEST(a_fork_holds_up_no_copy_soon_after_other_work_and_later_does_not_wait)
{
    pipeline_start(STRINGS(ONE_WORKER));
    const struct value *earlier = submit("mix", NULL);
    assert_ok(value_wait(earlier));
    for (size_t i = 0; i < (_i == 0 ? 0 : N_FORKS_TO_FORGET); i++) {
        assert_ok(value_wait(submit("side_mix", NULL)));
    }
    const struct value *reader = submit("side_mix", submit("pipelined_gate", NULL));
    gate_await_arrival(GATE, 1);
    if (_i == 0) {
        expect_unfinished(reader);
        value_check(earlier);
    } else {
        gate_await_arrival(LAUNCH_LOG, N_FORKS_TO_FORGET + 1);
    }
    gate_open(GATE);
    value_check(reader);
}

START_TEST(other_readers_wait_for_the_work_and_other_tasks_do_not)
{
    pipeline_start(STRINGS(ONE_WORKER));
    const struct value *first = submit(_i == 0 ? "pipelined_gate" : "side_gate", NULL);
    const struct value *reader = submit("mix", first);
    gate_await_arrival(GATE, 1);
    assert_ok(value_wait(submit("blocking_scratch", NULL)));
    const struct value *blocking_reader = submit("blocking_scratch", first);
    expect_unfinished(reader);
    expect_unfinished(blocking_reader);
    gate_open(GATE);
    value_check(reader);
    assert_ok(value_wait(blocking_reader));
}

START_TEST(a_chain_that_borrows_waits_for_the_pipeline_rather_than_spill)
{
    pipeline_start(STRINGS(ONE_WORKER, "--device-memory-limit", "16MiB"));
    struct value last = *value_submit((struct recipe){"pipelined_mix", .size = LARGE_SIZE});
    for (int i = 0; i < 40; i++) {
        struct value next = submit_copy(&last);
        assert_ok(cc_release(testbed.client, last.future));
        last = next;
    }
    value_check(&last);
    const json_t *memory = json_object_get(testbed_worker_status(0), "memory");
    ck_assert_int_le(number_at(memory, "peak_pool_bytes"), 16 * MIB);
    ck_assert_int_eq(number_at(memory, "bytes_to_host"), 0);
}

START_TEST(a_task_that_fails_only_at_its_end_fails_the_readers_that_have_run)
{
    pipeline_start(STRINGS(ONE_WORKER));
    const struct value *reader = submit("pipelined_mix", submit("misusing_gate", NULL));
    gate_await_arrival(LAUNCH_LOG, 1);
    gate_open(GATE);
    assert_fails(value_wait(reader), CC_ERROR_TASK, "had not borrowed");
    value_check(submit("pipelined_mix", NULL));
}

START_TEST(nothing_is_recorded_on_the_stream_once_a_task_has_marked_its_end)
{
    pipeline_start(STRINGS(ONE_WORKER));
    assert_ok(value_wait(value_submit((struct recipe){"marked_gate"})));
    gate_open(GATE);
    value_check(submit("pipelined_mix", NULL));
}

START_TEST(a_fault_is_blamed_on_its_task_and_not_on_those_around_it)
{
    pipeline_start(STRINGS(ONE_WORKER));
    const struct value *before = submit("pipelined_gate", NULL);
    const struct value *fault = submit("pipelined_fault", NULL);
    const struct value *after = submit("side_mix", NULL);
    gate_await_arrival(GATE, 1);
    gate_open(GATE);
    assert_fails(value_wait(fault), CC_ERROR_DEVICE, test_fault_name());
    assert_contains(cc_last_error(), "'pipelined_fault'");
    value_check(before);
    value_check(after);
}

START_TEST(a_deadline_covers_the_work_that_a_task_leaves)
{
    pipeline_start(STRINGS(ONE_WORKER));
    const struct value *endless =
        value_submit((struct recipe){"pipelined_endless", .deadline = 0.2});
    assert_fails(value_wait(endless), CC_ERROR_TIMEOUT, "deadline");
    value_check(submit("pipelined_mix", NULL));
}

void add_pipeline_cases(TCase *tests)
{
    tcase_add_loop_test(
        tests, a_reader_starts_at_once_and_its_work_follows_its_producers_on_any_stream, 0, 4);
    tcase_add_loop_test(
        tests, a_fork_holds_up_no_copy_soon_after_other_work_and_later_does_not_wait, 0, 2);
    tcase_add_loop_test(tests, other_readers_wait_for_the_work_and_other_tasks_do_not, 0, 2);
    tcase_add_test(tests, a_chain_that_borrows_waits_for_the_pipeline_rather_than_spill);
    tcase_add_test(tests, a_task_that_fails_only_at_its_end_fails_the_readers_that_have_run);
    tcase_add_test(tests, nothing_is_recorded_on_the_stream_once_a_task_has_marked_its_end);
    tcase_add_test(tests, a_fault_is_blamed_on_its_task_and_not_on_those_around_it);
    tcase_add_test(tests, a_deadline_covers_the_work_that_a_task_leaves);
}
