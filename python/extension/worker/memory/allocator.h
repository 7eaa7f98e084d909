/* The allocator of a CUDA worker's Python process, which borrows from the worker's pool. Freed
 * blocks stay in a cache from task to task, until the worker asks for them.
 *
 * Any thread may call, with the GIL or without it. A call that has to wait lets the GIL go. */
#pragma once

#include "python/extension/worker/memory/block_cache.h"

#include <cudacluster/function.h>

/* Starts the allocator, once, on a CUDA worker. When memory has run out, some thread calls `purge`
 * without the GIL, to empty the libraries' caches. `is_last_try` says that a request fails next. */
cc_status allocator_start(void (*purge)(bool is_last_try));

/* Says which task this thread runs. With NULL it runs none. */
void allocator_enter(cc_call *call);

/* Returns the scope of a block for work on `stream`. NULL is the legacy default stream. */
struct reuse_scope allocator_scope_of(void *stream);

/* `size` is not zero. */
cc_status allocator_allocate(size_t size, struct reuse_scope scope, void **data);

/* Returns the message of this thread's last failure. */
const char *allocator_error(void);

/* Frees a block. Work that uses it may be left on the stream for which it was allocated. */
void allocator_free(void *data);

/* Says that work on `stream` may be left when the block is freed. Other memory is ignored. */
void allocator_note_stream(void *data, void *stream);

bool allocator_owns(const void *data);

/* Returns how much the worker would get back if it asked now. */
size_t allocator_unused_bytes(void);

/* These three make a result an output without a copy. Claim its block, which fails unless the
 * result fills most of one, and drop the result. Adopting then succeeds if that has freed the
 * block. If it fails, copy the bytes and give up the claim. */
bool allocator_claim(void *data, size_t size);
bool allocator_adopt(cc_call *call, size_t output, void *data, size_t size);
void allocator_unclaim(void *data);

/* Ends a loan of cc_keep_input(), after the work that has been enqueued on any stream. For an input
 * in RAM, `device_size` is zero, and the allocator need not have been started. */
void allocator_return_input(void *data, size_t device_size);

/* An arena is the memory of a graph that the worker itself captures, and at most one is open. It
 * gets all blocks for `stream`, and its number is that of a set of graphs. The thread that opens it
 * gets no other blocks until it has closed it, since the graph would lack the work on those.
 * Closing returns the arena's size. */
uint64_t allocator_open_arena(void *stream);
size_t allocator_close_arena(void);

/* Ends the hold that a set of CUDA graphs has on its blocks. */
void allocator_release_graphs(uint64_t graphs);

/* Waits for the GPU and gives the cache back, unless a graph is being captured. */
void allocator_empty_cache(void);

/* Giving blocks back takes a wait for all streams, which would invalidate a capture. So a thread
 * says when it captures. The end of its task ends that too. */
void allocator_begin_capture(void);
void allocator_end_capture(void);
