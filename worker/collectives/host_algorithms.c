/* Ranks exchange their data directly, each with each. That moves the fewest bytes, takes one step
 * for a small operation, and lets every element be reduced in the order of the ranks.
 *
 * A large allreduce gives each rank a slice to reduce and to pass on to all others. A large
 * broadcast does the same without the reduction, so that the root sends each byte only once. Both
 * go in chunks: while a rank reduces one, the next arrives and the one before it leaves. */
#include "worker/collectives/host_algorithms.h"

#include "common/base/array.h"
#include "worker/collectives/operation.h"
#include "worker/collectives/reduction.h"

#include <stdlib.h>

/* A small operation has each rank send at most this much in all. */
#define MOST_EAGER_BYTES (64 * KIB)

/* The chunks that a rank receives in one step have about this size together, so that they are still
 * in the cache when it reduces them. */
#define STEP_SIZE (2 * MIB)
#define SMALLEST_CHUNK (64 * KIB)

/* This visits the other ranks, each rank starting with another, so that none is served first. */
#define FOR_EACH_PEER(peer, plan) \
    for (size_t peer = rank_after(plan, (plan)->rank); (peer) != (plan)->rank; \
         (peer) = rank_after(plan, peer))

struct plan {
    struct mailbox *mailbox;
    const cc_collective *call;
    const char *input;
    char *output;
    size_t rank;
    size_t n_ranks;
    size_t size;  /* This is the size of the input. */
    size_t block; /* In one step, a rank sends this much to each other. */
    size_t chunk_size;
    bool is_small;
};

struct range {
    size_t offset;
    size_t size;
};

static size_t rank_after(const struct plan *plan, size_t rank)
{
    return rank + 1 < plan->n_ranks ? rank + 1 : 0;
}

static bool scatters_input(const cc_collective *call)
{
    return call->operation == CC_REDUCE_SCATTER || call->operation == CC_ALLTOALL;
}

static struct plan make_plan(struct mailbox *mailbox, const cc_collective *call)
{
    struct plan plan = {.mailbox = mailbox,
                        .call = call,
                        .input = call->input,
                        .output = call->output,
                        .rank = mailbox->run->rank,
                        .n_ranks = mailbox->run->size,
                        .size = operation_input_size(call)};
    size_t n_peers = plan.n_ranks - 1;
    plan.block = scatters_input(call) ? plan.size / plan.n_ranks : plan.size;
    plan.chunk_size = align_up(MAX(STEP_SIZE / n_peers, SMALLEST_CHUNK), CACHE_LINE);
    plan.is_small = plan.block <= MAILBOX_EAGER_SIZE && plan.block * n_peers <= MOST_EAGER_BYTES;
    return plan;
}

static const char *block_for(const struct plan *plan, size_t rank)
{
    return plan->input + (scatters_input(plan->call) ? rank * plan->block : 0);
}

static void post_blocks(const struct plan *plan)
{
    if (plan->call->operation != CC_BROADCAST || plan->rank == plan->call->root) {
        FOR_EACH_PEER (peer, plan) {
            mailbox_post_send(plan->mailbox, peer, block_for(plan, peer), plan->block);
        }
    }
}

bool host_algorithms_send_early(struct mailbox *mailbox, const cc_collective *collective)
{
    struct plan plan = make_plan(mailbox, collective);
    if (plan.is_small) {
        post_blocks(&plan);
    }
    return plan.is_small;
}

static void copy_unless_in_place(void *to, const void *from, size_t size)
{
    if (to != from) {
        memcpy(to, from, size);
    }
}

static cc_status gather_blocks(const struct plan *plan)
{
    FOR_EACH_PEER (peer, plan) {
        mailbox_post_receive(plan->mailbox, peer, plan->output + peer * plan->block, plan->block);
    }
    mailbox_start(plan->mailbox);
    copy_unless_in_place(plan->output + plan->rank * plan->block, block_for(plan, plan->rank),
                         plan->block);
    return mailbox_wait(plan->mailbox);
}

