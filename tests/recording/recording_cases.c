/* Launches recordings on a cluster, and compares their results with a model's. */
#include "tests/recording/recording_cases.h"

#include "tests/fake_cuda/test_gate.h"

#define INPUTS(...) ((const struct value *const[]){__VA_ARGS__})

/* An object of this size is too large to be copied through the arena. */
#define UNCOPIED_SIZE (257 * KIB)

/* A worker that has enough memory settles on its graphs well within this many launches. */
enum { MAX_LAUNCHES = 50 };

static uint64_t take_word(cc_future future)
{
    uint64_t word = 0;
    cc_buffer buffer = cc_host_buffer(&word, sizeof word);
    assert_ok(cc_get(testbed.client, future, &buffer, CC_FOREVER));
    assert_ok(cc_release(testbed.client, future));
    return word;
}

static uint64_t count_calls(void)
{
    cc_future count;
    const cc_task task = {CC_TASK_INIT, .function = "count_calls", .output_size = sizeof(uint64_t)};
    assert_ok(cc_submit(testbed.client, &task, &count));
    return take_word(count);
}

static uint64_t calls_of_run(const struct script *script, const struct value *const *inputs,
                             uint64_t shift)
{
    uint64_t before = count_calls();
    script_run(script, inputs, shift);
    return count_calls() - before;
}

void run_until_replayed(const struct script *script, const struct value *const *inputs,
                        uint64_t n_calls)
{
    for (int i = 0; calls_of_run(script, inputs, 0) > n_calls; i++) {
        ck_assert_msg(i < MAX_LAUNCHES, "the steps are still being called");
    }
}

static struct script *record_chain(size_t size, size_t length)
{
    struct script *script = script_begin();
    script_add(script, (struct line){.size = size});
    script_add_chain(script, "captured_mix", length);
    script_finish(script);
    return script;
}

/* Returns an object that no step has consumed, and most often a recent one. */
static size_t pick_object(const struct script *script, const bool *is_consumed, uint64_t *state)
{
    size_t object;
    do {
        size_t reach = test_random(state) % 4 != 0 ? MIN(3, script->n_lines) : script->n_lines;
        object = script->n_lines - 1 - test_random(state) % reach;
    } while (is_consumed[object]);
    return object;
}

static struct script *record_at_random(uint64_t *state)
{
    enum { N_STEPS = 40 };
    static const char *const rare[] = {"mix",     "captured_scratch", "captured_update",
                                       "update",  "waiting_mix",      "copy_args",
                                       "scratch", "allocate",         "blocking_scratch"};
    static const size_t sizes[] = {0, 8, 8, SMALL_SIZE, SMALL_SIZE, 5000};
    bool is_consumed[SCRIPT_MAX_OBJECTS] = {0};
    bool spans_workers = test_random(state) % 3 == 0;
    cc_worker_id worker = testbed_worker(0).id;
    struct script *script = script_begin();
    script_add(script, (struct line){.size = SMALL_SIZE});
    script_add(script, (struct line){.size = UNCOPIED_SIZE});
    for (size_t i = 0; i < N_STEPS; i++) {
        if (spans_workers && test_random(state) % 6 == 0) {
            worker = testbed_worker(test_random(state) % TESTBED_WORKERS).id;
        }
        size_t kind = test_random(state) % (3 * COUNT_OF(rare));
        struct line line = {kind < COUNT_OF(rare) ? rare[kind] : "captured_mix",
                            sizes[test_random(state) % COUNT_OF(sizes)],
                            .n_reads = 1 + test_random(state) % SCRIPT_MAX_READS, .worker = worker};
        for (size_t read = 0; read < line.n_reads; read++) {
            line.reads[read] = pick_object(script, is_consumed, state);
        }
        bool consumes = strstr(line.function, "update") != NULL;
        if (consumes && script->lines[line.reads[0]].function == NULL) {
            line.function = "mix";
        } else if (consumes) {
            line.n_reads = 1;
            is_consumed[line.reads[0]] = true;
        }
        line.size = strcmp(line.function, "copy_args") == 0 ? sizeof(uint64_t) : line.size;
        line.is_replaced = strcmp(line.function, "allocate") != 0 && test_random(state) % 8 == 0;
        script_add(script, line);
    }
    for (size_t i = 2 + test_random(state) % 6; i + 1 < script->n_lines; i += 6) {
        if (!is_consumed[i]) {
            script->outputs[script->n_outputs++] = i;
        }
    }
    script_finish(script);
    return script;
}

