/* Cases for cc_submit_gang(). */
#include "tests/client/client_fixture.h"

#define GATED(gate, ...) \
    { \
        CC_TASK_INIT, .function = "blocking_gate", ARGS(gate), __VA_ARGS__ \
    }

static cc_status submit_gang(const cc_task *members, size_t count, cc_future *outputs)
{
    return cc_submit_gang(client, members, sizeof *members, count, outputs);
}

START_TEST(members_run_at_once_on_the_workers_of_their_inputs_and_finish_together)
{
    cc_future inputs[] = {SUBMIT(.function = "mix", SEED(1), .output_size = LARGE, ON(1)),
                          SUBMIT(.function = "mix", SEED(2), .output_size = LARGE, ON(0))};
    const struct gate_args *gates[] = {new_gate(3), new_gate(4)};
    const cc_task members[] = {GATED(gates[0], INPUT(inputs[0]), .output_size = LARGE),
                               GATED(gates[1], INPUT(inputs[1]), .output_size = LARGE)};
    cc_future outputs[2];
    assert_ok(submit_gang(members, 2, outputs));
    ck_assert_int_ne(gate_await_arrival(gates[0]->path, 1), gate_await_arrival(gates[1]->path, 1));
    gate_open(gates[0]->path);
    expect_pending(outputs[0]);
    gate_open(gates[1]->path);
    for (size_t rank = 0; rank < 2; rank++) {
        expect_object(outputs[rank], mixed(3 + rank, LARGE, mixed(1 + rank, LARGE, NULL)), LARGE);
        expect_holder(outputs[rank], workers[1 - rank]);
    }
}
END_TEST

START_TEST(all_outputs_of_a_gang_fail_with_the_cause)
{
    const struct gate_args *gate = new_gate(0);
    gate_open(gate->path);
    static const struct {
        const char *function;
        cc_status status;
        const char *text;
    } cases[] = {{"give_back_unborrowed", CC_ERROR_TASK, "'give_back_unborrowed' failed"},
                 {"mix", CC_ERROR_ARGUMENT, "needs a blocking function, and 'mix' is not one"},
                 {"unheard_of", CC_ERROR_FUNCTION, "no worker has a function 'unheard_of'"}};
    const cc_task members[] = {GATED(gate, NUMBER), {CC_TASK_INIT, .function = cases[_i].function}};
    cc_future outputs[2];
    assert_ok(submit_gang(members, 2, outputs));
    for (size_t rank = 0; rank < 2; rank++) {
        assert_fails(cc_wait(client, outputs[rank], CC_FOREVER), cases[_i].status, cases[_i].text);
    }
}
END_TEST

/* The gang is larger than the client's credit, and than the cluster. */
START_TEST(the_largest_gang_is_submitted_whole_and_cancelled_by_any_member)
{
    cc_task *members = temporary(CC_MAX_GANG_SIZE * sizeof *members);
    cc_future *outputs = temporary(CC_MAX_GANG_SIZE * sizeof *outputs);
    const void *args = temporary(CC_MAX_ARGS_SIZE);
    for (size_t rank = 0; rank < CC_MAX_GANG_SIZE; rank++) {
        members[rank] = *TASK(.function = "blocking_gate", args, CC_MAX_ARGS_SIZE);
    }
    assert_ok(submit_gang(members, CC_MAX_GANG_SIZE, outputs));
    ck_assert_uint_eq(count_unended_tasks(), CC_MAX_GANG_SIZE);
    assert_ok(cc_cancel(client, outputs[7]));
    assert_fails(cc_wait(client, outputs[0], CC_FOREVER), CC_ERROR_CANCELLED, "was cancelled");
    ck_assert_uint_eq(count_unended_tasks(), 0);
}
END_TEST

START_TEST(a_gang_with_a_wrong_member_is_not_submitted)
{
    const cc_task good = {CC_TASK_INIT, .function = "blocking_scratch"};
    cc_task members[] = {good, good};
    cc_future outputs[2];
    assert_fails(submit_gang(members, 0, outputs), CC_ERROR_ARGUMENT, "from 1 to 1024 members");
    assert_fails(submit_gang(members, CC_MAX_GANG_SIZE + 1, outputs), CC_ERROR_ARGUMENT,
                 "not 1025");
    assert_fails(cc_submit_gang(client, members, 1, 2, outputs), CC_ERROR_ARGUMENT, "'stride'");
    members[1].key = "key";
    assert_fails(submit_gang(members, 2, outputs), CC_ERROR_ARGUMENT, "task 1: a member of a gang");
    members[1] = good;
    members[1].flags = CC_TASK_IMMEDIATE;
    assert_fails(submit_gang(members, 2, outputs), CC_ERROR_ARGUMENT, "CC_TASK_IMMEDIATE");
    ck_assert_uint_eq(count_unended_tasks(), 0);
}
END_TEST

void add_gang_cases(TCase *tests)
{
    tcase_add_test(tests, members_run_at_once_on_the_workers_of_their_inputs_and_finish_together);
    tcase_add_loop_test(tests, all_outputs_of_a_gang_fail_with_the_cause, 0, 3);
    tcase_add_test(tests, the_largest_gang_is_submitted_whole_and_cancelled_by_any_member);
    tcase_add_test(tests, a_gang_with_a_wrong_member_is_not_submitted);
}
