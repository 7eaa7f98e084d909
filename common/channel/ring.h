/* A queue of bytes from one writer to one reader, in memory that two processes share.
 *
 * Neither side trusts the other. Each keeps its own position in private memory, checks the other's
 * before it uses it, and works only on copies of the bytes. There is no lock, and bytes are
 * published after they are written, so a side that dies or stops only leaves the other waiting.
 *
 * A side that has to wait asks for a wake-up, and then looks at the ring once more. The other side
 * publishes its position, and then takes the request. In that order no wake-up is lost. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/macros.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define RING_SIZE (256 * KIB)

/* All zero is an empty ring. */
struct ring {
    alignas(CACHE_LINE) _Atomic uint64_t n_written;
    alignas(CACHE_LINE) _Atomic uint64_t n_read;
    alignas(CACHE_LINE) atomic_uint wants_bytes; /* The reader asks for a wake-up. */
    atomic_uint wants_room;                      /* The writer asks for a wake-up. */
    alignas(CACHE_LINE) char data[RING_SIZE];
};

struct ring_writer {
    struct ring *ring;
    uint64_t position;
    size_t room;     /* At least this many bytes are free. */
    bool is_corrupt; /* The reader has published an impossible position. */
};

struct ring_reader {
    struct ring *ring;
    _Atomic uint64_t position;
    bool is_corrupt; /* The writer has published an impossible position. */
};

/* Copies as much of `*rest` as fits, and moves `*rest` past that. */
void ring_write(struct ring_writer *writer, struct bytes *rest);

/* Lets the reader see what was written. Returns whether the reader must be woken. */
bool ring_publish(struct ring_writer *writer);

/* Asks for a wake-up when there is room. Returns false if there is room already. */
bool ring_await_room(struct ring_writer *writer);

/* Copies up to `size` bytes, and returns their number. */
size_t ring_read(struct ring_reader *reader, void *to, size_t size);

/* Gives the room of what was read back to the writer. Returns whether the writer must be woken. */
bool ring_release(struct ring_reader *reader);

/* Asks for a wake-up when bytes come, or withdraws the request. Any thread may call this. */
void ring_want_bytes(struct ring *ring, bool is_wanted);

/* Any thread may call this. */
static inline bool ring_has_bytes(const struct ring_reader *reader)
{
    return atomic_load(&reader->ring->n_written) !=
           atomic_load_explicit(&reader->position, memory_order_relaxed);
}