/* Each kind of change first comes when the worker has graphs, and some launches overlap. */
START_TEST(any_recording_gives_the_results_of_its_tasks)
{
    enum { N_LAUNCHES = 20, N_OVERLAPPING = 4 };
    testbed_start(TESTBED_WORKERS, NULL);
    const struct value *small[] = {value_put(SMALL_SIZE), value_put(SMALL_SIZE)};
    const struct value *large[] = {value_put(UNCOPIED_SIZE), value_put(UNCOPIED_SIZE)};
    for (uint64_t seed = 1; seed <= 1 + 12 / TEST_THINNING; seed++) {
        uint64_t state = seed;
        const struct script *script = record_at_random(&state);
        struct value outputs[N_OVERLAPPING][SCRIPT_MAX_PORTS];
        size_t n_pending = 0;
        for (size_t i = 0; i < N_LAUNCHES; i++) {
            script_launch(script, INPUTS(small[i >= 6 && i % 2], large[i >= 12 && i % 2]),
                          i >= 9 ? i % 3 : 0, outputs[n_pending++]);
            while (n_pending != 0 && (i < N_LAUNCHES - N_OVERLAPPING || i == N_LAUNCHES - 1)) {
                script_check(script, outputs[--n_pending]);
            }
        }
    }
    script_end();
}

START_TEST(a_launch_is_one_task_whose_failure_names_the_step)
{
    testbed_start(1, STRINGS(ONE_WORKER_FLAGS));
    const struct value *input = value_put(SMALL_SIZE);
    script_run(record_chain(SMALL_SIZE, 1000), INPUTS(input), 0);
    ck_assert_int_eq(testbed_task_count("done"), 1);

    struct script *script = script_begin();
    script_add(script, (struct line){.size = SMALL_SIZE});
    script_add_chain(script, "captured_mix", 3);
    script_add_chain(script, "fail_in_detail", 1);
    script_add_chain(script, "captured_mix", 3);
    script_finish(script);
    for (int i = 0; i < 3; i++) {
        struct value output;
        script_launch(script, INPUTS(input), 0, &output);
        assert_fails(value_wait(&output), CC_ERROR_TASK, "step 3, 'fail_in_detail'");
        uint64_t seed;
        size_t size;
        assert_ok(cc_error_detail(testbed.client, output.future, &seed, sizeof seed, &size));
        ck_assert(size == sizeof seed && seed == 4);
        free(output.elements);
    }
    script_end();
}

static cc_future record(cc_recording *recording, const char *function, cc_future input)
{
    const cc_task task = {CC_TASK_INIT, .function = function, .inputs = &input,
                          .n_inputs = input != 0, .output_size = sizeof(uint64_t)};
    cc_future output;
    assert_ok(cc_record_step(recording, &task, &output));
    return output;
}

START_TEST(metadata_and_a_functions_state_take_effect_in_every_launch)
{
    testbed_start(1, STRINGS(ONE_WORKER_FLAGS));
    cc_recording *recording;
    cc_future input;
    cc_future outputs[3];
    assert_ok(cc_recording_create(testbed.client, &recording));
    assert_ok(cc_record_input(recording, CC_SIZE_LATER, &input));
    outputs[0] = record(recording, "captured_label", record(recording, "captured_label", input));
    outputs[1] = record(recording, "label_length", outputs[0]);
    outputs[2] = record(recording, "ticket", 0);
    assert_ok(cc_recording_finish(recording, outputs, COUNT_OF(outputs)));
    for (size_t i = 0; i < 12; i++) {
        size_t length = i < 8 ? 2 : i - 7;
        if (i == 0 || i >= 8) {
            cc_buffer buffer = cc_host_buffer("0123456789ab", 1 + i);
            const cc_put_options put = {CC_PUT_OPTIONS_INIT, .metadata = "abcd",
                                        .metadata_size = length};
            assert_ok(cc_put(testbed.client, &buffer, &put, &input));
        }
        const cc_launch_options options = {CC_LAUNCH_OPTIONS_INIT, .inputs = &input, .n_inputs = 1};
        assert_ok(cc_launch(recording, &options, outputs));
        cc_object_info info = {CC_OBJECT_INFO_INIT};
        assert_ok(cc_stat(testbed.client, outputs[0], &info, CC_FOREVER));
        ck_assert(info.metadata_size == length && memcmp(info.metadata, "abcd", length) == 0);
        assert_ok(cc_release(testbed.client, outputs[0]));
        ck_assert_uint_eq(take_word(outputs[1]), length);
        ck_assert_uint_eq(take_word(outputs[2]), FIRST_TICKET + i);
    }
    cc_recording_destroy(recording);
}

