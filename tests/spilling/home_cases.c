/* Cases in which host objects stay in RAM, and views share the memory of their parents. */
#include "tests/spilling/pressure.h"

#include "tests/spilling/home_plugin.h"

/* The most elements that a case's host object has. */
enum { MAX_ELEMENTS = 3 * LIMIT / 2 / sizeof(uint64_t) };

static void start(size_t n_workers, const char *const *flags)
{
    pressure_start(n_workers, flags);
    assert_ok(cc_upload_plugin(testbed.client, test_build_path(HOME_PLUGIN).text));
}

static cc_device worker_device(void)
{
    return has_cuda() ? CC_DEVICE_CUDA : CC_DEVICE_HOST;
}

/* Returns the bytes in the tier where host objects are at home. */
static size_t bytes_in_ram(size_t worker)
{
    return memory_metric(worker, has_cuda() ? "host_bytes" : "device_bytes");
}

static uint64_t *plain_elements(size_t size)
{
    static uint64_t elements[MAX_ELEMENTS];
    ck_assert_uint_le(size, sizeof elements);
    for (size_t i = 0; i < size / sizeof *elements; i++) {
        elements[i] = mix_element(0, 0, i, NULL, 0);
    }
    return elements;
}

static cc_future submit_on(size_t worker, cc_task task)
{
    cc_worker_id id = testbed_worker(worker).id;
    task.struct_size = sizeof task;
    task.workers = &id;
    task.n_workers = 1;
    return pressure_submit(&task);
}

static cc_future submit_host_object(size_t size)
{
    return submit_on(0, (cc_task){.function = "make_on_host",
                                  ARGS(&(struct slice_args){.size = size}),
                                  .output_size = CC_SIZE_LATER});
}

static struct value make_host_object(size_t size)
{
    struct value value = {submit_host_object(size), size, plain_elements(size)};
    assert_ok(value_wait(&value));
    return value;
}

static struct value put_host_object(size_t size)
{
    struct value value = {.size = size, .elements = plain_elements(size)};
    cc_buffer buffer = cc_host_buffer(value.elements, size);
    cc_put_options options = {CC_PUT_OPTIONS_INIT, .flags = CC_PUT_ON_HOST};
    assert_ok(cc_put(testbed.client, &buffer, &options, &value.future));
    return value;
}

static struct location location_in(cc_future future)
{
    cc_object_info info = {CC_OBJECT_INFO_INIT};
    assert_ok(cc_stat(testbed.client, future, &info, CC_FOREVER));
    struct location location;
    ck_assert_uint_eq(info.metadata_size, sizeof location);
    memcpy(&location, info.metadata, sizeof location);
    return location;
}

static struct location locate(const char *function, size_t worker, const struct value *value)
{
    return location_in(submit_on(
        worker, (cc_task){.function = function, .inputs = &value->future, .n_inputs = 1}));
}

static cc_future submit_slice(const char *function, cc_future parent, struct slice_args args)
{
    return submit_on(0, (cc_task){.function = function,
                                  ARGS(&args),
                                  .inputs = &parent,
                                  .n_inputs = 1,
                                  .output_size = CC_SIZE_LATER});
}

static struct value slice(const char *function, const struct value *parent, size_t offset,
                          size_t size)
{
    struct value view = {submit_slice(function, parent->future, (struct slice_args){offset, size}),
                         size, parent->elements + offset / sizeof *parent->elements};
    assert_ok(value_wait(&view));
    return view;
}

/* Consumes a host object, and checks the result. Returns where it was updated. */
static uintptr_t invert_and_check(const struct value *value)
{
    struct value inverse = {.size = value->size, .elements = malloc(value->size)};
    for (size_t i = 0; i < value->size / sizeof *inverse.elements; i++) {
        inverse.elements[i] = ~value->elements[i];
    }
    inverse.future = submit_on(0, (cc_task){.function = "invert",
                                            .inputs = &value->future,
                                            .n_inputs = 1,
                                            .flags = CC_TASK_CONSUME});
    value_check(&inverse);
    free(inverse.elements);
    ck_assert_int_eq(locate("locate", 0, &inverse).device, CC_DEVICE_HOST);
    return location_in(inverse.future).address;
}

/* On the driver's double, any copy by the GPU would fail the case. */
START_TEST(a_host_object_keeps_its_home_wherever_it_goes)
{
    setenv("FAKE_CUDA_FAIL", "cuMemcpyAsync=700", 1);
    start(2, NULL);
    const struct value objects[] = {make_host_object(SMALL_SIZE), make_host_object(MIB),
                                    put_host_object(SMALL_SIZE), put_host_object(MIB)};
    for (size_t i = 0; i < 2 * COUNT_OF(objects); i++) {
        ck_assert_int_eq(locate("locate", i % 2, &objects[i / 2]).device, CC_DEVICE_HOST);
    }
    check_all(objects, COUNT_OF(objects));
    for (size_t worker = 0; worker < 2; worker++) {
        AWAIT(bytes_in_ram(worker) == 2 * (MIB + align_up(SMALL_SIZE, 256)));
        ck_assert(!has_cuda() || memory_metric(worker, "device_bytes") == 0);
        ck_assert_uint_eq(memory_metric(worker, "spilled_bytes"), 0);
    }
    ck_assert_int_eq(locate("locate", 0, make_on(0, MIB)).device, worker_device());
}

