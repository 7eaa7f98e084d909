/* Peers whose RDMA ports are not joined. The transports here claim to have RDMA, and whatever their
 * ordinary workers connect to is replaced with a socket of the test's that never answers. */
#include "common/transport/messaging/route.h"
#include "common/transport/peer.h"
#include "common/transport/ucx/library.h"
#include "common/transport/ucx/load.h"
#include "tests/common/transport/fixture.h"

#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct ucx_symbols real;
static struct sockaddr_in dead_end;
static int dead_end_fd;
static struct transport *other; /* a second transport in this process, or NULL */
static bool is_rdma_joined;
static unsigned n_rdma_attempts;

static void describe_context(ucp_context_h context, FILE *stream)
{
    real.ucp_context_print_info(context, stream);
    fputs("#   resource 9  :  md 9  dev 9  flags -- rc_verbs/mlx5_99:1\n", stream);
}

static ucs_status_t create_endpoint(ucp_worker_h worker, const ucp_ep_params_t *params,
                                    ucp_ep_h *endpoint)
{
    ucp_ep_params_t diverted = *params;
    bool has_rdma =
        worker == fixture.node.transport->worker || (other != NULL && worker == other->worker);
    if (has_rdma && (params->field_mask & UCP_EP_PARAM_FIELD_SOCK_ADDR) != 0) {
        n_rdma_attempts++;
        diverted.sockaddr = (ucs_sock_addr_t){(struct sockaddr *)&dead_end, sizeof dead_end};
    }
    return real.ucp_ep_create(worker, is_rdma_joined ? params : &diverted, endpoint);
}

static ucs_status_ptr_t send_message(ucp_ep_h endpoint, unsigned id, const void *header,
                                     size_t header_size, const void *data, size_t size,
                                     const ucp_request_param_t *param)
{
    LIST_FOR_EACH (node, &fixture.node.transport->regions) {
        const struct transport_region *region = CONTAINER_OF(node, struct transport_region, link);
        ck_assert_msg(is_rdma_joined || param->memh == NULL || param->memh != region->handle,
                      "a send by TCP has a memory handle of the other context");
    }
    return real.ucp_am_send_nbx(endpoint, id, header, header_size, data, size, param);
}

static struct peer *remote(void)
{
    return id_map_get(&fixture.node.transport->peers, REMOTE);
}

static void set_up(void)
{
    dead_end = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    dead_end_fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr *address = (struct sockaddr *)&dead_end;
    ck_assert_int_eq(bind(dead_end_fd, address, sizeof dead_end), 0);
    ck_assert_int_eq(getsockname(dead_end_fd, address, &(socklen_t){sizeof dead_end}), 0);

    transport_prepare_process();
    assert_ok(ucx_load());
    real = ucx;
    ucx.ucp_context_print_info = describe_context;
    ucx.ucp_ep_create = create_endpoint;
    ucx.ucp_am_send_nbx = send_message;
    fixture_start(&(struct setup){.tls = "tcp"});
    remote()->address->media |= MEDIUM_RDMA;
}

static void tear_down(void)
{
    transport_close(other);
    fixture_stop();
    close(dead_end_fd);
}

/* RDMA ends in an error first, and in silence then. Only its own attempt has a deadline. */
START_TEST(what_was_sent_arrives_by_tcp_when_rdma_does_not_connect)
{
    if (_i == 1) {
        ck_assert_int_eq(listen(dead_end_fd, 1), 0);
        fixture.node.transport->connect_timeout = 0.05;
        assert_ok(transport_connect(fixture.node.transport, REMOTE));
        fixture.node.transport->connect_timeout = 0;
    }
    fixture_push(REMOTE, 5 * MIB, false, false);
    fixture_push(REMOTE, KIB, false, false);
    fixture_pull(REMOTE, 5 * MIB, false, false);
    ck_assert_uint_eq(n_rdma_attempts, 1);
    ck_assert_uint_eq(fixture.n_failures[REMOTE], 0);
    assert_contains(fixture.warnings, "their objects move by TCP");
}

