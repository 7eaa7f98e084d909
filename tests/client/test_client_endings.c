/* Tests the calls that start or end a cluster or a worker. Each test has a cluster of its own. */
#include "tests/client/client_fixture.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

static cc_cluster *cluster;

static cc_status try_to_start(const char *n_workers, bool has_plugin)
{
    cc_config *config;
    assert_ok(cc_config_create(&config));
    assert_ok(cc_config_set(config, "device", "host"));
    assert_ok(cc_config_set(config, "n_workers", n_workers));
    if (has_plugin) {
        assert_ok(cc_config_set(config, "preload", test_build_path(TEST_PLUGIN).text));
    }
    cc_status status = cc_cluster_start(config, &cluster);
    cc_config_destroy(config);
    return status;
}

static void start(const char *n_workers, bool has_plugin)
{
    assert_ok(try_to_start(n_workers, has_plugin));
    assert_ok(cc_connect(cc_cluster_address(cluster), NULL, &client));
}

static void start_two(void)
{
    start("2", true);
    fixture_adopt(client);
}

static void stop(void)
{
    fixture_disconnect();
    cc_cluster_stop(cluster);
}

static struct process join_worker(void)
{
    return process_start(STRINGS("bin/cudacluster-worker", cc_cluster_address(cluster), "--device",
                                 "host", "--n-workers", "1"),
                         NULL);
}

static void end_worker(struct process *worker)
{
    process_signal(worker, SIGTERM);
    process_expect_exit(worker, 0);
    process_free(worker);
}

START_TEST(a_late_worker_gets_the_uploaded_plugin_and_the_put_that_waited_for_it)
{
    start("0", false);
    uint64_t *data = mixed(1, LARGE, NULL);
    cc_future object;
    assert_ok(cc_upload_plugin(client, test_build_path(TEST_PLUGIN).text));
    assert_ok(cc_put_async(client, HOST_BUFFER(data, LARGE), NULL, &object));
    cc_future reader = SUBMIT(.function = "mix", INPUT(object), .output_size = LARGE);
    expect_pending(object);
    struct process worker = join_worker();
    expect_object(reader, mixed(0, LARGE, data), LARGE);
    ck_assert_uint_eq(get_number(client, SUBMIT(.function = "ticket", NUMBER)), FIRST_TICKET);
    end_worker(&worker);
}
END_TEST

START_TEST(an_upload_adds_functions_to_running_workers)
{
    start("2", false);
    assert_fails(cc_wait(client, SUBMIT(.function = "mix"), CC_FOREVER), CC_ERROR_FUNCTION,
                 "'mix'");
    assert_ok(cc_upload_plugin(client, test_build_path(TEST_PLUGIN).text));
    cc_future tickets[2];
    assert_ok(cc_run_everywhere(client, TASK(.function = "ticket", NUMBER), tickets, NULL, 2,
                                &(size_t){0}));
    ck_assert_uint_eq(get_number(client, tickets[0]), FIRST_TICKET);
    ck_assert_uint_eq(get_number(client, tickets[1]), FIRST_TICKET);
}
END_TEST

START_TEST(embedded_clusters_that_listen_on_tcp_take_free_ports)
{
    setenv("CUDACLUSTER_HOST", "127.0.0.1", 1);
    assert_ok(try_to_start("0", false));
    cc_cluster *first = cluster;
    assert_ok(try_to_start("0", false));
    assert_contains(cc_cluster_address(cluster), "tcp://127.0.0.1:");
    ck_assert_str_ne(cc_cluster_address(cluster), cc_cluster_address(first));
    cc_cluster_stop(first);
}
END_TEST

START_TEST(a_set_up_that_fails_fails_the_loading)
{
    setenv("TEST_PLUGIN_REFUSAL", "no plan fits", 1);
    assert_fails(try_to_start("1", true), CC_ERROR_PLUGIN, "no plan fits");
    start("1", false);
    assert_fails(cc_upload_plugin(client, test_build_path(TEST_PLUGIN).text), CC_ERROR_PLUGIN,
                 "no plan fits");
}
END_TEST

