/* Channels, with the test at both ends. Where one end is to misbehave, the test writes to the
 * shared memory itself. */
#include "common/base/clock.h"
#include "common/channel/channel_set.h"
#include "common/channel/handshake.h"
#include "common/os/thread.h"
#include "common/protocol/message.h"
#include "tests/support/support.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TICKET = 7, OTHER_TICKET = 8, REFUSED_TICKET = 9 };

static struct channel *near;
static struct channel *far;
static struct channel_memory *memory;
static struct ring *from_near;
static char pattern[4 * RING_SIZE];

static int make_file(size_t size, int seals)
{
    int file = memfd_create("test", MFD_ALLOW_SEALING);
    ck_assert_int_eq(ftruncate(file, (off_t)size), 0);
    ck_assert_int_eq(fcntl(file, F_ADD_SEALS, seals), 0);
    return file;
}

static void open_pair(void)
{
    int sockets[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
    int file = make_file(sizeof *memory, F_SEAL_SHRINK);
    assert_ok(channel_create(sockets[0], file, CHANNEL_CONNECTING, &near));
    assert_ok(channel_create(sockets[1], file, CHANNEL_ACCEPTING, &far));
    memory = mmap(NULL, sizeof *memory, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    from_near = &memory->rings[CHANNEL_CONNECTING];
    close(file);
    for (size_t i = 0; i < sizeof pattern; i++) {
        pattern[i] = (char)(i % 251);
    }
}

static void close_pair(void)
{
    channel_destroy(near);
    channel_destroy(far);
    munmap(memory, sizeof *memory);
}

static bool is_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){fd, POLLIN}, 1, timeout_ms) == 1;
}

/* The sleep has no timeout, so a lost wake-up is a hang. */
static struct bytes await_frame(struct channel *channel)
{
    for (struct bytes frame;;) {
        if (channel_receive(channel, &frame) != CC_OK || frame.size != 0) {
            return frame;
        }
        channel_read_socket(channel);
        if (channel_has_backlog(channel)) {
            channel_flush(channel);
        }
        channel_want_wakeup(channel, true);
        if (!channel_has_input(channel)) {
            is_readable(channel_socket(channel), -1);
        }
    }
}

static void *echo(void *channel)
{
    for (struct bytes frame; (frame = await_frame(channel)).size != 0;) {
        channel_send(channel, frame);
    }
    return NULL;
}

static struct bytes random_frame(uint64_t *state)
{
    size_t longest = test_random(state) % 64 == 0 ? 3 * RING_SIZE : 100;
    size_t offset = test_random(state) % RING_SIZE;
    return (struct bytes){pattern + offset, 1 + test_random(state) % longest};
}

START_TEST(frames_of_any_size_arrive_whole_and_in_order_between_sleeping_ends)
{
    pthread_t thread;
    assert_ok(thread_start(&thread, "echo", echo, far));
    uint64_t sent = 1;
    uint64_t expected = sent;
    size_t n_wrong = 0;
    for (size_t round = 0; round < 300; round++) {
        for (size_t i = 0; i <= round % 16; i++) {
            channel_send(near, random_frame(&sent));
        }
        for (size_t i = 0; i <= round % 16; i++) {
            n_wrong += !bytes_equal(await_frame(near), random_frame(&expected));
        }
    }
    ck_assert_uint_eq(n_wrong, 0);
    channel_hang_up(near);
    pthread_join(thread, NULL);
}

/* The first frame leaves room for this many bytes of the second. */
START_TEST(a_frame_may_be_cut_anywhere_by_a_full_ring)
{
    struct bytes first = {pattern, RING_SIZE - sizeof(uint64_t) - (size_t)_i};
    channel_send(near, first);
    channel_send(near, bytes_of_text("second"));
    ck_assert(channel_has_backlog(near));
    ck_assert(bytes_equal(await_frame(far), first));
    struct bytes frame;
    assert_ok(channel_receive(far, &frame));
    ck_assert_uint_eq(frame.size, 0);
    ck_assert(!channel_has_input(far));
    ck_assert(is_readable(channel_socket(near), 0));
    channel_flush(near);
    ck_assert(bytes_equal(await_frame(far), bytes_of_text("second")));
}

START_TEST(only_a_reader_that_asks_is_woken_and_only_once)
{
    char wakeups[8];
    channel_send(near, bytes_of_text("unasked"));
    ck_assert(!is_readable(channel_socket(far), 0));
    channel_want_wakeup(far, true);
    channel_send(near, bytes_of_text("first"));
    channel_send(near, bytes_of_text("second"));
    ck_assert_int_eq(recv(channel_socket(far), wakeups, sizeof wakeups, MSG_DONTWAIT), 1);
}

