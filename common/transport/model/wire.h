/* What transports send each other: the envelope of every message, and a transport's address. Peers
 * have the same byte order, as their payloads do. */
#pragma once

#include "common/base/macros.h"
#include "common/device/gpu_memory.h"
#include "common/os/network.h"

#include <stdint.h>

#define CHUNK_SIZE (2 * MIB)

/* Chunks that go by CUDA IPC are large, because each window of them costs two switches between the
 * processes' contexts if they share a GPU. */
#define IPC_CHUNK_SIZE (32 * MIB)

enum message_kind {
    MESSAGE_HELLO,   /* opens a connection; carries the address; `extent` is avoids_rdma */
    MESSAGE_GOODBYE, /* ends a connection, which shared memory would not report */
    MESSAGE_PLAIN,   /* the user's header alone */
    MESSAGE_OFFER,   /* the user's header; its data, if it has any, is the whole payload */
    MESSAGE_ACCEPT,  /* asks for an offer's payload in chunks; `extent` has accept_flags */
    MESSAGE_DECLINE, /* refuses an offer that had no data */
    MESSAGE_CHUNK,   /* its data is a part of a payload */
    MESSAGE_PING,    /* asks a silent peer for a sign of life */
    MESSAGE_PONG,
    MESSAGE_ACKNOWLEDGEMENT, /* confirms a chunk that was relayed */

    /* The remaining kinds are for CUDA IPC. Their `extent` is a region's id or a message's
     * ticket. */
    MESSAGE_MAPPED,     /* the sender has mapped this region of ours */
    MESSAGE_UNMAP,      /* the sender is about to free this region */
    MESSAGE_UNMAPPED,   /* answers MESSAGE_UNMAP */
    MESSAGE_READ,       /* the sender has copied this message's data, or does not want it */
    MESSAGE_UNREADABLE, /* the sender needs this chunk again, through host memory */
    MESSAGE_NO_IPC      /* CUDA IPC does not work on this connection */
};

enum accept_flags {
    ACCEPT_STAGED = 1,    /* UCX is not to read the payload's own buffer */
    ACCEPT_FOR_DEVICE = 2 /* the receiver would read chunks by CUDA IPC */
};

struct envelope {
    uint64_t cluster_token;
    uint64_t from_transfer; /* each side has its own id for a transfer */
    uint64_t to_transfer;
    uint64_t extent; /* an offer's size, or a chunk's offset */
    uint64_t generation;
    uint32_t sender;
    uint16_t kind;
    uint16_t on_device; /* the sender's data is in device memory */
};

enum listener_kind { LISTENER_NONE, LISTENER_TCP, LISTENER_RDMA };

enum medium { MEDIUM_POSIX = 1, MEDIUM_SYSV = 2, MEDIUM_TCP = 4, MEDIUM_RDMA = 8 };

struct address {
    uint32_t format;
    uint32_t size;          /* in bytes, including `worker` */
    uint64_t memory_domain; /* equal for processes that can share memory; 0 if this one cannot */
    uint64_t tcp_domain;    /* equal for those that TCP on loopback joins; 0 for any other TCP */
    uint64_t ipc_domain;    /* equal for processes that CUDA IPC joins; 0 if it is not used */
    uint32_t media;
    uint32_t n_predecessors; /* counts the earlier addresses of the transports with this id */
    uint32_t has_cuda;
    uint32_t listener_kind;
    union socket_address listener;
    unsigned char worker[];
};

/* Names data in the sender's GPU memory. It travels in place of a message's data. */
struct ipc_reference {
    uint64_t ticket; /* names the message in the answer; never zero */
    uint64_t region; /* zero for an application's memory, which is mapped for this read alone */
    uint64_t offset;
    uint64_t size;
    struct ipc_handle handle;
};
