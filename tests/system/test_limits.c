/* Tests of peers that have the key, but speak another protocol version or pass one of its
 * limits. */
#include "tests/system/values.h"

#include "common/protocol/batch.h"
#include "common/protocol/resources.h"
#include "common/zmq/listener.h"
#include "common/zmq/socket.h"
#include "tests/plugin/test_plugin.h"

#define ALONE "--n-workers", "0"
#define FIRST_ID ((uint64_t)2 << ID_COUNT_BITS) /* of the client after the testbed's */

enum { MAX_NAMED_WORKERS = 65535 };

static uint64_t zeros[CC_MAX_INPUTS + 1];

/* clang-format off */
#define SUBMIT(...) {MESSAGE_SUBMIT, .submit = {FIRST_ID, __VA_ARGS__}}
static const struct {
    struct message message;
    const char *reason;
} excesses[] = {
    {SUBMIT(.function = {zeros, CC_MAX_FUNCTION_NAME + 1}), "outside the limits"},
    {SUBMIT(.args = {zeros, CC_MAX_ARGS_SIZE + 1}), "outside the limits"},
    {SUBMIT(.inputs = {zeros, CC_MAX_INPUTS + 1}), "outside the limits"},
    {SUBMIT(.references = {zeros, CC_MAX_INPUTS + 1}), "outside the limits"},
    {SUBMIT(.key = {zeros, CC_MAX_KEY_SIZE + 1}), "outside the limits"},
    {{MESSAGE_EXPORT, .share = {1, {zeros, 1}}}, "has no object"},
    {{MESSAGE_PUBLISH, .share = {1, .name = {zeros, 1}}}, "malformed"},
    {{MESSAGE_IMPORT, .acquire = {1, FIRST_ID, 2, {zeros, 8}}}, "malformed"},
    {{MESSAGE_FIND_KEYS, .acquire = {1, FIRST_ID, 1, {"no NUL", 6}}}, "malformed"},
    {SUBMIT(.output_sizes = {zeros, CC_MAX_OUTPUTS + 1}), "outside the limits"},
    {SUBMIT(.workers = {zeros, MAX_NAMED_WORKERS + 1}), "outside the limits"},
    {SUBMIT(.resources = {zeros, RESOURCES_TEXT_SIZE + 1}), "outside the limits"},
    {{MESSAGE_PUT, .put = {FIRST_ID, MAX_INLINE_SIZE + 1, {zeros, MAX_INLINE_SIZE + 1}}},
     "cannot be put"},
    {{MESSAGE_PUT, .put = {FIRST_ID, .metadata = {zeros, CC_MAX_METADATA_SIZE + 1}}},
     "cannot be put"},
};
/* clang-format on */

static struct message await_goodbye(struct socket *socket)
{
    struct bytes rest = {0};
    struct message message;
    do {
        AWAIT(rest.size != 0 || socket_receive(socket, &rest));
        assert_ok(batch_read(&rest, &message));
    } while (message.type != MESSAGE_GOODBYE);
    return message;
}

/* Greets the scheduler as a client, and sends `next` too unless that is NULL. */
static void expect_dismissal(uint64_t version, const struct message *next, const char *reason)
{
    struct socket socket;
    assert_ok(socket_open(&socket, ZMQ_DEALER, ZMQ_EVENT_DISCONNECTED));
    ck_assert_int_eq(zmq_connect(socket.handle, testbed_contact("local_address").text), 0);
    struct batch batch = {0};
    assert_ok(batch_add(&batch, &(struct message){MESSAGE_HELLO, .hello = {version, ROLE_CLIENT}}));
    assert_ok(next != NULL ? batch_add(&batch, next) : CC_OK);
    ck_assert(socket_send(socket.handle, batch_bytes(&batch), 0));
    batch_clear(&batch);

    struct message_outcome goodbye = await_goodbye(&socket).outcome;
    ck_assert_uint_eq(goodbye.status, CC_ERROR_PROTOCOL);
    ck_assert_msg(memmem(goodbye.text.data, goodbye.text.size, reason, strlen(reason)) != NULL,
                  "the reason is '%.*s'", BYTES_FORMAT(goodbye.text));
    socket_close(&socket, 0);
}

