/* Opens, renews and closes a transport, and passes each of the user's calls to the unit that does
 * the work. */
#include "common/transport/transport.h"

#include "common/base/array.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/os/descriptors.h"
#include "common/transport/memory/region.h"
#include "common/transport/memory/staging.h"
#include "common/transport/messaging/address.h"
#include "common/transport/messaging/endpoint.h"
#include "common/transport/messaging/message.h"
#include "common/transport/messaging/route.h"
#include "common/transport/offer.h"
#include "common/transport/peer.h"
#include "common/transport/peer_table.h"
#include "common/transport/progress.h"
#include "common/transport/ucx/library.h"
#include "common/transport/ucx/load.h"
#include "common/transport/ucx/log.h"
#include "common/transport/ucx/segments.h"
#include "common/transport/ucx/settings.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

/* RDMA locks UCX's queues and every buffer in host memory that takes part in a transfer. */
#define LOCKED_MEMORY_FOR_RDMA GIB

/* Cancelled requests end within a few turns. One that outlasts so much idle time never will. A
 * renewal waits less, because the retries of its peers are running out. */
#define CLOSING_DRAIN_SPAN (2 * SECOND)
#define RENEWAL_DRAIN_SPAN (50 * MILLISECOND)

void transport_prepare_process(void)
{
    if (!ucx_settings_user_wants_hooks()) {
        setenv("UCX_MEM_MMAP_HOOK_MODE", "none", 0);
    }
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_MEMLOCK, &limit);
    }
}

/* Only trying shows the limit, because a capability lifts it. No page is touched. */
cc_status transport_check_lock_limit(void)
{
    const size_t size = LOCKED_MEMORY_FOR_RDMA;
    void *range = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (range == MAP_FAILED) {
        return status_errno("cannot map %s", text_bytes(size).text);
    }
    bool is_locked = mlock2(range, size, MLOCK_ONFAULT) == 0;
    munmap(range, size);
    return is_locked ? CC_OK
                     : status_set(CC_ERROR_TRANSPORT,
                                  "this process may lock less than %s of memory. Run `ulimit -l "
                                  "unlimited`, or give Docker `--ulimit memlock=-1`",
                                  text_bytes(size).text);
}

bool transport_library_has_ended(void)
{
    return ucx_load_has_ended();
}

static cc_status create_worker(struct transport *transport)
{
    ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    TRY(ucx_check(ucx.ucp_worker_create(transport->context, &params, &transport->worker),
                  "cannot create a UCX worker"));
    TRY(ucx_check(ucx.ucp_worker_get_efd(transport->worker, &transport->fd),
                  "cannot get UCX's event descriptor"));
    ucx_segments_protect(transport);
    return ucx_message_listen(transport);
}

/* Without `options`, the transport has its context and gets another worker. */
static cc_status start(struct transport *transport, const struct transport_options *options)
{
    enum { UCX_DESCRIPTORS = 32 }; /* for its start and its first connections */
    TRY(descriptors_require(UCX_DESCRIPTORS, "UCX"));
    if (options != NULL) {
        TRY(ucx_load());
        TRY(ucx_settings_create_context(options, ucx_has_gpu(transport), &transport->context));
        TRY(ucx_route_read_abilities(transport, options));
    }
    TRY(create_worker(transport));
    return options != NULL ? ucx_address_create(transport, options) : ucx_address_renew(transport);
}

/* UCX's thread inherits the mask, so the application's signals never go to it. */
static cc_status start_without_signals(struct transport *transport,
                                       const struct transport_options *options)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    ucx_log_set_phase(UCX_OPENING);
    cc_status status = start(transport, options);
    ucx_log_set_phase(UCX_RUNNING);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}

cc_status transport_open(const struct transport_options *options, struct transport **transport)
{
    struct transport *opened = calloc(1, sizeof *opened);
    if (opened == NULL) {
        return status_no_memory();
    }
    opened->device = options->device;
    opened->handlers = options->handlers;
    opened->connect_timeout = options->connect_timeout;
    list_init(&opened->requests);
    list_init(&opened->events);
    list_init(&opened->broken_endpoints);
    list_init(&opened->unclaimed_endpoints);
    list_init(&opened->ended_transfers);
    list_init(&opened->failed_peers);
    list_init(&opened->connecting_peers);
    list_init(&opened->connected_peers);
    list_init(&opened->removed_peers);
    list_init(&opened->regions);
    list_init(&opened->reading_peers);
    list_init(&opened->spare_messages);
    cc_status status = start_without_signals(opened, options);
    if (status != CC_OK) {
        transport_close(opened);
        return status;
    }
    *transport = opened;
    return CC_OK;
}

const void *transport_address(const struct transport *transport, size_t *size)
{
    *size = transport->address->size;
    return transport->address;
}

void transport_join(struct transport *transport, uint64_t cluster_token, uint32_t self)
{
    transport->cluster_token = cluster_token;
    transport->self = self;
    transport->has_joined = true;
}

