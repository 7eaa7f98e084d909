/* Keeps all snapshots of the process in one sparse file in memory, and maps parts of it privately.
 *
 * No part of the file is used twice. A snapshot is cut into chunks of a huge page's size, each of
 * which is given back when neither the snapshot nor a mapping shows it.
 *
 * A forked child inherits the mappings, and would read zeros where chunks have been given back. So
 * it also inherits a lock on the file as far as that reaches, and those chunks wait for the lock.
 */
#include "common/base/array.h"
#include "common/base/macros.h"
#include "common/base/sized.h"
#include "common/base/text.h"
#include "common/os/ram.h"

#include <cudacluster/snapshot.h>

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CHUNK_SIZE (2 * MIB)

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

struct cc_snapshot {
    off_t offset;
    size_t size;
    size_t n_users; /* The snapshot's handle is a user, and so is each mapping. */
    uint32_t n_users_of_chunk[];
};

/* The mapping shows the chunks from `first` up to `end`. */
struct cc_mapping {
    cc_snapshot *snapshot;
    char *origin; /* The snapshot's first byte lies here, or lay here before the narrowing. */
    size_t first;
    size_t end;
};

/* Whole chunks of the file, of which `size` bytes were filled. */
struct range {
    off_t offset;
    size_t size;
};

static struct {
    pthread_mutex_t lock;
    _Atomic pid_t owner; /* A forked child shares the file, and must leave it as it is. */
    int fd;
    off_t size;
    void *token;           /* During a fork, this mapping holds the child's lock. */
    off_t inherited_size;  /* Children may show the file up to here. */
    off_t lasting_size;    /* Children that could be given no lock may show it up to here. */
    struct range *delayed; /* These are given back once no child may show them. */
    size_t n_delayed;
    size_t delayed_capacity;
} file = {PTHREAD_MUTEX_INITIALIZER, 0, -1, 0};

static size_t count_chunks(size_t size)
{
    return (size + CHUNK_SIZE - 1) / CHUNK_SIZE;
}

static cc_status fail(const char *what)
{
    return status_set(CC_ERROR_MEMORY, "cannot %s a snapshot: %s", what, strerror(errno));
}

static cc_status check_owner(void)
{
    pid_t owner = 0;
    if (!atomic_compare_exchange_strong(&file.owner, &owner, getpid()) && owner != getpid()) {
        return status_set(CC_ERROR_ARGUMENT, "a forked child cannot use snapshots");
    }
    return CC_OK;
}

/* The lock belongs to a new opening of the file, which lasts as long as a mapping of it does. So it
 * ends with the child's memory, whichever descriptors the child closes. */
static void *lock_for_child(void)
{
    char path[32] = "";
    text_append(path, sizeof path, "/proc/self/fd/%d", file.fd);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return MAP_FAILED;
    }
    struct flock lock = {.l_type = F_RDLCK, .l_len = file.size};
    void *token = fcntl(fd, F_OFD_SETLK, &lock) == 0 ? mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0)
                                                     : MAP_FAILED;
    close(fd);
    return token;
}

static void begin_fork(void)
{
    pthread_mutex_lock(&file.lock);
    file.token = MAP_FAILED;
    if (file.size != 0 && atomic_load(&file.owner) == getpid()) {
        file.token = lock_for_child();
        file.inherited_size = file.size;
        file.lasting_size = file.token != MAP_FAILED ? file.lasting_size : file.size;
    }
}

static void end_fork_in_parent(void)
{
    if (file.token != MAP_FAILED) {
        munmap(file.token, 1);
    }
    pthread_mutex_unlock(&file.lock);
}

static void end_fork_in_child(void)
{
    pthread_mutex_unlock(&file.lock);
}

static void watch_forks(void)
{
    (void)pthread_atfork(begin_fork, end_fork_in_parent, end_fork_in_child);
}

/* Without memory to note it, a range that a child may show is never given back. */
static void give_back(struct range range)
{
    if (range.offset >= file.inherited_size) {
        fallocate(file.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, range.offset,
                  (off_t)(count_chunks(range.size) * CHUNK_SIZE));
        ram_count_shared(-(int64_t)range.size);
    } else if (array_reserve(&file.delayed, &file.delayed_capacity, file.n_delayed + 1) == CC_OK) {
        file.delayed[file.n_delayed++] = range;
    }
}