START_TEST(a_peer_with_another_protocol_version_is_told_both_versions)
{
    testbed_start(0, STRINGS(ALONE));
    char reason[64] = "";
    text_append(reason, sizeof reason, "version %d of the protocol, not 999", PROTOCOL_VERSION);
    expect_dismissal(999, NULL, reason);
}

/* The test is the scheduler. A program that tried again would greet it twice. */
START_TEST(a_program_that_is_told_of_another_version_says_so_and_ends)
{
    struct key key;
    struct listener *listener;
    assert_ok(key_load(NULL, true, &key));
    assert_ok(
        listener_open(&(struct listener_options){"127.0.0.1", "127.0.0.1", 0, &key}, &listener));
    const char *address = listener_contact(listener)->tcp_address;
    struct process program =
        process_start(_i == 0 ? STRINGS(WORKER, address, "--n-workers", "1")
                              : STRINGS(CLI, "status", address, "--connect-timeout", "1h"),
                      NULL);
    struct listener_peer peer;
    struct bytes greeting;
    AWAIT(!listener_poll_events(listener, &(int){0}) &&
          listener_receive(listener, &peer, &greeting));
    struct batch batch = {0};
    struct message refusal = message_outcome(MESSAGE_GOODBYE, 0, CC_ERROR_PROTOCOL,
                                             bytes_of_text("it speaks version 999"));
    assert_ok(batch_add(&batch, &refusal));
    ck_assert(listener_send(listener, peer.id, batch_bytes(&batch)));
    expect_end(&program, 1, "it speaks version 999");
    batch_clear(&batch);
    listener_close(listener);
}

START_TEST(a_peer_that_passes_a_limit_is_dropped_with_the_reason_and_others_are_served)
{
    testbed_start(0, STRINGS(ALONE));
    expect_dismissal(PROTOCOL_VERSION, &excesses[_i].message, excesses[_i].reason);
    value_check(value_put(SMALL_SIZE));
}

/* The library must refuse whatever the scheduler would drop its client for. */
START_TEST(a_task_at_every_limit_runs_and_one_past_any_is_refused_by_the_call)
{
    static cc_future inputs[CC_MAX_INPUTS + 1];
    static cc_future outputs[CC_MAX_OUTPUTS + 1];
    static cc_worker_id workers[MAX_NAMED_WORKERS + 1];
    static size_t sizes[CC_MAX_OUTPUTS + 1];
    testbed_start(1, STRINGS("--n-workers", "1"));
    inputs[0] = value_put(SMALL_SIZE)->future;
    for (size_t i = 1; i < COUNT_OF(inputs); i++) {
        inputs[i] = inputs[0];
    }
    workers[0] = testbed_worker(0).id;
    for (size_t i = 1; i < COUNT_OF(workers); i++) {
        workers[i] = workers[0];
    }
    cc_task task = {CC_TASK_INIT,          .function = "noop",
                    .args = zeros,         .args_size = CC_MAX_ARGS_SIZE,
                    .inputs = inputs,      .n_inputs = CC_MAX_INPUTS,
                    .output_sizes = sizes, .n_outputs = CC_MAX_OUTPUTS,
                    .workers = workers,    .n_workers = MAX_NAMED_WORKERS};
    size_t *const counts[] = {&task.args_size, &task.n_inputs, &task.n_outputs, &task.n_workers};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        ++*counts[i];
        ck_assert_int_eq(cc_submit(testbed.client, &task, outputs), CC_ERROR_ARGUMENT);
        --*counts[i];
    }
    assert_ok(cc_submit(testbed.client, &task, outputs));
    assert_ok(cc_wait_all(testbed.client, outputs, CC_MAX_OUTPUTS, CC_FOREVER));
}

