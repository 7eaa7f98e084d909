/* A worker is killed or stopped in the middle of a large transfer, on shared memory and on TCP. */
#include "tests/client/loss_fixture.h"

#include <cudacluster/log.h>

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/* An object of this size is more than sockets and windows hold. Under TSan a process grows by five
 * times what it receives, so the transfer is caught sooner. */
#define SIZE ((TEST_UNDER_TSAN ? 16 : 64) * MIB)

enum { IS_STOPPED = 1, IS_ON_TCP = 2, IS_ON_POSIX = 2, N_WAYS = 4 };

/* The cluster must recover from a kill without waiting for any timeout. */
static void start(int way)
{
    const char *protocol = way & IS_ON_TCP ? "tcp" : "ucx";
    loss_start(way & IS_STOPPED ? STRINGS("protocol", protocol, SHORT_HEARTBEAT)
                                : STRINGS("protocol", protocol, "heartbeat_timeout", "1h"));
}

static void halt(pid_t pid, int way)
{
    if (way & IS_STOPPED) {
        loss_freeze(pid);
    } else {
        ck_assert_int_eq(kill(pid, SIGKILL), 0);
    }
}

static cc_worker_id other_than(cc_worker_id worker)
{
    return worker == workers[0] ? workers[1] : workers[0];
}

START_TEST(a_get_outlives_its_holder)
{
    start(_i);
    cc_future object = SUBMIT(.function = "mix", .output_size = SIZE);
    pid_t holder = loss_pid_of(loss_holder_of(object));
    void *target = temporary(SIZE);
    size_t before = loss_resident_size(getpid());
    cc_future done;
    assert_ok(cc_get_async(client, object, HOST_BUFFER(target, SIZE), &done));
    loss_await_growth(getpid(), before, done);
    halt(holder, _i);
    assert_ok(cc_wait(client, done, CC_FOREVER));
    ck_assert(memcmp(target, mixed(0, SIZE, NULL), SIZE) == 0);
}
END_TEST

START_TEST(a_put_outlives_its_receiver)
{
    start(_i);
    /* The put goes to the emptier worker. */
    assert_ok(cc_wait(client, SUBMIT(.function = "mix", .output_size = LARGE, ON(1)), CC_FOREVER));
    pid_t receiver = loss_pid_of(workers[0]);
    size_t before = loss_resident_size(receiver);
    uint64_t *data = mixed(1, SIZE, NULL);
    cc_future object;
    assert_ok(cc_put_async(client, HOST_BUFFER(data, SIZE), NULL, &object));
    loss_await_growth(receiver, before, object);
    halt(receiver, _i);
    assert_ok(cc_wait(client, object, CC_FOREVER));
    expect_object(object, data, SIZE);
}
END_TEST

START_TEST(a_worker_outlives_the_one_that_it_fetches_from)
{
    start(_i);
    cc_future object = SUBMIT(.function = "mix", .output_size = SIZE);
    cc_worker_id reader = other_than(loss_holder_of(object));
    pid_t sender = loss_pid_of(other_than(reader));
    pid_t receiver = loss_pid_of(reader);
    size_t before = loss_resident_size(receiver);
    cc_future result = SUBMIT(.function = "mix", INPUT(object), .output_size = SIZE,
                              .workers = &reader, .n_workers = 1);
    loss_await_growth(receiver, before, result);
    halt(sender, _i);
    expect_object(result, mixed(0, SIZE, mixed(0, SIZE, NULL)), SIZE);
    ck_assert_int_eq(loss_pid_of(reader), receiver);
}
END_TEST

/* Whoever reads the object first has its queue blocked, as the holder is killed or stopped within
 * its write. */
static cc_future start_with_trap(int way)
{
    int signal_number = way & IS_STOPPED ? SIGSTOP : SIGKILL;
    setenv("UCX_TLS", way & IS_ON_POSIX ? "posix" : "sysv", 1);
    loss_start(STRINGS(SHORT_HEARTBEAT));
    assert_ok(cc_upload_plugin(client, test_build_path("tests/trap_plugin.so").text));
    cc_future object = SUBMIT(.function = "trap", ARGS(&signal_number), .output_size = LARGE);
    assert_ok(cc_wait(client, object, CC_FOREVER));
    return object;
}