/* Gives back what only children that have ended could show. */
static void review_children(void)
{
    off_t end = file.lasting_size;
    while (end < file.inherited_size) {
        struct flock lock = {.l_type = F_WRLCK, .l_start = end};
        if (fcntl(file.fd, F_OFD_GETLK, &lock) != 0) {
            return;
        }
        if (lock.l_type == F_UNLCK) {
            break;
        }
        end = lock.l_len != 0 ? lock.l_start + lock.l_len : file.inherited_size;
    }
    if (end < file.inherited_size) {
        file.inherited_size = end;
        size_t count = file.n_delayed;
        file.n_delayed = 0;
        for (size_t i = 0; i < count; i++) {
            give_back(file.delayed[i]);
        }
    }
}

static cc_status extend_file(size_t size, off_t *offset)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&file.lock);
    if (file.fd < 0) {
        file.fd = memfd_create("cudacluster-snapshots", MFD_CLOEXEC);
    }
    review_children();
    *offset = file.size;
    bool has_grown = file.fd >= 0 && ftruncate(file.fd, file.size + (off_t)size) == 0;
    cc_status status = has_grown ? CC_OK : fail("make room for");
    file.size += has_grown ? (off_t)size : 0;
    pthread_mutex_unlock(&file.lock);
    return status;
}

/* Only an address that is aligned as the file's offset is can be mapped with huge pages. */
static char *map_chunks(off_t offset, size_t n_chunks, int sharing)
{
    size_t size = n_chunks * CHUNK_SIZE;
    char *room = mmap(NULL, size + CHUNK_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED) {
        return NULL;
    }
    size_t before = align_up((uintptr_t)room, CHUNK_SIZE) - (uintptr_t)room;
    char *data = mmap(room + before, size, PROT_READ | PROT_WRITE,
                      sharing | MAP_FIXED | MAP_NORESERVE, file.fd, offset);
    if (data == MAP_FAILED) {
        munmap(room, size + CHUNK_SIZE);
        return NULL;
    }
    if (before != 0) {
        munmap(room, before);
    }
    munmap(data + size, CHUNK_SIZE - before);
    return data;
}

/* With huge pages a snapshot is written four times as fast, and read with almost no page faults.
 * Most systems give them to such a file only on this request, and only to chunks that have a page
 * already. Linux before 6.1 refuses, which does no harm. */
static void ask_for_huge_pages(off_t offset, size_t n_chunks)
{
    char *data = n_chunks != 0 ? map_chunks(offset, n_chunks, MAP_SHARED) : NULL;
    if (data == NULL) {
        return;
    }
    for (size_t i = 0; i < n_chunks; i++) {
        if (fallocate(file.fd, 0, offset + (off_t)(i * CHUNK_SIZE), 1) != 0) {
            break;
        }
    }
    madvise(data, n_chunks * CHUNK_SIZE, MADV_COLLAPSE);
    munmap(data, n_chunks * CHUNK_SIZE);
}

static cc_status fill(const cc_snapshot *snapshot, const char *data)
{
    ask_for_huge_pages(snapshot->offset, snapshot->size / CHUNK_SIZE);
    for (size_t done = 0; done < snapshot->size;) {
        ssize_t n =
            pwrite(file.fd, data + done, snapshot->size - done, snapshot->offset + (off_t)done);
        if (n < 0 && errno != EINTR) {
            return fail("write");
        }
        done += (size_t)MAX(n, 0);
    }
    return CC_OK;
}

static void free_chunks(const cc_snapshot *snapshot, size_t first, size_t end)
{
    size_t start = first * CHUNK_SIZE;
    give_back((struct range){snapshot->offset + (off_t)start,
                             MIN(end * CHUNK_SIZE, snapshot->size) - start});
}

