/* Tests puts and gets whose objects are lost with their workers. */
#include "tests/client/loss_fixture.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* This size makes more chunks than the scheduler pulls at once, and a short last one. */
#define SIZE (9 * MIB + 8)

static uint64_t *data;

/* Puts from a buffer that is overwritten as soon as the API allows. */
static cc_future put_data(uint32_t replicas, uint32_t flags)
{
    data = mixed(1, SIZE, NULL);
    void *buffer = memcpy(temporary(SIZE), data, SIZE);
    cc_put_options options = {CC_PUT_OPTIONS_INIT, .replicas = replicas, .flags = flags};
    cc_future object;
    assert_ok(cc_put(client, HOST_BUFFER(buffer, SIZE), &options, &object));
    memset(buffer, 0, SIZE);
    return object;
}

START_TEST(a_put_comes_back_from_the_schedulers_copy)
{
    loss_start(NULL);
    cc_future object = put_data(0, 0);
    ck_assert_uint_eq(loss_count_holders(object), 1);
    loss_kill(loss_holder_of(object));
    expect_object(object, data, SIZE);
    loss_kill(loss_holder_of(object));
    expect_object(SUBMIT(.function = "mix", INPUT(object), .output_size = SIZE),
                  mixed(0, SIZE, data), SIZE);
}
END_TEST

START_TEST(a_put_with_replicas_and_no_copy_outlives_all_its_first_holders)
{
    loss_start(STRINGS("n_workers", "3"));
    cc_future object = put_data(2, CC_PUT_NO_COPY);
    cc_worker_id holders[2];
    size_t count;
    assert_ok(cc_who_has(client, object, holders, COUNT_OF(holders), &count));
    ck_assert_uint_eq(count, 2);
    for (size_t i = 0; i < COUNT_OF(holders); i++) {
        loss_kill(holders[i]);
        expect_object(object, data, SIZE);
        WAIT_UNTIL(loss_count_holders(object) == 2);
    }
}
END_TEST

START_TEST(a_put_with_neither_fails_and_says_why)
{
    loss_start(_i == 0 ? NULL : STRINGS("lineage_limit", "8MiB"));
    cc_future object = put_data(0, _i == 0 ? CC_PUT_NO_COPY : 0);
    loss_kill(loss_holder_of(object));
    const char *why = "the scheduler has no copy";
    assert_fails(cc_get(client, object, HOST_BUFFER(data, SIZE), CC_FOREVER), CC_ERROR_LOST, why);
    assert_fails(cc_wait(client, object, 0), CC_ERROR_LOST, why);
    assert_fails(cc_wait(client, SUBMIT(.function = "noop", INPUT(object)), CC_FOREVER),
                 CC_ERROR_LOST, why);
}
END_TEST

