/* Cases in which functions leave live values, which get bytes only when those are needed. */
#include "tests/spilling/pressure.h"

#include "tests/spilling/value_plugin.h"

#define ANYWHERE SIZE_MAX

/* These are the futures of the case's values. */
static cc_future futures[128];
static size_t n_futures;

static void start(size_t n_workers, const char *const *flags)
{
    pressure_start(n_workers, flags);
    assert_ok(cc_upload_plugin(testbed.client, test_build_path(VALUE_PLUGIN).text));
}

static cc_future submit_on(size_t worker, cc_task task)
{
    cc_worker_id id = worker != ANYWHERE ? testbed_worker(worker).id : 0;
    task.struct_size = sizeof task;
    task.workers = &id;
    task.n_workers = worker != ANYWHERE;
    task.output_size = CC_SIZE_LATER;
    return pressure_submit(&task);
}

static cc_future keep(cc_future future)
{
    ck_assert_uint_lt(n_futures, COUNT_OF(futures));
    return futures[n_futures++] = future;
}

static void get_and_release(cc_future future, void *data, size_t size)
{
    cc_buffer buffer = cc_host_buffer(data, size);
    assert_ok(cc_get(testbed.client, future, &buffer, CC_FOREVER));
    assert_ok(cc_release(testbed.client, future));
}

static cc_future leave_on(size_t worker, struct leave_args args)
{
    cc_future future = submit_on(worker, (cc_task){.function = "leave", ARGS(&args)});
    assert_ok(cc_wait(testbed.client, future, CC_FOREVER));
    return keep(future);
}

static cc_future submit_reader(size_t worker, const char *function, cc_future input)
{
    return submit_on(worker, (cc_task){.function = function, .inputs = &input, .n_inputs = 1});
}

static struct sighting look_on(size_t worker, cc_future input)
{
    struct sighting seen;
    get_and_release(submit_reader(worker, "look", input), &seen, sizeof seen);
    return seen;
}

static struct value_counts counts_on(size_t worker)
{
    struct value_counts counts;
    get_and_release(submit_on(worker, (cc_task){.function = "counts"}), &counts, sizeof counts);
    return counts;
}

static size_t bytes_in_memory(size_t worker)
{
    return memory_metric(worker, "device_bytes") + memory_metric(worker, "host_bytes");
}

static void expect_all_destroyed(size_t worker)
{
    assert_ok(cc_release_many(testbed.client, futures, n_futures));
    n_futures = 0;
    size_t n_made = counts_on(worker).n_made;
    AWAIT(counts_on(worker).n_destroyed == n_made);
    AWAIT(bytes_in_memory(worker) == 0);
}

static void expect_bytes(cc_future future, size_t size, unsigned char fill)
{
    static unsigned char bytes[MIB + 1];
    memset(bytes, ~fill, sizeof bytes);
    cc_buffer buffer = cc_host_buffer(bytes, sizeof bytes);
    assert_ok(cc_get(testbed.client, future, &buffer, CC_FOREVER));
    ck_assert(bytes[0] == fill && bytes[size] != fill && memcmp(bytes, bytes + 1, size - 1) == 0);
}