START_TEST(whole_frames_outlast_their_sender_and_a_part_of_one_is_dropped)
{
    channel_send(near, bytes_of_text("whole"));
    channel_send(near, (struct bytes){pattern, sizeof pattern});
    channel_destroy(near);
    near = NULL;
    channel_read_socket(far);
    ck_assert(bytes_equal(await_frame(far), bytes_of_text("whole")));
    ck_assert_uint_eq(await_frame(far).size, 0);
    assert_fails(channel_receive(far, &(struct bytes){0}), CC_ERROR_CONNECTION, "has ended");
}

START_TEST(a_frame_does_not_change_with_the_ring)
{
    channel_send(near, bytes_of_text("frame"));
    struct bytes frame = await_frame(far);
    memset(from_near->data, 0, RING_SIZE);
    ck_assert(bytes_equal(frame, bytes_of_text("frame")));
}

static const struct {
    uint64_t header;
    uint64_t n_written;
    const char *reason;
} corruptions[] = {
    {1, RING_SIZE + 1, "is corrupt"},      {1, UINT64_MAX, "is corrupt"},
    {0, 8, "outside the limits"},          {MAX_FRAME_SIZE + 1, 8, "outside the limits"},
    {UINT64_MAX, 8, "outside the limits"},
};

START_TEST(an_impossible_size_or_position_ends_the_channel)
{
    memcpy(from_near->data, &corruptions[_i].header, sizeof(uint64_t));
    from_near->n_written = corruptions[_i].n_written;
    assert_fails(channel_receive(far, &(struct bytes){0}), CC_ERROR_PROTOCOL,
                 corruptions[_i].reason);
    ck_assert_int_ne(channel_receive(far, &(struct bytes){0}), CC_OK);
    ck_assert_uint_eq(await_frame(near).size, 0);
}

START_TEST(a_reader_that_claims_more_than_was_written_ends_the_channel)
{
    from_near->n_read = 1;
    channel_send(near, bytes_of_text("frame"));
    ck_assert(!channel_has_backlog(near));
    assert_fails(channel_receive(near, &(struct bytes){0}), CC_ERROR_CONNECTION, "has ended");
}

START_TEST(memory_that_is_short_or_could_shrink_is_refused)
{
    int file =
        _i == 0 ? make_file(sizeof *memory, 0) : make_file(sizeof *memory - 1, F_SEAL_SHRINK);
    assert_fails(channel_create(-1, file, CHANNEL_ACCEPTING, &(struct channel *){NULL}),
                 CC_ERROR_PROTOCOL, "wrong size, or no seal");
}

static struct channel_set *set;

static void open_set(void)
{
    assert_ok(channel_set_open(".", &set));
}

static void close_set(void)
{
    channel_set_close(set, 0);
    ck_assert_int_ne(access(HANDSHAKE_SOCKET_NAME, F_OK), 0);
}

static bool admit(void *context, uint64_t ticket)
{
    (void)context;
    return ticket != REFUSED_TICKET;
}

static struct channel *offer(uint64_t ticket, enum handshake_answer expected)
{
    struct channel *channel;
    assert_ok(handshake_offer(".", ticket, &channel));
    channel_set_poll(set, admit, NULL);
    ck_assert_int_eq(handshake_await_answer(channel, -1), expected);
    return channel;
}

static struct bytes await_from(uint64_t expected)
{
    uint64_t ticket;
    struct bytes frame;
    for (int fd; !channel_set_receive(set, &ticket, &frame); channel_set_poll(set, admit, NULL)) {
        if (channel_set_may_sleep(set, &fd)) {
            is_readable(fd, -1);
        }
    }
    ck_assert_uint_eq(ticket, expected);
    return frame;
}

START_TEST(a_ticket_that_is_unknown_or_taken_is_refused)
{
    struct channel *first = offer(TICKET, HANDSHAKE_ACCEPTED);
    channel_destroy(offer(TICKET, HANDSHAKE_REFUSED));
    channel_destroy(offer(REFUSED_TICKET, HANDSHAKE_REFUSED));
    ck_assert(!channel_set_send(set, REFUSED_TICKET, bytes_of_text("lost")));
    ck_assert(channel_set_send(set, TICKET, bytes_of_text("frame")));
    ck_assert(bytes_equal(await_frame(first), bytes_of_text("frame")));
    channel_destroy(first);
}

START_TEST(an_offer_to_a_set_that_closes_is_refused)
{
    struct channel *channel;
    assert_ok(handshake_offer(".", TICKET, &channel));
    channel_set_close(set, 0);
    set = NULL;
    ck_assert_int_eq(handshake_await_answer(channel, -1), HANDSHAKE_REFUSED);
    channel_destroy(channel);
    assert_fails(handshake_offer(".", TICKET, &channel), CC_ERROR_SYSTEM, "cannot send");
}

START_TEST(a_low_limit_on_file_sizes_is_an_error_and_no_signal)
{
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){RING_SIZE, RING_SIZE}), 0);
    assert_fails(handshake_offer(".", TICKET, &(struct channel *){NULL}), CC_ERROR_SYSTEM,
                 "cannot make a channel's memory");
}

