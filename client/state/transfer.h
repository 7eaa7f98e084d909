/* A transfer is a put or get that is using the caller's buffer. A blocking call starts one and
 * waits for it. Its future settles only when nothing will touch the buffer again.
 *
 * A get first watches its object under the client's lock, and a small get into host memory ends
 * there. Every other transfer is handed over to the I/O thread, which owns it from then on. */
#pragma once

#include "client/state/future_table.h"
#include "client/state/watcher.h"

/* A mark is the point on a caller's stream that a transfer must wait for. */
struct stream_mark {
    struct list link;
    struct device_event *event; /* A spare mark has none if its creation failed. */
};

struct client_transfer {
    struct watcher watcher; /* After the handover, its link is in the list of its stage. */
    struct record *future;
    struct record *object; /* A get holds its object's record. A put has NULL here. */
    uint64_t id;           /* This is the id of the object's future. */
    cc_buffer buffer;      /* From the handover on, its size is the object's. */
    struct stream_mark *mark;
    struct blob *content; /* This is a put's metadata, or a get's small value. */
    bool is_on_host;      /* The put makes a host object. */
    bool has_value;
    bool is_handed_over;
    atomic_bool is_cancelled; /* The get is to end, unless its bytes are already arriving. */
    atomic_bool is_retrying;  /* The get's last attempt failed, and no bytes have moved since. */

    /* Only the I/O thread uses the remaining fields. */
    enum transfer_stage stage;
    bool is_decided;
    uint32_t holder;
    uint64_t id_at_holder; /* Workers know a shared object by the id of its first future. */
    int64_t since;         /* The get began to ask its holder then, by the client's stopwatch. */
    int64_t due;           /* The get's backoff ends then. */
    int64_t retry_time;    /* The get has spent this long on failed attempts and backoff. */
    size_t n_in_flight;
    uint32_t *waiters; /* These workers asked for the put while it waited for its stream. */
    size_t n_waiters;
    size_t waiters_capacity;
};

/* The next three functions are called without the client's lock. */

/* Checks and copies a cc_buffer that the application has passed. */
cc_status client_transfer_read_buffer(const cc_client *client, const cc_buffer *given,
                                      cc_buffer *buffer);

/* Marks the buffer's stream, or stores NULL for host memory. A caller's thread makes no other call
 * of the CUDA driver. */
cc_status client_transfer_mark_stream(cc_client *client, const cc_buffer *buffer,
                                      struct stream_mark **mark);
void client_transfer_destroy_marks(cc_client *client);

/* The remaining functions need the client's lock. */

/* Takes ownership of the mark, even if it fails. */
cc_status client_transfer_create(cc_client *client, const cc_buffer *buffer,
                                 struct stream_mark *mark, struct client_transfer **transfer);
void client_transfer_destroy(cc_client *client, struct client_transfer *transfer);

void client_transfer_hand_over(cc_client *client, struct client_transfer *transfer);

/* Settles the future and destroys the transfer. A failure takes this thread's error message. */
void client_transfer_end(cc_client *client, struct client_transfer *transfer, cc_status status);

/* Releases a future of any kind, after cancelling or waiting for its transfer if it has one. */
cc_status client_transfer_release(cc_client *client, cc_future future);

static inline struct transport_buffer transfer_memory(const struct client_transfer *transfer)
{
    return (struct transport_buffer){.data = transfer->buffer.data,
                                     .size = transfer->buffer.size,
                                     .on_device = transfer->buffer.memory == CC_MEMORY_DEVICE};
}

static inline struct client_transfer *transfer_of(struct list *link)
{
    return CONTAINER_OF(link, struct client_transfer, watcher.link);
}