void transport_watch(struct transport *transport, int64_t timeout)
{
    transport->silence_timeout = timeout;
    transport->next_tick = clock_now();
    transport->answered_until = transport->next_tick;
}

cc_status transport_check(const struct transport *transport)
{
    if (!transport->is_blocked) {
        return CC_OK;
    }
    return status_set(CC_ERROR_TRANSPORT,
                      "UCX's shared-memory queue has been blocked for %g s: a process on this "
                      "machine died or stopped while it wrote to it",
                      clock_seconds(transport->silence_timeout));
}

cc_status transport_add_peer(struct transport *transport, uint32_t peer, const void *address,
                             size_t address_size)
{
    return ucx_peer_add(transport, peer, address, address_size);
}

cc_status transport_connect(struct transport *transport, uint32_t peer)
{
    return ucx_peer_open(transport, peer, &(struct peer *){NULL});
}

cc_status transport_take_relayed(struct transport *transport, struct bytes head, struct bytes data)
{
    struct message *message = ucx_message_arrive(transport, head.data, head.size);
    if (message == NULL || data.size == 0) {
        return CC_OK;
    }
    if (message->envelope.kind == MESSAGE_HELLO) {
        return ucx_address_copy(data.data, data.size, &message->address);
    }
    message->relayed_data = malloc(data.size);
    if (message->relayed_data == NULL) {
        return status_no_memory();
    }
    bytes_copy(message->relayed_data, data);
    message->data.size = data.size;
    return CC_OK;
}

void transport_remove_peer(struct transport *transport, uint32_t peer)
{
    struct peer *removed = ucx_peer_table_remove(transport, peer);
    if (removed != NULL) {
        ucx_peer_retire(removed);
    }
}

cc_status transport_prepare_staging(struct transport *transport)
{
    return ucx_staging_prepare(transport);
}

cc_status transport_map(struct transport *transport, void *data, size_t size, bool on_device,
                        struct transport_region **region)
{
    return ucx_region_create(transport, data, size, on_device, region);
}

bool transport_unmap(struct transport *transport, struct transport_region *region)
{
    return ucx_region_release(transport, region);
}

bool transport_has_pending_frees(const struct transport *transport)
{
    return ucx_region_has_pending_frees(transport);
}

void transport_set_gpu_busy(struct transport *transport, bool is_busy)
{
    transport->is_gpu_busy = is_busy;
}

bool transport_needs_idle_gpu(const struct transport *transport)
{
    return transport->n_mapped_buffers != 0;
}

cc_status transport_send(struct transport *transport, uint32_t peer, const void *header,
                         size_t header_size, const struct transport_buffer *payload, void *token)
{
    if (header_size > TRANSPORT_MAX_HEADER) {
        return status_set(CC_ERROR_ARGUMENT, "a header of %zu bytes is over the limit of %d",
                          header_size, TRANSPORT_MAX_HEADER);
    }
    if (!transport->has_joined || peer == transport->self) {
        return status_set(CC_ERROR_ARGUMENT, "a transport cannot send %s",
                          transport->has_joined ? "to itself" : "before it has joined a cluster");
    }
    struct peer *receiver = NULL;
    TRY(ucx_peer_open(transport, peer, &receiver));
    struct message *message = ucx_message_create(receiver, MESSAGE_PLAIN);
    if (message == NULL) {
        return status_no_memory();
    }
    cc_status status = payload != NULL ? ucx_offer_make(message, payload, token) : CC_OK;
    if (status != CC_OK) {
        ucx_message_release(message);
        return status;
    }
    if (header_size != 0) {
        memcpy(message->header, header, header_size);
    }
    message->header_size = header_size;
    ucx_peer_send(message);
    return CC_OK;
}

cc_status transport_receive(struct transport *transport, struct transport_payload *payload,
                            const struct transport_buffer *buffer, void *token)
{
    (void)transport;
    return ucx_offer_accept((struct message *)payload, buffer, token);
}

void transport_decline(struct transport *transport, struct transport_payload *payload)
{
    (void)transport;
    ucx_offer_decline((struct message *)payload);
}

bool transport_progress(struct transport *transport)
{
    return ucx_progress(transport);
}

int64_t transport_arm(struct transport *transport)
{
    return ucx_progress_arm(transport);
}

int transport_fd(const struct transport *transport)
{
    return transport->unarmed_since == 0 ? transport->fd : -1;
}

bool transport_describe_route(struct transport *transport, uint32_t peer, char *text, size_t size)
{
    const struct peer *found = id_map_get(&transport->peers, peer);
    if (found == NULL || !found->is_ready) {
        return false;
    }
    if (found->route.has_ipc) {
        text_copy(text, size, "cuda_ipc");
        return true;
    }
    bool is_direct = found->route.device[0] != '\0' && !ucx_route_is_staged(found);
    text_copy(text, size, is_direct ? found->route.device : found->route.host);
    if (!is_direct && ucx_has_gpu(transport)) {
        text_append(text, size, " via pinned memory");
    }
    return true;
}

