/* Races in the scheduler's core that only one random run in many thousands reaches. Each test plays
 * the client and the workers to one core. It leaves the core no choice of worker, so that the race
 * happens under any scheduling policy. */
#include "common/base/clock.h"
#include "scheduler/core/scheduler_core.h"
#include "tests/support/support.h"

#include <cudacluster/function.h>

/* Nodes join in this order, so each of these is both a connection and a node's number. */
enum node { CLIENT = 1, FIRST_WORKER, SECOND_WORKER, THIRD_WORKER, N_NODES };

#define FIRST_ID ((uint64_t)CLIENT << ID_COUNT_BITS)
#define OBJECT_SIZE (2 * MAX_INLINE_SIZE)

static struct scheduler_core *core;
static int64_t now;

/* The id in the latest message of each type to each node, until expect() takes it. */
static uint64_t last_sent[N_NODES][MESSAGE_TYPE_COUNT];
static uint64_t last_fetch_attempt;

static void on_send(void *context, uint64_t node, const struct message *message)
{
    (void)context;
    if (message->type == MESSAGE_GOODBYE && message->outcome.status != CC_OK) {
        ck_abort_msg("the scheduler drops a node: %.*s", BYTES_FORMAT(message->outcome.text));
    }
    last_sent[node][message->type] = message->subject.id;
    if (message->type == MESSAGE_FETCH) {
        last_fetch_attempt = message->placed.attempt;
    }
}

static void on_hang_up(void *context, uint64_t node)
{
    (void)context, (void)node;
}

static void send_from(enum node node, struct message message)
{
    scheduler_core_receive(core, node, &message, now);
    scheduler_core_dispatch(core, now);
}

static void expect(enum node node, enum message_type type, uint64_t id)
{
    ck_assert_msg(last_sent[node][type] == id, "node %d lacks a message of type %d", node, type);
    last_sent[node][type] = 0;
}

static void add_worker(enum node node)
{
    const char *const names[] = {"first", "second", "third"};
    struct bytes name = bytes_of_text(names[node - FIRST_WORKER]);
    send_from(node, (struct message){MESSAGE_HELLO, .hello = {PROTOCOL_VERSION, ROLE_WORKER}});
    send_from(node, message_content(MESSAGE_ADDRESS, 0, name));
    send_from(node, (struct message){MESSAGE_FUNCTION, .function = {.name = bytes_of_text("f")}});
    send_from(node, (struct message){MESSAGE_REGISTER,
                                     .registration = {name, bytes_of_text("host"), CC_DEVICE_HOST,
                                                      GIB, GIB, .n_threads = 1,
                                                      .details = bytes_of_text("{}")}});
}

static void submit(struct message_submit task)
{
    const uint64_t size = OBJECT_SIZE;
    task.function = bytes_of_text("f");
    task.output_sizes = (struct numbers){&size, 1};
    send_from(CLIENT, (struct message){MESSAGE_SUBMIT, .submit = task});
}

static void end_fetch(enum node worker, uint64_t id, cc_status status)
{
    expect(worker, MESSAGE_FETCH, id);
    send_from(worker, message_outcome(MESSAGE_FETCHED, id, status, bytes_of_text("")));
}

static void set_up(void)
{
    const struct scheduler_core_options options = {.address = "address",
                                                   .host = "host",
                                                   .heartbeat_timeout = 30 * SECOND,
                                                   .lineage_limit = GIB,
                                                   .send = on_send,
                                                   .hang_up = on_hang_up};
    now = SECOND;
    assert_ok(scheduler_core_create(&options, &core));
    send_from(CLIENT, (struct message){MESSAGE_HELLO, .hello = {PROTOCOL_VERSION, ROLE_CLIENT}});
    send_from(CLIENT, message_content(MESSAGE_ADDRESS, 0, bytes_of_text("client")));
    add_worker(FIRST_WORKER);
}