START_TEST(a_cuda_form_reads_a_copy_that_is_dropped_at_no_cost)
{
    start(1, NULL);
    struct value object = make_host_object(LARGE_SIZE);
    ck_assert_int_eq(locate("plain_locate", 0, &object).device, CC_DEVICE_CUDA);
    check_on(0, &object);
    ck_assert_int_eq(locate("locate", 0, &object).device, CC_DEVICE_HOST);
    push_out(0);
    check_on(0, &object);
    settle(0);
    ck_assert_uint_eq(bytes_moved_out(0) + memory_metric(0, "bytes_reloaded"), 0);
}

START_TEST(host_objects_spill_to_disk_at_the_memory_limit)
{
    start(1, NULL);
    struct value objects[2 * LIMIT / MIB];
    for (size_t i = 0; i < COUNT_OF(objects); i++) {
        objects[i] = make_host_object(MIB);
    }
    AWAIT(bytes_in_ram(0) + memory_metric(0, "spilled_bytes") == 2 * LIMIT);
    ck_assert_uint_le(bytes_in_ram(0), LIMIT);
    ck_assert_uint_ge(memory_metric(0, "disk_bytes"), LIMIT);
    check_all(objects, COUNT_OF(objects));
    for (size_t i = 0; i < COUNT_OF(objects); i += 3) {
        check_on(0, &objects[i]);
        invert_and_check(&objects[i]);
    }
}

START_TEST(a_host_object_may_be_larger_than_the_pool_and_the_memory_limit)
{
    start(2, STRINGS(FIXED_POOL));
    const struct value objects[] = {make_host_object(3 * LIMIT / 2),
                                    put_host_object(3 * LIMIT / 2)};
    for (size_t i = 0; i < 2 * COUNT_OF(objects); i++) {
        ck_assert_int_eq(locate("locate", i % 2, &objects[i / 2]).device, CC_DEVICE_HOST);
    }
    check_all(objects, COUNT_OF(objects));
    AWAIT(bytes_in_ram(0) <= LIMIT && memory_metric(0, "disk_bytes") >= 3 * LIMIT / 2);
    cc_future on_gpu = SUBMIT(.function = "noop", .inputs = &objects->future, .n_inputs = 1);
    assert_fails(cc_wait(testbed.client, on_gpu, CC_FOREVER), CC_ERROR_MEMORY, "maximum_pool_size");
    assert_fails(cc_wait(testbed.client, submit_host_object(SIZE_MAX / 2), CC_FOREVER),
                 CC_ERROR_MEMORY, "of RAM");
}

START_TEST(a_full_disk_fails_the_next_host_object_and_loses_none)
{
    start(1, STRINGS("--max-spill", DISK_SIZE_TEXT));
    struct value objects[(LIMIT + DISK_SIZE) / MIB];
    for (size_t i = 0; i < COUNT_OF(objects); i++) {
        objects[i] = make_host_object(MIB);
    }
    assert_fails(cc_wait(testbed.client, submit_host_object(MIB), CC_FOREVER), CC_ERROR_MEMORY,
                 "max_spill");
    check_all(objects, COUNT_OF(objects));
}

START_TEST(a_view_shares_the_memory_of_its_parent_and_outlives_it)
{
    start(2, NULL);
    struct value parent = _i == 0 ? *make_on(0, 2 * MIB) : make_host_object(2 * MIB);
    struct location whole = locate("locate", 0, &parent);
    struct value views[] = {slice("slice", &parent, 512, MIB),
                            slice("slice", &parent, 8, MIB),
                            slice("slice", &parent, 2 * MIB - SMALL_SIZE, SMALL_SIZE),
                            {0}};
    views[3] = slice("slice", &views[1], 16, 100 * KIB);
    assert_ok(cc_release(testbed.client, parent.future));
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        struct location part = locate("locate", 0, &views[i]);
        ck_assert_int_eq(part.device, whole.device);
        ck_assert_uint_eq(part.address - whole.address,
                          (size_t)(views[i].elements - parent.elements) * sizeof(uint64_t));
    }
    AWAIT(memory_metric(0, "device_bytes") + memory_metric(0, "host_bytes") == 2 * MIB);
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        ck_assert_uint_eq(locate("plain_locate", 0, &views[i]).address % 256, 0);
        ck_assert_int_eq(locate("locate", 1, &views[i]).device, whole.device);
        value_check(&views[i]);
        check_on(0, &views[i]);
        check_on(1, &views[i]);
    }
    settle(0);
}

