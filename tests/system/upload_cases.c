/* Cases of uploaded plugins: whose code a task runs, when that code is freed, and what a failing
 * set-up costs. */
#include "tests/system/upload_cases.h"

#include "common/base/file.h"
#include "tests/fake_cuda/test_gate.h"
#include "tests/system/values.h"

#include <pthread.h>
#include <sys/stat.h>

static struct path path_of(int build)
{
    return test_build_path(build == 1 ? "tests/versioned_1.so" : "tests/versioned_2.so");
}

static cc_status upload(cc_client *client, int build)
{
    return cc_upload_plugin(client, path_of(build).text);
}

static void touch(const char *path)
{
    FILE *file = fopen(path, "w");
    ck_assert_ptr_nonnull(file);
    fclose(file);
}

/* Returns how many times the plugin has noted this event. */
static off_t count(const char *event)
{
    struct stat facts;
    return stat(event, &facts) == 0 ? facts.st_size : 0;
}

/* A worker of zero means any. */
static cc_future submit(cc_client *client, const char *function, cc_worker_id worker)
{
    cc_task task = {CC_TASK_INIT, .function = function, .output_size = sizeof(uint64_t),
                    .workers = &worker, .n_workers = worker != 0};
    cc_future future;
    assert_ok(cc_submit(client, &task, &future));
    return future;
}

static uint64_t get(cc_client *client, cc_future future)
{
    uint64_t number = 0;
    cc_buffer buffer = cc_host_buffer(&number, sizeof number);
    assert_ok(cc_get(client, future, &buffer, CC_FOREVER));
    return number;
}

static uint64_t run_build(cc_client *client, cc_worker_id worker)
{
    cc_future future = submit(client, "build", worker);
    uint64_t build = get(client, future);
    assert_ok(cc_release(client, future));
    return build;
}

static void expect_refusal(cc_client *client, cc_worker_id worker, const char *reason)
{
    assert_fails(cc_wait(client, submit(client, "build", worker), CC_FOREVER), CC_ERROR_FUNCTION,
                 reason);
}

static bool has_upload_mapped(size_t worker)
{
    char path[64] = "";
    text_append(path, sizeof path, "/proc/%d/maps", (int)testbed_worker_pid(worker));
    char *maps;
    assert_ok(file_read(path, GIB, &maps, &(size_t){0}));
    bool is_mapped = strstr(maps, "cudacluster-plugin") != NULL;
    free(maps);
    return is_mapped;
}

static long long device_bytes(size_t worker)
{
    return number_at(json_object_get(testbed_worker_status(worker), "memory"), "device_bytes");
}

START_TEST(each_client_runs_its_own_build_also_on_a_replacement)
{
    testbed_start(TESTBED_WORKERS, NULL);
    cc_client *other = testbed_connect(NULL);
    assert_ok(upload(testbed.client, 1));
    expect_refusal(other, 0, "uploaded by this client");
    assert_ok(upload(other, 2));
    testbed_kill_worker(0);
    for (size_t i = 0; i < TESTBED_WORKERS; i++) {
        ck_assert_uint_eq(run_build(testbed.client, testbed_worker(i).id), 1);
        ck_assert_uint_eq(run_build(other, testbed_worker(i).id), 2);
    }
    cc_disconnect(other);
}

START_TEST(an_upload_hides_a_preloaded_function_from_its_own_client_only)
{
    setenv("CUDACLUSTER_PRELOAD", path_of(1).text, 1);
    testbed_start(TESTBED_WORKERS, NULL);
    cc_client *other = testbed_connect(NULL);
    ck_assert_uint_eq(run_build(other, 0), 1);
    assert_ok(upload(other, 2));
    ck_assert_uint_eq(run_build(other, 0), 2);
    ck_assert_uint_eq(run_build(testbed.client, 0), 1);
    cc_disconnect(other);
}

START_TEST(a_lost_result_is_made_again_by_its_own_build_which_then_goes)
{
    testbed_start(1, STRINGS("--n-workers", "1"));
    assert_ok(upload(testbed.client, 1));
    cc_future old = submit(testbed.client, "build", 0);
    assert_ok(cc_wait(testbed.client, old, CC_FOREVER));
    assert_ok(upload(testbed.client, 2));
    ck_assert_int_eq(kill(testbed_worker_pid(0), SIGKILL), 0);
    ck_assert_uint_eq(get(testbed.client, old), 1);
    ck_assert_uint_eq(run_build(testbed.client, 0), 2);
    ck_assert_int_eq(count("torn-down-1"), 0);
    assert_ok(cc_release(testbed.client, old));
    AWAIT(count("torn-down-1") == 1);
    value_check(value_put(LARGE_SIZE));
}