static void tear_down(void)
{
    scheduler_core_destroy(core, CC_OK);
}

/* A task that consumes a put releases it, even while it is still arriving. That task is cancelled
 * here, so nothing is left whose end would free the put. */
static void put_and_release_early(size_t n_replicas)
{
    const uint64_t put = FIRST_ID;
    const uint64_t consumer = FIRST_ID + 1;
    const struct task_extras extras = {.flags = TASK_CONSUMES};
    send_from(CLIENT,
              (struct message){MESSAGE_PUT, .put = {put, OBJECT_SIZE, .n_replicas = n_replicas,
                                                    .flags = PUT_WITHOUT_COPY}});
    submit(
        (struct message_submit){consumer, .inputs = {&put, 1}, .extras = {&extras, sizeof extras}});
    send_from(CLIENT, message_subject(MESSAGE_CANCEL, consumer));
    expect(CLIENT, MESSAGE_FAILED, consumer);
    send_from(CLIENT, message_subject(MESSAGE_RELEASE, consumer));
}

static size_t count_objects(void)
{
    return scheduler_core_counts(core).n_objects;
}

START_TEST(a_put_that_was_released_early_is_freed_when_a_restart_fails_it)
{
    put_and_release_early(1);
    end_fetch(FIRST_WORKER, FIRST_ID, CC_ERROR_LOST);
    ck_assert_uint_eq(count_objects(), 1);

    send_from(CLIENT, message_subject(MESSAGE_RESTART, 1));
    expect(CLIENT, MESSAGE_FAILED, FIRST_ID);
    ck_assert_uint_eq(count_objects(), 0);
}
END_TEST

/* The retry finds no worker for the second replica, so the put finishes with the first alone. */
START_TEST(a_put_that_was_released_early_is_freed_when_it_finishes_after_a_backoff)
{
    add_worker(SECOND_WORKER);
    put_and_release_early(2);
    end_fetch(FIRST_WORKER, FIRST_ID, CC_OK);
    end_fetch(SECOND_WORKER, FIRST_ID, CC_ERROR_LOST);
    scheduler_core_drop(core, SECOND_WORKER, "has died");
    ck_assert_uint_eq(count_objects(), 1);

    now += 10 * SECOND;
    scheduler_core_dispatch(core, now);
    expect(CLIENT, MESSAGE_FINISHED, FIRST_ID);
    expect(FIRST_WORKER, MESSAGE_RELEASE, FIRST_ID);
    ck_assert_uint_eq(count_objects(), 0);
}
END_TEST

/* The second worker's fetch may overtake the RELEASE of the first run's output. It names the second
 * attempt, so it cannot get that, and the task may move there. */
START_TEST(a_second_run_has_its_own_attempt_and_reports_on_the_first_are_dropped)
{
    const uint64_t task = FIRST_ID;
    const uint64_t reader = FIRST_ID + 1;
    submit((struct message_submit){task});
    expect(FIRST_WORKER, MESSAGE_RUN, task);
    send_from(FIRST_WORKER, (struct message){MESSAGE_DONE, .done = {task, MICROSECOND}});
    send_from(FIRST_WORKER,
              message_outcome(MESSAGE_LOST, task, CC_ERROR_LOST, bytes_of_text("it is damaged")));
    expect(FIRST_WORKER, MESSAGE_RELEASE, task);
    expect(FIRST_WORKER, MESSAGE_RUN, task);

    const uint64_t second_worker = SECOND_WORKER;
    add_worker(SECOND_WORKER);
    submit((struct message_submit){reader, .inputs = {&task, 1}, .workers = {&second_worker, 1}});
    expect(SECOND_WORKER, MESSAGE_FETCH, task);
    expect(SECOND_WORKER, MESSAGE_RUN, reader);
    ck_assert_uint_eq(last_fetch_attempt, 1);
    send_from(FIRST_WORKER, message_outcome(MESSAGE_LOST, task, CC_ERROR_LOST, bytes_of_text("")));
    send_from(SECOND_WORKER,
              message_outcome(MESSAGE_FETCHED, task, CC_ERROR_LOST, bytes_of_text("")));
    ck_assert_uint_eq(last_sent[FIRST_WORKER][MESSAGE_RELEASE], 0);
    ck_assert_uint_eq(last_sent[SECOND_WORKER][MESSAGE_RELEASE], 0);

    send_from(CLIENT, (struct message){MESSAGE_RETIRE, .question = {1, FIRST_WORKER}});
    expect(FIRST_WORKER, MESSAGE_STEAL, task);
    send_from(FIRST_WORKER, (struct message){MESSAGE_STOLEN, .stolen = {task, {&task, 1}}});
    expect(SECOND_WORKER, MESSAGE_RUN, task);
}
END_TEST

