/* A connection to a listener, with the test in the scheduler's part. */
#include "common/base/clock.h"
#include "common/os/thread.h"
#include "common/zmq/connection.h"
#include "common/zmq/listener.h"
#include "common/zmq/socket.h"
#include "tests/support/support.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* A connection is dialled by TCP or by the Unix socket, and then stays or moves to a channel. */
enum route { TCP, LOCAL, TCP_TO_CHANNEL, LOCAL_TO_CHANNEL, N_ROUTES };

static struct key key;
static struct listener *listener;
static struct listener_peer peer;
static struct connection *connection;

static void listen_on(const char *host)
{
    struct listener_options options = {host, host, 0, &key, .accepts_channels = true};
    assert_ok(listener_open(&options, &listener));
}

static void set_up(void)
{
    assert_ok(key_load("key", true, &key));
    listen_on("127.0.0.1");
}

static void tear_down(void)
{
    connection_close(connection, CC_ERROR_CONNECTION);
    listener_close(listener);
}

static struct bytes await_batch(void)
{
    struct bytes batch;
    while (!listener_receive(listener, &peer, &batch)) {
        listener_poll_events(listener, &(int){0});
        poll(NULL, 0, 1);
    }
    return batch;
}

static void (*amend_welcome)(struct message_welcome *welcome);
static atomic_bool has_opened;
static uint64_t n_numbers_sent;
static bool sends_numbers;

static void send_message(struct message message)
{
    struct batch batch = {0};
    assert_ok(batch_add(&batch, &message));
    ck_assert(listener_send(listener, peer.id, batch_bytes(&batch)));
    batch_clear(&batch);
}

static void send_number(void)
{
    send_message(message_subject(MESSAGE_RELEASE, n_numbers_sent++));
}

static void *answer_hello(void *argument)
{
    struct message *answer = argument;
    await_batch();
    if (amend_welcome != NULL) {
        amend_welcome(&answer->welcome);
    }
    send_message(*answer);
    do {
        if (sends_numbers) {
            send_number();
        }
        listener_poll_events(listener, &(int){0});
        poll(NULL, 0, 1);
    } while (!has_opened);
    return NULL;
}

static void invite(struct message_welcome *welcome)
{
    listener_invite(listener, peer.id, welcome);
}

static cc_status connect_to(const char *address, struct message answer)
{
    pthread_t thread;
    has_opened = false;
    assert_ok(thread_start(&thread, "scheduler", answer_hello, &answer));
    struct connection_options options = {.source = {address, .key_file = "key"},
                                         .role = ROLE_CLIENT,
                                         .timeout = 100,
                                         .attempt_timeout = 100};
    cc_status status = connection_open(&options, &connection);
    has_opened = true;
    pthread_join(thread, NULL);
    return status;
}

static void be_welcomed(enum route route)
{
    bool is_local = route == LOCAL || route == LOCAL_TO_CHANNEL;
    amend_welcome = route >= TCP_TO_CHANNEL ? invite : amend_welcome;
    const struct contact *contact = listener_contact(listener);
    struct message welcome = {MESSAGE_WELCOME, .welcome = {7, .heartbeat_timeout = 100 * SECOND}};
    assert_ok(connect_to(is_local ? contact->local_address : contact->tcp_address, welcome));
    ck_assert_uint_eq(connection_info(connection)->node, 7);
    ck_assert(connection_has_channel(connection) == (route >= TCP_TO_CHANNEL));
    ck_assert(listener_has_channel(listener, peer.id) == (route >= TCP_TO_CHANNEL));
}

static void expect_numbers(void)
{
    send_number();
    for (uint64_t next = 0; next < n_numbers_sent;) {
        struct bytes batch;
        assert_ok(connection_receive(connection, clock_now(), &batch));
        poll(NULL, 0, batch.size == 0);
        for (struct message message; batch.size != 0; next++) {
            assert_ok(batch_read(&batch, &message));
            ck_assert_uint_eq(message.subject.id, next);
        }
    }
}

