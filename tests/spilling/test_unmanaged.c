/* Tests that unmanaged memory, which tasks allocate by themselves, counts against
 * `memory_limit`. */
#include "common/base/file.h"
#include "tests/fake_cuda/fake_cuda.h"
#include "tests/spilling/pressure.h"
#include "tests/spilling/unmanaged_plugin.h"

#define ROOMY_LIMIT (128 * MIB)
#define ROOMY_LIMIT_TEXT "128MiB"
#define LEAST_ROOM (64 * MIB)
#define OBJECT_SIZE (4 * MIB)

/* This passes LIMIT by more than a host worker's margin. */
#define FAR_TOO_MUCH (560 * MIB)

#define TAKE(...) SUBMIT(.function = "take", ARGS((&(struct take_args){__VA_ARGS__})))

enum { N_OBJECTS = 28, LEAKS_TO_KILL = 4 };

static void start(const char *const *flags)
{
    pressure_start(1, flags);
    assert_ok(cc_upload_plugin(testbed.client, test_build_path(UNMANAGED_PLUGIN).text));
}

static cc_status wait_for(cc_future future)
{
    return cc_wait(testbed.client, future, CC_FOREVER);
}

static long long count_lost_workers(void)
{
    return number_at(testbed_status(), "workers_lost");
}

static size_t bytes_in_ram(void)
{
    return memory_metric(0, has_cuda() ? "host_bytes" : "device_bytes");
}

static size_t resident_bytes(void)
{
    char path[64] = "";
    char *status;
    size_t size;
    text_append(path, sizeof path, "/proc/%d/status", (int)testbed_worker_pid(0));
    assert_ok(file_read(path, MIB, &status, &size));
    size = strtoul(strstr(status, "RssAnon:") + strlen("RssAnon:"), NULL, 10) * KIB;
    free(status);
    return size;
}

START_TEST(objects_spill_to_make_room_for_a_task_and_get_it_back_afterwards)
{
    start(STRINGS("--memory-limit", ROOMY_LIMIT_TEXT));
    const struct value *objects = fill(0, N_OBJECTS, OBJECT_SIZE);
    value_check(&objects[N_OBJECTS / 2]); /* Its slab is now registered with UCX. */
    size_t before = resident_bytes();
    ck_assert_uint_eq(memory_metric(0, "bytes_to_disk"), 0);

    cc_future task = TAKE(.size = ROOMY_LIMIT, .gate = GATE);
    AWAIT(memory_metric(0, "disk_bytes") != 0 && bytes_in_ram() <= LEAST_ROOM);
    gate_await_arrival(GATE, 1);
    AWAIT(resident_bytes() <= before + ROOMY_LIMIT - 16 * MIB);
    gate_open(GATE);
    assert_ok(wait_for(task));

    while (bytes_in_ram() <= LEAST_ROOM + 4 * OBJECT_SIZE) {
        assert_ok(wait_for(SUBMIT(.function = "mix", .output_size = OBJECT_SIZE)));
    }
    check_all(objects, N_OBJECTS);
    ck_assert_int_eq(count_lost_workers(), 0);
}

START_TEST(a_task_far_past_the_limit_fails_with_the_sizes_and_results_are_made_again)
{
    start(NULL);
    const struct value *put = value_put(MIB);
    const struct value *result = value_submit((struct recipe){.size = MIB, .inputs = {put}});
    assert_ok(value_wait(result));
    assert_fails(wait_for(TAKE(.size = FAR_TOO_MUCH, .gate = GATE)), CC_ERROR_MEMORY,
                 "'take' failed on worker 0: it allocated 5");
    assert_contains(cc_last_error(), "MiB of host memory, and memory_limit is 8.00 MiB");
    value_check(result);
    ck_assert_int_eq(count_lost_workers(), 1);
}

START_TEST(a_task_beside_it_is_not_blamed)
{
    start(STRINGS("--threads-per-worker", "2"));
    cc_future modest = TAKE(.size = MIB, .gate = GATE);
    gate_await_arrival(GATE, 1);
    cc_future unmanaged_plugin = TAKE(.size = FAR_TOO_MUCH, .gate = "never");
    AWAIT(count_lost_workers() != 0);
    gate_open(GATE);
    assert_fails(wait_for(unmanaged_plugin), CC_ERROR_MEMORY, "memory_limit is 8.00 MiB");
    assert_ok(wait_for(modest));
}