const struct transport_abilities *transport_abilities(const struct transport *transport)
{
    return &transport->abilities;
}

static void close_all(struct list *endpoints)
{
    for (struct list *node; (node = list_pop(endpoints)) != NULL;) {
        ucx_endpoint_close(CONTAINER_OF(node, struct endpoint, link));
    }
}

/* Ends all that uses UCX's worker. No peer may have a connection. */
static void quiesce_worker(struct transport *transport, int64_t drain_span)
{
    if (transport->listener != NULL) {
        ucx.ucp_listener_destroy(transport->listener);
        transport->listener = NULL;
    }
    close_all(&transport->unclaimed_endpoints);
    close_all(&transport->broken_endpoints);
    ucx_progress_drain(transport, drain_span);
    if (transport->fallback.worker != NULL) {
        ucx.ucp_worker_destroy(transport->fallback.worker);
        transport->fallback.worker = NULL;
    }
}

/* A queue in POSIX shared memory is named by our descriptors for it. A peer that still has the old
 * address would write into whichever files got those numbers next. So such a worker stays, unused,
 * until the transport closes, and so do the registrations that its requests name. */
static cc_status discard_worker(struct transport *transport)
{
    if ((transport->address->media & MEDIUM_POSIX) == 0) {
        ucx.ucp_worker_destroy(transport->worker);
    } else {
        TRY(array_reserve(&transport->old_workers, &transport->old_workers_capacity,
                          transport->n_old_workers + 1));
        transport->old_workers[transport->n_old_workers++] = transport->worker;
        LIST_FOR_EACH (node, &transport->requests) {
            struct transport_region *region = CONTAINER_OF(node, struct message, link)->data.region;
            if (region != NULL) {
                region->n_abandoned++;
            }
        }
    }
    transport->worker = NULL;
    ucx_message_forget_worker(transport);
    return CC_OK;
}

/* The queue belongs to UCX's worker. The registrations of regions belong to its context, which
 * stays. */
cc_status transport_renew(struct transport *transport)
{
    ucx_log_set_phase(UCX_CLOSING);
    struct peer *peer = NULL;
    ID_MAP_FOR_EACH (peer, &transport->peers) {
        ucx_peer_fail(peer, "UCX was started afresh");
    }
    quiesce_worker(transport, RENEWAL_DRAIN_SPAN);
    cc_status status = discard_worker(transport);
    ucx_log_set_phase(UCX_RUNNING);
    TRY(status);
    TRY(start_without_signals(transport, NULL));
    transport->is_blocked = false;
    transport->unarmed_since = 0;
    transport_watch(transport, transport->silence_timeout);
    ID_MAP_FOR_EACH (peer, &transport->peers) {
        ucx_peer_restart(peer);
    }
    return CC_OK;
}

static void free_records(struct transport *transport)
{
    struct transfer *transfer = NULL;
    ID_MAP_FOR_EACH (transfer, &transport->transfers) {
        mpool_put(&transport->mpool, transfer, sizeof *transfer);
    }
    LIST_FOR_EACH (node, &transport->ended_transfers) {
        mpool_put(&transport->mpool, CONTAINER_OF(node, struct transfer, link), sizeof *transfer);
    }
    ucx_peer_table_clear(transport);
    id_map_clear(&transport->transfers);
    mpool_clear(&transport->mpool);
    ucx_message_free_all(transport);
    free(transport->address);
    free(transport->old_workers);
}

void transport_close(struct transport *transport)
{
    if (transport == NULL) {
        return;
    }
    ucx_log_set_phase(UCX_CLOSING);
    ucx_progress_await_unmaps(transport);
    struct peer *peer = NULL;
    ID_MAP_FOR_EACH (peer, &transport->peers) {
        ucx_peer_retire(peer);
    }
    if (transport->worker != NULL) {
        quiesce_worker(transport, CLOSING_DRAIN_SPAN);
        ucx.ucp_worker_destroy(transport->worker);
    }
    for (size_t i = 0; i < transport->n_old_workers; i++) {
        ucx.ucp_worker_destroy(transport->old_workers[i]);
    }
    ucx_staging_close(transport);
    LIST_FOR_EACH (node, &transport->regions) {
        struct transport_region *region = CONTAINER_OF(node, struct transport_region, link);
        region->n_abandoned = 0;
        ucx_region_destroy(transport, region);
    }
    if (transport->fallback.context != NULL) {
        ucx.ucp_cleanup(transport->fallback.context);
    }
    if (transport->context != NULL) {
        ucx.ucp_cleanup(transport->context);
    }
    ucx_log_set_phase(UCX_RUNNING);
    free_records(transport);
    free(transport);
}
