/* The scheduler's own copies of objects, which outlive any worker. */
#pragma once

#include "scheduler/core/model/state.h"

/* The room for a checkpoint's copy of one object, in RAM or on the disk. */
struct backup {
    uint64_t size;
    struct blob *blob;
    void *extent;
};

/* Returns NULL if there is no room. */
struct backup *backups_reserve(struct scheduler_core *core, uint64_t size);

/* Returns whether the chunk could be written. */
bool backups_write(struct scheduler_core *core, struct backup *backup, uint64_t offset,
                   struct bytes chunk);

void backups_free(struct scheduler_core *core, struct backup *backup);

/* Gives the object a backup that is complete, until backups_drop(). Returns false without memory,
 * and the backup is then still the caller's. */
bool backups_keep(struct scheduler_core *core, const struct object *object, struct backup *backup);
void backups_drop(struct scheduler_core *core, const struct object *object);

static inline size_t backups_chunk_size(const struct object *object, uint64_t offset)
{
    return MIN(object->size - MIN(offset, object->size), MAX_CHUNK_SIZE);
}

/* Returns a chunk of a put or a saved object that has a backup, or no bytes if it is damaged. The
 * chunk lasts until the next call. */
struct bytes backups_read(const struct scheduler_core *core, const struct object *object,
                          uint64_t offset);
