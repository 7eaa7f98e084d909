/* Keeps backups of large puts, for recovery. The scheduler has no UCX, so it pulls the backup of a
 * put from the client in chunks, a few at a time so that the client's other messages get through. A
 * worker pulls the backup from the scheduler in the same way. A put gets a backup only if that fits
 * beside the backups in use. */
#include "scheduler/core/graph/put_backups.h"

#include "scheduler/core/model/backups.h"
#include "scheduler/core/model/node.h"
#include "scheduler/core/model/object.h"

#include <stdlib.h>

enum { PULLS_AT_ONCE = 8 };

/* One part in this many of `lineage_limit` is left to tasks, without which a backup is of little
 * use. */
enum { TASKS_SHARE = 16 };

struct upload {
    struct list link; /* This links the client's `uploads`, while chunks are being asked for. */
    struct object *object;
    struct blob *copy;
    uint64_t n_asked;
    uint64_t n_received;
};

void put_backups_request_chunks(struct scheduler_core *core, struct client *client)
{
    while (client->n_pulls < PULLS_AT_ONCE && !list_is_empty(&client->uploads)) {
        struct upload *upload = CONTAINER_OF(client->uploads.next, struct upload, link);
        core_send(core, &client->node,
                  (struct message){MESSAGE_PULL, .chunk = {upload->object->id, upload->n_asked}});
        client->n_pulls++;
        upload->n_asked += MAX_CHUNK_SIZE;
        if (upload->n_asked >= upload->object->size) {
            list_remove(&upload->link);
        }
    }
}

void put_backups_begin(struct scheduler_core *core, struct object *object)
{
    uint64_t limit = core->options.lineage_limit - core->options.lineage_limit / TASKS_SHARE;
    if (object->size > limit - MIN(core->objects.backup_bytes + core->upload_bytes, limit)) {
        return;
    }
    struct upload *upload = calloc(1, sizeof *upload);
    struct blob *copy = blob_allocate(object->size);
    if (upload == NULL || copy == NULL || id_map_put(&core->uploads, object->id, upload) != CC_OK) {
        free(upload);
        blob_release(copy);
        return;
    }
    upload->object = object;
    upload->copy = copy;
    core->upload_bytes += object->size;
    list_init(&upload->link);
}

void put_backups_pull(struct scheduler_core *core, const struct object *object)
{
    struct upload *upload = id_map_get(&core->uploads, object->id);
    struct client *client = node_find_client(core, object->owner);
    if (upload != NULL && client != NULL && upload->n_asked == 0 && list_is_empty(&upload->link)) {
        list_append(&client->uploads, &upload->link);
        put_backups_request_chunks(core, client);
    }
}

void put_backups_end_upload(struct scheduler_core *core, const struct object *object)
{
    struct upload *upload = id_map_remove(&core->uploads, object->id);
    if (upload != NULL) {
        core->upload_bytes -= object->size;
        list_remove(&upload->link);
        blob_release(upload->copy);
        free(upload);
    }
}

cc_status put_backups_add_chunk(struct scheduler_core *core, struct client *client,
                                const struct message_chunk *chunk, struct object **ended)
{
    *ended = NULL;
    struct upload *upload = id_map_get(&core->uploads, chunk->id);
    if (client->n_pulls == 0 || (upload != NULL && upload->object->owner != client->node.number)) {
        return status_set(CC_ERROR_PROTOCOL, "a chunk of an object was not asked for");
    }
    client->n_pulls--;
    if (upload == NULL) {
        return CC_OK;
    }
    struct object *object = upload->object;
    if (chunk->bytes.size != 0) {
        if (chunk->offset != upload->n_received ||
            chunk->bytes.size != backups_chunk_size(object, chunk->offset)) {
            return status_set(CC_ERROR_PROTOCOL, "a chunk of an object is out of place");
        }
        blob_fill(upload->copy, chunk->offset, chunk->bytes);
        upload->n_received += chunk->bytes.size;
        if (upload->n_received < object->size) {
            return CC_OK;
        }
        object_set_content(core, object, upload->copy);
    }
    put_backups_end_upload(core, object);
    *ended = object;
    return CC_OK;
}

void put_backups_send_chunk(struct scheduler_core *core, const struct worker *worker,
                            const struct message_chunk *pull)
{
    const struct object *object = id_table_get(&core->objects.by_id, pull->id);
    /* The request may have crossed a RELEASE, after which the worker does not know the object. */
    if (object == NULL || object_replica(object, worker) == NULL) {
        return;
    }
    struct message_chunk chunk = {pull->id, pull->offset};
    if (object_has_backup(object) && pull->offset < object->size) {
        chunk.bytes = pull->offset % MAX_CHUNK_SIZE == 0 ? backups_read(core, object, pull->offset)
                                                         : chunk.bytes;
    }
    core_send(core, &worker->node, (struct message){MESSAGE_CHUNK, .chunk = chunk});
}
