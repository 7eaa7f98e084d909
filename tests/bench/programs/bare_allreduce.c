/* bench_bare_allreduce cuda|host BYTES COUNT: the baseline of `allreduce`, which prints the median
 * seconds of COUNT operations between two processes.
 *
 * On a GPU they call NCCL, with the workers' settings, and the seconds are zero if there is none.
 * On the host each sends the other BYTES by UCX, as an allreduce must, and adds nothing up. */
#include "common/device/nccl_library.h"
#include "tests/bench/kernels/gpu.h"
#include "tests/bench/programs/bare_transfer.h"
#include "tests/bench/programs/ucp_link.h"
#include "tests/bench/require.h"
#include "tests/bench/trials.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct side {
    struct ucp_link link;
    size_t size;
    const struct nccl *nccl;
    struct nccl_comm *comm;
    void *stream;
    char *buffers; /* These are the input and then the output. */
};

static void meet(struct side *side)
{
    link_swap(&side->link, "", &(char){0}, 1);
}

static void await_nccl(const struct side *side, enum nccl_result state)
{
    while (state == NCCL_IN_PROGRESS) {
        sched_yield();
        side->nccl->state(side->comm, &state);
    }
    require(state == NCCL_SUCCESS, "NCCL has failed: %s", side->nccl->error_text(state));
}

static void start_nccl(struct side *side)
{
    int rank = side->link.is_sender;
    struct nccl_id ids[2] = {0};
    struct nccl_config config = NCCL_CONFIG_NON_BLOCKING;
    await_nccl(side, rank == 0 ? side->nccl->make_id(&ids[0]) : NCCL_SUCCESS);
    link_swap(&side->link, &ids[rank], &ids[!rank], sizeof *ids);
    await_nccl(side, side->nccl->init(&side->comm, 2, ids[0], rank, &config));
}

/* Rank 0 has ones, and rank 1 has twos. */
static double *make_input(const struct side *side)
{
    double *input = allocate_object(2 * side->size);
    for (size_t i = 0; i < 2 * side->size / sizeof *input; i++) {
        input[i] = 1 + side->link.is_sender;
    }
    return input;
}

static double time_nccl(void *context)
{
    struct side *side = context;
    meet(side);
    int64_t start = clock_now();
    await_nccl(side, side->nccl->allreduce(side->buffers, side->buffers + side->size,
                                           side->size / sizeof(double), NCCL_FLOAT64, NCCL_SUM,
                                           side->comm, side->stream));
    require_gpu(gpu_wait(side->stream));
    return seconds_since(start);
}

static double measure_nccl(struct side *side, size_t count)
{
    setenv("NCCL_SOCKET_IFNAME", "=lo", 0);
    setenv("NCCL_HOSTID", side->link.is_sender ? "bare-1" : "bare-0", 1);
    require_gpu(gpu_start());
    require_gpu(gpu_enter());
    if (nccl_open(&side->nccl) != CC_OK) {
        return 0;
    }
    require_gpu(gpu_create_stream(&side->stream));
    require_gpu(gpu_allocate(2 * side->size, (void **)&side->buffers));
    require_gpu(gpu_copy(side->stream, side->buffers, side->link.slab, side->size));
    start_nccl(side);
    double seconds = median_when_warm(count, time_nccl, side);
    require_gpu(gpu_copy(side->stream, side->link.slab + side->size, side->buffers + side->size,
                         side->size));
    require_gpu(gpu_wait(side->stream));
    return seconds;
}

static double time_ucx(void *context)
{
    struct side *side = context;
    meet(side);
    int64_t start = clock_now();
    link_exchange(&side->link, side->size);
    return seconds_since(start);
}

int main(int argc, char **argv)
{
    require(argc == 4, "this is a part of cudacluster-bench");
    bool on_gpu = strcmp(argv[1], "cuda") == 0;
    struct side side = {.size = strtoul(argv[2], NULL, 10)};
    size_t count = strtoul(argv[3], NULL, 10);
    link_fork(&side.link);
    double *elements = make_input(&side);
    side.link.slab = (char *)elements;
    side.link.slab_size = 2 * side.size;
    link_open(&side.link);
    double seconds = on_gpu ? measure_nccl(&side, count) : median_when_warm(count, time_ucx, &side);
    double last = elements[2 * side.size / sizeof *elements - 1];
    require(seconds == 0 || last == (on_gpu ? 3 : 2 - side.link.is_sender), "the result is wrong");
    meet(&side);
    if (!side.link.is_sender) {
        printf(SECONDS_LABEL "%.9f\n", seconds);
        fflush(stdout);
    }
    link_exit(&side.link);
}
