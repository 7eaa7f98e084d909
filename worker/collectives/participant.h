/* A member's part in the collective operations of one run. It checks each call against those of the
 * other members, and chooses between NCCL and the transport. */
#pragma once

#include "common/os/network.h"
#include "worker/collectives/communicator_cache.h"
#include "worker/collectives/host_algorithms.h"
#include "worker/collectives/operation.h"

/* What the members on a worker share. */
struct participant_site {
    struct device *device;
    struct network_interface interface;
    int64_t spin_span;
    int64_t longest_stall; /* These two are as in a communicator_site. */
    _Atomic int64_t last_turn;
    struct mailbox_set mailboxes;
    struct communicator_cache communicators;
    _Atomic uint64_t gpu; /* This is as in an nccl_offer, or zero until that is needed. */
    atomic_bool has_reported_fallback;
};

/* A record may serve one run after another. */
struct participant {
    struct participant_site *site;
    struct gang_run run;
    struct mailbox mailbox;

    /* Only the member uses the rest. */
    struct host_workspace workspace;
    struct declaration *declarations; /* These are each rank's, for the present operation. */
    size_t declarations_capacity;
    struct cached_communicator *nccl;
};

cc_status participant_create(struct participant_site *site, struct participant **participant);
void participant_destroy(struct participant *participant);

/* These two do what cc_gang_collective() and cc_gang_nccl() do. `stream` is the call's. */
cc_status participant_run(struct participant *participant, const cc_collective *collective,
                          void *stream);
cc_status participant_lend_nccl(struct participant *participant, void *stream, void **handle);

/* Waits for the member's work with NCCL, with the device entered, once its function has returned
 * `status`. Returns the job's status. A member whose run was aborted fails, and one that has lost a
 * peer does so with CC_ERROR_LOST, whatever its function has made of that. */
cc_status participant_finish(struct participant *participant, cc_status status);