START_TEST(a_task_reads_a_million_different_inputs_in_order)
{
    static cc_future inputs[1000000 / TEST_THINNING];
    testbed_start(1, STRINGS("--n-workers", "1"));
    uint64_t expected = mix_start(0, 0, 0);
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        cc_task part = {CC_TASK_INIT, .function = "mix", .args = &(struct mix_args){i},
                        .args_size = sizeof(struct mix_args), .output_size = sizeof expected};
        if (cc_submit(testbed.client, &part, &inputs[i]) != CC_OK) {
            ck_abort_msg("%s", cc_last_error());
        }
        expected = mix_step(expected, mix_start(i, 0, 0));
    }
    cc_task task = {CC_TASK_INIT, .function = "mix", .inputs = inputs, .n_inputs = COUNT_OF(inputs),
                    .output_size = sizeof expected};
    cc_future sum;
    assert_ok(cc_submit(testbed.client, &task, &sum));
    assert_ok(cc_release_many(testbed.client, inputs, COUNT_OF(inputs)));
    uint64_t result = 0;
    cc_buffer buffer = cc_host_buffer(&result, sizeof result);
    assert_ok(cc_get(testbed.client, sum, &buffer, CC_FOREVER));
    ck_assert_uint_eq(result, expected);
}

/* With no worker, no task ends. The next two tests would take minutes if each cancel visited all
 * that the earlier ones have. */
enum { N_CANCELLED = 200000 / TEST_THINNING };

static void cancel_from_the_end(cc_client *client, const cc_future *futures)
{
    for (size_t i = N_CANCELLED; i-- > 0;) {
        if (cc_cancel(client, futures[i]) != CC_OK) {
            ck_abort_msg("%s", cc_last_error());
        }
    }
    ck_assert_int_eq(cc_wait_all(client, futures, N_CANCELLED, CC_FOREVER), CC_ERROR_CANCELLED);
}

START_TEST(a_long_chain_that_others_need_is_cancelled_future_by_future)
{
    static cc_future chain[N_CANCELLED];
    testbed_start(0, STRINGS(ALONE));
    for (size_t i = 0; i < N_CANCELLED; i++) {
        cc_task task = {CC_TASK_INIT, .function = "noop", .inputs = &chain[i - (i != 0)],
                        .n_inputs = i != 0};
        if (cc_submit(testbed.client, &task, &chain[i]) != CC_OK) {
            ck_abort_msg("%s", cc_last_error());
        }
    }
    assert_ok(cc_detach(testbed.client, &chain[N_CANCELLED - 1], 1));
    cancel_from_the_end(testbed.client, chain);
    ck_assert_int_eq(testbed_task_count("failed"), 0);
}

START_TEST(many_futures_of_one_object_are_cancelled_behind_those_of_another_client)
{
    static cc_handle handles[N_CANCELLED];
    static cc_future futures[N_CANCELLED];
    testbed_start(0, STRINGS(ALONE));
    assert_ok(cc_submit(testbed.client, &(cc_task){CC_TASK_INIT, .function = "noop"}, futures));
    assert_ok(cc_export(testbed.client, futures, 1, handles));
    for (size_t i = 1; i < N_CANCELLED; i++) {
        handles[i] = handles[0];
    }
    cc_client *other = testbed_connect(NULL);
    assert_ok(cc_import(testbed.client, handles, N_CANCELLED, futures));
    assert_ok(cc_import(other, handles, N_CANCELLED, futures));
    cancel_from_the_end(other, futures);
    ck_assert_int_eq(testbed_task_count("failed"), 0);
    cc_disconnect(other);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("limits");
    TCase *tests = testbed_case(suite, "limits", testbed_use_host);
    tcase_add_test(tests, a_peer_with_another_protocol_version_is_told_both_versions);
    tcase_add_loop_test(tests, a_program_that_is_told_of_another_version_says_so_and_ends, 0, 2);
    tcase_add_loop_test(tests,
                        a_peer_that_passes_a_limit_is_dropped_with_the_reason_and_others_are_served,
                        0, COUNT_OF(excesses));
    tcase_add_test(tests, a_task_at_every_limit_runs_and_one_past_any_is_refused_by_the_call);
    tcase_add_test(tests, a_task_reads_a_million_different_inputs_in_order);
    tcase_add_test(tests, a_long_chain_that_others_need_is_cancelled_future_by_future);
    tcase_add_test(tests, many_futures_of_one_object_are_cancelled_behind_those_of_another_client);
    return suite;
}
