/* Tests whom the scheduler's core tells of a node's new UCX address. */
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/protocol/message.h"
#include "scheduler/core/scheduler_core.h"
#include "tests/support/support.h"

#include <cudacluster/function.h>

/* Connections and nodes are both numbered in the order of joining. */
enum { CLIENT = 1, OTHER_CLIENT, HOLDER, READER, BYSTANDER, LATECOMER };

#define OBJECT ((uint64_t)CLIENT << ID_COUNT_BITS)

static struct scheduler_core *core;
static char told[256]; /* "RECEIVER:NODE=ADDRESS " for each PEER since the last announcement */

static void on_send(void *context, uint64_t connection, const struct message *message)
{
    (void)context;
    if (message->type == MESSAGE_PEER) {
        text_append(told, sizeof told, "%d:%d=%.*s ", (int)connection, (int)message->peer.node,
                    BYTES_FORMAT(message->peer.address));
    }
}

static void on_hang_up(void *context, uint64_t connection)
{
    (void)context, (void)connection;
}

static void deliver(uint64_t connection, struct message message)
{
    scheduler_core_receive(core, connection, &message, SECOND);
    scheduler_core_dispatch(core, SECOND);
}

static void announce(uint64_t node, const char *address)
{
    told[0] = '\0';
    deliver(node, message_content(MESSAGE_ADDRESS, 0, bytes_of_text(address)));
}

static void greet(uint64_t node, enum role role)
{
    deliver(node, (struct message){MESSAGE_HELLO, .hello = {PROTOCOL_VERSION, role}});
    announce(node, "old");
}

/* The holder fetches a put from the client, and the reader fetches it from the holder. */
static void set_up(void)
{
    struct scheduler_core_options options = {"here", "", .heartbeat_timeout = 30 * SECOND,
                                             .send = on_send, .hang_up = on_hang_up};
    assert_ok(scheduler_core_create(&options, &core));
    greet(CLIENT, ROLE_CLIENT);
    greet(OTHER_CLIENT, ROLE_CLIENT);
    for (uint64_t worker = HOLDER; worker <= BYSTANDER; worker++) {
        greet(worker, ROLE_WORKER);
        deliver(worker, (struct message){MESSAGE_REGISTER,
                                         .registration = {bytes_of_text("w"), bytes_of_text("h"),
                                                          CC_DEVICE_HOST, GIB, GIB, 1}});
        if (worker == HOLDER) {
            deliver(CLIENT, (struct message){MESSAGE_PUT, .put = {OBJECT, MIB, .n_replicas = 2,
                                                                  .flags = PUT_WITHOUT_COPY}});
            deliver(HOLDER, message_outcome(MESSAGE_FETCHED, OBJECT, CC_OK, bytes_of_text("")));
        }
    }
}

static void tear_down(void)
{
    scheduler_core_destroy(core, CC_OK);
}

START_TEST(a_workers_new_address_goes_to_clients_and_to_the_workers_that_had_the_old_one)
{
    announce(HOLDER, "new");
    ck_assert_str_eq(told, "1:3=new 2:3=new 4:3=new ");
    announce(READER, "new");
    ck_assert_str_eq(told, "1:4=new 2:4=new ");
}

START_TEST(a_clients_new_address_goes_only_to_the_workers_that_had_the_old_one)
{
    announce(CLIENT, "new");
    ck_assert_str_eq(told, "3:1=new ");
    announce(OTHER_CLIENT, "new");
    ck_assert_str_eq(told, "");
}

START_TEST(nobody_hears_of_a_worker_that_does_not_run_yet)
{
    greet(LATECOMER, ROLE_WORKER);
    announce(LATECOMER, "new");
    ck_assert_str_eq(told, "");
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("addresses");
    TCase *tests = test_case(suite, "addresses");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests,
                   a_workers_new_address_goes_to_clients_and_to_the_workers_that_had_the_old_one);
    tcase_add_test(tests, a_clients_new_address_goes_only_to_the_workers_that_had_the_old_one);
    tcase_add_test(tests, nobody_hears_of_a_worker_that_does_not_run_yet);
    return suite;
}
