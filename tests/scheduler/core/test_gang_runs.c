/* Tests how the scheduler judges an aborted run, by playing a client and two workers to its core.
 */
#include "common/base/clock.h"
#include "common/base/text.h"
#include "scheduler/core/observe/status_report.h"
#include "scheduler/core/scheduler_core.h"
#include "scheduler/core/validate.h"
#include "tests/support/support.h"

#include <cudacluster/function.h>

/* Nodes join in this order, so each of these is both a connection and a node's number. */
enum node { CLIENT = 1, FIRST, SECOND_WORKER, REPLACEMENT, N_NODES };

enum { ALLOWED_FAILURES = 2 };
#define TIMEOUT (30 * SECOND)

static struct scheduler_core *core;
static int64_t now;
static uint64_t next_id;

static struct inbox {
    size_t counts[MESSAGE_TYPE_COUNT];
    struct message_run run; /* the latest, without its bytes */
    cc_status status;       /* These two are of the latest FAILED or GOODBYE. */
    char text[STATUS_MESSAGE_SIZE];
} inboxes[N_NODES];

static void on_send(void *context, uint64_t node, const struct message *message)
{
    (void)context;
    struct inbox *inbox = &inboxes[node];
    inbox->counts[message->type]++;
    if (message->type == MESSAGE_RUN) {
        inbox->run = message->run;
    } else if (message->type == MESSAGE_FAILED || message->type == MESSAGE_GOODBYE) {
        inbox->status = (cc_status)message->outcome.status;
        inbox->text[0] = '\0';
        text_append(inbox->text, sizeof inbox->text, "%.*s", BYTES_FORMAT(message->outcome.text));
    }
}

static void on_hang_up(void *context, uint64_t node)
{
    (void)context, (void)node;
}

static void dispatch(void)
{
    scheduler_core_dispatch(core, now);
    assert_ok(scheduler_core_validate(core));
}

static void send_from(enum node node, struct message message)
{
    scheduler_core_receive(core, node, &message, now);
    dispatch();
}

static void add_worker(enum node node)
{
    struct bytes name = bytes_of_text(node == FIRST ? "first" : "second");
    send_from(node, (struct message){MESSAGE_HELLO, .hello = {PROTOCOL_VERSION, ROLE_WORKER}});
    send_from(node, (struct message){MESSAGE_FUNCTION,
                                     .function = {0, CC_FUNCTION_BLOCKING, bytes_of_text("f")}});
    send_from(node, (struct message){MESSAGE_REGISTER,
                                     .registration = {name, name, CC_DEVICE_HOST, GIB, GIB, 1}});
}

static void submit_member(struct message_submit member)
{
    member.id = next_id++;
    member.function = bytes_of_text("f");
    member.output_sizes = (struct numbers){&(uint64_t){8}, 1};
    send_from(CLIENT, (struct message){MESSAGE_SUBMIT, .submit = member});
}

static void submit_gang(size_t size)
{
    uint64_t first = next_id;
    for (size_t rank = 0; rank < size; rank++) {
        submit_member((struct message_submit){.gang_size = size, .gang = rank != 0 ? first : 0});
    }
}

static void report(enum node worker, enum message_type type)
{
    send_from(worker, message_subject(type, inboxes[worker].run.id));
}

static void report_failure(enum node worker, cc_status status, const char *text)
{
    send_from(worker,
              message_outcome(MESSAGE_FAILED, inboxes[worker].run.id, status, bytes_of_text(text)));
}

static void report_ready(void)
{
    report(FIRST, MESSAGE_READY);
    report(SECOND_WORKER, MESSAGE_READY);
}

static void answer_aborts(void)
{
    report(FIRST, MESSAGE_ABORT);
    report(SECOND_WORKER, MESSAGE_ABORT);
}

static void kill_worker(enum node worker)
{
    scheduler_core_drop(core, worker, "has died");
    dispatch();
}

static void expect_failure(cc_status status, const char *text)
{
    ck_assert_uint_eq(inboxes[CLIENT].counts[MESSAGE_FAILED], 2);
    ck_assert_int_eq(inboxes[CLIENT].status, status);
    ck_assert_str_eq(inboxes[CLIENT].text, text);
}

