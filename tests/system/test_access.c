/* Tests of access control: where a cluster listens, where its key is kept, and who is admitted. */
#include "tests/system/inspection.h"
#include "tests/system/values.h"

#include "common/base/file.h"
#include "common/zmq/key.h"
#include "common/zmq/socket.h"

#include <sys/stat.h>

#define OWN_KEY_FILE ".config/cudacluster/key"
#define PATIENT "--connect-timeout", "1h", "--death-timeout", "1h"

/* Connects as a peer that is not our library, and so can differ from it. It has no key if `own` is
 * NULL. */
static void dial(struct socket *socket, const struct key *own, int events)
{
    struct key cluster;
    assert_ok(key_load(NULL, false, &cluster));
    assert_ok(socket_open(socket, ZMQ_DEALER, events));
    if (own != NULL) {
        zmq_setsockopt(socket->handle, ZMQ_CURVE_SERVERKEY, cluster.public_half, KEY_LENGTH + 1);
        zmq_setsockopt(socket->handle, ZMQ_CURVE_PUBLICKEY, own->public_half, KEY_LENGTH + 1);
        zmq_setsockopt(socket->handle, ZMQ_CURVE_SECRETKEY, own->secret, KEY_LENGTH + 1);
    }
    ck_assert_int_eq(zmq_connect(socket->handle, testbed_contact("address").text), 0);
}

START_TEST(by_default_only_the_scheduler_listens_and_only_on_loopback)
{
    testbed_start(TESTBED_WORKERS, NULL);
    values_exchange();
    value_check(value_put(LARGE_SIZE));
    ck_assert_uint_gt(inspect_listeners(testbed.scheduler.pid, "127.0.0.1"), 0);
    ck_assert_uint_eq(inspect_listeners(testbed_worker_pid(0), "127.0.0.1"), 0);
    ck_assert_uint_eq(inspect_listeners(testbed_worker_pid(1), "127.0.0.1"), 0);
    ck_assert_uint_eq(inspect_listeners(getpid(), "127.0.0.1"), 0);
}

START_TEST(a_cluster_that_asks_for_tcp_has_it_on_loopback_and_so_has_its_client)
{
    testbed_start(TESTBED_WORKERS,
                  _i == 0 ? STRINGS("--enable-tcp-over-ucx") : STRINGS("--protocol", "tcp"));
    values_exchange();
    const pid_t processes[] = {testbed_worker_pid(0), testbed_worker_pid(1), getpid()};
    for (size_t i = 0; i < COUNT_OF(processes); i++) {
        ck_assert_uint_gt(inspect_listeners(processes[i], "127.0.0.1"), 0);
    }
}

START_TEST(the_key_the_scheduler_file_and_the_socket_are_the_users_alone)
{
    umask(0);
    testbed_start(0, STRINGS("--n-workers", "0"));
    ck_assert_uint_eq(inspect_mode(OWN_KEY_FILE), 0600);
    ck_assert_uint_eq(inspect_mode(SCHEDULER_FILE), 0600);
    struct path socket = testbed_contact("local_address");
    *strrchr(socket.text, '/') = '\0';
    ck_assert_uint_eq(inspect_mode(socket.text + strlen("ipc://")), 0700);
}

static bool maps_a_channel(pid_t pid)
{
    char path[64] = "";
    text_append(path, sizeof path, "/proc/%d/maps", (int)pid);
    char *maps;
    size_t size;
    assert_ok(file_read(path, 16 * MIB, &maps, &size));
    bool has_channel = strstr(maps, "/memfd:cudacluster-channel (deleted)") != NULL;
    free(maps);
    return has_channel;
}

START_TEST(messages_go_through_memory_without_a_name_unless_the_scheduler_forbids_it)
{
    testbed_start(TESTBED_WORKERS, _i == 0 ? NULL : STRINGS("--no-shared-memory-messages"));
    values_exchange();
    const pid_t processes[] = {testbed.scheduler.pid, testbed_worker_pid(0), getpid()};
    for (size_t i = 0; i < COUNT_OF(processes); i++) {
        ck_assert(maps_a_channel(processes[i]) == (_i == 0));
    }
}

static void expect_no_key_in(const char *text, size_t size, const char *what)
{
    enum { TELLING_LENGTH = 12 };
    ck_assert_msg(memmem(text, size, testbed_contact("key").text, TELLING_LENGTH) == NULL,
                  "the key is in %s", what);
}

static void expect_no_key_in_proc(pid_t pid, const char *entry)
{
    char path[64] = "";
    text_append(path, sizeof path, "/proc/%d/%s", (int)pid, entry);
    char *text;
    size_t size;
    assert_ok(file_read(path, MIB, &text, &size));
    ck_assert_uint_gt(size, 0);
    expect_no_key_in(text, size, path);
    free(text);
}

static void expect_no_key_printed(struct process *process, int exit_code)
{
    process_expect_exit(process, exit_code);
    expect_no_key_in(process->out.text, strlen(process->out.text), "the output");
    expect_no_key_in(process->err.text, strlen(process->err.text), "the log");
}

