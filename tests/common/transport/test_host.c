/* Host memory between processes, and what does not depend on the kind of memory. */
#include "tests/common/transport/fixture.h"

#include <signal.h>
#include <sys/resource.h>

static const struct setup setups[] = {
    {.tls = ALL_TLS, .route = "/memory"},
    {.tls = "tcp", .route = "tcp/lo"},
    {.tls = "tcp", .with_listener = true, .route = "tcp/lo"},
    {.tls = ALL_TLS, .is_unregistered = true, .route = "/memory"},
};
static const struct setup *const local = &setups[0];

START_TEST(a_payload_past_4_gib_arrives_whole)
{
    fixture_start(local);
    fixture_pull(REMOTE, 4 * GIB + 100 * KIB + 1, false, false);
}

START_TEST(the_longest_header_and_the_empty_one_arrive_whole)
{
    fixture_start(&setups[_i]);
    unsigned char header[TRANSPORT_MAX_HEADER];
    for (size_t i = 0; i < sizeof header; i++) {
        header[i] = (unsigned char)(i % 251);
    }
    assert_ok(transport_send(fixture.node.transport, REMOTE, header, sizeof header, NULL, NULL));
    assert_ok(transport_send(fixture.node.transport, REMOTE, NULL, 0, NULL, NULL));
    const struct received_message *echo = fixture_next_message();
    ck_assert_uint_eq(echo->header_size, sizeof header);
    ck_assert_mem_eq(echo->header, header, sizeof header);
    ck_assert_uint_eq(fixture_next_message()->header_size, 0);
}

START_TEST(peers_with_and_without_rdmacm_connect)
{
    fixture_open(&setups[2]);
    fixture.setup.with_listener = false;
    fixture_add_remote(REMOTE, false);
    fixture_pull(REMOTE, MIB, false, false);
}

/* Our tries leave us some connections ahead of the peer, which has seen none of them. */
static void fail_to_connect(unsigned n_tries)
{
    struct rlimit before;
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &before), 0);
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1, before.rlim_max}), 0);
    for (unsigned i = 1; i <= n_tries; i++) {
        fixture_ask(REMOTE, (struct request){.verb = VERB_ECHO});
        TURN_UNTIL(fixture.n_failures[REMOTE] == i);
    }
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &before), 0);
}

START_TEST(a_peer_that_never_answers_fails_after_the_connect_timeout)
{
    fixture_start(&(struct setup){.tls = _i == 0 ? "posix" : "tcp", .connect_timeout = 0.05});
    fixture_halt(REMOTE, SIGSTOP);
    struct transport_buffer buffer = node_allocate(&fixture.node, KIB, false);
    struct outcome outcome = {0};
    fixture_offer(REMOTE, (struct request){.verb = VERB_TAKE, .size = KIB}, &buffer, &outcome);
    assert_fails(fixture_wait(&outcome), CC_ERROR_TRANSPORT, "connect_timeout");
    TURN_UNTIL(fixture.n_failures[REMOTE] == 1);
    node_free(&fixture.node, &buffer);
}
END_TEST

START_TEST(after_failed_tries_a_send_connects_and_a_receive_can_still_be_cancelled)
{
    fixture_start(&(struct setup){.tls = _i == 0 ? "posix" : "tcp"});
    fail_to_connect(3);
    fixture_ask(REMOTE, (struct request){.verb = VERB_WANT, .size = MIB});
    struct transport_payload *payload = fixture_next_message()->payload;
    fixture_halt(REMOTE, SIGSTOP);
    struct transport_buffer buffer = node_allocate(&fixture.node, MIB, false);
    struct outcome outcome = {0};
    assert_ok(transport_receive(fixture.node.transport, payload, &buffer, &outcome));
    transport_remove_peer(fixture.node.transport, REMOTE);
    assert_fails(fixture_wait(&outcome), CC_ERROR_TRANSPORT, "the peer was removed");
    node_free(&fixture.node, &buffer);
}

/* A second transport in this process sends us a message, and both run until neither has work. UCX
 * connects on a thread of its own, so they also wait until we have received `n_expected` in all. */
