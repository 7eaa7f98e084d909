/* The collective operations on host memory, among two or more ranks, through the mailbox. */
#pragma once

#include "worker/collectives/mailbox.h"

#include <cudacluster/collective.h>

/* The memory that reductions work in. It is kept from one to the next, and all zero is empty. */
struct host_workspace {
    char *chunks;
    size_t chunks_capacity;
    const void **sources;
    size_t sources_capacity;
};

void host_workspace_clear(struct host_workspace *workspace);

/* If the operation is small, posts all that this rank sends and returns true. Those sends need no
 * receiver, so they may leave with the rank's declaration. */
bool host_algorithms_send_early(struct mailbox *mailbox, const cc_collective *collective);

/* Carries out an operation on which all ranks have agreed. `has_sent` is what the call above has
 * returned, or false if it was not made. */
cc_status host_algorithms_run(struct mailbox *mailbox, struct host_workspace *workspace,
                              const cc_collective *collective, bool has_sent);
