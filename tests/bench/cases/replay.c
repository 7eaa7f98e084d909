/* The case `replay`: a recorded chain of small kernels, launched again and again. Each kernel adds
 * one to a word, and each launch goes on from the one before. All times are for one launch. */
#include "common/base/macros.h"
#include "tests/bench/kernels/gpu.h"
#include "tests/bench/require.h"
#include "tests/bench/runner.h"

#include <inttypes.h>

struct replay {
    size_t length;
    size_t n_launches;
    struct runner runner;
    cc_recording *recording;
    void *graph; /* Without one, a bare launch is a loop over the kernels. */
    void *words[3];
};

static const uint64_t increment = 1;

static double end_trial(const struct replay *replay, int64_t start, uint64_t count)
{
    double seconds = seconds_since(start);
    require(count == replay->length * replay->n_launches, "the chain counted to %" PRIu64, count);
    return seconds / (double)replay->n_launches;
}

static void record_chain(struct replay *replay)
{
    cc_future last;
    require_ok(cc_recording_create(replay->runner.session.client, &replay->recording));
    require_ok(cc_record_input(replay->recording, sizeof(uint64_t), &last));
    const cc_task task = {CC_TASK_INIT,
                          .function = kernel_names[KERNEL_OFFSET],
                          .args = &increment,
                          .args_size = sizeof increment,
                          .inputs = &last,
                          .n_inputs = 1,
                          .output_size = sizeof(uint64_t)};
    for (size_t i = 0; i < replay->length; i++) {
        require_ok(cc_record_step(replay->recording, &task, &last));
    }
    require_ok(cc_recording_finish(replay->recording, &last, 1));
}

static double time_recording(void *context)
{
    struct replay *replay = context;
    uint64_t count = 0;
    cc_future last =
        runner_submit(&replay->runner, &(struct step){KERNEL_OFFSET, .output_size = sizeof count});
    runner_wait(&replay->runner, &last, 1);
    int64_t start = clock_now();
    for (size_t i = 0; i < replay->n_launches; i++) {
        const cc_future input = last;
        const cc_launch_options options = {CC_LAUNCH_OPTIONS_INIT, .inputs = &input, .n_inputs = 1};
        require_ok(cc_launch(replay->recording, &options, &last));
        runner_release(&replay->runner, &input, 1);
    }
    runner_take(&replay->runner, last, &count, sizeof count);
    return end_trial(replay, start, count);
}

static void launch_kernel(const struct replay *replay, void *output, const void *input)
{
    const struct kernel_job job = {output,        sizeof(uint64_t), {input != NULL ? increment : 0},
                                   input != NULL, {input},          {sizeof(uint64_t)}};
    if (replay->runner.stream != NULL) {
        require_gpu(gpu_launch(replay->runner.stream, KERNEL_OFFSET, &job));
    } else {
        host_kernels[KERNEL_OFFSET](&job);
    }
}

/* The chain starts and ends in the first word, and passes through the other two in turn. */
static void launch_chain(const struct replay *replay)
{
    const void *input = replay->words[0];
    for (size_t i = 1; i <= replay->length; i++) {
        void *output = replay->words[i < replay->length ? 1 + i % 2 : 0];
        launch_kernel(replay, output, input);
        input = output;
    }
}

static double time_bare(void *context)
{
    struct replay *replay = context;
    void *stream = replay->runner.stream;
    launch_kernel(replay, replay->words[0], NULL);
    runner_wait(&replay->runner, NULL, 0);
    int64_t start = clock_now();
    for (size_t i = 0; i < replay->n_launches; i++) {
        if (replay->graph != NULL) {
            require_gpu(gpu_launch_graph(stream, replay->graph));
        } else {
            launch_chain(replay);
        }
    }
    uint64_t count = 0;
    if (stream != NULL) {
        require_gpu(gpu_copy(stream, &count, replay->words[0], sizeof count));
        require_gpu(gpu_wait(stream));
    } else {
        count = *(const uint64_t *)replay->words[0];
    }
    return end_trial(replay, start, count);
}

void case_replay(const struct bench *bench)
{
    size_t length = chosen_or(bench->size, 1000);
    size_t repeats = chosen_or(bench->repeats, 5);
    struct replay replay = {length, MIN(length, 1000), runner_start_cluster(bench, 1)};
    record_chain(&replay);
    double ours = median_when_warm(repeats, time_recording, &replay);
    cc_recording_destroy(replay.recording);
    runner_stop(&replay.runner);

    uint64_t on_host[COUNT_OF(replay.words)];
    replay.runner = runner_start_bare(bench);
    for (size_t i = 0; i < COUNT_OF(replay.words); i++) {
        replay.words[i] = &on_host[i];
        require_gpu(bench->on_gpu ? gpu_allocate(sizeof *on_host, &replay.words[i]) : NULL);
    }
    struct replay loop = replay;
    loop.n_launches = MIN(length, 100);
    double in_loop = median_when_warm(repeats, time_bare, &loop);
    if (bench->on_gpu) {
        require_gpu(gpu_begin_capture(replay.runner.stream));
        launch_chain(&replay);
        require_gpu(gpu_end_capture(replay.runner.stream, &replay.graph));
    }
    double bare = bench->on_gpu ? median_when_warm(repeats, time_bare, &replay) : in_loop;
    runner_stop(&replay.runner);
    report(bench, &(struct measurement){
                      .size = length,
                      .seconds = ours,
                      .baseline = bench->on_gpu ? "bare graph" : "bare loop",
                      .baseline_seconds = bare,
                      .metrics = {{"microseconds_per_kernel", ours / (double)length * 1e6},
                                  {"microseconds_in_bare_loop", in_loop / (double)length * 1e6}},
                  });
}