START_TEST(each_worker_tears_its_functions_down_when_it_ends)
{
    const struct gate_args *tear_down_gate = new_gate(0);
    gate_open(tear_down_gate->path);
    setenv("TEST_PLUGIN_TEAR_DOWN_GATE", tear_down_gate->path, 1);
    start_two();
    assert_ok(cc_shutdown(client));
    ck_assert_int_ne(gate_await_arrival(tear_down_gate->path, 1),
                     gate_await_arrival(tear_down_gate->path, 2));
}
END_TEST

START_TEST(a_dead_worker_fails_its_actor_and_the_gets_of_its_objects)
{
    start_two();
    const struct gate_args *gate = new_gate(0);
    cc_future actor;
    cc_future done;
    assert_ok(cc_create_actor(client, TASK(.function = "new_tally", ARGS(gate), ON(0)), &actor));
    assert_ok(cc_wait(client, actor, CC_FOREVER));
    cc_future call = SUBMIT(.function = "stall", ARGS(gate), .output_size = LARGE, .actor = actor);
    assert_ok(cc_get_async(client, call, HOST_BUFFER(temporary(LARGE), LARGE), &done));
    kill(gate_await_arrival(gate->path, 1), SIGKILL);
    ck_assert_int_eq(cc_wait(client, done, CC_FOREVER), CC_ERROR_LOST);
    cc_future later = SUBMIT(.function = "tally", .actor = actor);
    ck_assert_int_eq(cc_wait(client, later, CC_FOREVER), CC_ERROR_LOST);
    expect_object(SUBMIT(.function = "mix", NUMBER, ON(1)), mixed(0, 8, NULL), 8);
}
END_TEST

START_TEST(a_put_to_a_named_worker_fails_with_it_and_a_get_goes_elsewhere)
{
    start_two();
    pid_t pid = (pid_t)get_number(client, SUBMIT(.function = "pid", NUMBER, ON(0)));
    cc_put_options there = {CC_PUT_OPTIONS_INIT, ON(0)};
    cc_future object;
    cc_future transfers[2];
    assert_ok(cc_put(client, HOST_BUFFER(temporary(LARGE), LARGE), &there, &object));
    kill(pid, SIGSTOP);
    /* The signal takes effect at an unknown time, so this repeats until a get is held up by it. */
    do {
        assert_ok(cc_get_async(client, object, HOST_BUFFER(temporary(LARGE), LARGE), transfers));
    } while (cc_wait(client, transfers[0], 0.1) == CC_OK);
    assert_ok(cc_put_async(client, HOST_BUFFER(temporary(LARGE), LARGE), &there, &transfers[1]));
    expect_pending(transfers[1]);
    kill(pid, SIGKILL);
    ck_assert_int_eq(cc_wait(client, transfers[1], CC_FOREVER), CC_ERROR_LOST);
    assert_ok(cc_wait(client, transfers[0], CC_FOREVER));
    assert_ok(cc_release_many(client, transfers, 2));
}
END_TEST

static cc_future unending;
static cc_queue *idle_queue;

static void *block(void *way)
{
    static const char args[CC_MAX_ARGS_SIZE];
    cc_future future = unending;
    cc_status status = CC_OK;
    switch ((intptr_t)way) {
    case 0:
        return (void *)(intptr_t)cc_wait(client, unending, CC_FOREVER);
    case 1:
        return (void *)(intptr_t)cc_get(client, unending, HOST_BUFFER(&future, 8), CC_FOREVER);
    case 2:
        return (void *)(intptr_t)cc_queue_next(idle_queue, CC_FOREVER, &future, NULL);
    case 3:
        return (void *)(intptr_t)cc_wait_for_workers(client, 1, CC_FOREVER);
    default:
        while (status == CC_OK) {
            status = cc_submit(client, TASK(.function = "noop", ARGS(&args)), &future);
        }
        return (void *)(intptr_t)status;
    }
}