START_TEST(a_value_is_serialized_once_and_only_for_those_who_need_its_bytes)
{
    start(2, NULL);
    cc_future for_peer = leave_on(0, (struct leave_args){MIB, 1});
    cc_future for_kernel = leave_on(0, (struct leave_args){MIB, 2, .is_borrowed = true});
    cc_future for_stat = leave_on(0, (struct leave_args){MIB - 3, 3});
    cc_future for_small_get = leave_on(0, (struct leave_args){100, 4});
    cc_future for_large_get = leave_on(0, (struct leave_args){MIB, 5, .is_borrowed = true});
    ck_assert(look_on(0, for_peer).had_value);
    ck_assert_uint_eq(counts_on(0).n_serialized, 0);

    struct sighting seen = look_on(1, for_peer);
    ck_assert(!seen.had_value && seen.size == MIB && seen.fill == 1);
    ck_assert(look_on(1, for_peer).had_value);
    unsigned char byte;
    get_and_release(submit_reader(0, "first", for_kernel), &byte, 1);
    ck_assert_uint_eq(byte, 2);
    cc_object_info info = {CC_OBJECT_INFO_INIT};
    assert_ok(cc_wait(testbed.client, for_stat, CC_FOREVER));
    assert_ok(cc_peek(testbed.client, for_stat, &info));
    ck_assert(info.size == CC_SIZE_LATER && info.metadata_size == 0);
    assert_ok(cc_stat(testbed.client, for_stat, &info, CC_FOREVER));
    ck_assert(info.size == MIB - 3 && info.metadata_size == 6);
    info = (cc_object_info){CC_OBJECT_INFO_INIT};
    assert_ok(cc_peek(testbed.client, for_stat, &info));
    ck_assert(info.size == MIB - 3 && info.metadata_size == 6);
    expect_bytes(for_small_get, 100, 4);
    expect_bytes(for_large_get, MIB, 5);
    expect_bytes(for_peer, MIB, 1);
    ck_assert_uint_eq(counts_on(0).n_serialized, 5);
    expect_all_destroyed(0);
    expect_all_destroyed(1);
}
END_TEST

START_TEST(an_immovable_value_draws_its_readers_and_fails_those_who_need_bytes)
{
    start(2, NULL);
    cc_future value = leave_on(0, (struct leave_args){100, 7, .is_immovable = true});
    assert_fails(cc_wait(testbed.client, submit_reader(1, "look", value), CC_FOREVER),
                 CC_ERROR_TASK, "may not run on the worker that has its input");
    ck_assert_uint_eq(look_on(ANYWHERE, value).fill, 7);
    assert_fails(cc_wait(testbed.client, submit_reader(0, "first", value), CC_FOREVER),
                 CC_ERROR_TASK, "it was told not to");
    cc_buffer buffer = cc_host_buffer((char[100]){0}, 100);
    assert_fails(cc_get(testbed.client, value, &buffer, CC_FOREVER), CC_ERROR_TASK, "told not to");
    assert_fails(cc_stat(testbed.client, value, &(cc_object_info){CC_OBJECT_INFO_INIT}, CC_FOREVER),
                 CC_ERROR_TASK, "told not to");
    size_t detail_size;
    assert_ok(cc_error_detail(testbed.client, value, NULL, 0, &detail_size));
    ck_assert_uint_eq(detail_size, 6);
    assert_ok(cc_wait(testbed.client, value, 0));
    assert_fails(cc_retire(testbed.client, testbed_worker(0).id, CC_FOREVER), CC_ERROR_LOST,
                 "no other can take");
    expect_all_destroyed(0);
}
END_TEST

START_TEST(values_count_once_and_spill_past_one_that_cannot)
{
    enum { N_VALUES = 3 * LIMIT / MIB };
    bool is_borrowed = _i != 0;
    start(1, NULL);
    cc_future stuck = leave_on(0, (struct leave_args){MIB, 99, is_borrowed, .is_immovable = true});
    const char *tier = is_borrowed || !has_cuda() ? "device_bytes" : "host_bytes";
    AWAIT(memory_metric(0, tier) == MIB);
    cc_future values[N_VALUES];
    for (size_t i = 0; i < N_VALUES; i++) {
        values[i] = leave_on(0, (struct leave_args){MIB, (unsigned char)i, is_borrowed});
    }
    for (size_t i = 0; i < N_VALUES; i++) {
        ck_assert_uint_eq(look_on(0, values[i]).fill, i);
    }
    ck_assert(look_on(0, stuck).had_value);
    AWAIT(memory_metric(0, tier) <= LIMIT);
    expect_all_destroyed(0);
    expect_peak_within(0, LIMIT);
    ck_assert_uint_ge(memory_metric(0, "bytes_to_disk"), LIMIT);
}
END_TEST