static void receive_from(uint64_t token, uint32_t id, size_t n_expected)
{
    struct node stranger;
    node_open(&stranger, (struct transport_options){.tls = "sm"}, false);
    transport_join(stranger.transport, token, id);
    size_t size = 0;
    const void *address = transport_address(fixture.node.transport, &size);
    assert_ok(transport_add_peer(stranger.transport, SELF, address, size));
    assert_ok(transport_send(stranger.transport, SELF, "hi", 2, NULL, NULL));
    for (bool is_busy = true; is_busy || fixture.n_received < n_expected;) {
        is_busy = transport_progress(stranger.transport);
        is_busy |= transport_progress(fixture.node.transport);
        is_busy |= transport_arm(stranger.transport) == 0;
        is_busy |= transport_arm(fixture.node.transport) == 0;
    }
    node_close(&stranger);
}

START_TEST(messages_of_another_cluster_or_a_removed_peer_are_dropped)
{
    fixture_open(&(struct setup){.tls = "sm"});
    transport_remove_peer(fixture.node.transport, OTHER);
    receive_from(NODE_TOKEN + 1, REMOTE, 0);
    receive_from(NODE_TOKEN, OTHER, 0);
    ck_assert_uint_eq(fixture.n_received, 0);
    receive_from(NODE_TOKEN, REMOTE, 1);
    ck_assert_uint_eq(fixture.n_received, 1);
}

START_TEST(misuse_is_an_error_that_names_it)
{
    fixture_start(local);
    struct transport *transport = fixture.node.transport;
    char bytes[TRANSPORT_MAX_HEADER + 1] = "";
    assert_fails(transport_send(transport, REMOTE, bytes, sizeof bytes, NULL, NULL),
                 CC_ERROR_ARGUMENT, "1201 bytes");
    assert_fails(transport_send(transport, OTHER, NULL, 0, NULL, NULL), CC_ERROR_ARGUMENT,
                 "peer 3 is unknown");
    assert_fails(transport_send(transport, SELF, NULL, 0, NULL, NULL), CC_ERROR_ARGUMENT, "itself");
    assert_fails(transport_add_peer(transport, OTHER, bytes, 100), CC_ERROR_PROTOCOL, "damaged");
    struct transport_buffer buffer = {.data = bytes};
    assert_fails(transport_send(transport, REMOTE, NULL, 0, &buffer, NULL), CC_ERROR_ARGUMENT,
                 "empty");
    buffer = (struct transport_buffer){.data = bytes, .size = 8, .on_device = true};
    assert_fails(transport_send(transport, REMOTE, NULL, 0, &buffer, NULL), CC_ERROR_ARGUMENT,
                 "no device");
    fixture_ask(REMOTE, (struct request){.verb = VERB_WANT, .size = 9});
    assert_fails(transport_receive(transport, fixture_next_message()->payload, &buffer, NULL),
                 CC_ERROR_ARGUMENT, "8 bytes does not fit a payload of 9");
    fixture_ping(REMOTE);
    transport_remove_peer(transport, REMOTE);
    assert_fails(transport_send(transport, REMOTE, NULL, 0, NULL, NULL), CC_ERROR_TRANSPORT,
                 "peer 2 was removed");
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("transport_host");
    add_scenarios(suite, setups, COUNT_OF(setups), NULL);
    TCase *tests = test_case(suite, "peers");
    tcase_add_checked_fixture(tests, NULL, fixture_stop);
    if (!TEST_UNDER_TSAN) { /* which would need several times the memory */
        tcase_add_test(tests, a_payload_past_4_gib_arrives_whole);
    }
    tcase_add_loop_test(tests, the_longest_header_and_the_empty_one_arrive_whole, 0,
                        COUNT_OF(setups));
    tcase_add_test(tests, peers_with_and_without_rdmacm_connect);
    tcase_add_loop_test(
        tests, after_failed_tries_a_send_connects_and_a_receive_can_still_be_cancelled, 0, 2);
    tcase_add_loop_test(tests, a_peer_that_never_answers_fails_after_the_connect_timeout, 0, 2);
    tcase_add_test(tests, messages_of_another_cluster_or_a_removed_peer_are_dropped);
    tcase_add_test(tests, misuse_is_an_error_that_names_it);
    return suite;
}
