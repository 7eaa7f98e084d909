/* One NCCL communicator, which serves one member at a time.
 *
 * It is non-blocking, so the member can give up any wait of ours. A member may also wait for its
 * stream, behind a kernel whose peer has died, so a thread watches the run and aborts NCCL. */
#pragma once

#include "common/device/nccl_library.h"
#include "worker/collectives/run.h"

#include <cudacluster/collective.h>

struct communicator;

/* All that this points to outlives the communicator. */
struct communicator_site {
    const struct nccl *nccl;
    struct device *device;
    /* A control thread that stays in the driver hears of no abort, and may be waiting for NCCL's
     * kernel there. So a run is aborted once that thread has not turned for `longest_stall`. */
    const _Atomic int64_t *last_turn;
    int64_t longest_stall;
};

/* Returns whether NCCL has the operation's type, and can read its buffers. */
bool communicator_can_run(const cc_collective *collective);

cc_status communicator_make_id(const struct nccl *nccl, struct nccl_id *id);

/* The member's thread makes the remaining calls, with the device entered. */

/* Waits for all ranks, and leaves the communicator attached to the run. */
cc_status communicator_create(const struct communicator_site *site, struct gang_run *run,
                              const struct nccl_id *id, struct communicator **communicator);

void communicator_destroy(struct communicator *communicator);

void communicator_attach(struct communicator *communicator, struct gang_run *run);

/* Returns once the operation is on `collective->stream`. */
cc_status communicator_enqueue(struct communicator *communicator, const cc_collective *collective);

/* Gives NCCL's handle to the member's function, whose work with it goes on `stream`. */
cc_status communicator_lend(struct communicator *communicator, struct device_stream *stream,
                            void **handle);

/* Waits for the member's work, after its function has returned. If that fails, it aborts the run.
 * Returns whether the communicator can serve another. If not, it must be destroyed. */
bool communicator_detach(struct communicator *communicator, bool has_function_failed);