/* The first worker is asked to fetch the put, and the scheduler has its backup. */
static void begin_put(void)
{
    static const char content[OBJECT_SIZE];
    send_from(CLIENT, (struct message){MESSAGE_PUT, .put = {FIRST_ID, OBJECT_SIZE}});
    expect(CLIENT, MESSAGE_PULL, FIRST_ID);
    send_from(CLIENT, (struct message){MESSAGE_CHUNK,
                                       .chunk = {FIRST_ID, .bytes = {content, sizeof content}}});
}

static void read_put_on_new_worker(enum node worker, uint64_t task)
{
    const uint64_t put = FIRST_ID;
    const uint64_t number = worker;
    add_worker(worker);
    submit((struct message_submit){task, .inputs = {&put, 1}, .workers = {&number, 1}});
    expect(worker, MESSAGE_RUN, task);
}

static void restore_put(enum node worker)
{
    expect(worker, MESSAGE_STORE, FIRST_ID);
    send_from(worker, message_outcome(MESSAGE_FETCHED, FIRST_ID, CC_OK, bytes_of_text("")));
}

/* The put's only holder dies while the second worker fetches from it, and the client wants it. */
static void lose_put_during_a_fetch(void)
{
    begin_put();
    end_fetch(FIRST_WORKER, FIRST_ID, CC_OK);
    read_put_on_new_worker(SECOND_WORKER, FIRST_ID + 1);
    scheduler_core_drop(core, FIRST_WORKER, "has died");
    send_from(CLIENT, message_subject(MESSAGE_LOCATE, FIRST_ID));
    ck_assert_uint_eq(last_sent[CLIENT][MESSAGE_LOCATION], 0);
}

START_TEST(a_put_is_restored_for_its_client_when_a_tasks_fetch_fails)
{
    lose_put_during_a_fetch();
    end_fetch(SECOND_WORKER, FIRST_ID, CC_ERROR_LOST);
    restore_put(SECOND_WORKER);
    expect(CLIENT, MESSAGE_LOCATION, FIRST_ID);
}
END_TEST

START_TEST(a_restored_put_is_located_while_another_fetch_goes_on)
{
    lose_put_during_a_fetch();
    read_put_on_new_worker(THIRD_WORKER, FIRST_ID + 2);
    restore_put(THIRD_WORKER);
    expect(CLIENT, MESSAGE_LOCATION, FIRST_ID);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scheduler races");
    TCase *tests = test_case(suite, "scheduler races");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_put_that_was_released_early_is_freed_when_a_restart_fails_it);
    tcase_add_test(tests, a_put_that_was_released_early_is_freed_when_it_finishes_after_a_backoff);
    tcase_add_test(tests, a_second_run_has_its_own_attempt_and_reports_on_the_first_are_dropped);
    tcase_add_test(tests, a_put_is_restored_for_its_client_when_a_tasks_fetch_fails);
    tcase_add_test(tests, a_restored_put_is_located_while_another_fetch_goes_on);
    return suite;
}