START_TEST(a_lost_result_is_made_again_after_its_recording_and_plugin_have_gone)
{
    unsetenv("CUDACLUSTER_PRELOAD");
    testbed_start(1, STRINGS(ONE_WORKER_FLAGS));
    cc_client *stays = testbed.client;
    testbed.client = testbed_connect(NULL);
    assert_ok(cc_upload_plugin(testbed.client, test_build_path(TEST_PLUGIN).text));
    struct value output;
    script_launch(record_chain(SMALL_SIZE, 10), INPUTS(value_put(SMALL_SIZE)), 0, &output);
    assert_ok(value_wait(&output));
    cc_handle handle;
    assert_ok(cc_export(testbed.client, &output.future, 1, &handle));
    assert_ok(cc_import(stays, &handle, 1, &output.future));
    script_end();
    cc_disconnect(testbed.client);
    testbed.client = stays;
    testbed_kill_worker(0);
    value_check(&output);
    ck_assert_int_eq(testbed_task_count("done"), 2);
    free(output.elements);
}

START_TEST(a_recording_outlasts_the_workers_that_it_only_prefers)
{
    testbed_start(1, STRINGS(ONE_WORKER_FLAGS));
    const cc_worker_id worker = testbed_worker(0).id;
    cc_recording *recordings[2];
    cc_future output;
    for (size_t i = 0; i < COUNT_OF(recordings); i++) {
        const cc_task task = {
            CC_TASK_INIT,       .function = "mix", .output_size = sizeof(uint64_t),
            .workers = &worker, .n_workers = 1,    .flags = i == 0 ? CC_TASK_PREFER_WORKERS : 0};
        assert_ok(cc_recording_create(testbed.client, &recordings[i]));
        assert_ok(cc_record_step(recordings[i], &task, &output));
        assert_ok(cc_record_step(recordings[i], &task, &output));
        assert_ok(cc_recording_finish(recordings[i], &output, 1));
    }
    testbed_kill_worker(0);
    assert_ok(cc_launch(recordings[0], NULL, &output));
    ck_assert_uint_eq(take_word(output), mix_element(0, 0, 0, NULL, 0));
    assert_fails(cc_launch(recordings[1], NULL, &output), CC_ERROR_LOST, "is not in the cluster");
    cc_recording_destroy(recordings[0]);
    cc_recording_destroy(recordings[1]);
}

/* A step with a deadline is a task of its own, and these together pass the client's credit. */
START_TEST(a_launch_times_out_only_before_its_first_task)
{
    static const char weight[CC_MAX_ARGS_SIZE];
    testbed_start(1, STRINGS(ONE_WORKER_FLAGS));
    cc_future last = value_submit((struct recipe){"blocking_gate", .size = SMALL_SIZE})->future;
    cc_recording *recording;
    assert_ok(cc_recording_create(testbed.client, &recording));
    for (size_t i = 0; i < 72 * MIB / sizeof weight; i++) {
        const cc_future input = last;
        const cc_task step = {
            CC_TASK_INIT,     .function = "noop", .args = weight,  .args_size = sizeof weight,
            .inputs = &input, .n_inputs = 1,      .deadline = 1000};
        assert_ok(cc_record_step(recording, &step, &last));
    }
    assert_ok(cc_recording_finish(recording, &last, 1));
    assert_ok(cc_set_submit_timeout(testbed.client, 0));
    cc_future output;
    assert_ok(cc_launch(recording, NULL, &output));
    assert_fails(cc_launch(recording, NULL, &last), CC_ERROR_TIMEOUT, "too far ahead");
    gate_open(GATE);
    assert_ok(cc_wait(testbed.client, output, CC_FOREVER));
    cc_recording_destroy(recording);
}