/* The set-up fails or crashes on every new worker. */
START_TEST(a_replacement_that_cannot_set_up_the_newest_build_serves_no_older_one)
{
    testbed_start(TESTBED_WORKERS, NULL);
    assert_ok(upload(testbed.client, 1));
    ck_assert_uint_eq(get(testbed.client, submit(testbed.client, "build", 0)), 1);
    assert_ok(upload(testbed.client, 2));
    touch(_i == 0 ? "fail-2" : "crash-2");
    const char *reason = _i == 0 ? "no model" : "versioned_2.so ends the workers";
    testbed_kill_worker(0);
    expect_refusal(testbed.client, testbed_worker(1).id, reason);
    ck_assert_uint_eq(run_build(testbed.client, 0), 2);
    testbed_kill_worker(0);
    expect_refusal(testbed.client, 0, reason);
    values_exchange();

    unlink(_i == 0 ? "fail-2" : "crash-2");
    assert_ok(upload(testbed.client, 2));
    ck_assert_uint_eq(run_build(testbed.client, 0), 2);
}

START_TEST(a_plugin_goes_with_its_client_and_so_do_its_loans)
{
    testbed_start(1, STRINGS("--n-workers", "1", "--workers-per-gpu", "1"));
    cc_client *other = testbed_connect(NULL);
    assert_ok(upload(other, 1));
    assert_ok(upload(other, 1));
    ck_assert_int_eq(count("set-up-1"), 1);
    assert_ok(cc_wait(other, submit(other, "borrow", 0), CC_FOREVER));
    ck_assert(has_upload_mapped(0));
    AWAIT(device_bytes(0) >= (long long)MIB);
    cc_disconnect(other);
    AWAIT(device_bytes(0) == 0 && !has_upload_mapped(0));
    ck_assert_int_eq(count("torn-down-1"), 1);
    assert_ok(cc_restart(testbed.client, CC_FOREVER));
    ck_assert_int_eq(count("set-up-1"), 1);
}

/* The plugin's constructor, set-up, destructor and tear-down each leave no context current. After
 * each, the worker needs its context to copy an object. */
START_TEST(a_plugin_that_changes_the_context_harms_no_later_work)
{
    setenv("CUDACLUSTER_PRELOAD", path_of(1).text, 1);
    testbed_start(1, STRINGS("--n-workers", "1", "--workers-per-gpu", "1"));
    cc_worker_id worker = testbed_worker(0).id;
    ck_assert_uint_eq(run_build(testbed.client, worker), 1);
    cc_client *other = testbed_connect(NULL);
    assert_ok(upload(other, 2));
    ck_assert_uint_eq(run_build(other, worker), 2);
    cc_disconnect(other);
    AWAIT(count("torn-down-2") == 1);
    ck_assert_uint_eq(run_build(testbed.client, worker), 1);
    cc_future actor;
    assert_ok(cc_create_actor(testbed.client, &(cc_task){CC_TASK_INIT, .function = "make_actor"},
                              &actor));
    assert_ok(cc_wait(testbed.client, actor, CC_FOREVER));
    assert_ok(cc_release(testbed.client, actor));
    AWAIT(count("destroyed-1") == 1);
    ck_assert_uint_eq(run_build(testbed.client, worker), 1);
    ck_assert_uint_eq(testbed_worker(0).id, worker);
}

START_TEST(an_actor_keeps_the_build_that_made_it)
{
    testbed_start(1, STRINGS("--n-workers", "1"));
    assert_ok(upload(testbed.client, 1));
    cc_future actor;
    assert_ok(cc_create_actor(testbed.client, &(cc_task){CC_TASK_INIT, .function = "make_actor"},
                              &actor));
    assert_ok(cc_wait(testbed.client, actor, CC_FOREVER));
    assert_ok(upload(testbed.client, 2));
    ck_assert_uint_eq(run_build(testbed.client, 0), 2);
    ck_assert_int_eq(count("torn-down-1"), 0);
    assert_ok(cc_release(testbed.client, actor));
    AWAIT(count("torn-down-1") == 1);
    ck_assert_int_eq(count("destroyed-1"), 1);
}

START_TEST(tasks_that_come_before_any_worker_get_the_build_of_their_time)
{
    testbed_start(0, STRINGS("--n-workers", "0"));
    assert_ok(upload(testbed.client, 1));
    cc_future first = submit(testbed.client, "build", 0);
    assert_ok(cc_upload_plugin(testbed.client, test_build_path("tests/trap_plugin.so").text));
    cc_future second = submit(testbed.client, "build", 0);
    assert_ok(upload(testbed.client, 2));
    cc_future third = submit(testbed.client, "build", 0);
    const struct value *preloaded = value_submit((struct recipe){.size = SMALL_SIZE});
    assert_ok(cc_scale(testbed.client, 1, CC_FOREVER));
    ck_assert_uint_eq(get(testbed.client, first), 1);
    ck_assert_uint_eq(get(testbed.client, second), 1);
    ck_assert_uint_eq(get(testbed.client, third), 2);
    value_check(preloaded);
}