static void note_renewal(void *was_renewed, cc_log_level level, const char *line)
{
    (void)level;
    if (strstr(line, "UCX starts afresh") != NULL) {
        atomic_store((atomic_bool *)was_renewed, true);
    }
}

START_TEST(a_client_whose_queue_is_blocked_starts_ucx_afresh)
{
    static atomic_bool was_renewed;
    cc_set_log_handler(CC_LOG_WARNING, note_renewal, &was_renewed);
    cc_future object = start_with_trap(_i);
    cc_put_options everywhere = {CC_PUT_OPTIONS_INIT, .n_workers = CC_ALL_WORKERS};
    const cc_buffer *buffer = HOST_BUFFER(mixed(1, LARGE, NULL), LARGE);
    assert_ok(cc_put(client, buffer, &everywhere, &(cc_future){0}));
    expect_object(object, temporary(LARGE), LARGE);
    ck_assert(atomic_load(&was_renewed));
    cc_future again;
    assert_ok(cc_wait_for_workers(client, 2, CC_FOREVER));
    assert_ok(
        cc_put(client, buffer, &(cc_put_options){CC_PUT_OPTIONS_INIT, .replicas = 2}, &again));
    expect_object(again, buffer->data, LARGE);
}
END_TEST

START_TEST(a_worker_whose_queue_is_blocked_keeps_its_objects)
{
    cc_future object = start_with_trap(_i);
    cc_worker_id reader = other_than(loss_holder_of(object));
    pid_t pid = loss_pid_of(reader);
    cc_put_options only_there = {CC_PUT_OPTIONS_INIT, .workers = &reader, .n_workers = 1,
                                 .flags = CC_PUT_NO_COPY};
    const cc_buffer *buffer = HOST_BUFFER(mixed(1, LARGE, NULL), LARGE);
    cc_future kept;
    assert_ok(cc_put(client, buffer, &only_there, &kept));
    cc_future result = SUBMIT(.function = "mix", INPUT(object), .output_size = LARGE,
                              .workers = &reader, .n_workers = 1);
    WAIT_UNTIL(!loss_is_listed(other_than(reader)));
    expect_object(kept, buffer->data, LARGE);
    expect_object(result, mixed(0, LARGE, temporary(LARGE)), LARGE);

    cc_future again;
    assert_ok(cc_put(client, buffer, &only_there, &again));
    assert_ok(cc_wait_for_workers(client, 2, CC_FOREVER));
    cc_worker_info infos[2];
    assert_ok(cc_list_workers(client, infos, sizeof *infos, COUNT_OF(infos), &(size_t){0}));
    ck_assert_uint_eq(infos[0].id, reader);
    cc_future moved = SUBMIT(.function = "mix", INPUT(again), .output_size = LARGE,
                             .workers = &infos[1].id, .n_workers = 1);
    expect_object(moved, mixed(0, LARGE, buffer->data), LARGE);
    ck_assert_int_eq(loss_pid_of(reader), pid);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("client, when a peer dies in a transfer");
    TCase *tests = test_case(suite, "transfers");
    tcase_add_checked_fixture(tests, NULL, loss_stop);
    tcase_add_loop_test(tests, a_get_outlives_its_holder, 0, N_WAYS);
    tcase_add_loop_test(tests, a_put_outlives_its_receiver, 0, N_WAYS);
    tcase_add_loop_test(tests, a_worker_outlives_the_one_that_it_fetches_from, 0, N_WAYS);
    tests = test_case(suite, "blocked queues");
    tcase_add_checked_fixture(tests, NULL, loss_stop);
    tcase_add_loop_test(tests, a_client_whose_queue_is_blocked_starts_ucx_afresh, 0, N_WAYS);
    tcase_add_loop_test(tests, a_worker_whose_queue_is_blocked_keeps_its_objects, 0, N_WAYS);
    return suite;
}
