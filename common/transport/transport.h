/* Messages between processes over UCX: a small header, and optionally a payload of any size that
 * goes straight from the sender's memory to the receiver's.
 *
 * Payloads in device memory go by CUDA IPC or RDMA where those work, and through pinned memory
 * elsewhere. The transport is not stream-ordered: all device work on a buffer must be over before
 * it is sent or received into. A transport is for one thread at a time, which has entered the
 * device by the time device memory is involved. Handlers run only inside transport_progress(), and
 * may call any function here except that one, transport_renew() and transport_close(). */
#pragma once

#include "common/transport/model/types.h"

/* Our own programs call this first in main(), while they have one thread. It sets one variable,
 * which spares transport_open() 0.4 s with builds of UCX such as conda-forge's, and raises the
 * limit on locked memory as far as it may. The transport also works without it. */
void transport_prepare_process(void);

/* Fails if this process may lock too little memory for RDMA. */
cc_status transport_check_lock_limit(void);

/* Returns true once the process's exit has run UCX's destructors. No transport opens or closes
 * then. */
bool transport_library_has_ended(void);

/* Loads UCX if this is its first use, leaving signal handlers and the environment as they were. */
cc_status transport_open(const struct transport_options *options, struct transport **transport);

/* Abandons what is in flight, without calling handlers. No buffer is touched afterwards. */
void transport_close(struct transport *transport);

/* Returns the address that peers pass to transport_add_peer(). The bytes last until the transport
 * is renewed or closed. */
const void *transport_address(const struct transport *transport, size_t *size);

/* Sets our id, once. No message moves before. Messages that bear another cluster's token are
 * dropped. */
void transport_join(struct transport *transport, uint64_t cluster_token, uint32_t self);

/* From now on a connection fails once its peer has shown no sign of life for so many nanoseconds.
 * Peers answer from transport_progress(), so an offer or a request may wait for any time. */
void transport_watch(struct transport *transport, int64_t timeout);

/* Fails once a watched transport has found that no peer on this machine can reach it any more.
 * Only transport_renew() helps then. */
cc_status transport_check(const struct transport *transport);

/* Gives the transport a new queue and a new address, which its peers must be told. Every connection
 * fails, with its transfers and offers, and the next progress reports that. Regions and known peers
 * stay. If this call fails, the transport can only be closed. */
cc_status transport_renew(struct transport *transport);

/* Makes a peer known; the first send connects. A peer that sends to us becomes known by that. A
 * later address of a known peer replaces the earlier one, whose connection fails. */
cc_status transport_add_peer(struct transport *transport, uint32_t peer, const void *address,
                             size_t address_size);

/* Begins a connection to a known peer, as the first send would. */
cc_status transport_connect(struct transport *transport, uint32_t peer);

/* Takes what a peer gave to its `relay`, for the next transport_progress(). */
cc_status transport_take_relayed(struct transport *transport, struct bytes head, struct bytes data);

/* Forgets a peer for good, known or not: transfers with it fail promptly even if it is stopped,
 * its later messages are dropped, and what we had mapped of its memory is let go. */
void transport_remove_peer(struct transport *transport, uint32_t peer);

/* Takes the stream for staged payloads now, which a GPU that has filled up may refuse later. */
cc_status transport_prepare_staging(struct transport *transport);

/* Makes a slab known, so that it is registered with UCX, and mapped by each peer, only once. Memory
 * on the device is a whole allocation. */
cc_status transport_map(struct transport *transport, void *data, size_t size, bool on_device,
                        struct transport_region **region);

/* Ends a region in which no transfer is under way. Returns true if peers still map its memory. The
 * transport then owns that memory, and frees it when they have unmapped it or are removed. */
bool transport_unmap(struct transport *transport, struct transport_region *region);

/* Returns true while memory that the transport took over is about to be freed. That does not
 * include memory which waits for a peer with no connection, such as one that has long been
 * stopped. */
bool transport_has_pending_frees(const struct transport *transport);

/* Says whether kernels may be running on the GPU. Unmapping would wait for them, so while they are,
 * an application's buffer is taken in chunks instead of being mapped. */
void transport_set_gpu_busy(struct transport *transport, bool is_busy);

/* Returns true while an application's buffer is mapped, which lasts for one copy. A kernel that
 * started now would hold up the unmapping, and with it the sender and this thread. */
bool transport_needs_idle_gpu(const struct transport *transport);

/* Copies the header. With a `payload`, and unless this call fails, on_done gets `token` once. */
cc_status transport_send(struct transport *transport, uint32_t peer, const void *header,
                         size_t header_size, const struct transport_buffer *payload, void *token);

/* Takes an offered payload into a buffer of its size. Unless this call fails, on_done gets `token`
 * once. Either way the offer is used up. */
cc_status transport_receive(struct transport *transport, struct transport_payload *payload,
                            const struct transport_buffer *buffer, void *token);

/* Refuses an offer. The sender's transfer ends. */
void transport_decline(struct transport *transport, struct transport_payload *payload);

/* Acts on what has happened, and calls the handlers. It never waits. Returns true if anything
 * happened. */
bool transport_progress(struct transport *transport);

/* Call before sleeping on transport_fd(). Returns the longest that the sleep may last, in
 * nanoseconds: 0 if there is work now, CLOCK_NEVER if the descriptor will tell of all work. */
int64_t transport_arm(struct transport *transport);

/* Call after transport_arm(). Returns -1 if there is no descriptor to sleep on this time. */
int transport_fd(const struct transport *transport);

/* Names what carries large payloads to and from a connected peer, such as "cuda_ipc" or "tcp/eth0",
 * with " via pinned memory" where they are staged. Returns false if the peer is not connected. */
bool transport_describe_route(struct transport *transport, uint32_t peer, char *text, size_t size);

const struct transport_abilities *transport_abilities(const struct transport *transport);
