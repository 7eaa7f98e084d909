/* The transport's own memory, which chunks pass through when a payload's buffer cannot be used as
 * it is. Pinned memory is for UCX to carry. Memory on the GPU is for peers to read by CUDA IPC, in
 * place of an application's buffer that the peer does not map. */
#include "common/transport/memory/staging.h"

#include "common/device/copier.h"
#include "common/device/pool.h"
#include "common/transport/memory/region.h"
#include "common/transport/messaging/message.h"

#define FIRST_SLAB_SIZE (8 * MIB)

/* This is a window for each of four peers. Further chunks pass through pinned memory. */
#define DEVICE_STAGING_LIMIT (16 * IPC_CHUNK_SIZE)

static void unmap_slab(void *transport, struct pool_slab *slab)
{
    if (slab->tag != NULL && ucx_region_release(transport, slab->tag)) {
        slab->data = NULL;
    }
}

static cc_status create_pool(struct transport *transport, bool on_device)
{
    struct staging *staging = &transport->staging;
    if (staging->pools[on_device] != NULL) {
        return CC_OK;
    }
    if (transport->device == NULL && staging->host == NULL) {
        TRY(device_open_host(&staging->host));
    }
    struct pool_options options = {
        .device = transport->device != NULL ? transport->device : staging->host,
        .memory = on_device ? DEVICE_MEMORY_OWN : DEVICE_MEMORY_STAGING,
        .first_slab_size = FIRST_SLAB_SIZE,
        .largest_slab_size = IPC_CHUNK_SIZE,
        .limit = on_device ? DEVICE_STAGING_LIMIT : 0,
        .on_slab_release = unmap_slab,
        .context = transport,
    };
    return pool_create(&options, &staging->pools[on_device]);
}

cc_status ucx_staging_prepare(struct transport *transport)
{
    struct staging *staging = &transport->staging;
    return staging->copier == NULL ? copier_create(transport->device, &staging->copier) : CC_OK;
}

static cc_status map_slab(struct transport *transport, struct pool_slab *slab, bool on_device)
{
    struct transport_region *region = slab->tag;
    if (region == NULL) {
        TRY(ucx_region_create(transport, slab->data, slab->size, on_device, &region));
        slab->tag = region;
    }
    region->was_refused = false;
    if (!on_device && !ucx_region_register(transport, region)) {
        return status_wrap(CC_ERROR_TRANSPORT, "the limit on locked memory may be too low");
    }
    return CC_OK;
}

cc_status ucx_staging_allocate(struct message *chunk, bool on_device)
{
    struct transport *transport = chunk->transport;
    TRY(create_pool(transport, on_device));
    TRY(pool_allocate(transport->staging.pools[on_device], chunk->data.size, &chunk->staging));
    chunk->data.on_device = on_device;
    cc_status status = map_slab(transport, chunk->staging->slab, on_device);
    if (status != CC_OK) {
        ucx_message_free_staging(chunk);
        return status;
    }
    chunk->data.data = chunk->staging->data;
    chunk->data.region = chunk->staging->slab->tag;
    return CC_OK;
}

void ucx_staging_close(struct transport *transport)
{
    struct staging *staging = &transport->staging;
    copier_destroy(staging->copier);
    pool_destroy(staging->pools[false]);
    pool_destroy(staging->pools[true]);
    device_close(staging->host);
}
