/* The cluster's properties and its addresses for a gateway, as clients and tasks see them. */
#include "common/base/macros.h"
#include "common/base/text.h"
#include "common/os/network.h"
#include "tests/client/embed/hosted_fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

/* What a task finds. */
struct findings {
    cc_status status;
    char colour[16];
    cc_worker_info worker;
    int socket;
};

static cc_status look(cc_call *call)
{
    struct findings found = {0};
    found.status =
        cc_task_property(call, "colour", found.colour, sizeof found.colour, &(size_t){0});
    TRY(cc_task_worker(call, &found.worker, sizeof found.worker, &found.socket));
    memcpy(call->outputs[0]->data, &found, sizeof found);
    return CC_OK;
}

static const cc_function functions[] = {
    {.name = "look", .host = look, .flags = CC_FUNCTION_BLOCKING},
    {.name = "look_on_stream", .host = look},
};

static cc_cluster *cluster;
static cc_client *client;

static void set_up(void)
{
    use_host();
    cluster = hosted_cluster(STRINGS("n_workers", "0", "serves_distributed", "true"));
    client = cc_cluster_client(cluster);
}

static void tear_down(void)
{
    cc_cluster_stop(cluster);
}

static cc_client *connect_another(void)
{
    cc_client *other;
    assert_ok(cc_connect(cc_cluster_address(cluster), NULL, &other));
    return other;
}

static cc_worker *start_worker(const char *serves)
{
    cc_config *config = hosted_config(STRINGS("serves_distributed", serves));
    cc_worker *worker;
    assert_ok(cc_worker_start(cc_cluster_address(cluster), config, functions, sizeof functions[0],
                              COUNT_OF(functions), &worker));
    cc_config_destroy(config);
    assert_ok(cc_wait_for_workers(client, 1, CC_FOREVER));
    return worker;
}

static cc_future submit(const char *function)
{
    cc_task task = {CC_TASK_INIT};
    task.function = function;
    task.output_size = sizeof(struct findings);
    cc_future future;
    assert_ok(cc_submit(client, &task, &future));
    return future;
}

static struct findings findings_of(cc_future future)
{
    struct findings found;
    hosted_get(client, future, &found, sizeof found);
    return found;
}

static void set_text(const char *name, const char *text)
{
    assert_ok(cc_set_property(client, name, text, strlen(text) + 1));
}

static void expect_text(cc_client *reader, const char *name, const char *text, double timeout)
{
    char value[16];
    size_t size;
    assert_ok(cc_get_property(reader, name, value, sizeof value, &size, timeout));
    ck_assert_str_eq(value, text);
    ck_assert_uint_eq(size, strlen(text) + 1);
}

START_TEST(the_setter_and_later_clients_have_a_property_at_once)
{
    assert_fails(cc_get_property(client, "colour", NULL, 0, &(size_t){0}, 0), CC_ERROR_TIMEOUT,
                 "'colour' has not been set");
    set_text("colour", "red");
    set_text("shape", "round");
    set_text("colour", "green");
    expect_text(client, "colour", "green", 0);
    cc_client *late = connect_another();
    expect_text(late, "colour", "green", 0);
    expect_text(late, "shape", "round", 0);
    cc_disconnect(late);
}

static void *await_colour(void *reader)
{
    expect_text(reader, "colour", "red", CC_FOREVER);
    return NULL;
}

START_TEST(a_reader_waits_for_a_property_or_for_the_clusters_end)
{
    cc_client *other = connect_another();
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, await_colour, other), 0);
    set_text("shape", "round");
    set_text("colour", "red");
    pthread_join(thread, NULL);
    assert_ok(cc_shutdown(client));
    assert_fails(cc_get_property(other, "absent", NULL, 0, &(size_t){0}, CC_FOREVER),
                 CC_ERROR_CONNECTION, "shut down");
    cc_disconnect(other);
}

static void post(void *semaphore)
{
    sem_post(semaphore);
}

START_TEST(a_watcher_hears_of_changes_only)
{
    sem_t changes;
    sem_init(&changes, 0, 0);
    cc_client *other = connect_another();
    assert_ok(cc_watch_properties(other, post, &changes));
    assert_fails(cc_watch_properties(other, post, NULL), CC_ERROR_ARGUMENT, "watched already");
    set_text("colour", "red");
    sem_wait(&changes);
    expect_text(other, "colour", "red", 0);
    assert_ok(cc_set_property(other, "colour", "red", sizeof "red"));
    cc_disconnect(other);
    ck_assert_int_ne(sem_trywait(&changes), 0);
}