START_TEST(the_key_is_in_no_command_line_environment_status_or_log)
{
    setenv("CUDACLUSTER_LOG_LEVEL", "debug", 1);
    setenv("CUDACLUSTER_N_WORKERS", "1", 1);
    testbed_start(1, NULL);
    struct path address = testbed_contact("address");
    struct process joined =
        process_start(_i == 0 ? STRINGS(WORKER, BY_FILE) : STRINGS(WORKER, address.text), NULL);
    assert_ok(cc_wait_for_workers(testbed.client, TESTBED_WORKERS, CC_FOREVER));
    values_exchange();
    const pid_t processes[] = {testbed.scheduler.pid, joined.pid, testbed_worker_pid(0),
                               testbed_worker_pid(1),
                               value_run_for_pid("spawn", testbed_worker(1).id)};
    for (size_t i = 0; i < COUNT_OF(processes); i++) {
        expect_no_key_in_proc(processes[i], "cmdline");
        expect_no_key_in_proc(processes[i], "environ");
    }
    process_signal(&joined, SIGTERM);
    expect_no_key_printed(&joined, 0);
    process_free(&joined);
    process_wait_for_line(&testbed.scheduler, "listens at");
    expect_no_key_in(testbed.scheduler.err.text, strlen(testbed.scheduler.err.text), "the log");
    struct process status = process_start(STRINGS(CLI, "status", "--json", BY_FILE, PATIENT), NULL);
    expect_no_key_printed(&status, 0);
    process_free(&status);
}

START_TEST(a_file_with_the_key_that_is_given_to_the_wrong_flag_is_not_quoted)
{
    static const char *const mistakes[][2] = {{"--config", "key"},
                                              {"--config", SCHEDULER_FILE},
                                              {"--scheduler-file", "key"},
                                              {"--key-file", SCHEDULER_FILE}};
    test_write_file("key", "keyOfLettersAndDigits0123456789abcdefghi\n");
    testbed_start(0, STRINGS("--n-workers", "0", "--key-file", "key"));
    struct path address = testbed_contact("address");
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        const char *operand = strcmp(mistakes[i][0], "--scheduler-file") != 0 ? address.text : NULL;
        struct process status =
            process_start(STRINGS(CLI, "status", mistakes[i][0], mistakes[i][1], operand), NULL);
        expect_no_key_printed(&status, 2);
        process_free(&status);
    }
}

START_TEST(keygen_makes_a_private_key_that_a_cluster_then_uses)
{
    const char *path = _i == 0 ? OWN_KEY_FILE : "cluster-key";
    const char *flag = _i == 0 ? NULL : "--key-file";
    umask(0);
    struct process keygen = process_start(STRINGS(CLI, "keygen", flag, path), NULL);
    process_expect_exit(&keygen, 0);
    assert_contains(keygen.out.text, path);
    ck_assert_uint_eq(inspect_mode(path), 0600);
    struct key key;
    assert_ok(key_load(path, false, &key));
    testbed_start(0, STRINGS("--n-workers", "0", flag, path));
    ck_assert_pstr_eq(testbed_contact("key").text, key.secret);
    expect_no_key_printed(&keygen, 0);
    process_free(&keygen);
}

START_TEST(keygen_replaces_a_key_only_when_told_to)
{
    struct key first;
    struct key second;
    expect_run(STRINGS(CLI, "keygen", "key"), 0, "key");
    assert_ok(key_load("key", false, &first));
    expect_run(STRINGS(CLI, "keygen", "key"), 1, "--force");
    assert_ok(key_load("key", false, &second));
    ck_assert_str_eq(first.secret, second.secret);
    expect_run(STRINGS(CLI, "keygen", "key", "--force"), 0, "key");
    assert_ok(key_load("key", false, &second));
    ck_assert_str_ne(first.secret, second.secret);
    expect_run(STRINGS(CLI, "keygen", "absent/key"), 1, "absent/key");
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
    struct socket socket;
    dial(&socket, _i == 0 ? NULL : &other, ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED);
    int event;
    AWAIT((event = socket_next_event(&socket, &(int){0})) != 0);
    ck_assert_int_eq(event, ZMQ_EVENT_DISCONNECTED);
    socket_close(&socket, 0);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("access");
    TCase *tests = testbed_case(suite, "access", testbed_use_host);
    tcase_add_test(tests, by_default_only_the_scheduler_listens_and_only_on_loopback);
    tcase_add_loop_test(tests, a_cluster_that_asks_for_tcp_has_it_on_loopback_and_so_has_its_client,
                        0, 2);
    tcase_add_test(tests, the_key_the_scheduler_file_and_the_socket_are_the_users_alone);
    tcase_add_loop_test(
        tests, messages_go_through_memory_without_a_name_unless_the_scheduler_forbids_it, 0, 2);
    tcase_add_loop_test(tests, the_key_is_in_no_command_line_environment_status_or_log, 0, 2);
    tcase_add_test(tests, a_file_with_the_key_that_is_given_to_the_wrong_flag_is_not_quoted);
    tcase_add_loop_test(tests, keygen_makes_a_private_key_that_a_cluster_then_uses, 0, 2);
    tcase_add_test(tests, keygen_replaces_a_key_only_when_told_to);
    tcase_add_test(tests, a_key_file_that_others_can_read_gets_a_warning);
    tcase_add_test(tests, a_wrong_or_missing_key_is_refused_at_once_and_the_right_one_admitted);
    tcase_add_test(tests, the_scheduler_file_alone_admits_a_peer_over_tcp);
    tcase_add_loop_test(tests, a_peer_without_curve_or_with_only_the_public_half_is_refused, 0, 2);
    return suite;
}