START_TEST(values_that_keep_their_host_inputs_go_when_ram_is_short)
{
    static const char bytes[MIB];
    start(1, NULL);
    for (size_t i = 0; i < 3 * LIMIT / MIB; i++) {
        cc_future input;
        cc_buffer buffer = cc_host_buffer((void *)bytes, sizeof bytes);
        cc_put_options options = {CC_PUT_OPTIONS_INIT, .flags = CC_PUT_ON_HOST};
        assert_ok(cc_put(testbed.client, &buffer, &options, &input));
        cc_future reader = keep(submit_reader(0, "keep", keep(input)));
        assert_ok(cc_wait(testbed.client, reader, CC_FOREVER));
    }
    AWAIT(bytes_in_memory(0) <= LIMIT);
    expect_all_destroyed(0);
}
END_TEST

START_TEST(the_values_of_tries_that_fail_are_destroyed_and_wrong_calls_are_refused)
{
    static const char *const messages[MISUSE_COUNT] = {"not CC_SIZE_LATER", "its 'data'", "absent"};
    start(1, NULL);
    struct leave_args args = {MIB, .is_borrowed = true, .fails = true};
    cc_future failed = submit_on(0, (cc_task){.function = "leave", ARGS(&args), .retries = 2});
    assert_fails(cc_wait(testbed.client, failed, CC_FOREVER), CC_ERROR_TASK, "it was told to");
    ck_assert_uint_eq(counts_on(0).n_made, 3);
    for (enum misuse kind = 0; kind < MISUSE_COUNT; kind++) {
        failed = SUBMIT(.function = "misuse", ARGS(&kind),
                        .output_size = kind == MISUSE_SIZED_OUTPUT ? 8 : CC_SIZE_LATER);
        assert_fails(cc_wait(testbed.client, failed, CC_FOREVER), CC_ERROR_TASK, messages[kind]);
    }
    failed = SUBMIT(.function = "misuse_without_type", ARGS(&(enum misuse){0}));
    assert_fails(cc_wait(testbed.client, failed, CC_FOREVER), CC_ERROR_TASK, "'value_type'");
    failed = leave_on(0, (struct leave_args){100, .is_borrowed = true, .adopts = true});
    cc_buffer buffer = cc_host_buffer((char[100]){0}, 100);
    assert_fails(cc_get(testbed.client, failed, &buffer, CC_FOREVER), CC_ERROR_TASK, "cc_adopt");
    expect_all_destroyed(0);
}
END_TEST

/* With no lineage, nothing keeps the first upload once its client has left. */
START_TEST(the_values_of_an_upload_get_their_bytes_before_it_is_unloaded)
{
    start(1, STRINGS("--lineage-limit", "1"));
    cc_future value = leave_on(0, (struct leave_args){MIB, 8, .is_borrowed = true});
    cc_future stuck =
        leave_on(0, (struct leave_args){MIB, .is_borrowed = true, .is_immovable = true});
    cc_handle handles[2];
    assert_ok(cc_export(testbed.client, (cc_future[]){value, stuck}, 2, handles));
    cc_client *uploader = testbed.client;
    testbed.client = testbed_connect(NULL);
    assert_ok(cc_import(testbed.client, handles, 2, futures));
    AWAIT(bytes_in_memory(0) == 2 * MIB);
    cc_disconnect(uploader);
    AWAIT(bytes_in_memory(0) == MIB);
    expect_bytes(futures[0], MIB, 8);
    assert_fails(
        cc_stat(testbed.client, futures[1], &(cc_object_info){CC_OBJECT_INFO_INIT}, CC_FOREVER),
        CC_ERROR_TASK, "told not to");
}
END_TEST

void add_value_cases(TCase *tests)
{
    tcase_add_test(tests, a_value_is_serialized_once_and_only_for_those_who_need_its_bytes);
    tcase_add_test(tests, an_immovable_value_draws_its_readers_and_fails_those_who_need_bytes);
    tcase_add_loop_test(tests, values_count_once_and_spill_past_one_that_cannot, 0, 2);
    tcase_add_test(tests, values_that_keep_their_host_inputs_go_when_ram_is_short);
    tcase_add_test(tests, the_values_of_tries_that_fail_are_destroyed_and_wrong_calls_are_refused);
    tcase_add_test(tests, the_values_of_an_upload_get_their_bytes_before_it_is_unloaded);
}