/* Ends one use of these chunks, and with `is_leaving` of the snapshot, which may then be freed. */
static void release(cc_snapshot *snapshot, size_t first, size_t end, bool is_leaving)
{
    if (atomic_load(&file.owner) != getpid()) {
        return;
    }
    pthread_mutex_lock(&file.lock);
    review_children();
    for (size_t i = first; i <= end; i++) {
        if (i == end || --snapshot->n_users_of_chunk[i] != 0) {
            if (first < i) {
                free_chunks(snapshot, first, i);
            }
            first = i + 1;
        }
    }
    bool is_unused = is_leaving && --snapshot->n_users == 0;
    pthread_mutex_unlock(&file.lock);
    if (is_unused) {
        free(snapshot);
    }
}

cc_status cc_snapshot_create(const void *data, size_t size, cc_snapshot **snapshot)
{
    REQUIRE(data);
    REQUIRE(snapshot);
    if (size == 0 || size > (size_t)PTRDIFF_MAX / 2) {
        return status_set(CC_ERROR_ARGUMENT, "a snapshot cannot have %zu bytes", size);
    }
    TRY(check_owner());
    size_t n_chunks = count_chunks(size);
    off_t offset;
    TRY(extend_file(n_chunks * CHUNK_SIZE, &offset));
    cc_snapshot *self = malloc(sizeof *self + n_chunks * sizeof(uint32_t));
    if (self == NULL) {
        return status_no_memory();
    }
    *self = (cc_snapshot){offset, size, 1};
    for (size_t i = 0; i < n_chunks; i++) {
        self->n_users_of_chunk[i] = 1;
    }
    cc_status status = fill(self, data);
    ram_count_shared((int64_t)size);
    if (status != CC_OK) {
        cc_snapshot_destroy(self);
        return status;
    }
    *snapshot = self;
    return CC_OK;
}

void cc_snapshot_destroy(cc_snapshot *snapshot)
{
    if (snapshot != NULL) {
        release(snapshot, 0, count_chunks(snapshot->size), true);
    }
}

cc_status cc_snapshot_map(cc_snapshot *snapshot, cc_mapping **mapping, void **data)
{
    REQUIRE(snapshot);
    REQUIRE(mapping);
    REQUIRE(data);
    TRY(check_owner());
    cc_mapping *self = malloc(sizeof *self);
    if (self == NULL) {
        return status_no_memory();
    }
    size_t n_chunks = count_chunks(snapshot->size);
    *self =
        (cc_mapping){snapshot, map_chunks(snapshot->offset, n_chunks, MAP_PRIVATE), 0, n_chunks};
    if (self->origin == NULL) {
        cc_status status = fail("map");
        free(self);
        return status;
    }
    pthread_mutex_lock(&file.lock);
    snapshot->n_users++;
    for (size_t i = 0; i < n_chunks; i++) {
        snapshot->n_users_of_chunk[i]++;
    }
    pthread_mutex_unlock(&file.lock);
    *mapping = self;
    *data = self->origin;
    return CC_OK;
}

static void unmap(const cc_mapping *mapping, size_t first, size_t end, bool is_leaving)
{
    if (first < end) {
        munmap(mapping->origin + first * CHUNK_SIZE, (end - first) * CHUNK_SIZE);
        release(mapping->snapshot, first, end, is_leaving);
    }
}

cc_status cc_mapping_narrow(cc_mapping *mapping, const void *data, size_t size)
{
    REQUIRE(mapping);
    size_t start = (uintptr_t)data - (uintptr_t)mapping->origin;
    size_t limit = mapping->end * CHUNK_SIZE;
    if (size == 0 || start < mapping->first * CHUNK_SIZE || start > limit || size > limit - start) {
        return status_set(CC_ERROR_ARGUMENT, "the bytes to keep do not lie in the mapping");
    }
    size_t first = start / CHUNK_SIZE;
    size_t end = count_chunks(start + size);
    unmap(mapping, mapping->first, first, false);
    unmap(mapping, end, mapping->end, false);
    mapping->first = first;
    mapping->end = end;
    return CC_OK;
}

void cc_mapping_destroy(cc_mapping *mapping)
{
    if (mapping != NULL) {
        unmap(mapping, mapping->first, mapping->end, true);
        free(mapping);
    }
}
