/* Tests what a worker makes of a recording's bytes. */
#include "common/device/pool.h"
#include "common/protocol/recording_image.h"
#include "tests/support/support.h"
#include "worker/replay/segment.h"

#include <stdlib.h>

enum { N_STEPS = 20 };

static cc_status do_nothing(cc_call *call)
{
    (void)call;
    return CC_OK;
}

static bool find(const void *context, uint64_t plugin, const char *name, cc_function *function,
                 void **state)
{
    *function = (cc_function){name, .host = do_nothing, .flags = *(const uint64_t *)context};
    *state = NULL;
    return plugin == 0;
}

/* Returns a chain from the segment's input to its output. */
static struct batch write_chain(uint32_t task_flags)
{
    static const uint64_t size = POOL_ALIGNMENT;
    static const uint64_t last = N_STEPS;
    const struct task_extras extras = {.flags = task_flags};
    const struct recorded_segment segment = {
        bytes_of_text("chain"), {&size, 1}, {&last, 1}, N_STEPS};
    struct batch image = {0};
    assert_ok(recording_image_add_segment(&image, &segment));
    for (uint64_t i = 0; i < N_STEPS; i++) {
        const struct recorded_step step = {.function = bytes_of_text("f"),
                                           .extras = {&extras, sizeof extras},
                                           .inputs = {&i, 1},
                                           .output_sizes = {&size, 1}};
        assert_ok(recording_image_add_step(&image, &step));
    }
    return image;
}

static cc_status load(struct bytes image, uint64_t function_flags, struct segment **segment)
{
    *segment = NULL;
    return segments_load(image, &(struct function_finder){CC_DEVICE_HOST, find, &function_flags},
                         segment);
}

START_TEST(a_chain_takes_turns_in_two_places_or_updates_one)
{
    struct batch image = write_chain(_i == 0 ? 0 : TASK_CONSUMES);
    struct segment *segment;
    assert_ok(load(batch_bytes(&image), 0, &segment));
    ck_assert(segment->is_runnable);
    ck_assert_uint_eq(segment->values_size, (size_t)(2 - _i) * POOL_ALIGNMENT);
    segments_destroy(segment);
    free(image.data);
}

START_TEST(a_worker_whose_function_blocks_does_not_offer_the_segment)
{
    struct batch image = write_chain(0);
    struct segment *segment;
    assert_ok(load(batch_bytes(&image), CC_FUNCTION_BLOCKING, &segment));
    ck_assert(!segment->is_runnable);
    segments_destroy(segment);
    free(image.data);
}

START_TEST(an_image_that_is_cut_off_is_refused_and_a_damaged_one_does_no_harm)
{
    struct batch image = write_chain(TASK_CONSUMES);
    struct segment *segment;
    for (size_t i = 1; i < image.size; i++) {
        assert_fails(load((struct bytes){image.data, i}, 0, &segment), CC_ERROR_PLUGIN,
                     "malformed");
        segments_destroy(segment);
        image.data[i] ^= 0x44;
        cc_status status = load(batch_bytes(&image), 0, &segment);
        ck_assert(status == CC_OK || status == CC_ERROR_PLUGIN);
        segments_destroy(segment);
        image.data[i] ^= 0x44;
    }
    free(image.data);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("images of recordings");
    TCase *tests = test_case(suite, "images");
    tcase_add_loop_test(tests, a_chain_takes_turns_in_two_places_or_updates_one, 0, 2);
    tcase_add_test(tests, a_worker_whose_function_blocks_does_not_offer_the_segment);
    tcase_add_test(tests, an_image_that_is_cut_off_is_refused_and_a_damaged_one_does_no_harm);
    return suite;
}
