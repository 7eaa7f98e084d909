/* Cuts frames into the pieces that a ring has room for, and joins them again. */
#include "common/channel/channel.h"

#include "common/base/clock.h"
#include "common/base/list.h"
#include "common/base/pages.h"
#include "common/os/close_on_fork.h"
#include "common/protocol/batch.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* A channel keeps the buffer of a frame up to this size for the next one. */
#define KEPT_CAPACITY (128 * KIB)

/* The part of a frame that the ring had no room for. */
struct remainder {
    struct list link;
    struct bytes unsent;
    size_t size;
    char data[];
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): each thread has its cache lines. */
struct channel {
    int socket;
    struct channel_memory *memory;
    atomic_bool has_ended;
    atomic_bool has_backlog;

    alignas(CACHE_LINE) struct ring_writer writer;
    struct list backlog;

    alignas(CACHE_LINE) struct ring_reader reader;
    uint64_t header;
    size_t n_received; /* So many bytes have come of the present frame, with its header. */
    char *frame;
    size_t capacity;
};

/* A file that could shrink would let the other end kill this process with SIGBUS. */
static cc_status map_memory(int file, struct channel_memory **memory)
{
    struct stat info;
    int seals = fcntl(file, F_GET_SEALS);
    if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(file, &info) != 0 ||
        (size_t)info.st_size != sizeof **memory) {
        return status_set(CC_ERROR_PROTOCOL, "a channel's memory has the wrong size, or no seal");
    }
    *memory = mmap(NULL, sizeof **memory, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (*memory == MAP_FAILED) {
        return status_errno("cannot map a channel's memory");
    }
    madvise(*memory, sizeof **memory, MADV_DONTFORK);
    return CC_OK;
}

cc_status channel_create(int socket, int memory, enum channel_end end, struct channel **channel)
{
    struct channel_memory *mapped;
    TRY(map_memory(memory, &mapped));
    struct channel *self = aligned_alloc(alignof(struct channel), sizeof *self);
    if (self == NULL) {
        munmap(mapped, sizeof *mapped);
        return status_no_memory();
    }
    *self = (struct channel){.socket = socket,
                             .memory = mapped,
                             .writer.ring = &mapped->rings[end],
                             .reader.ring = &mapped->rings[1 - end]};
    list_init(&self->backlog);
    close_on_fork_add(self, socket);
    *channel = self;
    return CC_OK;
}

static void free_buffer(void *buffer, size_t size)
{
    if (size > LARGE_BATCH_SIZE) {
        pages_discard(buffer, size);
    }
    free(buffer);
}

static void free_remainder(struct remainder *remainder)
{
    list_remove(&remainder->link);
    free_buffer(remainder, remainder->size);
}

void channel_destroy(struct channel *channel)
{
    if (channel == NULL) {
        return;
    }
    channel_hang_up(channel);
    LIST_FOR_EACH (link, &channel->backlog) {
        free_remainder(CONTAINER_OF(link, struct remainder, link));
    }
    free_buffer(channel->frame, channel->capacity);
    munmap(channel->memory, sizeof *channel->memory);
    close_on_fork_remove_all(channel);
    close(channel->socket);
    free(channel);
}

void channel_hang_up(struct channel *channel)
{
    atomic_store(&channel->has_ended, true);
    shutdown(channel->socket, SHUT_RDWR);
}