START_TEST(a_cancelled_launch_leaves_the_others_alone)
{
    testbed_start(1, STRINGS(ONE_WORKER_FLAGS));
    const struct script *script = record_chain(SMALL_SIZE, 5);
    const struct value *input = value_submit((struct recipe){"blocking_gate", .size = SMALL_SIZE});
    struct value outputs[3];
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        script_launch(script, INPUTS(input), 0, &outputs[i]);
    }
    assert_ok(cc_cancel(testbed.client, outputs[1].future));
    assert_fails(value_wait(&outputs[1]), CC_ERROR_CANCELLED, "cancelled");
    gate_open(GATE);
    script_check(script, &outputs[0]);
    script_check(script, &outputs[2]);
    free(outputs[1].elements);
    script_end();
}

START_TEST(a_recording_that_needs_more_than_the_memory_spills)
{
    enum { N_PARTS = 24 };
    testbed_start(1, STRINGS(ONE_WORKER_FLAGS, "--device-memory-limit", "1MiB",
                             "--rmm-maximum-pool-size", "2MiB"));
    struct script *script = script_begin();
    script_add(script, (struct line){.size = SMALL_SIZE});
    for (size_t i = 0; i < N_PARTS; i++) {
        script_add(script, (struct line){"captured_mix", 100 * KIB, {0}, 1});
    }
    for (size_t i = 1; i <= N_PARTS; i++) {
        script_add(script, (struct line){"captured_mix", SMALL_SIZE, {script->n_lines - 1, i}, 2});
    }
    script_finish(script);
    for (int i = 0; i < 3; i++) {
        script_run(script, INPUTS(value_put(SMALL_SIZE)), 0);
    }
    script_end();
}

static void check_refused_steps(cc_recording *recording, cc_future input, cc_future made)
{
    cc_future output;
    cc_task task = {CC_TASK_INIT, .function = "mix", .inputs = &input, .n_inputs = 1, .key = "k"};
    assert_fails(cc_record_step(recording, &task, &output), CC_ERROR_ARGUMENT, "no 'key'");
    task.key = NULL;
    task.flags = CC_TASK_CONSUME;
    assert_fails(cc_record_step(recording, &task, &output), CC_ERROR_ARGUMENT, "another step");
    input = made;
    assert_ok(cc_record_step(recording, &task, &output));
    assert_fails(cc_record_step(recording, &task, &output), CC_ERROR_FUTURE, "has consumed it");
    assert_fails(cc_recording_finish(recording, &made, 1), CC_ERROR_ARGUMENT, "is consumed");
    cc_recording *other;
    assert_ok(cc_recording_create(testbed.client, &other));
    assert_fails(cc_record_step(other, &task, &output), CC_ERROR_FUTURE, "no placeholder of this");
    cc_recording_destroy(other);
    assert_fails(cc_wait(testbed.client, made, 0), CC_ERROR_FUTURE, "not one of this client's");
}

