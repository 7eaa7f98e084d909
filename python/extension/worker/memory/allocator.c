/* A freed block serves the next request for its stream at once. It goes back to the pool only after
 * a wait for all streams. That would invalidate the capture of a library that has no hook, so
 * unless the worker asks for memory, the wait is made by a thread that is about to borrow.
 *
 * Nothing that waits, or that takes the GIL, is done under the lock. */
#include <Python.h>

#include "python/extension/worker/memory/allocator.h"

#include "python/extension/worker/memory/cuda_calls.h"

#include <cudacluster/pool.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Retired blocks are given back once they come to so many bytes, or to so many blocks. */
enum { BATCH_BYTES = 64 << 20, BATCH_BLOCKS = 4096 };

enum { ERROR_SIZE = 640, CAPTURE_PAUSE_NS = 1000000 };

static struct {
    pthread_mutex_t lock;
    struct block_cache cache;
    _Atomic size_t unused_bytes; /* A reclaim would give this much back. */
    atomic_uint n_captures;
    unsigned n_waiting; /* So many threads wait for all streams. */
    pthread_cond_t has_waited;
    void (*purge)(bool is_last_try);
    int (*has_gil)(void);
} allocator = {.lock = PTHREAD_MUTEX_INITIALIZER,
               .cache = BLOCK_CACHE_INIT(allocator.cache),
               .has_waited = PTHREAD_COND_INITIALIZER};

/* Arenas are numbered downwards, and so apart from PyTorch's sets of graphs. */
static struct {
    _Atomic(void *) stream; /* This is NULL unless an arena is open. */
    _Atomic uint64_t number;
    atomic_size_t size;
} arena = {.number = UINT64_MAX};

static _Thread_local struct {
    cc_call *call;
    bool is_capturing;
    bool has_arena;
    char error[ERROR_SIZE];
} thread;

static struct block_cache *lock(void)
{
    pthread_mutex_lock(&allocator.lock);
    return &allocator.cache;
}

static void unlock(void)
{
    const struct block_cache *cache = &allocator.cache;
    bool may_reclaim = atomic_load_explicit(&allocator.n_captures, memory_order_relaxed) == 0;
    atomic_store_explicit(&allocator.unused_bytes,
                          may_reclaim ? cache->reusable_bytes + cache->retired_bytes : 0,
                          memory_order_relaxed);
    pthread_mutex_unlock(&allocator.lock);
}

static PyThreadState *let_gil_go(void)
{
    bool has_gil = PyGILState_GetThisThreadState() != NULL && allocator.has_gil() != 0;
    return has_gil ? PyEval_SaveThread() : NULL;
}

static void take_gil_back(PyThreadState *state)
{
    if (state != NULL) {
        PyEval_RestoreThread(state);
    }
}

static cc_status fail(cc_status status, const char *message)
{
    snprintf(thread.error, sizeof thread.error, "%s", message);
    return status;
}

size_t allocator_unused_bytes(void)
{
    return atomic_load_explicit(&allocator.unused_bytes, memory_order_relaxed);
}

static size_t size_of_cache(void *state)
{
    (void)state;
    return allocator_unused_bytes();
}

static void take_blocks(bool takes_reusable, struct block_list *blocks)
{
    struct block_cache *cache = lock();
    if (allocator.n_captures == 0) {
        if (takes_reusable) {
            block_cache_retire_reusable(cache);
        }
        block_cache_take_retired(cache, blocks);
        allocator.n_waiting += !TAILQ_EMPTY(blocks);
    }
    unlock();
}

/* If a library captures without having said so, the blocks stay for the next try. */
static void wait_for_streams(struct block_list *blocks)
{
    bool has_waited = cuda_calls_wait();
    if (!has_waited) {
        nanosleep(&(struct timespec){.tv_nsec = CAPTURE_PAUSE_NS}, NULL);
    }
    struct block_cache *cache = lock();
    struct block *block;
    while (!has_waited && (block = TAILQ_FIRST(blocks)) != NULL) {
        TAILQ_REMOVE(blocks, block, link);
        block_cache_add_retired(cache, block);
    }
    allocator.n_waiting--;
    pthread_cond_broadcast(&allocator.has_waited);
    unlock();
}