static cc_status broadcast_whole(const struct plan *plan)
{
    size_t root = plan->call->root;
    if (plan->rank != root) {
        mailbox_post_receive(plan->mailbox, root, plan->output, plan->size);
    }
    mailbox_start(plan->mailbox);
    if (plan->rank == root) {
        copy_unless_in_place(plan->output, plan->input, plan->size);
    }
    return mailbox_wait(plan->mailbox);
}

/* Returns where a peer's part of a chunk is received. One part goes where the chunk's result will,
 * unless this rank's own lies there, which saves a pass over memory. For the others the workspace
 * has room for two chunks, which take turns. */
static char *place_of(const struct plan *plan, const struct host_workspace *workspace, size_t chunk,
                      size_t peer, char *result)
{
    if (peer == rank_after(plan, plan->rank) && plan->output != block_for(plan, plan->rank)) {
        return result;
    }
    size_t n_peers = plan->n_ranks - 1;
    size_t index = chunk % 2 * n_peers + peer - (peer > plan->rank);
    return workspace->chunks + index * MIN(plan->chunk_size, plan->size);
}

static void reduce_chunk(const struct plan *plan, struct host_workspace *workspace, size_t chunk,
                         const char *own, char *result, size_t size)
{
    workspace->sources[plan->rank] = own;
    FOR_EACH_PEER (peer, plan) {
        workspace->sources[peer] = place_of(plan, workspace, chunk, peer, result);
    }
    reduction_apply(plan->call->dtype, plan->call->reduction, result, workspace->sources,
                    plan->n_ranks, size);
}

static cc_status reduce_blocks(const struct plan *plan, struct host_workspace *workspace)
{
    FOR_EACH_PEER (peer, plan) {
        mailbox_post_receive(plan->mailbox, peer, place_of(plan, workspace, 0, peer, plan->output),
                             plan->block);
    }
    TRY(mailbox_exchange(plan->mailbox));
    reduce_chunk(plan, workspace, 0, block_for(plan, plan->rank), plan->output, plan->block);
    return CC_OK;
}

/* The slices differ by at most one element, and the first is as long as any. */
static struct range slice_of(const struct plan *plan, size_t index, size_t n_slices)
{
    size_t element = dtype_size(plan->call->dtype);
    size_t length = plan->call->count / n_slices;
    size_t n_longer = plan->call->count % n_slices;
    return (struct range){(index * length + MIN(index, n_longer)) * element,
                          (length + (index < n_longer)) * element};
}

/* Returns the chunk of a slice that began `delay` steps ago, which may be empty. */
static struct range chunk_of(const struct plan *plan, struct range slice, size_t step, size_t delay)
{
    size_t start = step >= delay ? MIN((step - delay) * plan->chunk_size, slice.size) : slice.size;
    return (struct range){slice.offset + start, MIN(slice.size - start, plan->chunk_size)};
}

static size_t count_chunks(const struct plan *plan, size_t n_slices)
{
    return (slice_of(plan, 0, n_slices).size + plan->chunk_size - 1) / plan->chunk_size;
}

/* Sends a finished chunk of this rank's slice to a peer, and receives one of the peer's. */
static void post_results(const struct plan *plan, size_t peer, struct range ours,
                         struct range theirs)
{
    mailbox_post_send(plan->mailbox, peer, plan->output + ours.offset, ours.size);
    mailbox_post_receive(plan->mailbox, peer, plan->output + theirs.offset, theirs.size);
}

