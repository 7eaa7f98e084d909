/* A small and a large allreduce of futures on two workers, from the call until both outputs exist.
 * The workers share a GPU, where NCCL goes by sockets, so this says nothing of NVLink. */
#include "common/base/macros.h"
#include "tests/bench/bench.h"
#include "tests/bench/child.h"
#include "tests/bench/programs/bare_transfer.h"
#include "tests/bench/require.h"
#include "tests/bench/session.h"

#include <stdlib.h>

enum { N_RANKS = 2 };

struct allreduce {
    const struct session *session;
    size_t size;
    cc_future inputs[N_RANKS];
    cc_future outputs[N_RANKS];
};

static double time_cluster(void *context)
{
    struct allreduce *allreduce = context;
    cc_client *client = allreduce->session->client;
    if (allreduce->outputs[0] != 0) {
        require_ok(cc_release_many(client, allreduce->outputs, N_RANKS));
    }
    cc_collective_options options = {CC_COLLECTIVE_OPTIONS_INIT, .dtype = CC_FLOAT64};
    int64_t start = clock_now();
    require_ok(cc_allreduce(client, allreduce->inputs, N_RANKS, &options, allreduce->outputs));
    require_ok(cc_wait_all(client, allreduce->outputs, N_RANKS, CC_FOREVER));
    return seconds_since(start);
}

static void check_and_release(const struct allreduce *allreduce)
{
    size_t length = allreduce->size / sizeof(double);
    double *arrays = allocate(3, allreduce->size);
    double *sums = arrays + 2 * length;
    session_take(allreduce->session, allreduce->inputs[0], arrays, allreduce->size);
    session_take(allreduce->session, allreduce->inputs[1], arrays + length, allreduce->size);
    for (size_t rank = 0; rank < N_RANKS; rank++) {
        session_take(allreduce->session, allreduce->outputs[rank], sums, allreduce->size);
        for (size_t i = 0; i < length; i++) {
            require(sums[i] == arrays[i] + arrays[length + i], "element %zu is wrong", i);
        }
    }
    free(arrays);
}

static double measure_cluster(const struct session *session, size_t size, size_t count)
{
    struct allreduce allreduce = {session, size};
    for (size_t rank = 0; rank < N_RANKS; rank++) {
        struct step step = {KERNEL_FILL, .args = {size / sizeof(double), rank},
                            .output_size = size};
        allreduce.inputs[rank] = session_submit(session, &step, &session->workers[rank]);
    }
    double seconds = median_when_warm(count, time_cluster, &allreduce);
    check_and_release(&allreduce);
    return seconds;
}

static double measure_bare(const struct bench *bench, size_t size, size_t count)
{
    char words[2][24];
    snprintf(words[0], sizeof *words, "%zu", size);
    snprintf(words[1], sizeof *words, "%zu", count);
    struct own_file program = own_file("bench_bare_allreduce");
    struct setting driver = driver_setting(bench);
    struct child child = child_start(
        WORDS(program.path, bench->device, words[0], words[1]),
        WORDS(driver.text, "UCX_TLS=sm", "UCX_MEM_CUDA_HOOK_MODE=none", "UCX_MEMTYPE_CACHE=n"));
    double seconds = child_read(&child, SECONDS_LABEL);
    child_finish(&child);
    if (seconds == 0) {
        fputs("cudacluster-bench: NCCL is not installed, so there is no baseline\n", stderr);
    }
    return seconds;
}

void case_allreduce(const struct bench *bench)
{
    const size_t sizes[] = {4 * KIB, align_up(chosen_or(bench->bytes, 64 * MIB), sizeof(double))};
    const size_t counts[] = {chosen_or(bench->size, 1000), chosen_or(bench->size, 30)};
    const char *baseline = bench->on_gpu ? "bare NCCL" : "bare UCX";
    struct session session = session_start(bench->device, N_RANKS, NULL);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        double bare = measure_bare(bench, sizes[i], counts[i]);
        double ours = measure_cluster(&session, sizes[i], counts[i]);
        report(bench,
               &(struct measurement){
                   .variant = i == 0 ? "small" : "large",
                   .size = counts[i],
                   .seconds = ours,
                   .baseline = bare > 0 ? baseline : NULL,
                   .baseline_seconds = bare,
                   .metrics = {{"object_kibibytes", (double)sizes[i] / KIB},
                               {bare > 0 ? "extra_microseconds" : NULL, 1e6 * (ours - bare)}},
               });
    }
    session_stop(&session);
}