/* The caller does not have the GIL. */
static void give_back(bool takes_reusable)
{
    struct block_list blocks = TAILQ_HEAD_INITIALIZER(blocks);
    take_blocks(takes_reusable, &blocks);
    if (TAILQ_EMPTY(&blocks)) {
        return;
    }
    wait_for_streams(&blocks);
    for (struct block *block = TAILQ_FIRST(&blocks), *next; block != NULL; block = next) {
        next = TAILQ_NEXT(block, link);
        cc_pool_give_back(block->data);
        free(block);
    }
}

static void reclaim(void *state, cc_reclaim reason)
{
    (void)state;
    if (reason == CC_RECLAIM_ALL && allocator.n_captures == 0) {
        allocator.purge(false);
    }
    give_back(true);
}

/* The stable ABI cannot say whether a thread has the GIL, but every CPython exports this call. */
static bool find_gil_check(void)
{
    void *address = dlsym(RTLD_DEFAULT, "PyGILState_Check");
    memcpy(&allocator.has_gil, &address, sizeof address);
    return address != NULL;
}

cc_status allocator_start(void (*purge)(bool is_last_try))
{
    if (!cuda_calls_bind() || !find_gil_check()) {
        return fail(CC_ERROR_DEVICE, "the CUDA driver or Python lacks a call of the allocator's");
    }
    allocator.purge = purge;
    cc_status status =
        cc_pool_set_cache(&(cc_cache){CC_CACHE_INIT, .size = size_of_cache, .reclaim = reclaim});
    return status != CC_OK ? fail(status, cc_last_error()) : CC_OK;
}

void allocator_enter(cc_call *call)
{
    thread.call = call;
    allocator_end_capture();
}

/* During a capture, cc_borrow() might call CUDA, or wait for a task that waits for the capture.
 * The spill of a live value waits for it too, so an arena does without and its capture may fail. */
static cc_status borrow(size_t size, bool is_for_arena, void **data)
{
    if (thread.call != NULL && !thread.is_capturing) {
        cc_status status = cc_borrow(thread.call, size, data);
        return status != CC_OK ? fail(status, thread.call->error) : CC_OK;
    }
    cc_status status = is_for_arena ? cc_pool_borrow_now(size, data) : cc_pool_borrow(size, data);
    return status != CC_OK ? fail(status, cc_last_error()) : CC_OK;
}

static cc_status borrow_or_purge(size_t size, bool is_for_arena, bool gives_back_first, void **data)
{
    PyThreadState *state = let_gil_go();
    if (gives_back_first) {
        give_back(false);
    }
    cc_status status = borrow(size, is_for_arena, data);
    if (status == CC_ERROR_MEMORY && allocator.n_captures == 0) {
        allocator.purge(true);
        status = borrow(size, is_for_arena, data);
    }
    take_gil_back(state);
    return status;
}

struct reuse_scope allocator_scope_of(void *stream)
{
    if (stream != NULL && stream == arena.stream) {
        return (struct reuse_scope){(uintptr_t)stream, arena.number};
    }
    return (struct reuse_scope){thread.has_arena ? ANY_STREAM : cuda_calls_identify(stream)};
}

cc_status allocator_allocate(size_t size, struct reuse_scope scope, void **data)
{
    bool is_in_arena = scope.graphs == arena.number;
    if (thread.has_arena && !is_in_arena) {
        return fail(CC_ERROR_DEVICE, "a captured step allocates for another stream than its own");
    }
    size = block_cache_round(size);
    bool is_captured = scope.stream == CAPTURED_STREAM;
    scope.stream = is_captured ? ANY_STREAM : scope.stream;
    struct block_cache *cache = lock();
    struct block *block = block_cache_reuse(cache, size, scope);
    *data = block != NULL ? block->data : NULL;
    bool has_batch = cache->retired_bytes >= BATCH_BYTES || cache->n_retired >= BATCH_BLOCKS;
    unlock();
    if (block != NULL) {
        return CC_OK;
    }
    if (allocator.purge == NULL) {
        return fail(CC_ERROR_DEVICE, "only a CUDA worker has an allocator");
    }
    block = malloc(sizeof *block);
    if (block == NULL) {
        return fail(CC_ERROR_MEMORY, "out of host memory");
    }
    cc_status status = borrow_or_purge(size, is_in_arena, has_batch && !is_captured, data);
    if (status != CC_OK) {
        free(block);
        return status;
    }
    *block = (struct block){.data = *data, .size = size, .scope = scope};
    block_cache_add(lock(), block);
    unlock();
    if (is_in_arena) {
        arena.size += size;
    }
    return CC_OK;
}

