/* The actions by which a worker's core has I/O done, and the transfers that they carry out. The
 * runtime implements them with sockets and a device, and the simulator with virtual ones. */
#pragma once

#include "common/base/list.h"
#include "common/protocol/message.h"
#include "worker/interface/job.h"
#include "worker/interface/live_value.h"
#include "worker/interface/loan_request.h"
#include "worker/interface/tier.h"

#include <cudacluster/pool.h>

struct transport_payload;

/* A copy of an object's bytes into the worker, out of it, or to another tier. The core owns it. */
struct transfer {
    enum transfer_kind {
        TRANSFER_SEND,
        TRANSFER_RECEIVE,
        TRANSFER_UPLOAD,
        TRANSFER_DOWNLOAD,
        TRANSFER_MOVE,
        TRANSFER_PAUSE /* It keeps a mapping open between two chunks, and does no I/O. */
    } kind;
    uint32_t peer;
    enum tier tier; /* The tier of `block`. Only a move reads from the disk. */
    struct pool_block *block;
    enum tier to_tier; /* Only a move has a `to_tier` and a `to`. */
    struct pool_block *to;
    size_t size;
    size_t offset; /* Only the download of a chunk starts inside its block. */
    bool is_chunk;
    void *staging; /* The core does not use `staging` or `start`: the runtime does. */
    int64_t start;
    struct local_object *object;
    struct list link;
};

/* Returns whether a move spills its object. */
static inline bool transfer_goes_down(const struct transfer *move)
{
    return move->to_tier != TIER_MAPPING && move->to_tier > move->tier;
}

/* No action calls back into the core. Each transfer that starts is ended by
 * worker_core_end_transfer(), and each job by worker_core_end_job(), in its executor's order.
 * Pipelined jobs first pass worker_core_return_job(), and end in the order in which they did. */
struct worker_actions {
    void (*send_to_scheduler)(void *context, const struct message *message);

    /* These five do what the functions of the same names in worker/memory/tiers.h do. */
    cc_status (*allocate)(void *context, enum tier tier, size_t size, enum block_kind kind,
                          struct pool_block **block);
    bool (*has_free_block)(void *context, enum tier tier, size_t size);
    void (*free)(void *context, enum tier tier, struct pool_block *block);
    void (*trim)(void *context);
    cc_status (*move)(void *context, const struct tier_move *move, struct transfer *transfer);

    /* Executor 0 feeds the stream. Each other one is a thread, with one blocking job at a time. */
    void (*launch)(void *context, size_t executor, struct job *job);
    /* Makes sure that an executor beyond the worker's slots exists, just before a launch on it. */
    cc_status (*need_thread)(void *context, size_t executor);
    /* Wakes the executor's running job, whose request now holds its answer. */
    void (*answer)(void *context, size_t executor);
    /* Makes a running member return soon. Its `is_aborted` has just been set. */
    void (*abort_member)(void *context, struct job *job);
    /* Drops the jobs that are queued on the stream behind one that waits for memory. They are
     * neither run nor ended. */
    void (*roll_back)(void *context);
    void (*destroy_actor)(void *context, cc_destructor *destroy, void *state);
    /* Starts the value's `job`, which worker_core_end_value_job() ends. */
    cc_status (*start_value_job)(void *context, struct live_value *value);
    /* Runs the value's destructor at once. It is called only as the core is destroyed. */
    void (*destroy_value)(void *context, struct live_value *value);

    /* Wakes the thread whose request now holds its answer. */
    void (*answer_loan)(void *context, struct loan_request *request);
    /* These two ask the cache of pool.h, and may be NULL. If `reclaim` returns true, it has started
     * work that worker_core_end_reclaim() ends. */
    uint64_t (*cached_bytes)(void *context);
    bool (*reclaim)(void *context, cc_reclaim reason);

    cc_status (*add_peer)(void *context, uint32_t peer, struct bytes address);
    void (*remove_peer)(void *context, uint32_t peer);
    /* `payload` may be NULL. */
    cc_status (*send_to_peer)(void *context, uint32_t peer, const struct message *message,
                              struct transfer *payload);
    cc_status (*receive)(void *context, struct transport_payload *offer, struct transfer *transfer);
    void (*decline)(void *context, struct transport_payload *offer);

    /* These two copy between host memory and a block. `value` lasts until the transfer ends. */
    cc_status (*upload)(void *context, struct bytes value, struct transfer *transfer);
    cc_status (*download)(void *context, struct transfer *transfer);
};