static void check_refused_launches(const cc_recording *recording, cc_future step)
{
    cc_future output;
    cc_future input = value_put(2 * SMALL_SIZE)->future;
    cc_step_args args[] = {{step, "", 0}, {step, "", 0}};
    cc_launch_options options = {CC_LAUNCH_OPTIONS_INIT, .inputs = &input, .n_inputs = 1};
    assert_fails(cc_launch(recording, NULL, &output), CC_ERROR_ARGUMENT, "takes 1 inputs, not 0");
    assert_fails(cc_launch(recording, &options, &output), CC_ERROR_ARGUMENT, "recorded with 800");
    const struct allocate_args late = {.size = 8};
    const cc_task task = {CC_TASK_INIT, .function = "allocate", .args = &late,
                          .args_size = sizeof late, .output_size = CC_SIZE_LATER};
    assert_ok(cc_submit(testbed.client, &task, &input));
    cc_status status = cc_launch(recording, &options, &output);
    ck_assert(status != CC_OK || cc_wait(testbed.client, output, CC_FOREVER) != CC_OK);
    assert_contains(cc_last_error(), "has 8 bytes, but was recorded with 800");

    input = value_put(SMALL_SIZE)->future;
    options.args = args;
    options.n_args = 2;
    assert_fails(cc_launch(recording, &options, &output), CC_ERROR_ARGUMENT, "twice");
    args[1].args_size = 1;
    assert_fails(cc_launch(recording, &options, &output), CC_ERROR_ARGUMENT, "has 1 bytes");
    args[1].step = input;
    assert_fails(cc_launch(recording, &options, &output), CC_ERROR_ARGUMENT, "names no step");
}

START_TEST(a_misuse_is_refused_and_changes_nothing)
{
    testbed_start(1, STRINGS(ONE_WORKER_FLAGS));
    cc_recording *recording;
    cc_future input;
    assert_ok(cc_recording_create(testbed.client, &recording));
    assert_ok(cc_record_input(recording, SMALL_SIZE, &input));
    assert_fails(cc_launch(recording, NULL, &input), CC_ERROR_ARGUMENT, "cc_recording_finish");
    check_refused_steps(recording, input, record(recording, "mix", input));
    const struct value *constant = value_put(SMALL_SIZE);
    cc_future outputs[2];
    outputs[0] = outputs[1] = record(recording, "mix", constant->future);
    assert_fails(cc_recording_finish(recording, &input, 1), CC_ERROR_ARGUMENT, "not the output");
    assert_fails(cc_recording_finish(recording, outputs, 2), CC_ERROR_ARGUMENT, "twice");
    assert_ok(cc_recording_finish(recording, outputs, 1));
    assert_fails(cc_record_input(recording, 8, &input), CC_ERROR_ARGUMENT, "has been finished");
    check_refused_launches(recording, outputs[0]);

    input = value_put(SMALL_SIZE)->future;
    const cc_launch_options options = {CC_LAUNCH_OPTIONS_INIT, .inputs = &input, .n_inputs = 1};
    assert_ok(cc_launch(recording, &options, outputs));
    const struct mix_input read = {constant->elements, 1};
    ck_assert_uint_eq(take_word(outputs[0]), mix_element(0, 0, 0, &read, 1));
    assert_ok(cc_release(testbed.client, constant->future));
    assert_fails(cc_launch(recording, &options, outputs), CC_ERROR_FUTURE, "was released");
    cc_recording_destroy(recording);
}

/* The steps with the large input and with the seed are the only ones that a change touches. */
START_TEST(new_inputs_and_arguments_cost_only_the_steps_that_they_touch)
{
    testbed_start(1, STRINGS(ONE_WORKER_FLAGS));
    struct script *script = script_begin();
    size_t large = script_add(script, (struct line){.size = UNCOPIED_SIZE});
    script_add(script, (struct line){.size = SMALL_SIZE});
    size_t last = script_add_chain(script, "captured_mix", 10);
    script_add(script, (struct line){"captured_mix", SMALL_SIZE, {last, large}, 2});
    last = script_add_chain(script, "captured_mix", 1000);
    script_add(script, (struct line){"captured_mix", SMALL_SIZE, {last}, 1, .is_replaced = true});
    script_add_chain(script, "captured_mix", 10);
    script_finish(script);
    const struct value *inputs[2][2];
    for (size_t i = 0; i < 2; i++) {
        inputs[i][0] = value_put(UNCOPIED_SIZE);
        inputs[i][1] = value_put(SMALL_SIZE);
    }
    run_until_replayed(script, inputs[0], 0);
    ck_assert_uint_le(calls_of_run(script, inputs[0], 1), 512);
    script_run(script, inputs[1], 2);
    script_run(script, INPUTS(inputs[0][0], inputs[0][1]), 3);
    int n_cheap = 0;
    for (uint64_t i = 0; n_cheap < 4; i++) {
        ck_assert_uint_lt(i, MAX_LAUNCHES);
        n_cheap = calls_of_run(script, inputs[i % 2], i) == 2 ? n_cheap + 1 : 0;
    }
    script_end();
}