START_TEST(later_connections_use_tcp_at_once)
{
    fixture_ping(REMOTE);
    ucx_peer_lose(remote(), "a test");
    fixture_ping(REMOTE);
    ck_assert_uint_eq(n_rdma_attempts, 1);
}

START_TEST(a_renewed_transport_still_has_tcp)
{
    assert_ok(transport_renew(fixture.node.transport));
    fixture_push(REMOTE, 5 * MIB, false, false);
    assert_contains(fixture.warnings, "their objects move by TCP");
}

START_TEST(the_peer_answers_by_tcp_without_trying_rdma)
{
    struct transport_options options = {.tls = "tcp", .net_devices = "lo"};
    assert_ok(transport_open(&options, &other));
    transport_join(other, NODE_TOKEN, OTHER);
    struct transport *ours = fixture.node.transport;
    assert_ok(transport_add_peer(ours, OTHER, other->address, other->address->size));
    assert_ok(transport_connect(ours, OTHER));
    char route[ROUTE_SIZE];
    while (!transport_describe_route(ours, OTHER, route, sizeof route)) {
        transport_progress(ours);
        transport_progress(other);
    }
    ck_assert_str_eq(route, "tcp/lo");
    ck_assert_uint_eq(n_rdma_attempts, 1);
}

START_TEST(rdma_that_connects_is_kept_when_a_connection_is_lost)
{
    is_rdma_joined = true;
    fixture_ping(REMOTE);
    ucx_peer_lose(remote(), "a test");
    fixture_ping(REMOTE);
    ck_assert_uint_eq(n_rdma_attempts, 2);
    ck_assert(!remote()->outbound->is_fallback);
}

START_TEST(a_peer_that_tcp_does_not_reach_either_fails_and_is_not_held_against_rdma)
{
    fixture_halt(REMOTE, SIGKILL);
    assert_ok(transport_connect(fixture.node.transport, REMOTE));
    TURN_UNTIL(fixture.n_failures[REMOTE] != 0);
    assert_ok(transport_connect(fixture.node.transport, REMOTE));
    ck_assert_uint_eq(n_rdma_attempts, 2);
    ck_assert_ptr_null(strstr(fixture.warnings, "by TCP"));
}

START_TEST(a_send_by_tcp_fails_when_its_peer_dies)
{
    fixture_ping(REMOTE);
    struct transport_buffer buffer = node_allocate(&fixture.node, MIB, false);
    struct outcome outcome = {0};
    fixture_offer(REMOTE, (struct request){.verb = VERB_IGNORE}, &buffer, &outcome);
    fixture_next_message();
    fixture_halt(REMOTE, SIGKILL);
    assert_fails(fixture_wait(&outcome), CC_ERROR_TRANSPORT, "cannot send");
    node_free(&fixture.node, &buffer);
}

START_TEST(rdma_that_the_user_asked_for_has_no_fallback)
{
    if (_i == 1) {
        setenv("UCX_TLS", "tcp", 1);
    }
    struct transport_options options = {.tls = "tcp", .net_devices = "lo", .needs_rdma = _i == 0};
    assert_ok(transport_open(&options, &other));
    ck_assert(ucx_route_may_fall_back(fixture.node.transport, remote()));
    ck_assert(!ucx_route_may_fall_back(other, remote()));
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("transport_tcp_fallback");
    TCase *tests = test_case(suite, "fallback");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, what_was_sent_arrives_by_tcp_when_rdma_does_not_connect, 0, 2);
    tcase_add_test(tests, later_connections_use_tcp_at_once);
    tcase_add_test(tests, a_renewed_transport_still_has_tcp);
    tcase_add_test(tests, the_peer_answers_by_tcp_without_trying_rdma);
    tcase_add_test(tests, rdma_that_connects_is_kept_when_a_connection_is_lost);
    tcase_add_test(tests, a_peer_that_tcp_does_not_reach_either_fails_and_is_not_held_against_rdma);
    tcase_add_test(tests, a_send_by_tcp_fails_when_its_peer_dies);
    tcase_add_loop_test(tests, rdma_that_the_user_asked_for_has_no_fallback, 0, 2);
    return suite;
}
