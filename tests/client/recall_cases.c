/* Cases of looking back at a future: revoking it, asking about it, and recalling its task. */
#include "tests/client/client_fixture.h"

#include <stdlib.h>

static void await_nothing_left(void)
{
    WAIT_UNTIL(count_objects() == 0 && count_unended_tasks() == 0);
}

static void discard(cc_task *recalled)
{
    assert_ok(cc_release_many(client, recalled->inputs, recalled->n_inputs));
    assert_ok(cc_release_many(client, recalled->references, recalled->n_references));
    free(recalled);
}

START_TEST(a_revoked_future_fails_at_once_and_lets_its_object_go)
{
    size_t size = both_sizes[_i];
    cc_future made = SUBMIT("mix", SEED(1), .output_size = size);
    assert_ok(cc_wait(client, made, CC_FOREVER));
    cc_future earlier = SUBMIT("mix", SEED(2), INPUT(made), .output_size = size);
    assert_ok(cc_revoke(client, made));
    assert_fails(cc_wait(client, made, 0), CC_ERROR_CANCELLED, "cancelled");
    cc_future later = SUBMIT("mix", SEED(2), INPUT(made), .output_size = size);
    assert_fails(cc_wait(client, later, CC_FOREVER), CC_ERROR_CANCELLED, "cancelled");
    expect_object(earlier, mixed(2, size, mixed(1, size, NULL)), size);

    size_t n_holders;
    assert_ok(cc_who_has(client, made, NULL, 0, &n_holders));
    ck_assert_uint_eq(n_holders, 0);
    assert_ok(cc_release_many(client, (cc_future[]){made, earlier, later}, 3));
    await_nothing_left();
}

START_TEST(revoking_a_pending_future_cancels_its_dependents)
{
    struct gate_args *gate = new_gate(1);
    cc_future running = stall(0, gate, SMALL);
    cc_future dependent = SUBMIT("mix", SEED(2), INPUT(running), .output_size = SMALL);
    assert_ok(cc_revoke(client, running));
    assert_fails(cc_wait(client, running, 0), CC_ERROR_CANCELLED, "cancelled");
    assert_fails(cc_wait(client, dependent, CC_FOREVER), CC_ERROR_CANCELLED, "cancelled");
    gate_open(gate->path);
}

START_TEST(an_inquiry_gives_the_worker_of_a_task_and_then_the_size_of_its_object)
{
    struct gate_args *gate = new_gate(1);
    cc_future future = stall(1, gate, SMALL);
    size_t size;
    cc_worker_id worker;
    assert_ok(cc_inquire(client, future, &size, &worker));
    ck_assert(size == 0 && worker == workers[1]);
    gate_open(gate->path);
    assert_ok(cc_wait(client, future, CC_FOREVER));
    assert_ok(cc_inquire(client, future, &size, &worker));
    ck_assert(size == SMALL && worker == 0);
}

START_TEST(a_recalled_task_runs_again_on_inputs_that_had_gone)
{
    cc_future input = SUBMIT("mix", SEED(1), .output_size = SMALL);
    cc_future output = SUBMIT("mix", SEED(2), INPUT(input), ON(1), .output_size = SMALL,
                              .priority = 7, .label = "second", .resources = "slot=1");
    assert_ok(cc_release(client, input));
    assert_ok(cc_wait(client, output, CC_FOREVER));

    cc_task *task;
    assert_ok(cc_recall(client, output, &task, NULL));
    ck_assert_str_eq(task->label, "second");
    ck_assert(task->priority == 7 && task->n_workers == 1 && task->workers[0] == workers[1]);
    expect_object(task->inputs[0], mixed(1, SMALL, NULL), SMALL);
    cc_future again = fixture_submit(client, task);
    discard(task);
    expect_object(again, mixed(2, SMALL, mixed(1, SMALL, NULL)), SMALL);
    assert_ok(cc_release_many(client, (cc_future[]){output, again}, 2));
    await_nothing_left();
}