/* Each test begins with a gang of two that is running. */
static void set_up(void)
{
    const struct scheduler_core_options options = {.address = "address",
                                                   .host = "host",
                                                   .heartbeat_timeout = TIMEOUT,
                                                   .lineage_limit = GIB,
                                                   .allowed_failures = ALLOWED_FAILURES,
                                                   .send = on_send,
                                                   .hang_up = on_hang_up};
    now = SECOND;
    next_id = node_first_id(CLIENT);
    memset(inboxes, 0, sizeof inboxes);
    assert_ok(scheduler_core_create(&options, &core));
    send_from(CLIENT, (struct message){MESSAGE_HELLO, .hello = {PROTOCOL_VERSION, ROLE_CLIENT}});
    add_worker(FIRST);
    add_worker(SECOND_WORKER);
    submit_gang(2);
    report_ready();
}

static void tear_down(void)
{
    scheduler_core_destroy(core, CC_OK);
}

/* Even a member that had finished may have died with data that the other still needed. */
START_TEST(a_failure_does_not_count_if_another_worker_never_answers_the_abort)
{
    if (_i == 1) {
        report(SECOND_WORKER, MESSAGE_DONE);
    }
    report_failure(FIRST, CC_ERROR_TASK, "connection reset");
    report(FIRST, MESSAGE_ABORT);
    kill_worker(SECOND_WORKER);
    add_worker(REPLACEMENT);
    ck_assert_uint_eq(inboxes[CLIENT].counts[MESSAGE_FAILED], 0);
    ck_assert_uint_eq(inboxes[REPLACEMENT].counts[MESSAGE_RUN], 1);
}
END_TEST

START_TEST(a_death_after_the_answer_does_not_hide_the_cause)
{
    report_failure(FIRST, CC_ERROR_TASK, "the cause");
    answer_aborts();
    kill_worker(SECOND_WORKER);
    expect_failure(CC_ERROR_TASK, "the cause");
}
END_TEST

/* So it goes when a member overruns its deadline. */
START_TEST(a_member_that_fails_and_takes_its_worker_along_is_the_cause)
{
    report_failure(FIRST, CC_ERROR_TASK, "connection reset");
    report(FIRST, MESSAGE_ABORT);
    report_failure(SECOND_WORKER, CC_ERROR_TIMEOUT, "the cause");
    kill_worker(SECOND_WORKER);
    expect_failure(CC_ERROR_TIMEOUT, "the cause");
}
END_TEST

START_TEST(a_members_own_failure_outranks_lost_touch_whichever_comes_first)
{
    for (int i = 0; i < 2; i++) {
        if (i == _i) {
            report_failure(FIRST, CC_ERROR_TASK, "the cause");
        } else {
            report_failure(SECOND_WORKER, CC_ERROR_LOST, "a peer has gone");
        }
    }
    answer_aborts();
    expect_failure(CC_ERROR_TASK, "the cause");
}
END_TEST

START_TEST(members_that_keep_losing_touch_run_again_only_a_few_times)
{
    for (int i = 0; i <= ALLOWED_FAILURES; i++) {
        ck_assert_uint_eq(inboxes[CLIENT].counts[MESSAGE_FAILED], 0);
        if (i != 0) {
            report_ready();
        }
        report_failure(FIRST, CC_ERROR_LOST, "no route");
        answer_aborts();
        report_failure(SECOND_WORKER, CC_ERROR_CANCELLED, "aborted");
    }
    expect_failure(CC_ERROR_LOST, "no route");
}
END_TEST

static void let_time_pass(int64_t span)
{
    now += span;
    report(FIRST, MESSAGE_HEARTBEAT);
    report(SECOND_WORKER, MESSAGE_HEARTBEAT);
    scheduler_core_tick(core, now);
    dispatch();
}

START_TEST(a_member_that_ignores_its_abort_has_its_worker_replaced)
{
    if (_i == 0) {
        report_failure(FIRST, CC_ERROR_TASK, "the cause");
        answer_aborts();
    } else {
        send_from(CLIENT, message_subject(MESSAGE_CANCEL, inboxes[FIRST].run.id));
        report_failure(FIRST, CC_ERROR_CANCELLED, "aborted");
    }
    let_time_pass(TIMEOUT);
    ck_assert_uint_eq(inboxes[SECOND_WORKER].counts[MESSAGE_GOODBYE], 0);
    let_time_pass(SECOND);
    ck_assert_str_eq(inboxes[SECOND_WORKER].text, "restarts");
    ck_assert_uint_eq(inboxes[FIRST].counts[MESSAGE_GOODBYE], 0);
    expect_failure(_i == 0 ? CC_ERROR_TASK : CC_ERROR_CANCELLED,
                   _i == 0 ? "the cause" : "'f' was cancelled");
}
END_TEST

