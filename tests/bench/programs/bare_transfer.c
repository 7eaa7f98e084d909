/* The baseline of `transfer`: two processes that move objects by UCX alone. bare_transfer.h has its
 * usage. */
#include "tests/bench/programs/bare_transfer.h"

#include "common/base/clock.h"
#include "common/base/macros.h"
#include "tests/bench/kernels/gpu.h"
#include "tests/bench/programs/ucp_link.h"
#include "tests/bench/require.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_COUNT = 4 };

struct side {
    struct ucp_link link;
    size_t object_size;
    size_t window;
    void *stream; /* NULL on the host */
    struct digest *digest;
    size_t n_made;
};

static void open_device(struct side *side, bool on_gpu)
{
    void *slab = NULL;
    void *digest = NULL;
    if (on_gpu) {
        require_gpu(gpu_start());
        require_gpu(gpu_enter());
        require_gpu(gpu_load_kernels());
        require_gpu(gpu_create_stream(&side->stream));
        require_gpu(gpu_allocate(side->link.slab_size, &slab));
        require_gpu(gpu_allocate_pinned(sizeof *side->digest, &digest));
    } else {
        slab = allocate_object(side->link.slab_size);
        digest = allocate(1, sizeof *side->digest);
    }
    side->link.memory_type = on_gpu ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST;
    side->link.slab = slab;
    side->digest = digest;
}

static void run_to_end(const struct side *side, enum kernel kernel, const struct kernel_job *job)
{
    if (side->stream == NULL) {
        host_kernels[kernel](job);
        return;
    }
    require_gpu(gpu_launch(side->stream, kernel, job));
    require_gpu(gpu_wait(side->stream));
}

/* Each object is unlike all before it. The receiver's, which get overwritten, have their pages
 * touched. */
static void make_objects(struct side *side, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t row = 2 * side->n_made++ + side->link.is_sender;
        struct kernel_job job = {.output = side->link.slab + i * side->object_size,
                                 .output_size = side->object_size,
                                 .args = {side->object_size / sizeof(double), row}};
        run_to_end(side, KERNEL_FILL, &job);
    }
}

static void check_objects(struct side *side, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct kernel_job job = {.output = side->digest,
                                 .output_size = sizeof *side->digest,
                                 .n_inputs = 1,
                                 .inputs = {side->link.slab + i * side->object_size},
                                 .input_sizes = {side->object_size}};
        run_to_end(side, KERNEL_SUM, &job);
        struct digest theirs;
        link_swap(&side->link, side->digest, &theirs, sizeof theirs);
        require(digests_agree(&theirs, side->digest), "object %zu came over changed", i);
    }
}

static void meet(struct side *side)
{
    link_swap(&side->link, "", &(char){0}, 1);
}

/* Neither side starts a kernel before both have finished, since they share the GPU. */
static double time_round(struct side *side, size_t count)
{
    make_objects(side, count);
    meet(side);
    int64_t start = clock_now();
    link_move(&side->link, side->object_size, count, side->window);
    double seconds = clock_seconds(clock_now() - start);
    meet(side);
    check_objects(side, count);
    return seconds;
}

int main(int argc, char **argv)
{
    require(argc > FIRST_COUNT, "this is a part of cudacluster-bench");
    struct side side = {.object_size = strtoul(argv[2], NULL, 10),
                        .window = strtoul(argv[3], NULL, 10)};
    for (int i = FIRST_COUNT; i < argc; i++) {
        size_t size = strtoul(argv[i], NULL, 10) * side.object_size;
        side.link.slab_size = MAX(side.link.slab_size, size);
    }
    link_fork(&side.link);
    open_device(&side, strcmp(argv[1], "cuda") == 0);
    bool is_open = link_open(&side.link);
    for (int i = FIRST_COUNT; i < argc; i++) {
        double seconds = is_open ? time_round(&side, strtoul(argv[i], NULL, 10)) : 0;
        if (!side.link.is_sender) {
            printf(SECONDS_LABEL "%.9f\n", seconds);
            fflush(stdout);
        }
    }
    link_exit(&side.link);
}
