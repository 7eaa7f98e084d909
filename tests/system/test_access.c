/* Who can reach a cluster, and who is let in. */
#include "inspection.h"
#include "values.h"

#include "batch.h"
#include "channel.h"
#include "key.h"

#include <sys/stat.h>

#define OWN_KEY_FILE ".config/cudacluster/key"
#define PATIENT "--connect-timeout", "1h", "--death-timeout", "1h"

/* A peer that is not our library, and so can differ from it. It has no key if `own` is NULL. */
static void dial(struct channel *channel, const struct key *own, int events)
{
    struct key cluster;
    assert_ok(key_load(NULL, false, &cluster));
    assert_ok(channel_open(channel, ZMQ_DEALER, events));
    if (own != NULL) {
        zmq_setsockopt(channel->socket, ZMQ_CURVE_SERVERKEY, cluster.public_half, KEY_LENGTH + 1);
        zmq_setsockopt(channel->socket, ZMQ_CURVE_PUBLICKEY, own->public_half, KEY_LENGTH + 1);
        zmq_setsockopt(channel->socket, ZMQ_CURVE_SECRETKEY, own->secret, KEY_LENGTH + 1);
    }
    ck_assert_int_eq(zmq_connect(channel->socket, testbed_contact("address").text), 0);
}

START_TEST(by_default_nothing_listens_outside_loopback)
{
    testbed_start(TESTBED_WORKERS, _i == 0 ? NULL : STRINGS("--protocol", "tcp"));
    values_exchange();
    const pid_t processes[] = {testbed.scheduler.pid, testbed_worker_pid(0), testbed_worker_pid(1),
                               getpid()};
    for (size_t i = 0; i < COUNT_OF(processes); i++) {
        ck_assert_uint_gt(inspect_listeners(processes[i], "127.0.0.1"), 0);
    }
}

START_TEST(the_key_the_scheduler_file_and_the_socket_are_the_users_alone)
{
    umask(0);
    testbed_start(TESTBED_WORKERS, STRINGS("--log-level", "debug"));
    ck_assert_uint_eq(inspect_mode(OWN_KEY_FILE), 0600);
    ck_assert_uint_eq(inspect_mode(SCHEDULER_FILE), 0600);
    struct path socket = testbed_contact("local_address");
    *strrchr(socket.text, '/') = '\0';
    ck_assert_uint_eq(inspect_mode(socket.text + strlen("ipc://")), 0700);
    process_wait_for_line(&testbed.scheduler, "worker 1 started in");
    ck_assert_ptr_null(strstr(testbed.scheduler.err.text, testbed_contact("key").text));
}

START_TEST(a_key_file_that_others_can_read_gets_a_warning)
{
    struct key key;
    assert_ok(key_load("key", true, &key));
    ck_assert_int_eq(chmod("key", 0644), 0);
    testbed_start(0, STRINGS("--n-workers", "0", "--key-file", "key"));
    assert_contains(testbed.scheduler.err.text, "other users can read");
}

START_TEST(a_wrong_or_missing_key_is_refused_at_once_and_the_right_one_admitted)
{
    testbed_start(0, STRINGS("--n-workers", "0", "--key-file", "cluster-key"));
    struct path address = testbed_contact("address");
    expect_run(STRINGS(CLI, "shutdown", address.text, PATIENT), 1, "refused our key");
    expect_run(STRINGS(WORKER, address.text, PATIENT), 1, "refused our key");
    expect_run(STRINGS(WORKER, address.text, PATIENT, "--key-file", "none.key"), 1,
               "TCP needs the cluster's key");
    cc_client *client;
    assert_fails(cc_connect(address.text, NULL, &client), CC_ERROR_ACCESS, "key_file");
    expect_run(STRINGS(CLI, "status", address.text, PATIENT, "--key-file", "cluster-key"), 0,
               address.text);
}

START_TEST(the_scheduler_file_alone_admits_a_peer_over_tcp)
{
    testbed_start(0, STRINGS("--n-workers", "0", "--key-file", "cluster-key"));
    json_t *file = json_load_file(SCHEDULER_FILE, 0, NULL);
    ck_assert_int_eq(json_object_del(file, "local_address"), 0);
    ck_assert_int_eq(json_dump_file(file, "copy.json", 0), 0);
    expect_run(STRINGS(CLI, "status", "--scheduler-file", "copy.json", PATIENT), 0,
               text_at(file, "address"));
    json_decref(file);
}

START_TEST(a_peer_without_curve_or_with_only_the_public_half_is_refused)
{
    testbed_start(0, STRINGS("--n-workers", "0"));
    struct key other;
    assert_ok(key_generate(&other));
    struct channel channel;
    dial(&channel, _i == 0 ? NULL : &other, ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED);
    int event;
    AWAIT((event = channel_next_event(&channel, &(int){0})) != 0);
    ck_assert_int_eq(event, ZMQ_EVENT_DISCONNECTED);
    channel_close(&channel, 0);
}

START_TEST(a_peer_with_another_protocol_version_is_told_so)
{
    testbed_start(0, STRINGS("--n-workers", "0"));
    struct key key;
    assert_ok(key_load(NULL, false, &key));
    struct channel channel;
    dial(&channel, &key, ZMQ_EVENT_DISCONNECTED);
    struct batch batch = {0};
    struct message message = {MESSAGE_HELLO, .hello = {PROTOCOL_VERSION + 1, ROLE_CLIENT}};
    assert_ok(batch_add(&batch, &message));
    ck_assert(socket_send(channel.socket, batch_bytes(&batch), 0));
    batch_clear(&batch);

    struct bytes answer;
    AWAIT(channel_receive(&channel, &answer));
    struct batch_reader *reader;
    assert_ok(batch_reader_create(&reader));
    assert_ok(batch_read(reader, &answer, &message));
    ck_assert_int_eq(message.type, MESSAGE_GOODBYE);
    ck_assert_uint_eq(message.outcome.status, CC_ERROR_PROTOCOL);
    struct bytes text = message.outcome.text;
    ck_assert_ptr_nonnull(memmem(text.data, text.size, "version", strlen("version")));
    batch_reader_destroy(reader);
    channel_close(&channel, 0);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("access");
    TCase *tests = testbed_case(suite, "access", testbed_use_host);
    tcase_add_loop_test(tests, by_default_nothing_listens_outside_loopback, 0, 2);
    tcase_add_test(tests, the_key_the_scheduler_file_and_the_socket_are_the_users_alone);
    tcase_add_test(tests, a_key_file_that_others_can_read_gets_a_warning);
    tcase_add_test(tests, a_wrong_or_missing_key_is_refused_at_once_and_the_right_one_admitted);
    tcase_add_test(tests, the_scheduler_file_alone_admits_a_peer_over_tcp);
    tcase_add_loop_test(tests, a_peer_without_curve_or_with_only_the_public_half_is_refused, 0, 2);
    tcase_add_test(tests, a_peer_with_another_protocol_version_is_told_so);
    return suite;
}