START_TEST(a_failed_graph_stops_and_all_its_tasks_can_be_recalled)
{
    struct gate_args *gate = new_gate(1);
    cc_future blocker = stall(0, gate, SMALL);
    const unsigned optional = CC_TASK_CANCEL_IF_UNUSED;
    cc_future parts[] = {
        SUBMIT("fail", TEXT("no luck"), ON(1), .flags = optional),
        SUBMIT("mix", SEED(2), INPUT(blocker), .output_size = SMALL, .flags = optional)};
    cc_future end = SUBMIT("noop", .inputs = parts, .n_inputs = 2, .flags = optional);
    assert_ok(cc_release_many(client, parts, 2));
    assert_fails(cc_wait(client, end, CC_FOREVER), CC_ERROR_TASK, "no luck");
    WAIT_UNTIL(count_unended_tasks() == 1);

    static const char *const functions[] = {"fail", "mix"};
    static const cc_status outcomes[] = {CC_ERROR_TASK, CC_ERROR_CANCELLED};
    cc_task *task;
    assert_ok(cc_recall(client, end, &task, NULL));
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        ck_assert_int_eq(cc_wait(client, task->inputs[i], CC_FOREVER), outcomes[i]);
        cc_task *part;
        assert_ok(cc_recall(client, task->inputs[i], &part, NULL));
        ck_assert_str_eq(part->function, functions[i]);
        discard(part);
    }
    discard(task);
    gate_open(gate->path);
    assert_ok(cc_release_many(client, (cc_future[]){blocker, end}, 2));
    await_nothing_left();
}

START_TEST(a_put_or_a_task_with_several_sized_outputs_cannot_be_recalled)
{
    cc_task *task;
    assert_fails(cc_recall(client, put("text", 4), &task, NULL), CC_ERROR_LOST, "keeps no task");
    cc_future outputs[2];
    assert_ok(
        cc_submit(client, TASK("noop", .output_sizes = (size_t[]){0, 0}, .n_outputs = 2), outputs));
    size_t output;
    assert_fails(cc_recall(client, outputs[1], &task, &output), CC_ERROR_ARGUMENT, "given sizes");
    ck_assert_ptr_null(task);
}

START_TEST(a_task_that_sizes_its_outputs_is_recalled_by_any_of_them)
{
    cc_future outputs[2];
    const size_t sizes[] = {CC_SIZE_LATER, CC_SIZE_LATER};
    assert_ok(cc_submit(client, TASK("noop", .output_sizes = sizes, .n_outputs = 2), outputs));
    expect_object(outputs[1], "", 0);
    assert_ok(cc_release(client, outputs[0]));
    cc_task *task;
    assert_fails(cc_recall(client, outputs[1], &task, NULL), CC_ERROR_ARGUMENT, "several outputs");
    size_t output = 0;
    assert_ok(cc_recall(client, outputs[1], &task, &output));
    ck_assert_uint_eq(output, 1);
    ck_assert_uint_eq(task->n_outputs, 2);
    assert_ok(cc_submit(client, task, outputs));
    expect_object(outputs[0], "", 0);
    discard(task);
}

void add_recall_cases(TCase *tests)
{
    tcase_add_loop_test(tests, a_revoked_future_fails_at_once_and_lets_its_object_go, 0, 2);
    tcase_add_test(tests, revoking_a_pending_future_cancels_its_dependents);
    tcase_add_test(tests, an_inquiry_gives_the_worker_of_a_task_and_then_the_size_of_its_object);
    tcase_add_test(tests, a_recalled_task_runs_again_on_inputs_that_had_gone);
    tcase_add_test(tests, a_failed_graph_stops_and_all_its_tasks_can_be_recalled);
    tcase_add_test(tests, a_put_or_a_task_with_several_sized_outputs_cannot_be_recalled);
    tcase_add_test(tests, a_task_that_sizes_its_outputs_is_recalled_by_any_of_them);
}