START_TEST(names_values_and_their_number_are_limited)
{
    static char large[CC_MAX_PROPERTY_SIZE + 1];
    memset(large, 'x', CC_MAX_PROPERTY_NAME_SIZE + 1);
    assert_fails(cc_set_property(client, "", NULL, 0), CC_ERROR_ARGUMENT, "1 to 63 bytes");
    assert_fails(cc_set_property(client, large, NULL, 0), CC_ERROR_ARGUMENT, "not 64");
    assert_fails(cc_set_property(client, "a", NULL, 1), CC_ERROR_ARGUMENT, "'value'");
    assert_fails(cc_set_property(client, "a", large, sizeof large), CC_ERROR_ARGUMENT, "at most");
    assert_ok(cc_set_property(client, large + 1, large, sizeof large - 1));
    size_t size;
    assert_fails(cc_get_property(client, large + 1, NULL, 0, &size, 0), CC_ERROR_BUFFER, "16384");
    ck_assert_uint_eq(size, CC_MAX_PROPERTY_SIZE);
    for (int i = 1; i < CC_MAX_PROPERTIES; i++) {
        char name[8] = "";
        text_append(name, sizeof name, "%d", i);
        assert_ok(cc_set_property(client, name, NULL, 0));
    }
    assert_fails(cc_set_property(client, "more", NULL, 0), CC_ERROR_ARGUMENT, "no room for 'more'");
    set_text("1", "again");
    expect_text(client, "1", "again", 0);
}

START_TEST(the_status_shows_no_property)
{
    set_text("colour", "secret");
    char *status;
    assert_ok(cc_describe(client, &status));
    assert_contains(status, "\"address\":\"cudacluster:///");
    ck_assert_ptr_null(strstr(status, "secret"));
    ck_assert_ptr_null(strstr(status, "colour"));
    free(status);
}

START_TEST(a_task_has_the_properties_that_were_set_before_it)
{
    cc_worker *worker = start_worker("false");
    ck_assert_int_eq(findings_of(submit("look")).status, CC_ERROR_NAME);
    set_text("colour", "red");
    struct findings found = findings_of(submit("look"));
    ck_assert_str_eq(found.colour, "red");
    assert_fails(cc_wait(client, submit("look_on_stream"), CC_FOREVER), CC_ERROR_TASK,
                 "CC_FUNCTION_BLOCKING");
    cc_worker_stop(worker);
}

START_TEST(a_new_worker_has_the_properties_before_its_first_task)
{
    set_text("colour", "red");
    cc_future first = submit("look");
    cc_worker *worker = start_worker("false");
    struct findings found = findings_of(first);
    ck_assert_str_eq(found.colour, "red");
    ck_assert_uint_eq(found.worker.id, cc_worker_get_id(worker));
    ck_assert_str_eq(found.worker.address, "");
    ck_assert_int_eq(found.socket, -1);
    cc_worker_stop(worker);
}

/* Returns the error number of a connection to the port, or zero. */
static int try_to_connect(const union socket_address *place)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    int error = connect(fd, &place->any, sizeof *place) == 0 ? 0 : errno;
    close(fd);
    return error;
}

START_TEST(a_worker_holds_its_address_without_listening)
{
    cc_worker *worker = start_worker("true");
    struct findings found = findings_of(submit("look"));
    union socket_address place = {0};
    ck_assert_int_eq(getsockname(found.socket, &place.any, &(socklen_t){sizeof place}), 0);
    char address[128] = "";
    text_append(address, sizeof address, "cudacluster+tls://127.0.0.1:%d",
                ntohs(place.v4.sin_port));
    ck_assert_str_eq(found.worker.address, address);

    cc_worker_info listed;
    char *status;
    assert_ok(cc_list_workers(client, &listed, sizeof listed, 1, &(size_t){0}));
    ck_assert_str_eq(listed.address, address);
    ck_assert_str_eq(listed.name, found.worker.name);
    assert_ok(cc_describe(client, &status));
    assert_contains(status, address);
    free(status);

    ck_assert_int_eq(fcntl(found.socket, F_GETFD), FD_CLOEXEC);
    ck_assert_int_eq(try_to_connect(&place), ECONNREFUSED);
    ck_assert_int_eq(listen(found.socket, 1), 0);
    ck_assert_int_eq(try_to_connect(&place), 0);
    cc_worker_stop(worker);
    ck_assert_int_eq(fcntl(found.socket, F_GETFD), -1);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("properties");
    TCase *tests = test_case(suite, "properties");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, the_setter_and_later_clients_have_a_property_at_once);
    tcase_add_test(tests, a_reader_waits_for_a_property_or_for_the_clusters_end);
    tcase_add_test(tests, a_watcher_hears_of_changes_only);
    tcase_add_test(tests, names_values_and_their_number_are_limited);
    tcase_add_test(tests, the_status_shows_no_property);
    tcase_add_test(tests, a_task_has_the_properties_that_were_set_before_it);
    tcase_add_test(tests, a_new_worker_has_the_properties_before_its_first_task);
    tcase_add_test(tests, a_worker_holds_its_address_without_listening);
    return suite;
}
