/* What a node asks of its connection to the scheduler, and what it learns from the welcome. */
#pragma once

#include "common/protocol/message.h"
#include "common/zmq/contact.h"

#include <stdatomic.h>
#include <stdbool.h>

struct connection_options {
    struct contact_source source;
    enum role role;
    double timeout;         /* seconds for which an absent scheduler, or file, is waited for */
    double attempt_timeout; /* seconds after which a silent attempt is begun afresh */
    const atomic_bool *is_cancelled; /* ends the wait with CC_ERROR_CANCELLED; or NULL */
};

struct connection_info {
    uint32_t node;
    uint64_t cluster_token;
    int64_t heartbeat_timeout;
    size_t n_peers;      /* the number of PEER messages that follow the welcome */
    size_t n_properties; /* and of PROPERTY messages */
    bool uses_tcp;       /* the cluster moves objects by TCP even on loopback */
    char address[CONTACT_ADDRESS_SIZE];
    char host[CONTACT_HOST_SIZE]; /* the scheduler's machine, as this process reaches it */
};
