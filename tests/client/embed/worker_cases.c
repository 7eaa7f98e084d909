/* An application as a worker, on the device that the suite has chosen. */
#include "tests/client/embed/hosted_fixture.h"

#include "common/base/id_map.h"
#include "common/base/macros.h"
#include "tests/client/embed/functions.h"
#include "tests/plugin/test_plugin.h"

#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static cc_device chosen_device(void)
{
    const char *device = getenv("CUDACLUSTER_DEVICE");
    return device != NULL && strcmp(device, "cuda") == 0 ? CC_DEVICE_CUDA : CC_DEVICE_HOST;
}

/* The object is too large to travel in a message. */
pid_t check_echo(cc_client *client)
{
    static uint64_t sent[32 * KIB];
    static uint64_t received[COUNT_OF(sent)];
    static uint64_t seed;
    for (size_t i = 0; i < COUNT_OF(sent); i++) {
        sent[i] = test_random(&seed);
    }
    cc_future input = hosted_put(client, sent, sizeof sent);
    cc_task task = {CC_TASK_INIT, .function = "echo", .inputs = &input, .n_inputs = 1,
                    .output_size = sizeof sent};
    cc_future output;
    assert_ok(cc_submit(client, &task, &output));
    hosted_get(client, output, received, sizeof received);
    ck_assert(memcmp(sent, received, sizeof sent) == 0);

    cc_object_info info = {CC_OBJECT_INFO_INIT};
    struct echo_origin origin;
    assert_ok(cc_stat(client, output, &info, CC_FOREVER));
    memcpy(&origin, info.metadata, sizeof origin);
    ck_assert_int_eq(origin.device, chosen_device());
    assert_ok(cc_release_many(client, (cc_future[]){input, output}, 2));
    return origin.pid;
}

START_TEST(an_application_is_the_worker_command)
{
    cc_cluster *cluster = hosted_cluster(
        STRINGS("n_workers", "1", "worker_command", test_build_path(APPLICATION).text));
    ck_assert_int_ne(check_echo(cc_cluster_client(cluster)), getpid());
    ck_assert_int_ne(access(TORN_DOWN, F_OK), 0);
    cc_cluster_stop(cluster);
    ck_assert_int_eq(access(TORN_DOWN, F_OK), 0);
}

START_TEST(a_worker_on_a_thread_serves_beside_another_process)
{
    cc_cluster *cluster = hosted_cluster(STRINGS("n_workers", "1"));
    cc_client *client = cc_cluster_client(cluster);
    cc_worker *worker;
    assert_ok(hosted_start_worker(cc_cluster_address(cluster),
                                  STRINGS("name", "inside", "resources", "licence=2"), &worker));
    cc_worker_info workers[2];
    size_t count;
    assert_ok(cc_wait_for_workers(client, 2, CC_FOREVER));
    assert_ok(cc_list_workers(client, workers, sizeof *workers, 2, &count));
    ck_assert_str_eq(workers[1].name, "inside");
    ck_assert_uint_eq(workers[1].id, cc_worker_get_id(worker));
    ck_assert_int_eq(check_echo(client), getpid());

    assert_ok(cc_upload_plugin(client, test_build_path(TEST_PLUGIN).text));
    static uint64_t elements[32 * KIB];
    cc_future there;
    cc_future here;
    cc_task mix = {CC_TASK_INIT, .function = "mix", .output_size = sizeof elements,
                   .workers = &workers[0].id, .n_workers = 1};
    cc_task echo = {CC_TASK_INIT,     .function = "echo", .output_size = sizeof elements,
                    .inputs = &there, .n_inputs = 1,      .resources = "licence=2"};
    assert_ok(cc_submit(client, &mix, &there));
    assert_ok(cc_submit(client, &echo, &here));
    hosted_get(client, here, elements, sizeof elements);
    size_t last = COUNT_OF(elements) - 1;
    ck_assert_uint_eq(elements[last], mix_element(0, 0, last, NULL, 0));

    assert_fails(cc_worker_wait(worker, 0), CC_ERROR_TIMEOUT, "inside");
    ck_assert_int_ne(access(TORN_DOWN, F_OK), 0);
    cc_worker_stop(worker);
    ck_assert_int_eq(access(TORN_DOWN, F_OK), 0);
    cc_cluster_stop(cluster);
}

