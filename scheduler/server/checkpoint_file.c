/* Lays extents out in the checkpoint file, and writes and reads their chunks. Checkpoints go in
 * about the order of their making, so the file is used as a ring. Each chunk has a checksum, since
 * a job that went on from damaged bytes would give wrong results in silence. */
#include "scheduler/server/checkpoint_file.h"

#include "common/base/file.h"
#include "common/base/log.h"
#include "common/protocol/message.h"

#define XXH_INLINE_ALL
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <xxhash.h>

/* Workers may spill to the same disk, so the file takes one part in this many of what is free. */
enum { DISK_SHARE = 4 };

struct extent {
    struct list link;
    uint64_t offset;
    uint64_t size;
    uint64_t checksums[];
};

static const char *folder_of(const struct checkpoint_file *file)
{
    return file->folder != NULL ? file->folder : file_temporary_folder();
}

static void warn_once(struct checkpoint_file *file, const char *why)
{
    if (!file->has_warned) {
        file->has_warned = true;
        log_warning("cannot keep a checkpoint in %s, so its lineage stays: %s", folder_of(file),
                    why);
    }
}

static bool has_room(struct checkpoint_file *file, uint64_t size)
{
    if (file->fd < 0) {
        file->fd = file_create_nameless(folder_of(file));
    }
    struct statvfs system;
    if (file->fd < 0 || fstatvfs(file->fd, &system) != 0) {
        warn_once(file, strerror(errno));
        return false;
    }
    uint64_t most = ((uint64_t)system.f_bavail * system.f_frsize + file->used) / DISK_SHARE;
    if (size > most - MIN(file->used, most)) {
        warn_once(file, "the disk is too full (see local_directory)");
        return false;
    }
    return true;
}

static uint64_t end_of(const struct checkpoint_file *file, const struct list *link)
{
    if (link == &file->extents) {
        return 0;
    }
    const struct extent *extent = CONTAINER_OF(link, struct extent, link);
    return extent->offset + extent->size;
}

/* Returns the link after which the extent fits. The file grows unless it is half empty. */
static struct list *find_room(struct checkpoint_file *file, uint64_t size)
{
    bool may_wrap = end_of(file, file->extents.previous) >= 2 * file->used;
    for (struct list *link = file->cursor;; link = link->next) {
        if (link->next != &file->extents) {
            if (CONTAINER_OF(link->next, struct extent, link)->offset - end_of(file, link) >=
                size) {
                return link;
            }
        } else if (may_wrap) {
            may_wrap = false;
        } else {
            return link;
        }
    }
}

static void *reserve(void *context, uint64_t size)
{
    struct checkpoint_file *file = context;
    size_t n_chunks = size / MAX_CHUNK_SIZE + 1;
    struct extent *extent =
        has_room(file, size) ? malloc(sizeof *extent + n_chunks * sizeof(uint64_t)) : NULL;
    if (extent != NULL) {
        struct list *before = find_room(file, size);
        extent->offset = end_of(file, before);
        extent->size = size;
        list_insert_before(before->next, &extent->link);
        file->cursor = &extent->link;
        file->used += size;
    }
    return extent;
}

static bool write_chunk(void *context, void *room, uint64_t offset, struct bytes chunk)
{
    struct checkpoint_file *file = context;
    struct extent *extent = room;
    off_t at = (off_t)(extent->offset + offset);
    if (lseek(file->fd, at, SEEK_SET) < 0 ||
        file_write(file->fd, chunk.data, chunk.size) != CC_OK) {
        warn_once(file, strerror(errno));
        return false;
    }
    /* Dirty pages count against a cgroup's limit, and cannot be dropped. */
    sync_file_range(file->fd, at, (off_t)chunk.size, SYNC_FILE_RANGE_WRITE);
    extent->checksums[offset / MAX_CHUNK_SIZE] = XXH3_64bits(chunk.data, chunk.size);
    return true;
}

static struct bytes read_chunk(void *context, void *room, uint64_t offset, size_t size)
{
    struct checkpoint_file *file = context;
    const struct extent *extent = room;
    if (file->buffer == NULL && (file->buffer = malloc(MAX_CHUNK_SIZE)) == NULL) {
        return (struct bytes){0};
    }
    size_t done = 0;
    for (ssize_t count = 1; done < size && (count > 0 || (count < 0 && errno == EINTR));) {
        count = pread(file->fd, file->buffer + done, size - done,
                      (off_t)(extent->offset + offset + done));
        done += (size_t)MAX(count, 0);
    }
    if (done < size ||
        XXH3_64bits(file->buffer, size) != extent->checksums[offset / MAX_CHUNK_SIZE]) {
        log_warning("a checkpoint in %s is damaged", folder_of(file));
        return (struct bytes){0};
    }
    return (struct bytes){file->buffer, size};
}

/* A file system that cannot punch holes gets its space back when the file is empty. */
static void free_extent(void *context, void *room)
{
    struct checkpoint_file *file = context;
    struct extent *extent = room;
    file->cursor = file->cursor == &extent->link ? extent->link.previous : file->cursor;
    file->used -= extent->size;
    list_remove(&extent->link);
    if (list_is_empty(&file->extents)) {
        close(file->fd);
        file->fd = -1;
    } else {
        fallocate(file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)extent->offset,
                  (off_t)extent->size);
    }
    free(extent);
}

struct checkpoint_disk checkpoint_file_init(struct checkpoint_file *file, const char *folder)
{
    *file = (struct checkpoint_file){.folder = folder, .fd = -1, .cursor = &file->extents};
    list_init(&file->extents);
    return (struct checkpoint_disk){reserve, write_chunk, read_chunk, free_extent, file};
}

void checkpoint_file_clear(struct checkpoint_file *file)
{
    if (file->cursor != NULL && file->fd >= 0) {
        close(file->fd);
    }
    free(file->buffer);
}