START_TEST(a_step_that_spoils_its_capture_is_called_between_the_graphs_of_the_others)
{
    testbed_start(1, STRINGS(ONE_WORKER_FLAGS));
    struct script *script = script_begin();
    script_add(script, (struct line){.size = sizeof(uint64_t)});
    script_add_chain(script, "captured_mix", 3);
    size_t last = script_add_chain(script, "waiting_mix", 1);
    script_add_chain(script, "captured_mix", 3);
    size_t copied = script_add_chain(script, "copy_args", 1);
    script_add(script, (struct line){"captured_mix", SMALL_SIZE, {last + 3, copied}, 2});
    script_add_chain(script, "captured_mix", 3);
    script_finish(script);
    run_until_replayed(script, INPUTS(value_put(sizeof(uint64_t))), 0);
    script_end();
}

/* The large object fits only without the arena, and then takes its place. */
START_TEST(an_evicted_arena_is_made_again)
{
    testbed_start(1, STRINGS(ONE_WORKER_FLAGS, "--device-memory-limit", "1MiB"));
    struct script *script = script_begin();
    script_add(script, (struct line){.size = SMALL_SIZE});
    script_add(script, (struct line){"captured_mix", 100 * KIB, {0}, 1});
    script_add(script, (struct line){"captured_mix", SMALL_SIZE, {1}, 1});
    script_finish(script);
    const struct value *input = value_put(SMALL_SIZE);
    run_until_replayed(script, INPUTS(input), 0);
    const struct value *large = value_submit((struct recipe){.size = 960 * KIB});
    assert_ok(value_wait(large));
    for (int i = 0; i < 2; i++) {
        script_run(script, INPUTS(input), 0);
    }
    run_until_replayed(script, INPUTS(input), 0);
    value_check(large);
    script_end();
}

/* A blocking function may wait for the whole device, which fails during any capture. */
START_TEST(nothing_is_captured_while_a_blocking_function_runs)
{
    testbed_start(1, STRINGS(ONE_WORKER_FLAGS));
    const struct value *input = value_put(SMALL_SIZE);
    const struct script *script = record_chain(SMALL_SIZE, 5);
    script_run(script, INPUTS(input), 0);
    const struct value *blocked = value_submit((struct recipe){"blocking_gate", .size = 8});
    gate_await_arrival(GATE, 1);
    for (int i = 0; i < 8; i++) {
        ck_assert_uint_eq(calls_of_run(script, INPUTS(input), 0), 5);
    }
    gate_open(GATE);
    value_check(blocked);
    run_until_replayed(script, INPUTS(input), 0);
    script_end();
}

void add_recording_cases(TCase *tests)
{
    tcase_add_test(tests, any_recording_gives_the_results_of_its_tasks);
    tcase_add_test(tests, a_launch_is_one_task_whose_failure_names_the_step);
    tcase_add_test(tests, metadata_and_a_functions_state_take_effect_in_every_launch);
    tcase_add_test(tests, a_lost_result_is_made_again_after_its_recording_and_plugin_have_gone);
    tcase_add_test(tests, a_recording_outlasts_the_workers_that_it_only_prefers);
    tcase_add_test(tests, a_launch_times_out_only_before_its_first_task);
    tcase_add_test(tests, a_cancelled_launch_leaves_the_others_alone);
    tcase_add_test(tests, a_recording_that_needs_more_than_the_memory_spills);
    tcase_add_test(tests, a_misuse_is_refused_and_changes_nothing);
}

void add_cuda_recording_cases(TCase *tests)
{
    tcase_add_test(tests, new_inputs_and_arguments_cost_only_the_steps_that_they_touch);
    tcase_add_test(tests,
                   a_step_that_spoils_its_capture_is_called_between_the_graphs_of_the_others);
    tcase_add_test(tests, an_evicted_arena_is_made_again);
    tcase_add_test(tests, nothing_is_captured_while_a_blocking_function_runs);
}
