/* The system calls that create, write, read and map the spill file. */
#include "worker/memory/spill_file.h"

#include "common/base/file.h"
#include "common/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

cc_status spill_file_init(struct spill_file *file, const char *folder, uint64_t flush_span)
{
    *file = (struct spill_file){.fd = -1, .flush_span = flush_span};
    if (folder == NULL) {
        file->folder = strdup(file_temporary_folder());
        return file->folder != NULL ? CC_OK : status_no_memory();
    }
    int fd = file_create_nameless(folder);
    if (fd >= 0) {
        close(fd);
        file->folder = realpath(folder, NULL); /* A task may change the working folder. */
    }
    if (file->folder == NULL) {
        status_format_errno("local_directory: cannot make a spill file in %s", folder);
        return CC_ERROR_CONFIG;
    }
    return CC_OK;
}

void spill_file_clear(struct spill_file *file)
{
    if (file->fd >= 0) {
        close(file->fd);
    }
    free(file->folder);
}

static cc_status failure_of(const char *call, cc_status status)
{
    status_format_errno("%s", call);
    return status;
}

static cc_status open_file(struct spill_file *file)
{
    file->fd = file_create_nameless(file->folder);
    if (file->fd < 0) {
        return failure_of("cannot make a file", CC_ERROR_MEMORY);
    }
    struct statfs system;
    if (fstatfs(file->fd, &system) == 0 &&
        (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC)) {
        log_warning("spilling to %s frees no RAM, since that folder is in RAM (tmpfs): set "
                    "local_directory to one on a disk",
                    file->folder);
    }
    return CC_OK;
}

/* Dirty pages count against a cgroup's limit and cannot be dropped. Each flush waits for the one
 * before it and starts the next, so the disk works while we go on writing. */
static cc_status limit_dirty_pages(struct spill_file *file, size_t written)
{
    file->written_since += written;
    if (file->written_since < file->flush_span) {
        return CC_OK;
    }
    file->written_since = 0;
    if (sync_file_range(file->fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE) != 0 &&
        (errno == EIO || errno == ENOSPC || errno == EDQUOT)) {
        return failure_of("flush", CC_ERROR_MEMORY);
    }
    return CC_OK;
}

cc_status spill_file_write(struct spill_file *file, uint64_t offset, const void *data, size_t size)
{
    if (file->fd < 0) {
        TRY(open_file(file));
    }
    for (size_t done = 0; done < size;) {
        ssize_t count =
            pwrite(file->fd, (const char *)data + done, size - done, (off_t)(offset + done));
        if (count < 0 && errno != EINTR) {
            return failure_of("write", CC_ERROR_MEMORY);
        }
        done += count > 0 ? (size_t)count : 0;
    }
    return limit_dirty_pages(file, size);
}

cc_status spill_file_read(const struct spill_file *file, uint64_t offset, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(file->fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (count == 0) {
            return status_set(CC_ERROR_LOST, "the file has been cut short");
        }
        if (count < 0 && errno != EINTR) {
            return failure_of("read", CC_ERROR_LOST);
        }
        done += count > 0 ? (size_t)count : 0;
    }
    return CC_OK;
}

void spill_file_punch(struct spill_file *file, uint64_t offset, uint64_t size)
{
    if (file->fd >= 0) {
        (void)fallocate(file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
                        (off_t)size);
    }
}

static size_t offset_in_page(uint64_t position)
{
    return position % (size_t)sysconf(_SC_PAGESIZE);
}

/* The mapping is writable because a network card's registration asks for that, even to send. */
cc_status spill_file_map(const struct spill_file *file, uint64_t offset, size_t size, void **data)
{
    size_t lead = offset_in_page(offset);
    char *pages = mmap(NULL, lead + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
                       file->fd, (off_t)(offset - lead));
    if (pages == MAP_FAILED) {
        return failure_of("mmap", CC_ERROR_MEMORY);
    }
#ifdef MADV_POPULATE_READ
    /* This spares the sender the page faults. */
    (void)madvise(pages, lead + size, MADV_POPULATE_READ);
#endif
    *data = pages + lead;
    return CC_OK;
}

void spill_file_unmap(void *data, size_t size)
{
    size_t lead = offset_in_page((uintptr_t)data);
    munmap((char *)data - lead, lead + size);
}
