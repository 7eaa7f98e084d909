/* Races between fetches and moving tasks that random runs meet too rarely. Each test plays the
 * scheduler and the peers to one bare core. */
#include "common/base/text.h"
#include "tests/support/support.h"
#include "worker/core/transfers/fetch.h"
#include "worker/core/worker_core.h"

enum { OBJECT = 1000, SIZE = 8, OLD_HOLDER = 2, NEW_HOLDER = 3, N_NODES };

static struct worker_core *core;
static int open_requests[N_NODES]; /* Each peer has this many requests from the core. */
static size_t n_refusals;
static size_t n_fetched;
static struct transfer *receiving;
static char fetch_failure[STATUS_MESSAGE_SIZE];
static bool is_cut_off;

static void send_to_scheduler(void *context, const struct message *message)
{
    (void)context;
    n_fetched += message->type == MESSAGE_FETCHED && message->outcome.status == CC_OK;
    if (message->type == MESSAGE_FETCHED) {
        text_append(fetch_failure, sizeof fetch_failure, "%.*s",
                    BYTES_FORMAT(message->outcome.text));
    }
}

static cc_status allocate(void *context, enum tier tier, size_t size, enum block_kind kind,
                          struct pool_block **block)
{
    (void)context, (void)tier, (void)kind;
    static char memory[SIZE];
    static struct pool_block only = {memory, sizeof memory};
    ck_assert_uint_eq(size, SIZE);
    *block = &only;
    return CC_OK;
}

static void free_block(void *context, enum tier tier, struct pool_block *block)
{
    (void)context, (void)tier, (void)block;
}

static cc_status send_to_peer(void *context, uint32_t peer, const struct message *message,
                              struct transfer *payload)
{
    (void)context, (void)payload;
    open_requests[peer] += (message->type == MESSAGE_REQUEST) - (message->type == MESSAGE_WITHDRAW);
    n_refusals += message->type == MESSAGE_FAILED;
    return is_cut_off ? status_set(CC_ERROR_TRANSPORT, "cannot connect") : CC_OK;
}

static cc_status receive(void *context, struct transport_payload *offer, struct transfer *transfer)
{
    (void)context, (void)offer;
    receiving = transfer;
    return CC_OK;
}

static void set_up(void)
{
    static const struct worker_actions actions = {.send_to_scheduler = send_to_scheduler,
                                                  .allocate = allocate,
                                                  .free = free_block,
                                                  .send_to_peer = send_to_peer,
                                                  .receive = receive};
    struct worker_core_options options = {.name = "worker", .n_threads = 1, .actions = &actions};
    assert_ok(worker_core_create(&options, &core));
    static const struct memory_limits limits = {{MIB}, MIB, "the GPU"};
    worker_core_set_limits(core, &limits);
}

static void tear_down(void)
{
    worker_core_destroy(core);
}

static void fetch_from(uint32_t holder)
{
    struct message fetch = {MESSAGE_FETCH, .placed = {OBJECT, SIZE, holder}};
    assert_ok(worker_core_handle_scheduler(core, &fetch));
}

static void offer_from(uint32_t holder)
{
    static char offer;
    struct message object = {MESSAGE_OBJECT, .object = {OBJECT, SIZE}};
    assert_ok(worker_core_handle_peer(core, holder, &object, (void *)&offer, SIZE));
}

static void complete_receive(void)
{
    assert_ok(worker_core_dispatch(core));
    ck_assert_ptr_nonnull(receiving);
    assert_ok(worker_core_end_transfer(core, receiving, CC_OK, NULL));
    ck_assert_uint_eq(n_fetched, 1);
}

/* The scheduler names the new holder while the offer waits, or while it is being received. */
START_TEST(an_object_that_the_old_holder_is_already_supplying_is_not_asked_for_again)
{
    fetch_from(OLD_HOLDER);
    offer_from(OLD_HOLDER);
    if (_i != 0) {
        assert_ok(worker_core_dispatch(core));
    }
    fetch_from(NEW_HOLDER);
    complete_receive();
    ck_assert_int_eq(open_requests[NEW_HOLDER], 0);
}
END_TEST

START_TEST(a_second_request_is_withdrawn_since_the_answer_may_be_to_the_first)
{
    fetch_from(OLD_HOLDER);
    fetch_from(NEW_HOLDER);
    fetch_from(OLD_HOLDER);
    offer_from(OLD_HOLDER);
    complete_receive();
    ck_assert_int_eq(open_requests[OLD_HOLDER], 0);
    ck_assert_int_eq(open_requests[NEW_HOLDER], 0);
}
END_TEST

