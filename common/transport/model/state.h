/* The transport's records, with lookups and setters that decide nothing. The functions that its
 * files share are named ucx_UNIT_* or ipc_*, which keeps them apart from those of workers and
 * clients.
 *
 * UCX's callbacks only queue messages and broken endpoints. transport_progress() acts on them once
 * UCX has returned, and is the only caller of handlers, so the transport is never re-entered. */
#pragma once

#include "common/base/id_map.h"
#include "common/base/list.h"
#include "common/base/macros.h"
#include "common/base/mpool.h"
#include "common/device/gpu_memory.h"
#include "common/device/pool.h"
#include "common/transport/model/types.h"
#include "common/transport/model/wire.h"

#include <ucp/api/ucp.h>

enum { REASON_SIZE = 200, ROUTE_SIZE = 96 };

enum message_event { EVENT_ARRIVED, EVENT_SENT, EVENT_RECEIVED };

/* One active message, going either way. */
struct message {
    struct list link;
    struct transport *transport;
    struct peer *peer;
    struct transfer *transfer; /* the transfer that waits for this message to end, or NULL */
    enum message_event event;
    ucs_status_t status;
    struct transport_buffer data; /* what UCX sends or fills; empty for a header alone */
    void *descriptor;             /* UCX's descriptor of data that has not been fetched */
    void *relayed_data;           /* the unfetched data of a relayed message; owned */
    struct pool_block *staging;   /* the staging memory that `data` is in, or NULL */
    size_t *window;               /* the window that its data counts against, or NULL */
    struct address *address;      /* the sender's address, in a hello that arrived; owned */
    ucp_ep_h arrived_on;          /* the endpoint on which a hello arrived; never used to send */
    bool holds_buffer;            /* its descriptor occupies a buffer of UCX's receive queue */
    bool is_abandoned;            /* its transfer has ended without it, and it keeps data.region */
    bool is_ipc;                  /* its data goes by CUDA IPC, as `ipc` says */
    struct ipc_reference ipc;
    void *mapping; /* maps the sender's memory for this message alone, or NULL */
    size_t header_size;
    struct envelope envelope;
    unsigned char header[TRANSPORT_MAX_HEADER]; /* is sent together with the envelope */
    struct message *older;                      /* chains all records, whether in use or spare */
};

/* One payload, going either way. It ends when no bytes remain and no message refers to it. */
struct transfer {
    struct list link;      /* in its peer's `transfers`, then in `ended_transfers` */
    struct list send_link; /* in its peer's `to_send` */
    struct peer *peer;
    uint64_t id;
    uint64_t remote_id;
    struct transport_buffer buffer;
    void *token;
    bool is_sending;
    bool owns_region;   /* the buffer had no region, so the transfer made one */
    bool is_staged;     /* UCX is not to touch the buffer */
    bool is_for_device; /* the receiver has accepted with ACCEPT_FOR_DEVICE */
    size_t remaining;   /* bytes that no message has taken on */
    size_t n_messages;
    struct message *bypassed_offer; /* kept until the chunks that replace its data are in */
    char failure[REASON_SIZE];      /* empty unless it failed */
};

struct endpoint {
    struct list link; /* in `unclaimed_endpoints`, `broken_endpoints` or no list */
    struct transport *transport;
    struct peer *peer; /* NULL while unclaimed */
    ucp_ep_h handle;   /* NULL if messages are relayed */
    ucs_status_t status;
    bool is_fallback;           /* it belongs to the context that has TCP alone */
    struct list unacknowledged; /* chunks that were relayed */
};

struct route {
    char host[ROUTE_SIZE];
    char device[ROUTE_SIZE]; /* the RDMA ports that carry device memory, or empty */
    bool has_ipc;
    bool is_stream; /* payloads in host memory go the way of messages, and hold them up */
};

/* The state of CUDA IPC with one peer. All of it but `exports` ends with the connection. */
struct ipc_peer {
    struct list unread;     /* our messages whose data the peer has yet to copy */
    struct list exports;    /* records of our regions that the peer maps */
    struct id_map mappings; /* where we map the peer's regions, by their ids */
    struct copier *copier;  /* for our copies from the peer; made when first needed */
    struct list reading;    /* in the transport's `reading_peers` while the copier is busy */
};

struct peer {
    struct transport *transport;
    struct list failed_link; /* in the transport's failed peers */
    struct list attempt;     /* in the transport's connecting peers, until it is ready */
    struct list link;        /* in the transport's connected or removed peers, or in no list */
    int64_t deadline;
    unsigned n_silent_ticks;
    size_t n_references; /* messages and transfers */
    uint64_t generation; /* counts connections; both sides agree on it before sending */
    uint32_t id;
    bool was_used; /* the present connection has been opened by us or greeted by the peer */
    bool hello_sent;
    bool hello_received;
    bool is_ready;
    bool is_closing;  /* we have said goodbye, and only wait for the peer's */
    bool avoids_rdma; /* new connections are to use TCP, because RDMA has failed */
    struct address *address;
    struct endpoint *outbound; /* NULL unless there is a connection */
    struct endpoint *inbound;  /* the peer's endpoint at our listener, or NULL */
    struct route route;
    struct list held; /* messages that wait until the connection is ready */
    struct list transfers;
    struct list to_send;  /* transfers that wait to send chunks */
    struct list to_fetch; /* chunks that wait to be received */
    size_t sending;       /* bytes of chunks under way */
    size_t receiving;
    struct ipc_peer ipc;
    int64_t staged_until; /* zero unless a direct transfer has failed */
    int64_t staged_span;
    char failure[REASON_SIZE]; /* why the last connection ended */
};

