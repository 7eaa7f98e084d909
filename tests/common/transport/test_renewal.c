/* A transport that replaces UCX's worker, as one does whose shared-memory queue is blocked. */
#include "common/base/clock.h"
#include "tests/common/transport/fixture.h"

#include <signal.h>

#define SIZE (5 * MIB)

static const struct setup setups[] = {
    {.tls = "sm"},  {.tls = "sm", .is_unregistered = true}, {.tls = "posix"},
    {.tls = "tcp"}, {.tls = "tcp", .with_listener = true},
};

static struct node other;

static void tear_down(void)
{
    node_close(&other);
    fixture_stop();
}

static struct transport_payload *get_offer(void)
{
    fixture_ask(REMOTE, (struct request){.verb = VERB_WANT, .size = SIZE});
    return fixture_next_message()->payload;
}

static void renew(void)
{
    unsigned n_failures = fixture.n_failures[REMOTE];
    assert_ok(transport_renew(fixture.node.transport));
    TURN_UNTIL(fixture.n_failures[REMOTE] == n_failures + 1);
}

START_TEST(transfers_and_offers_end_and_regions_stay)
{
    fixture_start(&setups[_i]);
    struct transport *transport = fixture.node.transport;
    struct transport_buffer source = node_allocate(&fixture.node, SIZE, false);
    struct transport_buffer target = node_allocate(&fixture.node, SIZE, false);
    node_fill(&fixture.node, &source, 0);
    struct outcome sent = {0};
    fixture_offer(REMOTE, (struct request){.verb = VERB_IGNORE}, &source, &sent);
    fixture_next_message();
    struct transport_payload *offers[] = {get_offer(), get_offer(), get_offer()};
    struct outcome received = {0};
    assert_ok(transport_receive(transport, offers[0], &target, &received));

    renew();
    assert_fails(fixture_wait(&sent), CC_ERROR_TRANSPORT, "afresh");
    assert_fails(fixture_wait(&received), CC_ERROR_TRANSPORT, "afresh");
    assert_fails(transport_receive(transport, offers[1], &target, NULL), CC_ERROR_TRANSPORT,
                 "afresh");
    transport_decline(transport, offers[2]);

    sent = (struct outcome){0};
    fixture_offer(REMOTE, (struct request){.verb = VERB_TAKE}, &source, &sent);
    assert_ok(fixture_wait(&sent));
    ck_assert(fixture_next_message()->request.is_intact);
    fixture_pull(REMOTE, SIZE, false, false);
    node_free(&fixture.node, &source);
    node_free(&fixture.node, &target);
}

START_TEST(a_stopped_peer_with_a_full_queue_is_reached_once_it_goes_on)
{
    enum { N_OFFERS = 300 };
    fixture_start(&setups[_i]);
    fixture_ping(REMOTE);
    struct transport_buffer buffer = node_allocate(&fixture.node, KIB, false);
    struct outcome outcomes[N_OFFERS] = {0};
    fixture_halt(REMOTE, SIGSTOP);
    for (size_t i = 0; i < N_OFFERS; i++) {
        fixture_offer(REMOTE, (struct request){.verb = VERB_DECLINE}, &buffer, &outcomes[i]);
    }
    renew();
    for (size_t i = 0; i < N_OFFERS; i++) {
        ck_assert_int_eq(fixture_wait(&outcomes[i]), CC_ERROR_TRANSPORT);
    }
    node_free(&fixture.node, &buffer);
    process_signal(&fixture.remotes[REMOTE], SIGCONT);
    fixture_push(REMOTE, SIZE, false, false);
}

static void introduce_other(void)
{
    size_t size = 0;
    const void *address = transport_address(other.transport, &size);
    assert_ok(transport_add_peer(fixture.node.transport, OTHER, address, size));
}

static void reach_other(void)
{
    fixture_ask(OTHER, (struct request){.verb = VERB_ECHO});
    while (fixture.n_read == fixture.n_received) {
        transport_progress(fixture.node.transport);
        transport_progress(other.transport);
    }
    ck_assert_uint_eq(fixture_next_message()->peer, SELF);
}

START_TEST(either_side_or_both_may_have_a_new_address)
{
    fixture_open(&setups[_i]);
    fixture_open_node(&other, OTHER);
    introduce_other();
    reach_other();
    enum { OURS = 1, THEIRS = 2 };
    for (int sides = OURS; sides <= (OURS | THEIRS); sides++) {
        assert_ok(sides & OURS ? transport_renew(fixture.node.transport) : CC_OK);
        assert_ok(sides & THEIRS ? transport_renew(other.transport) : CC_OK);
        introduce_other();
        reach_other();
    }
}

/* The peer is told nothing, and its message must not land in what has replaced the old queue. */
START_TEST(a_peer_that_uses_the_old_address_comes_to_no_harm)
{
    fixture_open(&setups[_i]);
    fixture_open_node(&other, OTHER);
    introduce_other();
    assert_ok(transport_renew(other.transport));
    transport_watch(fixture.node.transport, 100 * MILLISECOND);
    fixture_ask(OTHER, (struct request){.verb = VERB_ECHO});
    while (fixture.n_failures[OTHER] == 0) {
        transport_progress(fixture.node.transport);
        transport_progress(other.transport);
    }
    ck_assert_uint_eq(fixture.n_received, 0);
    transport_watch(fixture.node.transport, 0);
    introduce_other();
    reach_other();
}

START_TEST(an_earlier_address_does_not_replace_a_later_one)
{
    fixture_open(&setups[0]);
    fixture_open_node(&other, OTHER);
    unsigned char earlier[4 * KIB];
    size_t size = 0;
    const void *address = transport_address(other.transport, &size);
    ck_assert_uint_le(size, sizeof earlier);
    memcpy(earlier, address, size);
    assert_ok(transport_renew(other.transport));
    introduce_other();
    reach_other();
    assert_ok(transport_add_peer(fixture.node.transport, OTHER, earlier, size));
    introduce_other();
    reach_other();
    ck_assert_uint_eq(fixture.n_failures[OTHER], 0);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("transport_renewal");
    int count = COUNT_OF(setups);
    TCase *tests = test_case(suite, "renewal");
    tcase_add_checked_fixture(tests, NULL, tear_down);
    tcase_add_loop_test(tests, transfers_and_offers_end_and_regions_stay, 0, count);
    tcase_add_loop_test(tests, a_stopped_peer_with_a_full_queue_is_reached_once_it_goes_on, 0,
                        count);
    tcase_add_loop_test(tests, either_side_or_both_may_have_a_new_address, 0, count);
    tcase_add_loop_test(tests, a_peer_that_uses_the_old_address_comes_to_no_harm, 0, count);
    tcase_add_test(tests, an_earlier_address_does_not_replace_a_later_one);
    return suite;
}
