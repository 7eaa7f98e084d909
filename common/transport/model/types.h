/* The types that the transport shares with its users. The functions are in transport.h. */
#pragma once

#include "common/base/bytes.h"
#include "common/device/device.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TRANSPORT_MAX_HEADER = 1200 };

struct transport;
struct transport_region;  /* memory that takes part in many transfers */
struct transport_payload; /* a payload that a peer offers */

struct transport_buffer {
    void *data;
    size_t size; /* not zero */
    bool on_device;
    struct transport_region *region; /* the region that holds `data`, or NULL */
};

struct transport_handlers {
    /* `header` lasts until the handler returns. A `payload` that is not NULL must go to
     * transport_receive() or transport_decline(), now or later. */
    void (*on_message)(void *context, uint32_t peer, const void *header, size_t header_size,
                       struct transport_payload *payload, size_t payload_size);
    /* A send or receive has ended and its buffer is free. cc_last_error() tells why it failed. */
    void (*on_done)(void *context, void *token, cc_status status);
    /* The connection broke, or could not be made, and messages may have been lost.
     * cc_last_error() tells why. A later send connects again. */
    void (*on_peer_failed)(void *context, uint32_t peer);
    void *context;
    /* Carries a message, in order, to transport_take_relayed() of a peer that UCX cannot reach. It
     * copies the bytes. Unlike the others it runs inside any call, and must call nothing here. With
     * NULL, connections to such peers fail. */
    cc_status (*relay)(void *context, uint32_t peer, struct bytes head, struct bytes data);
    /* The connection ends, and the peer's GPU memory is about to be unmapped, which waits for this
     * process's kernels. It runs as `relay` does, and may be NULL. */
    void (*before_unmapping)(void *context, uint32_t peer);
};

struct transport_options {
    struct device *device; /* NULL if only host memory is moved */
    /* UCX_TLS, less what this UCX lacks, and UCX_NET_DEVICES. The user's UCX_* variables win.
     * The list also says whether to use CUDA IPC, for which any UCX will do. */
    const char *tls;
    const char *net_devices;
    bool prefers_ipv6; /* for TCP on an interface that has both kinds of address */
    /* These two make it an error if UCX or the machine lacks that transport. */
    bool needs_cuda_ipc;
    bool needs_rdma;
    const char *rdmacm_address; /* peers connect through RDMA-CM at this IP address; or NULL */
    double connect_timeout;     /* seconds that a peer has to answer a first message; 0: no limit */
    /* The number of addresses that earlier transports with our id have had. Peers replace those
     * with ours once they learn it. */
    uint32_t n_predecessors;
    struct transport_handlers handlers;
};

struct transport_abilities {
    char version[32];
    char transports[512]; /* the transports in use, such as "sysv/memory,tcp/lo,cuda_ipc/cuda" */
    bool has_cuda;        /* UCX itself can move device memory, which RDMA needs */
    bool has_cuda_ipc;
    bool has_rdma;
};