START_TEST(a_flood_on_one_channel_does_not_hold_up_another)
{
    struct channel *channels[] = {offer(OTHER_TICKET, HANDSHAKE_ACCEPTED),
                                  offer(TICKET, HANDSHAKE_ACCEPTED)};
    channel_send(channels[1], bytes_of_text("flood"));
    channel_send(channels[1], bytes_of_text("flood"));
    await_from(TICKET);
    channel_send(channels[0], bytes_of_text("frame"));
    await_from(OTHER_TICKET);
    channel_destroy(channels[0]);
    channel_destroy(channels[1]);
}

static void *close_set_patiently(void *closing)
{
    channel_set_close(closing, CLOCK_NEVER);
    return NULL;
}

START_TEST(a_reader_that_has_stopped_keeps_no_other_from_the_last_frames)
{
    struct channel *channels[] = {offer(TICKET, HANDSHAKE_ACCEPTED),
                                  offer(OTHER_TICKET, HANDSHAKE_ACCEPTED)};
    const struct bytes last = {pattern, sizeof pattern};
    ck_assert(channel_set_send(set, TICKET, last) && channel_set_send(set, OTHER_TICKET, last));
    pthread_t thread;
    assert_ok(thread_start(&thread, "closer", close_set_patiently, set));
    set = NULL;
    ck_assert(bytes_equal(await_frame(channels[_i]), last));
    channel_destroy(channels[0]);
    channel_destroy(channels[1]);
    pthread_join(thread, NULL);
}

/* The writer has a child, which lives until the pipe is closed. */
static _Noreturn void stop_within_a_frame(const int pipe_ends[2])
{
    struct channel *channel;
    close(pipe_ends[1]);
    if (handshake_offer(".", TICKET, &channel) == CC_OK && fork() != 0) {
        channel_send(channel, bytes_of_text("whole"));
        channel_send(channel, (struct bytes){pattern, sizeof pattern});
        raise(SIGSTOP);
    }
    _exit(is_readable(pipe_ends[0], -1));
}

START_TEST(a_writer_that_stops_and_dies_within_a_frame_harms_no_other)
{
    int pipe_ends[2];
    ck_assert_int_eq(pipe(pipe_ends), 0);
    pid_t writer = fork();
    if (writer == 0) {
        stop_within_a_frame(pipe_ends);
    }
    ck_assert_int_eq(waitpid(writer, NULL, WUNTRACED), writer);
    ck_assert(bytes_equal(await_from(TICKET), bytes_of_text("whole")));
    ck_assert(!channel_set_receive(set, &(uint64_t){0}, &(struct bytes){0}));
    ck_assert(channel_set_may_sleep(set, &(int){0}));
    struct channel *other = offer(OTHER_TICKET, HANDSHAKE_ACCEPTED);
    channel_send(other, bytes_of_text("frame"));
    ck_assert(bytes_equal(await_from(OTHER_TICKET), bytes_of_text("frame")));

    ck_assert_int_eq(kill(writer, SIGKILL), 0);
    ck_assert_uint_eq(await_from(TICKET).size, 0);
    ck_assert(!channel_set_has(set, TICKET));
    ck_assert_int_eq(waitpid(writer, NULL, 0), writer);
    close(pipe_ends[1]);
    channel_destroy(other);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("channel");
    TCase *tests = test_case(suite, "pair");
    tcase_add_checked_fixture(tests, open_pair, close_pair);
    tcase_add_test(tests, frames_of_any_size_arrive_whole_and_in_order_between_sleeping_ends);
    tcase_add_loop_test(tests, a_frame_may_be_cut_anywhere_by_a_full_ring, 0, 10);
    tcase_add_test(tests, only_a_reader_that_asks_is_woken_and_only_once);
    tcase_add_test(tests, whole_frames_outlast_their_sender_and_a_part_of_one_is_dropped);
    tcase_add_test(tests, a_frame_does_not_change_with_the_ring);
    tcase_add_loop_test(tests, an_impossible_size_or_position_ends_the_channel, 0,
                        COUNT_OF(corruptions));
    tcase_add_test(tests, a_reader_that_claims_more_than_was_written_ends_the_channel);
    tcase_add_loop_test(tests, memory_that_is_short_or_could_shrink_is_refused, 0, 2);

    tests = test_case(suite, "set");
    tcase_add_checked_fixture(tests, open_set, close_set);
    tcase_add_test(tests, a_ticket_that_is_unknown_or_taken_is_refused);
    tcase_add_test(tests, an_offer_to_a_set_that_closes_is_refused);
    tcase_add_test(tests, a_low_limit_on_file_sizes_is_an_error_and_no_signal);
    tcase_add_test(tests, a_flood_on_one_channel_does_not_hold_up_another);
    tcase_add_loop_test(tests, a_reader_that_has_stopped_keeps_no_other_from_the_last_frames, 0, 2);
    tcase_add_test(tests, a_writer_that_stops_and_dies_within_a_frame_harms_no_other);
    return suite;
}