START_TEST(tasks_that_outlive_their_client_get_its_builds_when_the_first_worker_comes)
{
    testbed_start(0, STRINGS("--n-workers", "0"));
    cc_client *maker = testbed_connect(NULL);
    assert_ok(upload(maker, 1));
    assert_ok(cc_upload_plugin(maker, test_build_path("tests/trap_plugin.so").text));
    cc_future futures[] = {submit(maker, "build", 0), submit(maker, "pid", 0)};
    assert_ok(cc_publish(maker, "results", futures, 2, 0));
    submit(maker, "noop", 0);
    AWAIT(testbed_task_count("queued") == 3);
    cc_disconnect(maker);
    AWAIT(testbed_task_count("queued") == 2);
    assert_ok(cc_scale(testbed.client, 1, CC_FOREVER));
    assert_ok(cc_lookup(testbed.client, "results", futures, 2, &(size_t){0}));
    ck_assert_uint_eq(get(testbed.client, futures[1]), (uint64_t)testbed_worker_pid(0));
    ck_assert_uint_eq(get(testbed.client, futures[0]), 1);
    testbed_kill_worker(0);
    ck_assert_uint_eq(get(testbed.client, futures[0]), 1);

    assert_ok(cc_unpublish(testbed.client, "results"));
    assert_ok(cc_release_many(testbed.client, futures, 2));
    AWAIT(count("torn-down-1") == 1);
}

START_TEST(a_second_upload_that_fails_keeps_the_first)
{
    testbed_start(0, STRINGS("--n-workers", "0"));
    assert_ok(upload(testbed.client, 1));
    assert_ok(cc_upload_plugin(testbed.client, SCHEDULER_FILE));
    cc_future early = submit(testbed.client, "build", 0);
    assert_ok(cc_scale(testbed.client, 1, CC_FOREVER));
    ck_assert_uint_eq(get(testbed.client, early), 1);
    value_check(value_submit((struct recipe){.size = SMALL_SIZE}));

    touch("fail-2");
    assert_fails(upload(testbed.client, 2), CC_ERROR_PLUGIN, "no model");
    assert_fails(cc_upload_plugin(testbed.client, SCHEDULER_FILE), CC_ERROR_PLUGIN, "cannot load");
    ck_assert_uint_eq(run_build(testbed.client, 0), 1);
}

static void write_damaged_build(const char *path)
{
    char *image;
    size_t size;
    assert_ok(file_read(path_of(2).text, GIB, &image, &size));
    image[0] = '?';
    FILE *file = fopen(path, "w");
    ck_assert_ptr_nonnull(file);
    ck_assert_uint_eq(fwrite(image, 1, size, file), size);
    fclose(file);
    free(image);
}

START_TEST(an_upload_that_no_later_worker_can_open_is_not_passed_over)
{
    testbed_start(0, STRINGS("--n-workers", "0"));
    assert_ok(upload(testbed.client, 1));
    write_damaged_build("damaged.so");
    assert_ok(cc_upload_plugin(testbed.client, "damaged.so"));
    assert_ok(cc_scale(testbed.client, 1, CC_FOREVER));
    expect_refusal(testbed.client, 0, "cannot load the plugin damaged.so");
    assert_ok(upload(testbed.client, 2));
    ck_assert_uint_eq(run_build(testbed.client, 0), 2);
}

/* The older worker holds an object that could not be made again. */
START_TEST(a_set_up_that_crashes_fails_the_upload_and_loses_nothing)
{
    testbed_start(TESTBED_WORKERS, NULL);
    assert_ok(upload(testbed.client, 1));
    cc_worker_id holder = testbed_worker(0).id;
    const struct value *kept = value_submit((struct recipe){.size = LARGE_SIZE, .worker = holder});
    assert_ok(value_wait(kept));
    touch("crash-2");
    assert_fails(upload(testbed.client, 2), CC_ERROR_PLUGIN, "versioned_2.so ends the workers");
    assert_ok(cc_wait_for_workers(testbed.client, TESTBED_WORKERS, CC_FOREVER));
    ck_assert_int_eq(count("set-up-2"), 2);
    ck_assert_uint_eq(testbed_worker(0).id, holder);
    value_check(kept);
    ck_assert_uint_eq(run_build(testbed.client, testbed_worker(1).id), 1);
}

START_TEST(one_death_does_not_fail_an_upload)
{
    testbed_start(TESTBED_WORKERS, NULL);
    touch("crash-once-1");
    assert_ok(upload(testbed.client, 1));
    ck_assert_int_eq(count("set-up-1"), TESTBED_WORKERS + 1);
    ck_assert_uint_eq(run_build(testbed.client, 0), 1);
}