START_TEST(messages_keep_their_order_across_the_move_to_a_channel)
{
    sends_numbers = true;
    be_welcomed((enum route)_i);
    expect_numbers();
}

static void invite_with_a_wrong_ticket(struct message_welcome *welcome)
{
    invite(welcome);
    welcome->ticket += UINT64_C(1) << 20;
}

static void invite_to_another_machine(struct message_welcome *welcome)
{
    invite(welcome);
    welcome->local_address = bytes_of_text("ipc:///nowhere/another machine");
}

START_TEST(a_connection_that_gets_no_channel_stays_on_zeromq)
{
    sends_numbers = true;
    amend_welcome = _i == 0 ? invite_with_a_wrong_ticket : invite_to_another_machine;
    be_welcomed(TCP);
    expect_numbers();
}

START_TEST(a_forked_child_does_not_use_or_end_the_channel)
{
    be_welcomed(LOCAL_TO_CHANNEL);
    pid_t child = fork();
    if (child == 0) {
        bool has_channel = connection_has_channel(connection);
        connection_close(connection, CC_OK);
        _exit(has_channel);
    }
    int status = 1;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
    listener_poll_events(listener, &(int){0});
    expect_numbers();
}

START_TEST(input_wakes_the_owner_unless_another_thread_polls)
{
    be_welcomed(LOCAL_TO_CHANNEL);
    int fds[CONNECTION_FD_COUNT];
    connection_begin_polling(connection, CLOCK_NEVER);
    ck_assert(connection_may_sleep(connection, fds));
    struct pollfd wakeup = {fds[0], POLLIN};
    expect_numbers();
    ck_assert_int_eq(poll(&wakeup, 1, 0), 0);
    connection_end_polling(connection);
    ck_assert(!connection_has_input(connection));
    send_number();
    ck_assert_int_eq(poll(&wakeup, 1, 0), 1);
}

/* A worker's control thread may be busy for long, while another thread sends the heartbeats. */
START_TEST(keeping_a_connection_alive_moves_its_backlog)
{
    be_welcomed(LOCAL_TO_CHANNEL);
    static char large[MIB];
    assert_ok(connection_send(connection, &(struct batch){large, sizeof large}));
    struct bytes batch;
    while (!listener_receive(listener, &peer, &batch)) {
        ck_assert_int_lt(connection_keep_alive(connection, 0), SECOND);
    }
    ck_assert_uint_eq(batch.size, sizeof large);
}

START_TEST(all_that_was_sent_before_a_hang_up_arrives_before_the_error)
{
    enum { N_BATCHES = 100 };
    be_welcomed((enum route)_i);
    for (int i = 0; i < N_BATCHES; i++) {
        ck_assert(listener_send(listener, peer.id, (struct bytes){&i, sizeof i}));
    }
    listener_close(listener);
    listener = NULL;
    int count = 0;
    struct bytes batch;
    while (connection_receive(connection, clock_now(), &batch) == CC_OK) {
        if (batch.size != 0) {
            ck_assert(bytes_equal(batch, (struct bytes){&count, sizeof count}));
            count++;
        }
        connection_may_sleep(connection, (int[CONNECTION_FD_COUNT]){0});
    }
    assert_contains(cc_last_error(), "is gone");
    ck_assert_int_eq(count, N_BATCHES);
}

START_TEST(a_silent_scheduler_whose_machine_answers_is_waited_for)
{
    be_welcomed((enum route)_i);
    struct bytes batch;
    for (int64_t now = clock_now(), end = now + 1000 * SECOND; now < end; now += SECOND) {
        assert_ok(connection_receive(connection, now, &batch));
    }
}

