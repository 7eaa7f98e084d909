/* Keeps the objects that checkpoints save. They do not count against `lineage_limit`, so they push
 * no lineage out, and none is given up while anything may need it. An object that is small enough
 * to travel in a message is always in RAM. */
#include "scheduler/core/model/backups.h"

#include <stdlib.h>

struct backup *backups_reserve(struct scheduler_core *core, uint64_t size)
{
    const struct checkpoint_policy *policy = &core->options.checkpoints;
    const struct checkpoint_disk *disk = &core->options.disk;
    struct backup *backup =
        size <= policy->limit - core->backups.bytes ? calloc(1, sizeof *backup) : NULL;
    if (backup == NULL) {
        return NULL;
    }
    bool is_small = size <= MAX_INLINE_SIZE;
    uint64_t ram_limit = is_small ? policy->ram_limit : policy->ram_limit / 2;
    if (size <= ram_limit - MIN(core->backups.ram_bytes, ram_limit)) {
        backup->blob = blob_allocate(size);
    } else if (!is_small && disk->reserve != NULL) {
        backup->extent = disk->reserve(disk->context, size);
    }
    if (backup->blob == NULL && backup->extent == NULL) {
        free(backup);
        return NULL;
    }
    backup->size = size;
    core->backups.bytes += size;
    core->backups.ram_bytes += backup->blob != NULL ? size : 0;
    return backup;
}

bool backups_write(struct scheduler_core *core, struct backup *backup, uint64_t offset,
                   struct bytes chunk)
{
    if (backup->extent != NULL) {
        return core->options.disk.write(core->options.disk.context, backup->extent, offset, chunk);
    }
    blob_fill(backup->blob, offset, chunk);
    return true;
}

void backups_free(struct scheduler_core *core, struct backup *backup)
{
    if (backup == NULL) {
        return;
    }
    core->backups.bytes -= backup->size;
    if (backup->extent != NULL) {
        core->options.disk.free(core->options.disk.context, backup->extent);
    } else {
        core->backups.ram_bytes -= backup->size;
        blob_release(backup->blob);
    }
    free(backup);
}

bool backups_keep(struct scheduler_core *core, const struct object *object, struct backup *backup)
{
    return id_map_put(&core->backups.by_id, object->id, backup) == CC_OK;
}

void backups_drop(struct scheduler_core *core, const struct object *object)
{
    backups_free(core, id_map_remove(&core->backups.by_id, object->id));
}

struct bytes backups_read(const struct scheduler_core *core, const struct object *object,
                          uint64_t offset)
{
    const struct backup *backup =
        object->is_saved ? id_map_get(&core->backups.by_id, object->id) : NULL;
    size_t size = backups_chunk_size(object, offset);
    if (backup != NULL && backup->extent != NULL) {
        return core->options.disk.read(core->options.disk.context, backup->extent, offset, size);
    }
    return (struct bytes){blob_text(backup != NULL ? backup->blob : object->content) + offset,
                          size};
}