START_TEST(a_later_run_has_a_higher_number)
{
    struct message_run first = inboxes[FIRST].run;
    submit_gang(2);
    report(FIRST, MESSAGE_DONE);
    report(SECOND_WORKER, MESSAGE_DONE);
    ck_assert_uint_gt(inboxes[FIRST].run.gang_run, first.gang_run);
}
END_TEST

START_TEST(the_status_says_why_gangs_wait)
{
    submit_gang(3);
    submit_gang(2);
    json_auto_t *status = status_report_json(core, 0);
    const char *reasons[2], *example;
    int counts[2];
    ck_assert_int_eq(json_unpack(status, "{s:[{s:s, s:i}, {s:s, s:i, s:s}!]}", "waits", "reason",
                                 &reasons[0], "tasks", &counts[0], "reason", &reasons[1], "tasks",
                                 &counts[1], "example", &example),
                     0);
    ck_assert_str_eq(reasons[0], "gang");
    ck_assert_str_eq(reasons[1], "gang_size");
    ck_assert(counts[0] == 2 && counts[1] == 3);
    ck_assert_str_eq(example, "'f' needs 3 suitable workers, and the cluster has 2 in all");
}
END_TEST

/* The gang that the client has begun is then never completed. */
START_TEST(a_client_is_dropped_for_a_member_that_does_not_fit_in_its_gang)
{
    uint64_t first = next_id;
    const struct message_submit members[] = {
        {.gang_size = 2, .gang = first, .inputs = {&first, 1}},
        {.gang_size = 2, .gang = first, .references = {&first, 1}},
        {.gang_size = 2, .gang = first, .key = {"key", 3}},
        {.gang_size = 2, .gang = first - 1},
        {.gang_size = UINT32_MAX}};
    submit_member((struct message_submit){.gang_size = 2});
    submit_member(members[_i]);
    ck_assert_str_eq(inboxes[CLIENT].text, "a task does not fit in its gang");
    ck_assert_uint_eq(scheduler_core_counts(core).n_tasks, 2);
}
END_TEST

START_TEST(a_worker_is_dropped_for_a_report_out_of_turn)
{
    uint64_t id = inboxes[FIRST].run.id;
    send_from(CLIENT, (struct message){MESSAGE_RETIRE, .question = {1, FIRST}});
    report(FIRST, MESSAGE_DONE);
    const struct message reports[] = {message_subject(MESSAGE_READY, id),
                                      message_subject(MESSAGE_DONE, id),
                                      {MESSAGE_STOLEN, .stolen = {id, {&id, 1}}}};
    send_from(FIRST, reports[_i]);
    ck_assert_int_eq(inboxes[FIRST].status, CC_ERROR_PROTOCOL);
    ck_assert_uint_eq(inboxes[SECOND_WORKER].counts[MESSAGE_ABORT], 1);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("gang runs");
    TCase *tests = test_case(suite, "runs");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, a_failure_does_not_count_if_another_worker_never_answers_the_abort,
                        0, 2);
    tcase_add_test(tests, a_death_after_the_answer_does_not_hide_the_cause);
    tcase_add_loop_test(tests, a_members_own_failure_outranks_lost_touch_whichever_comes_first, 0,
                        2);
    tcase_add_test(tests, a_member_that_fails_and_takes_its_worker_along_is_the_cause);
    tcase_add_test(tests, members_that_keep_losing_touch_run_again_only_a_few_times);
    tcase_add_loop_test(tests, a_member_that_ignores_its_abort_has_its_worker_replaced, 0, 2);
    tcase_add_test(tests, a_later_run_has_a_higher_number);
    tcase_add_test(tests, the_status_says_why_gangs_wait);
    tcase_add_loop_test(tests, a_client_is_dropped_for_a_member_that_does_not_fit_in_its_gang, 0,
                        5);
    tcase_add_loop_test(tests, a_worker_is_dropped_for_a_report_out_of_turn, 0, 3);
    return suite;
}