static void *upload_first_build(void *status)
{
    *(cc_status *)status = upload(testbed.client, 1);
    return NULL;
}

/* This tests that the launcher's knowledge of each death reaches the scheduler. */
START_TEST(workers_that_are_killed_in_the_set_up_do_not_fail_an_upload)
{
    testbed_start(1, STRINGS("--n-workers", "1"));
    touch("hang-once-1");
    cc_status status;
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, upload_first_build, &status), 0);
    for (int n_kills_left = 3; n_kills_left > 0; n_kills_left--) {
        AWAIT(access("hang-once-1", F_OK) != 0);
        if (n_kills_left > 1) {
            touch("hang-once-1");
        }
        const json_t *worker = json_array_get(json_object_get(testbed_status(), "workers"), 0);
        ck_assert_int_eq(kill((pid_t)number_at(worker, "pid"), SIGKILL), 0);
    }
    pthread_join(thread, NULL);
    ck_assert_int_eq(status, CC_OK);
    ck_assert_uint_eq(run_build(testbed.client, 0), 1);
}

/* The second time, a task is running when the set-up begins. The test kills the worker itself, so
 * as not to wait for the launcher to do that. */
START_TEST(a_worker_whose_set_up_hangs_is_replaced)
{
    testbed_start(1, STRINGS("--n-workers", "1", "--startup-timeout", "1"));
    pid_t hung = testbed_worker_pid(0);
    const struct value *running = NULL;
    if (_i == 1) {
        running = value_submit((struct recipe){"gate", .size = SMALL_SIZE});
        gate_await_arrival(GATE, 1);
    }
    touch("hang-once-1");
    cc_status status;
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, upload_first_build, &status), 0);
    AWAIT(count("set-up-1") != 0);
    gate_open(GATE);
    process_wait_for_line(&testbed.scheduler, "has not returned after 1 s (startup_timeout)");
    kill(hung, SIGKILL);
    pthread_join(thread, NULL);
    ck_assert_int_eq(status, CC_OK);
    ck_assert_uint_eq(run_build(testbed.client, 0), 1);
    if (running != NULL) {
        value_check(running);
    }
}

/* These crashes are more than a launcher allows a worker's own start. */
START_TEST(many_plugins_that_crash_on_a_replacement_do_not_end_its_launcher)
{
    testbed_start(1, STRINGS("--n-workers", "1"));
    cc_client *others[2];
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        others[i] = testbed_connect(NULL);
        assert_ok(upload(others[i], 1));
    }
    touch("crash-1");
    assert_ok(cc_restart(testbed.client, CC_FOREVER));
    value_check(value_submit((struct recipe){.size = SMALL_SIZE}));
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        expect_refusal(others[i], 0, "ends the workers");
        cc_disconnect(others[i]);
    }
}

void add_upload_cases(TCase *tests)
{
    tcase_add_test(tests, each_client_runs_its_own_build_also_on_a_replacement);
    tcase_add_test(tests, an_upload_hides_a_preloaded_function_from_its_own_client_only);
    tcase_add_test(tests, a_lost_result_is_made_again_by_its_own_build_which_then_goes);
    tcase_add_loop_test(
        tests, a_replacement_that_cannot_set_up_the_newest_build_serves_no_older_one, 0, 2);
    tcase_add_test(tests, a_plugin_goes_with_its_client_and_so_do_its_loans);
    tcase_add_test(tests, an_actor_keeps_the_build_that_made_it);
    tcase_add_test(tests, tasks_that_come_before_any_worker_get_the_build_of_their_time);
    tcase_add_test(tests,
                   tasks_that_outlive_their_client_get_its_builds_when_the_first_worker_comes);
    tcase_add_test(tests, a_second_upload_that_fails_keeps_the_first);
    tcase_add_test(tests, an_upload_that_no_later_worker_can_open_is_not_passed_over);
    tcase_add_test(tests, a_set_up_that_crashes_fails_the_upload_and_loses_nothing);
    tcase_add_test(tests, one_death_does_not_fail_an_upload);
    tcase_add_test(tests, workers_that_are_killed_in_the_set_up_do_not_fail_an_upload);
    tcase_add_loop_test(tests, a_worker_whose_set_up_hangs_is_replaced, 0, 2);
    tcase_add_test(tests, many_plugins_that_crash_on_a_replacement_do_not_end_its_launcher);
}

void add_cuda_upload_cases(TCase *tests)
{
    tcase_add_test(tests, a_plugin_that_changes_the_context_harms_no_later_work);
    tcase_add_test(tests, a_plugin_goes_with_its_client_and_so_do_its_loans);
}
