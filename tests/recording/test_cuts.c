/* Tests how recordings are cut into segments, with no cluster. */
#include "client/recording/segments.h"
#include "tests/support/support.h"

enum { OBJECT_SIZE = 100 };

/* A step is a letter and then the numbers of the steps that it reads. `s` may run anywhere, `a` and
 * `b` on one worker each, `p` has a priority, `l` a size that comes later, and `x` a function that
 * needs a task of its own. The result has the segment of each step. */
static const struct {
    const char *steps;
    size_t n_objects; /* A segment has room for so many. */
    const char *segments;
} cuts[] = {
    {"s s0 s1 s2", 9, "0000"},
    {"s p s0 p1", 9, "0101"},
    /* What needs its own task parts only those steps that read it. */
    {"s x0 s1 s2", 9, "0122"},
    {"s l0 s0 s1", 9, "0102"},
    {"x s0 x s2", 9, "0123"},
    {"x x s0 s1", 9, "0122"},
    /* Two workers keep running side by side. */
    {"a b a0 b1 s23", 9, "01012"},
    {"a b a01 b01 a23 b23", 9, "012345"},
    {"a b0 a0", 9, "012"},
    {"a b0 b01", 9, "011"},
    /* A chain needs room for two objects, and a value that is read later keeps its room. */
    {"s s0 s1 s2 s3", 2, "00000"},
    {"s s00 s1", 2, "000"},
    {"s s s s0 s1 s2", 2, "001234"},
};

static cc_future record(cc_recording *recording, char kind, const cc_future *inputs, size_t count)
{
    const cc_worker_id worker = (cc_worker_id)kind;
    const cc_task task = {CC_TASK_INIT,
                          .function = "f",
                          .inputs = inputs,
                          .n_inputs = count,
                          .output_size = kind == 'l' ? CC_SIZE_LATER : OBJECT_SIZE,
                          .workers = &worker,
                          .n_workers = kind == 'a' || kind == 'b',
                          .priority = kind == 'p'};
    cc_future output;
    assert_ok(cc_record_step(recording, &task, &output));
    recording->steps[recording->n_steps - 1].found.workers = kind != 'x';
    return output;
}

/* Only finishing, and steps that read futures, use the client. */
static cc_recording *create(void)
{
    static max_align_t no_client;
    cc_recording *recording;
    assert_ok(cc_recording_create((cc_client *)&no_client, &recording));
    return recording;
}

START_TEST(steps_share_a_segment_where_that_holds_nothing_up)
{
    cc_recording *recording = create();
    cc_future outputs[10];
    for (const char *text = cuts[_i].steps; *text != '\0'; text += *text == ' ') {
        char kind = *text++;
        cc_future inputs[2];
        size_t count = 0;
        for (; *text != ' ' && *text != '\0'; text++) {
            inputs[count++] = outputs[*text - '0'];
        }
        size_t index = recording->n_steps;
        outputs[index] = record(recording, kind, inputs, count);
    }
    assert_ok(segments_cut(recording, cuts[_i].n_objects * OBJECT_SIZE));
    char segments[11] = "";
    for (size_t i = 0; i < recording->n_steps; i++) {
        segments[i] = (char)('0' + recording->steps[i].segment);
    }
    ck_assert_str_eq(segments, cuts[_i].segments);
    cc_recording_destroy(recording);
}

START_TEST(a_launch_can_replace_the_arguments_of_all_steps_of_a_segment)
{
    cc_recording *recording = create();
    cc_future last = record(recording, 's', NULL, 0);
    for (size_t i = 1; i < 5000; i++) {
        last = record(recording, 's', &last, 1);
    }
    assert_ok(segments_cut(recording, GIB));
    ck_assert_uint_eq(recording->n_segments, 2);
    ck_assert_uint_eq(recording->segments[0].args_size, CC_MAX_ARGS_SIZE);
    cc_recording_destroy(recording);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("cuts of recordings");
    TCase *tests = test_case(suite, "cuts");
    tcase_add_loop_test(tests, steps_share_a_segment_where_that_holds_nothing_up, 0,
                        COUNT_OF(cuts));
    tcase_add_test(tests, a_launch_can_replace_the_arguments_of_all_steps_of_a_segment);
    return suite;
}