/* This fails only if the socket is full, and so readable, or if the other end has gone. */
void channel_wake(const struct channel *channel)
{
    send(channel->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void channel_read_socket(struct channel *channel)
{
    char wakeups[256];
    ssize_t count = recv(channel->socket, wakeups, sizeof wakeups, MSG_DONTWAIT);
    if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) {
        atomic_store(&channel->has_ended, true);
    }
}

int channel_socket(const struct channel *channel)
{
    return channel->socket;
}

static void write_or_queue(struct channel *channel, struct bytes bytes)
{
    if (atomic_load_explicit(&channel->has_ended, memory_order_relaxed)) {
        return;
    }
    if (list_is_empty(&channel->backlog)) {
        ring_write(&channel->writer, &bytes);
    }
    if (bytes.size == 0) {
        return;
    }
    struct remainder *remainder = malloc(sizeof *remainder + bytes.size);
    if (remainder == NULL) {
        channel_hang_up(channel);
        return;
    }
    remainder->size = bytes.size;
    remainder->unsent = (struct bytes){remainder->data, bytes.size};
    bytes_copy(remainder->data, bytes);
    list_append(&channel->backlog, &remainder->link);
}

void channel_send(struct channel *channel, struct bytes frame)
{
    uint64_t header = frame.size;
    write_or_queue(channel, (struct bytes){&header, sizeof header});
    write_or_queue(channel, frame);
    channel_flush(channel);
}

/* Returns whether the backlog is empty now. */
static bool write_backlog(struct channel *channel)
{
    LIST_FOR_EACH (link, &channel->backlog) {
        struct remainder *remainder = CONTAINER_OF(link, struct remainder, link);
        ring_write(&channel->writer, &remainder->unsent);
        if (remainder->unsent.size != 0) {
            return false;
        }
        free_remainder(remainder);
    }
    return true;
}

/* The flag is set before the request for room, so the thread that takes the wake-up sees it. */
void channel_flush(struct channel *channel)
{
    bool is_done;
    do {
        is_done = write_backlog(channel);
        if (ring_publish(&channel->writer)) {
            channel_wake(channel);
        }
        if (atomic_load(&channel->has_backlog) == is_done) {
            atomic_store(&channel->has_backlog, !is_done);
        }
    } while (!is_done && !ring_await_room(&channel->writer));
    if (channel->writer.is_corrupt) {
        channel_hang_up(channel);
    }
}

bool channel_has_backlog(const struct channel *channel)
{
    return atomic_load(&channel->has_backlog) && !atomic_load(&channel->has_ended);
}

void channel_linger(struct channel *channel, int64_t deadline)
{
    while (channel_has_backlog(channel)) {
        channel_read_socket(channel);
        channel_flush(channel);
        int64_t remaining = deadline - clock_now();
        if (remaining <= 0 || !channel_has_backlog(channel)) {
            return;
        }
        struct timespec timeout = clock_timespec(remaining);
        ppoll(&(struct pollfd){channel->socket, POLLIN}, 1, &timeout, NULL);
    }
}

static void resize_frame(struct channel *channel, size_t capacity)
{
    free_buffer(channel->frame, channel->capacity);
    channel->frame = capacity != 0 ? malloc(capacity) : NULL;
    channel->capacity = channel->frame != NULL ? capacity : 0;
}

/* Reads on in the present frame, and stores it if that makes it whole. */
static cc_status read_frame(struct channel *channel, struct bytes *frame)
{
    const size_t header_size = sizeof channel->header;
    if (channel->n_received < header_size) {
        channel->n_received +=
            ring_read(&channel->reader, (char *)&channel->header + channel->n_received,
                      header_size - channel->n_received);
    }
    if (channel->n_received < header_size) {
        return CC_OK;
    }
    size_t size = channel->header;
    if (size == 0 || size > MAX_FRAME_SIZE) {
        return status_set(CC_ERROR_PROTOCOL, "a frame of %zu bytes is outside the limits", size);
    }
    if (size > channel->capacity) {
        resize_frame(channel, size);
    }
    if (channel->frame == NULL) {
        return status_no_memory();
    }
    size_t offset = channel->n_received - header_size;
    channel->n_received += ring_read(&channel->reader, channel->frame + offset, size - offset);
    if (channel->n_received == header_size + size) {
        channel->n_received = 0;
        *frame = (struct bytes){channel->frame, size};
    }
    return CC_OK;
}

cc_status channel_receive(struct channel *channel, struct bytes *frame)
{
    *frame = (struct bytes){0};
    if (channel->n_received == 0 && channel->capacity > KEPT_CAPACITY) {
        resize_frame(channel, 0);
    }
    /* The end is looked at first, so that all which preceded it is read before it counts. */
    bool has_ended = atomic_load(&channel->has_ended);
    if (!ring_has_bytes(&channel->reader)) {
        return has_ended ? status_set(CC_ERROR_CONNECTION, "the channel has ended") : CC_OK;
    }
    cc_status status = read_frame(channel, frame);
    if (channel->reader.is_corrupt) {
        status = status_set(CC_ERROR_PROTOCOL, "a channel's ring is corrupt");
    }
    if (status != CC_OK) {
        channel_hang_up(channel);
    } else if (ring_release(&channel->reader)) {
        channel_wake(channel);
    }
    return status;
}

bool channel_has_input(const struct channel *channel)
{
    return ring_has_bytes(&channel->reader) || atomic_load(&channel->has_ended);
}

void channel_want_wakeup(struct channel *channel, bool is_wanted)
{
    ring_want_bytes(channel->reader.ring, is_wanted);
}
