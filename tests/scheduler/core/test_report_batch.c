/* Tests the batching of workers' reports, on a core with just enough workers for reports to
 * wait. Each worker has one task. */
#include "common/base/clock.h"
#include "common/base/text.h"
#include "scheduler/core/model/state.h"
#include "scheduler/core/report_batch.h"
#include "tests/support/support.h"

#include <cudacluster/function.h>

enum { CLIENT = 1, FIRST_WORKER = 2, N_WORKERS = LARGE_CLUSTER_WORKERS };
enum { N_CONNECTIONS = FIRST_WORKER + N_WORKERS + 1, STRANGER = N_CONNECTIONS - 1 };

#define FIRST_ID ((uint64_t)CLIENT << ID_COUNT_BITS)

static struct report_batch reports;
static uint64_t task_at[N_CONNECTIONS];
static bool is_closed[N_CONNECTIONS];
static uint64_t finished[N_WORKERS];
static size_t n_finished;

static void on_send(void *context, uint64_t connection, const struct message *message)
{
    (void)context;
    if (is_closed[connection]) {
        ck_abort_msg("a message of type %d went to a closed connection", message->type);
    } else if (message->type == MESSAGE_RUN) {
        task_at[connection] = message->run.id;
    } else if (message->type == MESSAGE_FINISHED) {
        finished[n_finished++] = message->object.id;
    }
}

static void on_hang_up(void *context, uint64_t connection)
{
    (void)context;
    ck_assert(!is_closed[connection]);
    is_closed[connection] = true;
}

static void say(uint64_t connection, struct message message)
{
    report_batch_receive(&reports, connection, &message, 0);
}

static void report(uint64_t connection, uint64_t task)
{
    say(connection, (struct message){MESSAGE_DONE, .done = {task, MICROSECOND}});
}

static void join(uint64_t connection)
{
    char name[32] = "";
    text_append(name, sizeof name, "%u", (unsigned)connection);
    say(connection, (struct message){MESSAGE_HELLO, .hello = {PROTOCOL_VERSION, ROLE_WORKER}});
    say(connection,
        (struct message){MESSAGE_FUNCTION, .function = {.name = bytes_of_text("noop")}});
    say(connection, (struct message){MESSAGE_REGISTER,
                                     .registration = {bytes_of_text(name), bytes_of_text("host"),
                                                      CC_DEVICE_HOST, GIB, GIB, .n_threads = 1,
                                                      .details = bytes_of_text("{}")}});
}

static void start(void)
{
    const struct scheduler_core_options options = {.address = "address",
                                                   .host = "host",
                                                   .heartbeat_timeout = SECOND,
                                                   .send = on_send,
                                                   .hang_up = on_hang_up};
    assert_ok(scheduler_core_create(&options, &reports.core));
    say(CLIENT, (struct message){MESSAGE_HELLO, .hello = {PROTOCOL_VERSION, ROLE_CLIENT}});
    const uint64_t size = 8;
    for (uint64_t i = 0; i < N_WORKERS; i++) {
        uint64_t connection = FIRST_WORKER + i;
        join(connection);
        say(CLIENT, (struct message){MESSAGE_SUBMIT, .submit = {FIRST_ID + i, bytes_of_text("noop"),
                                                                .output_sizes = {&size, 1},
                                                                .workers = {&connection, 1}}});
    }
    scheduler_core_dispatch(reports.core, 0);
}

static void stop(void)
{
    scheduler_core_destroy(reports.core, CC_OK);
}

START_TEST(reports_arrive_in_their_order_when_the_batch_fills_or_is_flushed)
{
    enum { COUNT = 2 * REPORT_BATCH_SIZE + 3 };
    for (size_t i = 0; i < COUNT; i++) {
        report(FIRST_WORKER + COUNT - i, task_at[FIRST_WORKER + COUNT - i]);
    }
    ck_assert_uint_eq(n_finished, (size_t)2 * REPORT_BATCH_SIZE);
    report_batch_flush(&reports, 0);
    ck_assert_uint_eq(n_finished, COUNT);
    for (size_t i = 0; i < COUNT; i++) {
        ck_assert_uint_eq(finished[i], FIRST_ID + COUNT - i);
    }
}
END_TEST

START_TEST(a_goodbye_does_not_pass_its_workers_report)
{
    report(FIRST_WORKER, task_at[FIRST_WORKER]);
    ck_assert_uint_eq(n_finished, 0);
    say(FIRST_WORKER, message_outcome(MESSAGE_GOODBYE, 0, CC_OK, (struct bytes){0}));
    ck_assert_uint_eq(n_finished, 1);
    ck_assert(is_closed[FIRST_WORKER]);
}
END_TEST

START_TEST(a_senseless_report_ends_its_connection_once_and_spares_the_others)
{
    const uint64_t unknown = FIRST_ID + N_WORKERS;
    report(FIRST_WORKER, _i == 0 ? unknown : task_at[FIRST_WORKER + 1]);
    report(FIRST_WORKER + 1, task_at[FIRST_WORKER + 1]);
    report(FIRST_WORKER, task_at[FIRST_WORKER]);
    say(FIRST_WORKER, (struct message){.type = MESSAGE_HEARTBEAT});
    ck_assert(is_closed[FIRST_WORKER] && !is_closed[FIRST_WORKER + 1]);
    ck_assert_uint_eq(n_finished, 1);
    ck_assert_uint_eq(finished[0], task_at[FIRST_WORKER + 1]);
}
END_TEST

START_TEST(a_report_from_a_client_or_a_stranger_is_refused)
{
    uint64_t connection = _i == 0 ? CLIENT : STRANGER;
    report(connection, task_at[FIRST_WORKER]);
    report_batch_flush(&reports, 0);
    ck_assert(is_closed[connection]);
    ck_assert_uint_eq(n_finished, 0);
}
END_TEST

START_TEST(no_report_waits_in_a_smaller_cluster)
{
    scheduler_core_drop(reports.core, FIRST_WORKER + 1, "has died");
    report(FIRST_WORKER, task_at[FIRST_WORKER]);
    ck_assert_uint_eq(n_finished, 1);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("report batch");
    TCase *tests = test_case(suite, "report batch");
    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_test(tests, reports_arrive_in_their_order_when_the_batch_fills_or_is_flushed);
    tcase_add_test(tests, a_goodbye_does_not_pass_its_workers_report);
    tcase_add_loop_test(tests, a_senseless_report_ends_its_connection_once_and_spares_the_others, 0,
                        2);
    tcase_add_loop_test(tests, a_report_from_a_client_or_a_stranger_is_refused, 0, 2);
    tcase_add_test(tests, no_report_waits_in_a_smaller_cluster);
    return suite;
}