struct transport_region {
    struct list link;
    uint64_t id;
    void *data;
    size_t size;
    bool on_device;
    bool is_managed;  /* it was declared as device memory, but does not stay on a GPU */
    bool was_refused; /* UCX has refused to register it */
    bool is_exported; /* `ipc_handle` is set */
    bool owns_memory; /* its user has ended it, and it lasts until the last importer unmaps it */
    bool has_ended;   /* only abandoned messages keep it */
    size_t n_abandoned;
    ucp_mem_h handle; /* NULL until it is registered */
    ucp_mem_h fallback_handle;
    struct ipc_handle ipc_handle;
    struct list importers;
    struct list in_process; /* in the list of all regions that this process has exported */
    struct device *device;
};

/* Records that one peer maps one of our regions by CUDA IPC. */
struct export_record {
    struct list of_peer;
    struct list of_region;
    struct peer *peer;
    struct transport_region *region;
};

/* The resources for staged transfers. Each is made when it is first needed. */
struct staging {
    struct copier *copier;
    struct pool *pools[2]; /* by `on_device`: pinned memory, and memory on the GPU */
    struct device *host;   /* The pools use this if the transport has no device. */
};

/* Reaches by TCP the peers that RDMA does not reach, such as those on another fabric. UCX takes any
 * two active ports to be joined, and has no way to choose the transports of one endpoint. So the
 * endpoint to such a peer belongs to a second context, which has TCP alone and only sends. The peer
 * does the same, and all that arrives comes through the ordinary listener.
 *
 * It is all zero unless the transport has RDMA and may do without it. */
struct tcp_fallback {
    ucp_context_h context;
    ucp_worker_h worker;
    bool has_warned;
};

struct transport {
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_listener_h listener;
    struct tcp_fallback fallback;
    ucp_worker_h *old_workers; /* replaced ones that must not be destroyed yet */
    size_t n_old_workers;
    size_t old_workers_capacity;
    int fd;
    struct address *address;
    struct transport_abilities abilities;
    struct transport_handlers handlers;
    struct device *device;
    struct staging staging;

    bool has_joined;
    bool is_closing; /* no handler but `relay` is called any more */
    uint64_t cluster_token;
    uint32_t self;

    struct id_map peers;
    uint8_t *removed_ids; /* a bitmap, indexed by a peer's id */
    size_t removed_ids_size;
    struct id_map transfers;
    uint64_t last_transfer_id;
    size_t n_held_buffers; /* messages with `holds_buffer` */

    struct list requests; /* messages whose send or fetch UCX has not completed */
    struct list events;   /* messages that have arrived, or whose send or fetch has ended */
    struct list broken_endpoints;
    struct list unclaimed_endpoints;
    struct list ended_transfers;
    struct list failed_peers;
    struct list connecting_peers; /* in the order of their deadlines */
    struct list connected_peers;  /* includes the peers that are connecting */
    struct list removed_peers;    /* kept until nothing refers to them */
    double connect_timeout;
    int64_t silence_timeout; /* zero until transport_watch() is called */
    int64_t next_tick;
    int64_t answered_until;    /* every ping that arrived before this time has had its answer */
    int64_t unarmed_since;     /* since when UCX is idle and refuses to be armed, or zero */
    bool has_closed_endpoints; /* since UCX was last idle */
    bool is_blocked;
    bool is_gpu_busy;
    size_t n_mapped_buffers; /* messages with a `mapping` */
    struct list regions;
    uint64_t last_region_id;
    size_t n_pending_frees;
    uint64_t last_ticket;
    struct list reading_peers;

    struct list spare_messages;
    struct message *newest_message;
    struct mpool mpool;
};

static inline bool ucx_has_gpu(const struct transport *transport)
{
    return transport->device != NULL && transport->device->kind == CC_DEVICE_CUDA;
}

/* Returns how much of its window a chunk takes. A large chunk, which goes by CUDA IPC, counts as
 * one of the usual size. */
static inline size_t ucx_chunk_weight(const struct message *chunk)
{
    return MIN(chunk->data.size, CHUNK_SIZE);
}

/* Returns the generation from which the connections between the present two addresses count. A new
 * address on either side raises it by far more than a pair will ever use. */
static inline uint64_t ucx_base_generation(const struct peer *peer)
{
    return ((uint64_t)peer->address->n_predecessors + peer->transport->address->n_predecessors)
           << 32;
}

/* Returns false once the connection that a message belongs to has ended. */
static inline bool ucx_message_is_current(const struct message *message)
{
    return message->peer->outbound != NULL &&
           message->peer->generation == message->envelope.generation;
}

/* Returns false if the peer may have reused the memory that a message's data is read from. */
static inline bool ucx_message_is_trusted(const struct message *message)
{
    return ucx_message_is_current(message) && !message->peer->is_closing;
}

/* The peer must have a connection. */
static inline bool ucx_is_relayed(const struct peer *peer)
{
    return peer->outbound->handle == NULL;
}

/* Queues the event with which a send or a fetch ends. */
static inline void ucx_message_end(struct message *message, enum message_event event,
                                   ucs_status_t status)
{
    message->event = event;
    message->status = status;
    list_append(&message->transport->events, &message->link);
}