START_TEST(options_of_a_put_that_cannot_hold_are_refused)
{
    loss_start(NULL);
    const struct {
        cc_put_options options;
        const char *why;
    } cases[] = {
        {{CC_PUT_OPTIONS_INIT, ON(0), .replicas = 2}, "not both"},
        {{CC_PUT_OPTIONS_INIT, .n_workers = CC_ALL_WORKERS, .replicas = 1}, "not both"},
        {{CC_PUT_OPTIONS_INIT, .replicas = CC_MAX_REPLICAS + 1}, "the limit is 255"},
        {{CC_PUT_OPTIONS_INIT, .flags = 1U << 30}, "unknown bits"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_fails(cc_put(client, HOST_BUFFER("x", 1), &cases[i].options, &(cc_future){0}),
                     CC_ERROR_ARGUMENT, cases[i].why);
    }
}
END_TEST

/* The object has finished and is lost, and the task that makes it again waits at the gate. */
static cc_future lose_behind(const struct gate_args *gate, size_t size)
{
    gate_open(gate->path);
    cc_future object = SUBMIT(.function = "blocking_gate", ARGS(gate), .output_size = size);
    assert_ok(cc_wait(client, object, CC_FOREVER));
    ck_assert_int_eq(unlink(gate->path), 0);
    loss_kill(loss_holder_of(object));
    gate_await_arrival(gate->path, 2);
    return object;
}

START_TEST(gets_wait_for_an_object_that_is_made_again_but_can_time_out_or_be_released)
{
    loss_start(NULL);
    size_t size = both_sizes[_i];
    const struct gate_args *gate = new_gate(3);
    cc_future object = lose_behind(gate, size);
    void *targets[] = {temporary(size), temporary(size), temporary(size)};
    cc_future gets[COUNT_OF(targets)];
    for (size_t i = 0; i < COUNT_OF(gets); i++) {
        assert_ok(cc_get_async(client, object, HOST_BUFFER(targets[i], size), &gets[i]));
    }
    assert_fails(cc_get(client, object, HOST_BUFFER(targets[2], size), 0.01), CC_ERROR_TIMEOUT,
                 "is not back after 0.01 s");
    assert_ok(cc_release(client, gets[2]));
    gate_open(gate->path);
    assert_ok(cc_wait_all(client, gets, 2, CC_FOREVER));
    ck_assert(memcmp(targets[0], mixed(3, size, NULL), size) == 0);
    ck_assert(memcmp(targets[1], targets[0], size) == 0);
    ck_assert(memcmp(targets[2], temporary(size), size) == 0);
}
END_TEST

START_TEST(gets_of_an_object_that_is_made_again_end_when_that_fails)
{
    loss_start(STRINGS("allowed_failures", "1"));
    size_t size = both_sizes[_i];
    const struct gate_args *gate = new_gate(3);
    cc_future object = lose_behind(gate, size);
    cc_future gets[2];
    for (size_t i = 0; i < COUNT_OF(gets); i++) {
        assert_ok(cc_get_async(client, object, HOST_BUFFER(temporary(size), size), &gets[i]));
    }
    kill(gate_await_arrival(gate->path, 2), SIGKILL);
    for (size_t i = 0; i < COUNT_OF(gets); i++) {
        assert_fails(cc_wait(client, gets[i], CC_FOREVER), CC_ERROR_LOST, "blocking_gate");
    }
    assert_fails(cc_wait(client, object, 0), CC_ERROR_LOST, "blocking_gate");
}
END_TEST

START_TEST(no_time_at_all_is_enough_to_get_an_object_that_is_at_hand)
{
    loss_start(NULL);
    cc_future object = SUBMIT(.function = "noop", .output_size = 128 * MIB);
    assert_ok(cc_wait(client, object, CC_FOREVER));
    assert_ok(cc_get(client, object, HOST_BUFFER(temporary(128 * MIB), 128 * MIB), 0));
}
END_TEST

START_TEST(a_get_from_a_live_holder_that_is_out_of_reach_fails_with_the_last_error)
{
    loss_start(STRINGS(SHORT_HEARTBEAT, "protocol", "tcp"));
    const cc_buffer *buffer = HOST_BUFFER(temporary(LARGE), LARGE);
    cc_future near = SUBMIT(.function = "mix", .output_size = LARGE, ON(0));
    cc_future far = SUBMIT(.function = "mix", .output_size = LARGE, ON(1));
    assert_ok(cc_get(client, near, buffer, CC_FOREVER));
    /* Without another descriptor, the client can make no new connection. */
    struct rlimit before;
    int lowest_free = dup(STDERR_FILENO);
    close(lowest_free);
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &before), 0);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest_free, before.rlim_max});
    cc_status hasty =
        cc_wait(client, far, CC_FOREVER) == CC_OK ? cc_get(client, far, buffer, 0) : CC_OK;
    cc_status patient = cc_get(client, far, buffer, CC_FOREVER);
    setrlimit(RLIMIT_NOFILE, &before);
    assert_fails(patient, CC_ERROR_LOST, "cannot get the object: the connection to peer");
    assert_contains(cc_last_error(), "ulimit -n");
    ck_assert_int_eq(hasty, CC_ERROR_TIMEOUT);
    expect_object(far, mixed(0, LARGE, NULL), LARGE);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("client, when objects are lost");
    TCase *tests = test_case(suite, "losses");
    tcase_add_checked_fixture(tests, NULL, loss_stop);
    tcase_add_test(tests, a_put_comes_back_from_the_schedulers_copy);
    tcase_add_test(tests, a_put_with_replicas_and_no_copy_outlives_all_its_first_holders);
    tcase_add_loop_test(tests, a_put_with_neither_fails_and_says_why, 0, 2);
    tcase_add_test(tests, options_of_a_put_that_cannot_hold_are_refused);
    tcase_add_loop_test(
        tests, gets_wait_for_an_object_that_is_made_again_but_can_time_out_or_be_released, 0, 2);
    tcase_add_loop_test(tests, gets_of_an_object_that_is_made_again_end_when_that_fails, 0, 2);
    tcase_add_test(tests, no_time_at_all_is_enough_to_get_an_object_that_is_at_hand);
    tcase_add_test(tests, a_get_from_a_live_holder_that_is_out_of_reach_fails_with_the_last_error);
    return suite;
}
