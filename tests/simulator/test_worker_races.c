/* Races in the worker's core that only one random run in many thousands reaches. Each test plays
 * the scheduler, the peers, the executors and the memory to one core, and so sets the order of
 * events itself. */
#include "tests/support/support.h"
#include "worker/core/worker_core.h"

#include <stdlib.h>

enum { CLIENT = 1, PEER };
enum function { STREAM_FUNCTION, BLOCKING_FUNCTION };

/* The device has room for four objects of this size, and the host for one. */
#define UNIT (4 * KIB)

#define ID(count) ((uint64_t)CLIENT << ID_COUNT_BITS | (count))

/* A core that starts more transfers than this in one test is in a livelock. */
enum { MAX_TRANSFERS = 32 };

static struct worker_core *core;
static struct transfer *transfers[MAX_TRANSFERS];
static size_t n_started;
static size_t n_ended;
static struct job *last_launched;
static size_t n_answers;
static size_t n_refusals;
static struct message_outcome last_failure; /* Its text is not kept. */

static void on_message(void *context, const struct message *message)
{
    (void)context;
    if (message->type == MESSAGE_FAILED) {
        last_failure = (struct message_outcome){message->outcome.id, message->outcome.status};
    }
}

static cc_status on_peer_message(void *context, uint32_t peer, const struct message *message,
                                 struct transfer *payload)
{
    (void)context, (void)peer, (void)payload;
    n_refusals += message->type == MESSAGE_FAILED;
    return CC_OK;
}

static cc_status on_allocate(void *context, enum tier tier, size_t size, enum block_kind kind,
                             struct pool_block **block)
{
    (void)context, (void)tier, (void)kind;
    *block = malloc(sizeof **block + size);
    ck_assert_ptr_nonnull(*block);
    **block = (struct pool_block){*block + 1, size};
    return CC_OK;
}

static void on_free(void *context, enum tier tier, struct pool_block *block)
{
    (void)context, (void)tier;
    free(block);
}

static cc_status start_transfer(struct transfer *transfer)
{
    ck_assert_msg(n_started < MAX_TRANSFERS, "the core moves objects for ever");
    transfers[n_started++] = transfer;
    return CC_OK;
}

static cc_status on_move(void *context, const struct tier_move *move, struct transfer *transfer)
{
    (void)context, (void)move;
    return start_transfer(transfer);
}

static cc_status on_upload(void *context, struct bytes value, struct transfer *transfer)
{
    (void)context, (void)value;
    return start_transfer(transfer);
}

static void on_launch(void *context, size_t executor, struct job *job)
{
    (void)context, (void)executor;
    last_launched = job;
}

static void on_answer(void *context, size_t executor)
{
    (void)context, (void)executor;
    n_answers++;
}

/* The tests call no function, but the core offers only those that have a form. */
static cc_status unused_form(cc_call *call)
{
    (void)call;
    return CC_OK;
}

static void set_up(void)
{
    static const struct worker_actions actions = {.send_to_scheduler = on_message,
                                                  .send_to_peer = on_peer_message,
                                                  .allocate = on_allocate,
                                                  .free = on_free,
                                                  .move = on_move,
                                                  .upload = on_upload,
                                                  .launch = on_launch,
                                                  .answer = on_answer};
    static const struct memory_limits limits = {{4 * UNIT, UNIT, UINT64_MAX}, 4 * UNIT, "the GPU"};
    struct worker_core_options options = {.name = "worker", .n_threads = 1, .actions = &actions};
    assert_ok(worker_core_create(&options, &core));
    worker_core_set_limits(core, &limits);
    assert_ok(worker_core_define(core, 0, "stream", unused_form, NULL, 0, NULL));
    assert_ok(
        worker_core_define(core, 0, "blocking", unused_form, NULL, CC_FUNCTION_BLOCKING, NULL));
}

static void tear_down(void)
{
    worker_core_destroy(core);
}

/* Dispatches, and ends each transfer that starts, until no more do. */
static void run_until_idle(void)
{
    assert_ok(worker_core_dispatch(core));
    while (n_ended < n_started) {
        assert_ok(worker_core_end_transfer(core, transfers[n_ended++], CC_OK, NULL));
        assert_ok(worker_core_dispatch(core));
    }
}

static void send_from_scheduler(struct message message)
{
    assert_ok(worker_core_handle_scheduler(core, &message));
}

static void send_from_peer(uint32_t peer, struct message message)
{
    assert_ok(worker_core_handle_peer(core, peer, &message, NULL, 0));
}

