/* Carries requests for objects, and their replies, between workers and clients over UCX. */
#pragma once

#include "common/os/network.h"
#include "common/protocol/batch.h"
#include "common/transport/transport.h"
#include "common/zmq/connection.h"
#include "config/config.h"

/* These are like transport_handlers, with the header decoded. */
struct peer_handlers {
    void (*on_message)(void *context, uint32_t peer, const struct message *message,
                       struct transport_payload *offer, size_t offer_size);
    void (*on_done)(void *context, void *token, cc_status status);
    void (*on_peer_failed)(void *context, uint32_t peer);
    /* Sends a RELAY or an ADDRESS. It runs inside any call, and must not use the network. */
    cc_status (*send_to_scheduler)(void *context, struct message message);
    void *context;
    void (*before_unmapping)(void *context, uint32_t peer); /* It may be NULL. */
};

struct peer_network_options {
    const cc_config *config;
    struct device *device; /* or NULL */
    /* The route to the scheduler decides the interface if the configuration does not. NULL stands
     * for a scheduler on loopback. */
    const struct connection_info *scheduler;
    const char *tls; /* allowed transports; on loopback, only those that open no port are used */
    const char *rdma_devices; /* with commas, or empty */
    uint32_t n_predecessors;  /* as in transport_options */
    struct peer_handlers handlers;
};

/* A network that is all zero is closed. It must not move while it is open. */
struct peer_network {
    struct transport *transport;
    struct peer_handlers handlers;
    struct network_interface interface;
    struct batch header;
    uint32_t n_renewals;
};

cc_status peer_network_open(struct peer_network *network,
                            const struct peer_network_options *options);
void peer_network_close(struct peer_network *network);

/* Progresses the transport, and sets `*is_active` if anything happened. A transport that peers can
 * no longer reach is renewed, and the scheduler is sent its new address. */
cc_status peer_network_progress(struct peer_network *network, bool *is_active);

cc_status peer_network_send(struct peer_network *network, uint32_t peer,
                            const struct message *message, const struct transport_buffer *payload,
                            void *token);

/* Returns the ADDRESS message that tells the scheduler how peers reach us. */
struct message peer_network_address(const struct peer_network *network);
