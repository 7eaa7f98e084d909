/* Positions count all the bytes that have passed, and so never wrap around. */
#include "common/channel/ring.h"

/* Two processes cannot share the lock that would stand in for an atomic instruction. */
_Static_assert(ATOMIC_LONG_LOCK_FREE == 2 && ATOMIC_INT_LOCK_FREE == 2, "atomics need no lock");

/* The load keeps the cache line shared while nobody asks. */
static bool take_request(atomic_uint *request)
{
    return atomic_load(request) != 0 && atomic_exchange(request, 0) != 0;
}

static void measure_room(struct ring_writer *writer)
{
    uint64_t used = writer->position - atomic_load(&writer->ring->n_read);
    writer->is_corrupt |= used > RING_SIZE;
    writer->room = writer->is_corrupt ? 0 : RING_SIZE - used;
}

void ring_write(struct ring_writer *writer, struct bytes *rest)
{
    if (writer->room < rest->size) {
        measure_room(writer);
    }
    const char *from = rest->data;
    size_t size = MIN(rest->size, writer->room);
    size_t offset = writer->position % RING_SIZE;
    size_t first = MIN(size, RING_SIZE - offset);
    bytes_copy(writer->ring->data + offset, (struct bytes){from, first});
    bytes_copy(writer->ring->data, (struct bytes){from + first, size - first});
    writer->position += size;
    writer->room -= size;
    *rest = (struct bytes){from + size, rest->size - size};
}

bool ring_publish(struct ring_writer *writer)
{
    atomic_store(&writer->ring->n_written, writer->position);
    return take_request(&writer->ring->wants_bytes);
}

bool ring_await_room(struct ring_writer *writer)
{
    atomic_store(&writer->ring->wants_room, 1);
    measure_room(writer);
    return writer->room == 0;
}

size_t ring_read(struct ring_reader *reader, void *to, size_t size)
{
    uint64_t position = atomic_load_explicit(&reader->position, memory_order_relaxed);
    uint64_t unread = atomic_load(&reader->ring->n_written) - position;
    reader->is_corrupt |= unread > RING_SIZE;
    size = reader->is_corrupt ? 0 : MIN(size, unread);
    size_t offset = position % RING_SIZE;
    size_t first = MIN(size, RING_SIZE - offset);
    bytes_copy(to, (struct bytes){reader->ring->data + offset, first});
    bytes_copy((char *)to + first, (struct bytes){reader->ring->data, size - first});
    atomic_store_explicit(&reader->position, position + size, memory_order_relaxed);
    return size;
}

bool ring_release(struct ring_reader *reader)
{
    atomic_store(&reader->ring->n_read,
                 atomic_load_explicit(&reader->position, memory_order_relaxed));
    return take_request(&reader->ring->wants_room);
}

void ring_want_bytes(struct ring *ring, bool is_wanted)
{
    if (atomic_load(&ring->wants_bytes) != (unsigned)is_wanted) {
        atomic_store(&ring->wants_bytes, is_wanted);
    }
}
