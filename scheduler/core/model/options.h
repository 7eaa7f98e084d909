/* The settings of the scheduler's core, and the callbacks through which it does I/O. A `connection`
 * is the caller's number for one connection. */
#pragma once

#include "common/base/status.h"
#include "common/protocol/message.h"
#include "scheduler/core/model/checkpoint_options.h"

#include <stdbool.h>

struct scheduler_core_options {
    const char *address; /* The status shows the address. It and the host outlive the core. */
    const char *host;
    uint64_t cluster_token;
    bool uses_tcp; /* The WELCOME message passes this on. */
    int64_t heartbeat_timeout;
    uint64_t lineage_limit;
    struct checkpoint_policy checkpoints;
    struct checkpoint_disk disk;
    unsigned allowed_failures;
    int64_t started_at;    /* The times in the status count from this instant. */
    uint64_t clock;        /* The clock_identity() of the times that the core is given, or zero. */
    const char *dashboard; /* The dashboard's link, which outlives the core, or NULL. */

    /* No action calls back into the core. A hang-up comes after all that was sent, and nothing
     * more is sent on that connection. */
    void (*send)(void *context, uint64_t connection, const struct message *message);
    void (*hang_up)(void *context, uint64_t connection);
    /* Sets how many workers the scheduler's own launcher keeps. It is NULL without a launcher. */
    cc_status (*scale)(void *context, size_t n_workers);
    void *context;
};