START_TEST(the_end_of_the_connection_ends_every_kind_of_wait)
{
    start("0", false);
    cc_future settled = put("", 0);
    cc_future offered;
    assert_ok(cc_put_async(client, HOST_BUFFER(temporary(LARGE), LARGE), NULL, &offered));
    assert_ok(cc_queue_create(client, &idle_queue));
    unending = SUBMIT(.function = "noop", NUMBER);
    pthread_t threads[5];
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        ck_assert_int_eq(pthread_create(&threads[i], NULL, block, (void *)i), 0);
    }
    WAIT_UNTIL(count_unended_tasks() > 1000);
    cc_cluster_stop(cluster);
    cluster = NULL;
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *status;
        pthread_join(threads[i], &status);
        ck_assert_int_eq((intptr_t)status, CC_ERROR_CONNECTION);
    }
    ck_assert_int_eq(poll(&(struct pollfd){cc_queue_fd(idle_queue), POLLIN}, 1, 0), 1);
    cc_queue_destroy(idle_queue);
    assert_fails(cc_wait(client, offered, 0), CC_ERROR_CONNECTION, "scheduler");
    assert_ok(cc_wait(client, settled, 0));
    assert_ok(cc_release_many(client, (cc_future[]){settled, offered, unending}, 3));
}
END_TEST

START_TEST(a_client_may_disconnect_with_transfers_under_way)
{
    start_two();
    const cc_buffer *buffer = HOST_BUFFER(mixed(1, 16 * LARGE, NULL), 16 * LARGE);
    void *target = temporary(buffer->size);
    for (size_t round = 0; round < 5; round++) {
        cc_future object = put(buffer->data, buffer->size);
        assert_ok(cc_get_async(client, object, HOST_BUFFER(target, buffer->size), &object));
        assert_ok(cc_put_async(client, buffer, NULL, &object));
        for (size_t i = 0; i < round; i++) {
            count_objects();
        }
        fixture_disconnect();
        assert_ok(cc_connect(cc_cluster_address(cluster), NULL, &client));
    }
    WAIT_UNTIL(count_objects() == 0);
    for (size_t i = 0; i < COUNT_OF(workers); i++) {
        expect_object(SUBMIT(.function = "mix", .output_size = LARGE, ON(i)), mixed(0, LARGE, NULL),
                      LARGE);
    }
}
END_TEST

/* Both clients have the same number, and have made as many futures. */
START_TEST(a_future_or_handle_of_another_cluster_is_refused)
{
    start("0", false);
    cc_cluster *first_cluster = cluster;
    cc_client *first = client;
    cc_future foreign = put("first", 5);
    cc_handle handle;
    assert_ok(cc_export(first, &foreign, 1, &handle));
    start("0", false);
    put("second", 6);
    assert_fails(cc_wait(client, foreign, 0), CC_ERROR_FUTURE, "not one of this client's");
    assert_fails(cc_import(client, &handle, 1, &foreign), CC_ERROR_FUTURE,
                 "not one of this cluster's");
    cc_disconnect(first);
    cc_cluster_stop(first_cluster);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("client, at beginnings and endings");
    TCase *tests = test_case(suite, "own cluster");
    tcase_add_checked_fixture(tests, NULL, stop);
    tcase_add_test(tests, a_late_worker_gets_the_uploaded_plugin_and_the_put_that_waited_for_it);
    tcase_add_test(tests, an_upload_adds_functions_to_running_workers);
    tcase_add_test(tests, embedded_clusters_that_listen_on_tcp_take_free_ports);
    tcase_add_test(tests, a_set_up_that_fails_fails_the_loading);
    tcase_add_test(tests, each_worker_tears_its_functions_down_when_it_ends);
    tcase_add_test(tests, a_dead_worker_fails_its_actor_and_the_gets_of_its_objects);
    tcase_add_test(tests, a_put_to_a_named_worker_fails_with_it_and_a_get_goes_elsewhere);
    tcase_add_test(tests, the_end_of_the_connection_ends_every_kind_of_wait);
    tcase_add_test(tests, a_client_may_disconnect_with_transfers_under_way);
    tcase_add_test(tests, a_future_or_handle_of_another_cluster_is_refused);
    return suite;
}