static void store(uint64_t id)
{
    static const char value[UNIT];
    send_from_scheduler((struct message){MESSAGE_STORE, .put = {id, UNIT, {value, UNIT}}});
    run_until_idle();
}

static void start_fetch(uint64_t id)
{
    send_from_scheduler((struct message){MESSAGE_FETCH, .placed = {id, UNIT, PEER}});
}

static void send_task(uint64_t id, enum function function, struct numbers inputs,
                      uint64_t output_size)
{
    send_from_scheduler((struct message){
        MESSAGE_RUN, .run = {id, function, .inputs = inputs, .output_sizes = {&output_size, 1}}});
}

/* The job needs one of the two inputs to leave. If an input stayed on the device after its spill,
 * for the sake of the waiting task, the two would displace each other on the host for ever. */
START_TEST(a_running_job_gets_the_memory_of_inputs_that_the_next_task_has_gathered)
{
    const uint64_t inputs[] = {ID(0), ID(1)};
    const uint64_t running = ID(2);
    const uint64_t waiting = ID(3);
    store(inputs[0]);
    store(inputs[1]);
    send_task(running, BLOCKING_FUNCTION, (struct numbers){0}, UNIT);
    run_until_idle();
    send_task(waiting, STREAM_FUNCTION, (struct numbers){inputs, 2}, 2 * UNIT);
    run_until_idle();
    ck_assert_uint_eq(last_launched->task, running);
    ck_assert_uint_eq(worker_core_constrained(core).first_for_memory, waiting);

    struct memory_request request = {last_launched, MEMORY_FOR_SCRATCH, 2 * UNIT};
    worker_core_request_memory(core, &request);
    run_until_idle();
    ck_assert_uint_eq(n_answers, 1);
    assert_ok(request.failure.status);
    ck_assert_ptr_nonnull(request.data);
}
END_TEST

/* A fetch fails just as its object's task moves here, and a LAST_USE follows before the dispatch
 * that fails the reader. The scheduler takes that LAST_USE to be void once it hears of the failure,
 * and sends the reader again. */
START_TEST(an_input_stays_for_a_reader_that_is_about_to_be_rescheduled)
{
    const uint64_t input = ID(0);
    const uint64_t reader = ID(1);
    start_fetch(input);
    send_task(reader, STREAM_FUNCTION, (struct numbers){&input, 1}, UNIT);
    run_until_idle();

    send_from_peer(PEER, message_outcome(MESSAGE_FAILED, input, CC_ERROR_LOST,
                                         bytes_of_text("the connection broke")));
    send_task(input, STREAM_FUNCTION, (struct numbers){0}, UNIT);
    send_from_scheduler((struct message){MESSAGE_LAST_USE, .last_use = {input, 0}});
    run_until_idle();
    ck_assert_uint_eq(last_failure.id, reader);
    ck_assert_uint_eq(last_failure.status, CC_ERROR_LOST);
    ck_assert_uint_eq(last_launched->task, input);
    assert_ok(worker_core_end_job(core, last_launched));
    run_until_idle();

    send_from_scheduler(message_subject(MESSAGE_RELEASE, reader));
    send_task(reader, STREAM_FUNCTION, (struct numbers){&input, 1}, UNIT);
    run_until_idle();
    ck_assert_uint_eq(last_launched->task, reader);
    ck_assert_uint_eq(worker_core_memory(core).device_bytes, 2 * UNIT);
}
END_TEST

/* The client was sent here for a replica that has gone since. Once refused, it asks the scheduler
 * again, which knows whether the object can still be had. */
START_TEST(a_client_is_refused_an_object_that_is_only_on_its_way_here)
{
    start_fetch(ID(0));
    send_from_peer(CLIENT, (struct message){MESSAGE_REQUEST, .request = {ID(0), true}});
    ck_assert_uint_eq(n_refusals, 1);
}
END_TEST

START_TEST(a_job_keeps_its_name_when_its_function_is_replaced)
{
    send_task(ID(1), STREAM_FUNCTION, (struct numbers){0}, UNIT);
    run_until_idle();
    assert_ok(worker_core_define(core, 0, "stream", unused_form, NULL, 0, NULL));
    ck_assert_str_eq(last_launched->name, "stream");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("worker races");
    TCase *tests = test_case(suite, "worker races");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_running_job_gets_the_memory_of_inputs_that_the_next_task_has_gathered);
    tcase_add_test(tests, an_input_stays_for_a_reader_that_is_about_to_be_rescheduled);
    tcase_add_test(tests, a_client_is_refused_an_object_that_is_only_on_its_way_here);
    tcase_add_test(tests, a_job_keeps_its_name_when_its_function_is_replaced);
    return suite;
}