START_TEST(a_goodbye_carries_the_reason_and_the_line_then_fails)
{
    be_welcomed((enum route)_i);
    connection_close(connection, status_set(CC_ERROR_DEVICE, "the reason"));
    connection = NULL;
    struct bytes batch = await_batch();
    ck_assert_ptr_nonnull(memmem(batch.data, batch.size, "the reason", strlen("the reason")));
    while (listener_send(listener, peer.id, bytes_of_text("probe"))) {
        listener_poll_events(listener, &(int){0});
        listener_receive(listener, &(struct listener_peer){0}, &batch);
        poll(NULL, 0, 1);
    }
}

START_TEST(a_refusal_reaches_the_caller_with_the_schedulers_words)
{
    const char *address = listener_contact(listener)->tcp_address;
    struct message refusal = message_outcome(MESSAGE_GOODBYE, 0, CC_ERROR_PROTOCOL,
                                             bytes_of_text("it speaks version 9"));
    assert_fails(connect_to(address, refusal), CC_ERROR_PROTOCOL, "it speaks version 9");
    assert_fails(connect_to(address, message_subject(MESSAGE_RELEASE, 1)), CC_ERROR_PROTOCOL,
                 "is not a cudacluster scheduler");
}

/* The bytes are never read, since the listener hangs up when it sees their number. */
START_TEST(a_batch_over_the_limit_ends_its_connection_and_no_other)
{
    be_welcomed(LOCAL);
    struct socket socket;
    assert_ok(socket_open(&socket, ZMQ_DEALER, ZMQ_EVENT_DISCONNECTED));
    ck_assert_int_eq(zmq_connect(socket.handle, listener_contact(listener)->local_address), 0);
    size_t size = MAX_FRAME_SIZE + 1;
    void *zeros = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert_int_eq(zmq_send_const(socket.handle, zeros, size, 0), (int)size);
    struct bytes batch;
    while (socket_next_event(&socket, &(int){0}) == 0) {
        ck_assert(!listener_receive(listener, &(struct listener_peer){0}, &batch));
        listener_poll_events(listener, &(int){0});
        poll(NULL, 0, 1);
    }
    socket_close(&socket, 0);
    munmap(zeros, size);
    connection_keep_alive(connection, clock_now() + SECOND);
    ck_assert_uint_lt(await_batch().size, KIB);
}

START_TEST(a_temporary_folder_too_long_for_a_socket_is_passed_over)
{
    char folder[200];
    memset(folder, '/', sizeof folder - 1);
    folder[sizeof folder - 1] = '\0';
    setenv("TMPDIR", folder, 1);
    listener_close(listener);
    listen_on(NULL);
    assert_contains(contact_address(listener_contact(listener)), "ipc:///tmp/cudacluster-");
    be_welcomed(LOCAL_TO_CHANNEL);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("connection");
    TCase *tests = test_case(suite, "connection");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, all_that_was_sent_before_a_hang_up_arrives_before_the_error, 0,
                        N_ROUTES);
    tcase_add_loop_test(tests, a_silent_scheduler_whose_machine_answers_is_waited_for, 0, N_ROUTES);
    tcase_add_loop_test(tests, a_goodbye_carries_the_reason_and_the_line_then_fails, 0, N_ROUTES);
    tcase_add_loop_test(tests, messages_keep_their_order_across_the_move_to_a_channel,
                        TCP_TO_CHANNEL, N_ROUTES);
    tcase_add_loop_test(tests, a_connection_that_gets_no_channel_stays_on_zeromq, 0, 2);
    tcase_add_test(tests, a_forked_child_does_not_use_or_end_the_channel);
    tcase_add_test(tests, input_wakes_the_owner_unless_another_thread_polls);
    tcase_add_test(tests, keeping_a_connection_alive_moves_its_backlog);
    tcase_add_test(tests, a_refusal_reaches_the_caller_with_the_schedulers_words);
    tcase_add_test(tests, a_batch_over_the_limit_ends_its_connection_and_no_other);
    tcase_add_test(tests, a_temporary_folder_too_long_for_a_socket_is_passed_over);
    return suite;
}
