/* The scheduler asks for one chunk at a time, and between two the object is free to spill. Only a
 * mapping is kept until the last chunk, because opening one reads and checks the whole object. */
#include "worker/core/transfers/chunks.h"

#include "worker/core/transfers/transfer.h"

static void send_chunk(struct worker_core *core, const struct local_object *object, uint64_t offset,
                       struct bytes bytes)
{
    core_send(core, (struct message){MESSAGE_CHUNK, .chunk = {object->id, offset, bytes}});
}

static void download(struct worker_core *core, struct local_object *object, size_t offset,
                     size_t size)
{
    struct transfer *transfer = transfer_create(core, TRANSFER_DOWNLOAD, object, 0);
    if (transfer == NULL) {
        return;
    }
    transfer->is_chunk = true;
    transfer->offset = offset;
    transfer->size = size;
    if (core->actions->download(core->context, transfer) != CC_OK) {
        send_chunk(core, object, offset, (struct bytes){0});
        transfer_destroy(core, transfer);
    }
}

/* The scheduler learns by other messages of an object that has failed or cannot be serialized. */
void chunks_send(struct worker_core *core, struct local_object *object)
{
    size_t total = object->content.view.size;
    size_t offset = (size_t)(object->wanted_chunk - 1) * MAX_CHUNK_SIZE;
    size_t size = MIN(total - MIN(offset, total), MAX_CHUNK_SIZE);
    object->wanted_chunk = 0;
    if (object->state == LOCAL_OBJECT_FAILED || object->is_live_only) {
        return;
    }
    const struct pool_block *block = object->copies[TIER_HOST];
    if (size == 0 || object->is_last_use) {
        send_chunk(core, object, offset, (struct bytes){0});
    } else if (!object->is_spilled && object->home == TIER_DEVICE) {
        download(core, object, offset, size);
    } else {
        const char *data = (block != NULL ? block : object->copies[TIER_MAPPING])->data;
        send_chunk(core, object, offset, (struct bytes){data + offset, size});
        if (offset + size == total) {
            chunks_stop(core, object);
        } else if (block == NULL && !object->is_paused) {
            object->is_paused = transfer_create(core, TRANSFER_PAUSE, object, 0) != NULL;
        }
    }
}

void chunks_end_download(struct worker_core *core, const struct transfer *transfer,
                         cc_status status, const void *bytes)
{
    if (!transfer->object->is_forgotten) {
        send_chunk(core, transfer->object, transfer->offset,
                   (struct bytes){bytes, status == CC_OK ? transfer->size : 0});
    }
}

void chunks_stop(struct worker_core *core, struct local_object *object)
{
    object->wanted_chunk = 0;
    if (!object->is_paused) {
        return;
    }
    object->is_paused = false;
    LIST_FOR_EACH (link, &core->transfers) {
        struct transfer *transfer = CONTAINER_OF(link, struct transfer, link);
        if (transfer->kind == TRANSFER_PAUSE && transfer->object == object) {
            transfer_destroy(core, transfer);
            return;
        }
    }
}
