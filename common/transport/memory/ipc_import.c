/* Maps and reads the GPU memory of peers. A peer's region is mapped at the first read from it, and
 * stays mapped until the peer asks for it back or the connection ends. An application may free its
 * buffer once it has been read, so that is unmapped before the answer. Each peer has a stream of
 * its own, so copies over different links overlap. */
#include "common/transport/memory/ipc_import.h"

#include "common/base/log.h"
#include "common/device/copier.h"
#include "common/transport/memory/ipc_local.h"
#include "common/transport/messaging/message.h"

#include <sched.h>

void ipc_import_give_up(struct peer *peer)
{
    if (peer->route.has_ipc) {
        log_info("objects to and from peer %u pass through pinned memory, since CUDA IPC fails: %s",
                 peer->id, cc_last_error());
        peer->route.has_ipc = false;
        ucx_message_send_control(peer, MESSAGE_NO_IPC, 0);
    }
}

static void end_own_mapping(struct message *message)
{
    if (message->mapping != NULL) {
        gpu_memory_unmap(message->mapping);
        message->mapping = NULL;
        message->transport->n_mapped_buffers--;
    }
}

static cc_status map_region(struct message *message, void **data)
{
    struct peer *peer = message->peer;
    const struct ipc_reference *reference = &message->ipc;
    if (reference->region == 0 && message->transport->is_gpu_busy) {
        return status_set(CC_ERROR_TRANSPORT, "unmapping would wait for the GPU's kernels");
    }
    if (reference->region == 0) {
        TRY(gpu_memory_map(&reference->handle, &message->mapping));
        message->transport->n_mapped_buffers++;
        *data = message->mapping;
        return CC_OK;
    }
    *data = id_map_get(&peer->ipc.mappings, reference->region);
    if (*data != NULL) {
        return CC_OK;
    }
    TRY(gpu_memory_map(&reference->handle, data));
    if (id_map_put(&peer->ipc.mappings, reference->region, *data) != CC_OK) {
        gpu_memory_unmap(*data);
        return status_no_memory();
    }
    ucx_message_send_control(peer, MESSAGE_MAPPED, reference->region);
    return CC_OK;
}

static cc_status start_copy(struct message *message, void *to)
{
    struct ipc_peer *ipc = &message->peer->ipc;
    if (ipc->copier == NULL) {
        TRY(copier_create(message->transport->device, &ipc->copier));
    }
    bool is_local = false;
    TRY(ipc_local_read(message, to, &is_local));
    if (!is_local) {
        void *region = NULL;
        TRY(map_region(message, &region));
        TRY(copier_start(ipc->copier, to, (char *)region + message->ipc.offset, message->ipc.size,
                         message));
    }
    if (list_is_empty(&ipc->reading)) {
        list_append(&message->transport->reading_peers, &ipc->reading);
    }
    return CC_OK;
}

/* Two kinds of failure say nothing of the next payload, and so leave CUDA IPC on: a shortage of
 * memory, and a failure with an application's buffer, which may lie on another GPU than the peer's
 * own. */
bool ipc_import_read(struct message *message, void *to)
{
    if (!message->peer->route.has_ipc) {
        return false;
    }
    cc_status status = start_copy(message, to);
    if (status == CC_OK) {
        return true;
    }
    end_own_mapping(message);
    if (status != CC_ERROR_MEMORY && message->ipc.region != 0) {
        ipc_import_give_up(message->peer);
    }
    return false;
}

static bool poll_peer(struct ipc_peer *ipc)
{
    bool any_ended = false;
    while (copier_is_busy(ipc->copier)) {
        void *message = NULL;
        cc_status status = copier_poll(ipc->copier, &message);
        if (message == NULL) {
            return any_ended;
        }
        if (status != CC_OK) {
            log_warning("a copy by CUDA IPC has failed: %s", cc_last_error());
        }
        end_own_mapping(message);
        ucx_message_end(message, EVENT_RECEIVED, status == CC_OK ? UCS_OK : UCS_ERR_IO_ERROR);
        any_ended = true;
    }
    list_remove(&ipc->reading);
    return any_ended;
}

bool ipc_import_poll(struct transport *transport)
{
    bool any_ended = false;
    LIST_FOR_EACH (node, &transport->reading_peers) {
        any_ended |= poll_peer(CONTAINER_OF(node, struct ipc_peer, reading));
    }
    return any_ended;
}

/* The copies need nothing of the peer, so they end even if it is stopped or has died. */
static void finish_reads(struct ipc_peer *ipc)
{
    while (!list_is_empty(&ipc->reading)) {
        if (!poll_peer(ipc)) {
            sched_yield();
        }
    }
}

void ipc_import_unmap(struct peer *peer, uint64_t region)
{
    void *data = id_map_remove(&peer->ipc.mappings, region);
    if (data != NULL) {
        finish_reads(&peer->ipc);
        gpu_memory_unmap(data);
    }
    ucx_message_send_control(peer, MESSAGE_UNMAPPED, region);
}

void ipc_import_close(struct peer *peer)
{
    struct ipc_peer *ipc = &peer->ipc;
    const struct transport_handlers *handlers = &peer->transport->handlers;
    if (ipc->mappings.count != 0 && handlers->before_unmapping != NULL) {
        handlers->before_unmapping(handlers->context, peer->id);
    }
    finish_reads(ipc);
    void *data = NULL;
    ID_MAP_FOR_EACH (data, &ipc->mappings) {
        gpu_memory_unmap(data);
    }
    id_map_clear(&ipc->mappings);
    copier_destroy(ipc->copier);
    ipc->copier = NULL;
}