START_TEST(a_broken_connection_ends_the_requests_of_both_sides)
{
    fetch_from(OLD_HOLDER);
    struct message request = {MESSAGE_REQUEST, .request = {OBJECT + 1}};
    assert_ok(worker_core_handle_peer(core, OLD_HOLDER, &request, NULL, 0));
    ck_assert_uint_eq(worker_core_counts(core).n_objects, 2);
    struct message unreachable =
        message_outcome(MESSAGE_UNREACHABLE, OLD_HOLDER, CC_ERROR_LOST, bytes_of_text("it broke"));
    assert_ok(worker_core_handle_scheduler(core, &unreachable));
    ck_assert_int_eq(open_requests[OLD_HOLDER], 0);
    ck_assert_uint_eq(n_refusals, 1);
    ck_assert_uint_eq(worker_core_counts(core).n_objects, 1);
}
END_TEST

START_TEST(the_requests_of_a_peer_that_has_fallen_silent_are_dropped)
{
    struct message request = {MESSAGE_REQUEST, .request = {OBJECT}};
    assert_ok(worker_core_handle_peer(core, OLD_HOLDER, &request, NULL, 0));
    ck_assert_uint_eq(worker_core_counts(core).n_objects, 1);
    assert_ok(worker_core_lose_peer(core, OLD_HOLDER));
    ck_assert_uint_eq(worker_core_counts(core).n_objects, 0);
}
END_TEST

START_TEST(a_failed_fetch_keeps_its_reason_when_the_request_cannot_be_withdrawn)
{
    fetch_from(OLD_HOLDER);
    is_cut_off = true;
    struct message gone = message_outcome(MESSAGE_UNREACHABLE, OLD_HOLDER, CC_ERROR_LOST,
                                          bytes_of_text("the holder has died"));
    assert_ok(worker_core_handle_scheduler(core, &gone));
    assert_contains(fetch_failure, "the holder has died");
}
END_TEST

START_TEST(only_so_many_objects_that_exist_are_asked_for_at_once)
{
    for (uint64_t i = 0; i < MAX_ACTIVE_FETCHES + 3; i++) {
        uint32_t holder = i <= MAX_ACTIVE_FETCHES + 1 ? OLD_HOLDER : NEW_HOLDER;
        struct message fetch = {MESSAGE_FETCH,
                                .placed = {OBJECT + i, SIZE, holder, .exists = true}};
        assert_ok(worker_core_handle_scheduler(core, &fetch));
    }
    struct message early = {MESSAGE_FETCH, .placed = {OBJECT - 1, SIZE, NEW_HOLDER}};
    assert_ok(worker_core_handle_scheduler(core, &early));
    assert_ok(worker_core_dispatch(core));
    ck_assert_int_eq(open_requests[OLD_HOLDER], MAX_ACTIVE_FETCHES);
    ck_assert_int_eq(open_requests[NEW_HOLDER], 1);

    offer_from(OLD_HOLDER);
    complete_receive();
    assert_ok(worker_core_dispatch(core));
    ck_assert_int_eq(open_requests[OLD_HOLDER], MAX_ACTIVE_FETCHES + 1);
    ck_assert_int_eq(open_requests[NEW_HOLDER], 1);

    fetch_fail_peer(core, OLD_HOLDER, bytes_of_text("it has gone"));
    assert_ok(worker_core_dispatch(core));
    ck_assert_int_eq(open_requests[NEW_HOLDER], 2);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("fetch races");
    TCase *tests = test_case(suite, "fetch races");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(
        tests, an_object_that_the_old_holder_is_already_supplying_is_not_asked_for_again, 0, 2);
    tcase_add_test(tests, a_second_request_is_withdrawn_since_the_answer_may_be_to_the_first);
    tcase_add_test(tests, a_broken_connection_ends_the_requests_of_both_sides);
    tcase_add_test(tests, the_requests_of_a_peer_that_has_fallen_silent_are_dropped);
    tcase_add_test(tests, a_failed_fetch_keeps_its_reason_when_the_request_cannot_be_withdrawn);
    tcase_add_test(tests, only_so_many_objects_that_exist_are_asked_for_at_once);
    return suite;
}