START_TEST(a_small_view_gives_up_its_parents_block_before_other_objects_spill)
{
    start(1, NULL);
    const struct value *older = make_on(0, MIB);
    const struct value *parent = make_on(0, 6 * MIB);
    struct value view = slice("plain_slice", parent, MIB, 100 * KIB);
    assert_ok(cc_release(testbed.client, parent->future));
    AWAIT(number_at(testbed_status(), "objects") == 2);
    make_on(0, 6 * MIB);
    value_check(&view);
    value_check(older);
    settle(0);
    ck_assert_uint_eq(bytes_moved_out(0), view.size);
}

START_TEST(consuming_a_view_or_its_parent_leaves_the_other_whole)
{
    start(1, NULL);
    struct value parent = make_host_object(MIB);
    struct value consumed = slice("slice", &parent, 0, 100 * KIB);
    struct value view = slice("slice", &parent, 8, 100 * KIB);
    invert_and_check(&consumed);
    value_check(&parent);
    invert_and_check(&parent);
    value_check(&view);

    struct value unshared = make_host_object(MIB);
    uintptr_t address = locate("locate", 0, &unshared).address;
    assert_ok(cc_release(testbed.client, slice("slice", &unshared, 0, KIB).future));
    ck_assert_uint_eq(invert_and_check(&unshared), address);
}

/* The loans are a parent, a view at the same address, and one that may have to be aligned. */
START_TEST(loans_of_views_and_host_objects_last_until_they_are_given_back)
{
    start(1, NULL);
    struct value parent = _i < 2 ? *make_on(0, MIB) : make_host_object(MIB);
    const struct value loans[] = {parent, slice("slice", &parent, 0, 100 * KIB),
                                  slice("slice", &parent, 8, 100 * KIB)};
    for (size_t i = 0; i < COUNT_OF(loans); i++) {
        cc_future kept = submit_on(0, (cc_task){.function = _i % 2 == 0 ? "keep" : "plain_keep",
                                                .inputs = &loans[i].future,
                                                .n_inputs = 1});
        assert_ok(cc_wait(testbed.client, kept, CC_FOREVER));
        assert_ok(cc_release(testbed.client, loans[i].future));
    }
    fill(0, 2 * LIMIT / MIB, MIB);
    for (size_t i = COUNT_OF(loans); i-- > 0;) {
        struct value copy = loans[i];
        copy.future = submit_on(0, (cc_task){.function = "return_kept", .output_size = copy.size});
        value_check(&copy);
    }
    settle(0);
}

START_TEST(a_view_on_the_stream_is_a_copy_and_misuse_fails_the_task)
{
    start(1, NULL);
    const struct value *parent = make_on(0, MIB);
    const struct value views[] = {slice("stream_slice", parent, 8, 100 * KIB),
                                  slice("slice", parent, MIB, 0)};
    check_all(views, COUNT_OF(views));
    static const struct {
        const char *function;
        struct slice_args args;
        const char *error;
    } misuses[] = {{"slice", {8, MIB}, "lie outside input 0"},
                   {"slice", {SIZE_MAX, 2}, "lie outside input 0"},
                   {"slice", {0, 8, 1}, "input 1 is absent"},
                   {"stream_make_on_host", {0, 8}, "blocking function"}};
    for (size_t i = 0; i < COUNT_OF(misuses); i++) {
        cc_future future = submit_slice(misuses[i].function, parent->future, misuses[i].args);
        assert_fails(cc_wait(testbed.client, future, CC_FOREVER), CC_ERROR_TASK, misuses[i].error);
    }
}

void add_home_cases(TCase *tests, cc_device device)
{
    int n_homes = device == CC_DEVICE_CUDA ? 2 : 1;
    tcase_add_test(tests, a_host_object_keeps_its_home_wherever_it_goes);
    tcase_add_test(tests, host_objects_spill_to_disk_at_the_memory_limit);
    if (device == CC_DEVICE_CUDA) {
        tcase_add_test(tests, a_cuda_form_reads_a_copy_that_is_dropped_at_no_cost);
        tcase_add_test(tests, a_host_object_may_be_larger_than_the_pool_and_the_memory_limit);
        tcase_add_test(tests, a_full_disk_fails_the_next_host_object_and_loses_none);
    }
    tcase_add_loop_test(tests, a_view_shares_the_memory_of_its_parent_and_outlives_it, 0, n_homes);
    tcase_add_test(tests, a_small_view_gives_up_its_parents_block_before_other_objects_spill);
    tcase_add_test(tests, consuming_a_view_or_its_parent_leaves_the_other_whole);
    tcase_add_loop_test(tests, loans_of_views_and_host_objects_last_until_they_are_given_back, 0,
                        2 * n_homes);
    tcase_add_test(tests, a_view_on_the_stream_is_a_copy_and_misuse_fails_the_task);
}