struct surroundings {
    void (*handlers[NSIG])(int);
    sigset_t blocked;
    cpu_set_t cpus;
    uint64_t environment;
    bool has_context;
};

static bool pop_context(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    int (*pop)(void **context) = NULL;
    if (driver != NULL) {
        *(void **)&pop = dlsym(driver, "cuCtxPopCurrent_v2");
    }
    void *context = NULL;
    return pop != NULL && pop(&context) == 0 && context != NULL;
}

static void look_around(struct surroundings *seen)
{
    memset(seen, 0, sizeof *seen);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        seen->handlers[number] = action.sa_handler;
    }
    pthread_sigmask(SIG_BLOCK, NULL, &seen->blocked);
    ck_assert_int_eq(sched_getaffinity(0, sizeof seen->cpus, &seen->cpus), 0);
    for (char **entry = environ; *entry != NULL; entry++) {
        seen->environment += id_of_bytes(*entry, strlen(*entry));
    }
    seen->has_context = pop_context();
}

static void assert_surroundings_are_kept(void (*action)(void))
{
    struct surroundings before;
    struct surroundings after;
    look_around(&before);
    action();
    look_around(&after);
    ck_assert_mem_eq(before.handlers, after.handlers, sizeof before.handlers);
    ck_assert_mem_eq(&before.blocked, &after.blocked, sizeof before.blocked);
    ck_assert(CPU_EQUAL(&before.cpus, &after.cpus));
    ck_assert_uint_eq(before.environment, after.environment);
    ck_assert(!after.has_context);
}

static void serve_once(void)
{
    cc_worker *worker;
    cc_client *client;
    cc_config *config = hosted_config(STRINGS("scheduler_file", "scheduler.json"));
    assert_ok(cc_worker_start(NULL, config, OWN_FUNCTIONS, &worker));
    assert_ok(cc_connect(NULL, config, &client));
    ck_assert_int_eq(check_echo(client), getpid());
    if (chosen_device() == CC_DEVICE_CUDA) {
        assert_ok(register_scale(client));
        check_scale(client, cc_worker_get_id(worker));
    }
    cc_disconnect(client);
    cc_worker_stop(worker);
    cc_config_destroy(config);
}

/* The first round loads UCX and the driver, which stay. */
START_TEST(a_worker_on_a_thread_is_a_good_guest)
{
    struct process scheduler = hosted_scheduler();
    assert_surroundings_are_kept(serve_once);
    size_t n_descriptors = test_count_entries("/proc/self/fd");
    serve_once();
    /* Under memcheck each round leaves one more. */
    ck_assert_uint_eq(test_count_entries("/proc/self/fd"),
                      n_descriptors + test_is_under_memcheck());
    process_signal(&scheduler, SIGTERM);
    process_expect_exit(&scheduler, 0);
    process_free(&scheduler);
}

START_TEST(a_failing_set_up_fails_the_upload)
{
    setenv("TEST_PLUGIN_REFUSAL", "no licence today", 1);
    cc_cluster *cluster = hosted_cluster(STRINGS("n_workers", "1"));
    assert_fails(cc_upload_plugin(cc_cluster_client(cluster), test_build_path(TEST_PLUGIN).text),
                 CC_ERROR_PLUGIN, "the set-up of 'ticket' failed: no licence today");
    cc_cluster_stop(cluster);
}

void add_worker_cases(TCase *tests)
{
    tcase_add_test(tests, an_application_is_the_worker_command);
    tcase_add_test(tests, a_worker_on_a_thread_serves_beside_another_process);
    tcase_add_test(tests, a_worker_on_a_thread_is_a_good_guest);
    tcase_add_test(tests, a_failing_set_up_fails_the_upload);
}