/* In place, a result overwrites input that was sent two steps before. */
static cc_status reduce_in_chunks(const struct plan *plan, struct host_workspace *workspace)
{
    bool shares = plan->call->operation == CC_ALLREDUCE;
    struct range own = slice_of(plan, plan->rank, plan->n_ranks);
    size_t output_start = shares ? 0 : own.offset;
    size_t n_steps = count_chunks(plan, plan->n_ranks) + 2;
    for (size_t step = 0; step < n_steps; step++) {
        struct range coming = chunk_of(plan, own, step, 0);
        char *result = plan->output + (coming.offset - output_start);
        FOR_EACH_PEER (peer, plan) {
            struct range slice = slice_of(plan, peer, plan->n_ranks);
            struct range part = chunk_of(plan, slice, step, 0);
            if (shares) {
                post_results(plan, peer, chunk_of(plan, own, step, 2),
                             chunk_of(plan, slice, step, 2));
            }
            mailbox_post_send(plan->mailbox, peer, plan->input + part.offset, part.size);
            mailbox_post_receive(plan->mailbox, peer, place_of(plan, workspace, step, peer, result),
                                 coming.size);
        }
        mailbox_start(plan->mailbox);
        struct range arrived = chunk_of(plan, own, step, 1);
        reduce_chunk(plan, workspace, step - 1, plan->input + arrived.offset,
                     plan->output + (arrived.offset - output_start), arrived.size);
        TRY(mailbox_wait(plan->mailbox));
    }
    return CC_OK;
}

/* The root has no slice. */
static struct range broadcast_chunk(const struct plan *plan, size_t rank, size_t step, size_t delay)
{
    size_t index = rank - (rank > plan->call->root);
    return chunk_of(plan, slice_of(plan, index, plan->n_ranks - 1), step, delay);
}

static cc_status broadcast_in_chunks(const struct plan *plan)
{
    size_t root = plan->call->root;
    size_t n_steps = count_chunks(plan, plan->n_ranks - 1) + 1;
    for (size_t step = 0; step < n_steps; step++) {
        FOR_EACH_PEER (peer, plan) {
            if (plan->rank == root) {
                struct range part = broadcast_chunk(plan, peer, step, 0);
                mailbox_post_send(plan->mailbox, peer, plan->input + part.offset, part.size);
            } else if (peer == root) {
                struct range part = broadcast_chunk(plan, plan->rank, step, 0);
                mailbox_post_receive(plan->mailbox, root, plan->output + part.offset, part.size);
            } else {
                post_results(plan, peer, broadcast_chunk(plan, plan->rank, step, 1),
                             broadcast_chunk(plan, peer, step, 1));
            }
        }
        TRY(mailbox_exchange(plan->mailbox));
    }
    if (plan->rank == root) {
        copy_unless_in_place(plan->output, plan->input, plan->size);
    }
    return CC_OK;
}

static cc_status prepare_workspace(const struct plan *plan, struct host_workspace *workspace)
{
    size_t size = 2 * (plan->n_ranks - 1) * MIN(plan->chunk_size, plan->size);
    TRY(array_reserve(&workspace->chunks, &workspace->chunks_capacity, size));
    return array_reserve(&workspace->sources, &workspace->sources_capacity, plan->n_ranks);
}

void host_workspace_clear(struct host_workspace *workspace)
{
    free(workspace->chunks);
    free((void *)workspace->sources);
}

cc_status host_algorithms_run(struct mailbox *mailbox, struct host_workspace *workspace,
                              const cc_collective *collective, bool has_sent)
{
    struct plan plan = make_plan(mailbox, collective);
    bool reduces = operation_reduces(collective->operation);
    bool broadcasts = collective->operation == CC_BROADCAST;
    TRY(reduces ? prepare_workspace(&plan, workspace) : CC_OK);
    if (reduces && !plan.is_small) {
        return reduce_in_chunks(&plan, workspace);
    }
    if (broadcasts && !plan.is_small && plan.n_ranks > 2) {
        return broadcast_in_chunks(&plan);
    }
    if (!has_sent) {
        post_blocks(&plan);
    }
    if (reduces) {
        return reduce_blocks(&plan, workspace);
    }
    return broadcasts ? broadcast_whole(&plan) : gather_blocks(&plan);
}
