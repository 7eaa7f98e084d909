/* PyTorch calls these from any thread. The memory that it allocates during a capture belongs to a
 * set of graphs, which PyTorch calls a pool, until all those graphs have gone. */
#include "python/extension/worker/memory/torch_hooks.h"

#include "python/extension/worker/memory/allocator.h"
#include "python/extension/worker/memory/cuda_calls.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORKERS_GPU = 0, MESSAGE_SIZE = 768 };

/* It is passed as PyTorch's std::pair is. */
struct pool_id {
    unsigned long long first, second;
};

struct graph_pool {
    struct pool_id id;
    uint64_t number;
    size_t n_graphs;
    bool is_capturing;
    pthread_t thread; /* This thread began the capture. */
    LIST_ENTRY(graph_pool) link;
};

static struct {
    pthread_mutex_t lock;
    LIST_HEAD(, graph_pool) pools;
    uint64_t n_pools_made;
    atomic_uint n_capturing;
    _Atomic size_t used_bytes;
    _Atomic size_t peak_bytes;
} torch = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* PyTorch does not look at the pointer that it gets, so a failure has to be an exception of C++.
 * It unwinds through the callers in this file, which hold nothing. */
static void throw_error(size_t size, const char *cause)
{
    char message[MESSAGE_SIZE];
    snprintf(message, sizeof message, "CUDA out of memory. Tried to allocate %zu bytes: %s", size,
             cause);
    void *library = dlopen("libstdc++.so.6", RTLD_NOW | RTLD_NOLOAD);
    void *address = library != NULL ? dlsym(library, "_ZSt21__throw_runtime_errorPKc") : NULL;
    void (*throw_runtime_error)(const char *message);
    memcpy(&throw_runtime_error, &address, sizeof address);
    if (address == NULL) {
        Py_FatalError(message);
    }
    throw_runtime_error(message);
}

/* A backward pass allocates on another thread than the one that began its capture. */
static uint64_t find_capturing_pool(void)
{
    uint64_t number = 0;
    pthread_mutex_lock(&torch.lock);
    for (const struct graph_pool *pool = LIST_FIRST(&torch.pools); pool != NULL;
         pool = LIST_NEXT(pool, link)) {
        if (pool->is_capturing && (number == 0 || pthread_equal(pool->thread, pthread_self()))) {
            number = pool->number;
        }
    }
    pthread_mutex_unlock(&torch.lock);
    return number;
}

static void count_allocation(size_t size)
{
    size_t used = atomic_fetch_add_explicit(&torch.used_bytes, size, memory_order_relaxed) + size;
    size_t peak = atomic_load_explicit(&torch.peak_bytes, memory_order_relaxed);
    while (used > peak && !atomic_compare_exchange_weak(&torch.peak_bytes, &peak, used)) {
    }
}

/* PyTorch files each allocation under its address, so an empty one needs an address of its own. */
static void *allocate(size_t size, int gpu, void *stream)
{
    void *data = NULL;
    if (gpu != WORKERS_GPU) {
        data = cuda_calls_allocate_on(gpu, size != 0 ? size : 1);
        if (data == NULL) {
            throw_error(size, "the driver has none on that GPU");
        }
        return data;
    }
    struct reuse_scope scope = allocator_scope_of(stream);
    if (scope.graphs == 0 && torch.n_capturing != 0 && cuda_calls_is_capturing(stream)) {
        /* Captures that share a pool are replayed in order, so the handle is enough. */
        uint64_t graphs = find_capturing_pool();
        scope = graphs != 0 ? (struct reuse_scope){(uintptr_t)stream, graphs} : scope;
    }
    if (allocator_allocate(size != 0 ? size : 1, scope, &data) != CC_OK) {
        throw_error(size, allocator_error());
    }
    count_allocation(size);
    return data;
}

static void free_memory(void *data, size_t size, int gpu, void *stream)
{
    (void)stream;
    if (gpu != WORKERS_GPU) {
        cuda_calls_free(data);
        return;
    }
    atomic_fetch_sub_explicit(&torch.used_bytes, size, memory_order_relaxed);
    allocator_free(data);
}

static struct graph_pool *find_pool(struct pool_id id)
{
    struct graph_pool *pool = LIST_FIRST(&torch.pools);
    while (pool != NULL && (pool->id.first != id.first || pool->id.second != id.second)) {
        pool = LIST_NEXT(pool, link);
    }
    return pool;
}

/* `filter` is a std::function, which is passed by its address and which the caller destroys. */
static void begin_pool(int gpu, struct pool_id id, const void *filter)
{
    (void)gpu, (void)filter;
    pthread_mutex_lock(&torch.lock);
    struct graph_pool *pool = find_pool(id);
    if (pool == NULL && (pool = malloc(sizeof *pool)) != NULL) {
        *pool = (struct graph_pool){.id = id, .number = ++torch.n_pools_made};
        LIST_INSERT_HEAD(&torch.pools, pool, link);
    }
    if (pool != NULL) {
        torch.n_capturing += !pool->is_capturing;
        pool->n_graphs++;
        pool->is_capturing = true;
        pool->thread = pthread_self();
    }
    pthread_mutex_unlock(&torch.lock);
    if (pool == NULL) {
        throw_error(sizeof *pool, "out of host memory");
    }
}

static void end_capture(struct graph_pool *pool)
{
    if (pool != NULL && pool->is_capturing) {
        pool->is_capturing = false;
        torch.n_capturing--;
    }
}

static void end_pool(int gpu, struct pool_id id)
{
    (void)gpu;
    pthread_mutex_lock(&torch.lock);
    end_capture(find_pool(id));
    pthread_mutex_unlock(&torch.lock);
}

static void release_pool(int gpu, struct pool_id id)
{
    (void)gpu;
    pthread_mutex_lock(&torch.lock);
    struct graph_pool *pool = find_pool(id);
    if (pool != NULL && --pool->n_graphs == 0) {
        end_capture(pool);
        allocator_release_graphs(pool->number);
        LIST_REMOVE(pool, link);
        free(pool);
    }
    pthread_mutex_unlock(&torch.lock);
}

#define ENTRY(name, function) name, (unsigned long long)(uintptr_t)(function)

PyObject *torch_hooks_list(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    return Py_BuildValue("{sKsKsKsKsKsKsK}", ENTRY("allocate", allocate),
                         ENTRY("free", free_memory), ENTRY("record_stream", allocator_note_stream),
                         ENTRY("empty_cache", allocator_empty_cache),
                         ENTRY("begin_pool", begin_pool), ENTRY("end_pool", end_pool),
                         ENTRY("release_pool", release_pool));
}

PyObject *torch_hooks_usage(PyObject *Py_UNUSED(module), PyObject *resets_peak)
{
    size_t used = torch.used_bytes;
    if (resets_peak == Py_True) {
        torch.peak_bytes = used;
    }
    return Py_BuildValue("KK", (unsigned long long)used, (unsigned long long)torch.peak_bytes);
}