const char *allocator_error(void)
{
    return thread.error;
}

void allocator_free(void *data)
{
    struct block_cache *cache = lock();
    struct block *block = block_cache_find(cache, data);
    if (block != NULL && !block->is_freed) {
        block->is_freed = true;
        if (block->n_claims == 0) {
            block_cache_put(cache, block);
        }
    }
    unlock();
}

void allocator_note_stream(void *data, void *stream)
{
    uint64_t id = cuda_calls_identify(stream);
    struct block *block = block_cache_find(lock(), data);
    if (block != NULL && !block->is_freed && block->scope.stream != id) {
        block->scope.stream = ANY_STREAM;
    }
    unlock();
}

bool allocator_owns(const void *data)
{
    bool is_found = block_cache_find(lock(), data) != NULL;
    unlock();
    return is_found;
}

/* A graph would go on writing to a block of its own. */
bool allocator_claim(void *data, size_t size)
{
    struct block *block = block_cache_find(lock(), data);
    bool is_claimed = block != NULL && !block->is_freed && block->scope.graphs == 0 && size != 0 &&
                      size <= block->size && block->size / 2 <= block_cache_round(size);
    if (is_claimed) {
        block->n_claims++;
    }
    unlock();
    return is_claimed;
}

bool allocator_adopt(cc_call *call, size_t output, void *data, size_t size)
{
    struct block *block = block_cache_find(lock(), data);
    bool is_ours = block != NULL && block->is_freed && block->n_claims == 1;
    unlock();
    /* Nobody else can reach a freed block that has only this claim. */
    if (!is_ours || cc_adopt(call, output, data, size) != CC_OK) {
        return false;
    }
    block_cache_forget(lock(), block);
    unlock();
    return true;
}

/* The copy that was made instead may be on another stream than the block's. */
void allocator_unclaim(void *data)
{
    struct block_cache *cache = lock();
    struct block *block = block_cache_find(cache, data);
    if (block != NULL && block->n_claims != 0) {
        block->scope.stream = ANY_STREAM;
        if (--block->n_claims == 0 && block->is_freed) {
            block_cache_put(cache, block);
        }
    }
    unlock();
}

/* Without memory for a record, the input stays on loan. */
void allocator_return_input(void *data, size_t device_size)
{
    if (device_size == 0) {
        cc_pool_give_back(data);
        return;
    }
    struct block *block = malloc(sizeof *block);
    if (block != NULL) {
        *block = (struct block){.data = data, .size = device_size};
        block_cache_add_retired(lock(), block);
        unlock();
    }
}

uint64_t allocator_open_arena(void *stream)
{
    uint64_t number = --arena.number;
    arena.size = 0;
    arena.stream = stream;
    thread.has_arena = true;
    return number;
}

size_t allocator_close_arena(void)
{
    thread.has_arena = false;
    arena.stream = NULL;
    return arena.size;
}

void allocator_release_graphs(uint64_t graphs)
{
    block_cache_retire_graphs(lock(), graphs);
    unlock();
}

void allocator_empty_cache(void)
{
    PyThreadState *state = let_gil_go();
    give_back(true);
    take_gil_back(state);
}

void allocator_begin_capture(void)
{
    if (thread.is_capturing || allocator.purge == NULL) {
        return;
    }
    thread.is_capturing = true;
    PyThreadState *state = let_gil_go();
    lock();
    allocator.n_captures++;
    while (allocator.n_waiting != 0) {
        pthread_cond_wait(&allocator.has_waited, &allocator.lock);
    }
    unlock();
    take_gil_back(state);
}

void allocator_end_capture(void)
{
    if (thread.is_capturing) {
        thread.is_capturing = false;
        lock();
        allocator.n_captures--;
        unlock();
    }
}