/* Each task is over before the worker's control thread would wake by itself. */
START_TEST(tasks_that_leak_have_their_worker_replaced_and_do_not_fail)
{
    const size_t n_leaks = 16;
    start(NULL);
    for (size_t i = 0; i <= n_leaks; i++) {
        cc_future task = TAKE(.size = FAR_TOO_MUCH / n_leaks, .leaks = true);
        assert_ok(wait_for(task));
        assert_ok(cc_release(testbed.client, task));
    }
    ck_assert_int_eq(count_lost_workers(), 1);
}

START_TEST(recomputing_what_leaks_does_not_go_on_for_ever)
{
    start(STRINGS("--allowed-failures", "1"));
    struct take_args args = {.size = FAR_TOO_MUCH / LEAKS_TO_KILL, .leaks = true};
    cc_future parts[LEAKS_TO_KILL];
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        parts[i] = SUBMIT(.function = "take", ARGS(&args), .output_size = MIB);
    }
    cc_future all = SUBMIT(.function = "noop", .inputs = parts, .n_inputs = COUNT_OF(parts));
    ck_assert_int_ne(wait_for(all), CC_OK);
    assert_contains(cc_last_error(), "memory_limit is 8.00 MiB");
}

/* The scheduler's copy of the put waits in the worker's RAM, since the task's output leaves it no
 * room. With that copy, the task would be past the margin. */
START_TEST(an_object_that_waits_for_room_does_not_count_against_a_task)
{
    const size_t put_size = 96 * MIB;
    start(STRINGS("--memory-limit", ROOMY_LIMIT_TEXT));
    const struct value *put = value_put(put_size);
    testbed_kill_worker(0);
    struct take_args args = {.size = 640 * MIB, .gate = GATE};
    cc_future task = SUBMIT(.function = "take", ARGS(&args), .output_size = 40 * MIB);
    gate_await_arrival(GATE, 1);
    size_t before = resident_bytes();
    const struct value *reader = value_submit((struct recipe){.size = MIB, .inputs = {put}});
    AWAIT(resident_bytes() >= before + put_size - 8 * MIB);
    gate_open(GATE);
    assert_ok(wait_for(task));
    value_check(reader);
    ck_assert_int_eq(count_lost_workers(), 1);
}

/* The memory stays, so that the reading at the end of the task sees it. */
static const struct {
    const char *limit;
    struct take_args args;
} harmless[] = {
    {LIMIT_TEXT, {.size = 32 * LIMIT, .leaks = true}},
    {"none", {.size = FAR_TOO_MUCH, .leaks = true}},
};

START_TEST(memory_within_the_margin_or_with_no_limit_costs_no_worker_and_no_spill)
{
    start(STRINGS("--memory-limit", harmless[_i].limit));
    make_on(0, MIB);
    assert_ok(wait_for(SUBMIT(.function = "take", ARGS(&harmless[_i].args))));
    ck_assert_int_eq(count_lost_workers(), 0);
    ck_assert_uint_eq(bytes_moved_out(0), 0);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("unmanaged memory");
    TCase *tests = testbed_case(suite, "host", testbed_use_host);
    tcase_add_test(tests, objects_spill_to_make_room_for_a_task_and_get_it_back_afterwards);
    tcase_add_test(tests,
                   a_task_far_past_the_limit_fails_with_the_sizes_and_results_are_made_again);
    tcase_add_test(tests, a_task_beside_it_is_not_blamed);
    tcase_add_test(tests, tasks_that_leak_have_their_worker_replaced_and_do_not_fail);
    tcase_add_test(tests, recomputing_what_leaks_does_not_go_on_for_ever);
    /* A sanitizer keeps the freed chunks of the copy resident. */
    if (TEST_THINNING == 1) {
        tcase_add_test(tests, an_object_that_waits_for_room_does_not_count_against_a_task);
    }
    tcase_add_loop_test(tests,
                        memory_within_the_margin_or_with_no_limit_costs_no_worker_and_no_spill, 0,
                        COUNT_OF(harmless));
    if (fake_cuda_is_built()) {
        tcase_add_test(testbed_case(suite, "double", pressure_use_double),
                       objects_spill_to_make_room_for_a_task_and_get_it_back_afterwards);
    }
    return suite;
}
