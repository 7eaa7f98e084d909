/* Blocks are neither split nor joined, since each may become an object. That is the pool's job, so
 * a block that no request fits goes back there after a while. */
#include "python/extension/worker/memory/block_cache.h"

#include <stdlib.h>

#define BLOCK_OF(node, member) \
    ((struct block *)(void *)((char *)(node)-offsetof(struct block, member)))

enum {
    GRANULE = 512, /* CuPy and PyTorch round to this, and some of their kernels rely on it. */
    /* Below this size, each power of two has eight sizes of block. So frames of ever-changing
     * lengths find blocks, and waste an eighth at most. */
    LARGEST_CLASS = 1 << 20,
    CLASSES_IN_DOUBLING = 8,
    /* A freed block is stale once both so many blocks and so many bytes have been added. */
    STALE_BLOCKS = 8,
    STALE_BYTES = 256 << 20
};

size_t block_cache_round(size_t size)
{
    size_t step = GRANULE;
    while (size < LARGEST_CLASS && 2 * step * CLASSES_IN_DOUBLING <= size) {
        step *= 2;
    }
    return size <= SIZE_MAX - step ? (size + step - 1) / step * step : size;
}

static uint64_t key_of(size_t size, struct reuse_scope scope)
{
    return size + scope.stream + (scope.graphs << 48);
}

static bool is_in_size_table(const struct block *block)
{
    return block->is_freed && block->n_claims == 0 && block->scope.stream != ANY_STREAM;
}

static void unfile(struct block_cache *cache, struct block *block)
{
    hash_table_remove(&cache->by_size, &block->by_size);
    if (block->scope.graphs == 0) {
        TAILQ_REMOVE(&cache->reusable, block, link);
        cache->reusable_bytes -= block->size;
    }
}

struct block *block_cache_reuse(struct block_cache *cache, size_t size, struct reuse_scope scope)
{
    struct hash_node *node = NULL;
    while ((node = hash_table_find(&cache->by_size, key_of(size, scope), node)) != NULL) {
        struct block *block = BLOCK_OF(node, by_size);
        if (block->size == size && block->scope.stream == scope.stream &&
            block->scope.graphs == scope.graphs) {
            unfile(cache, block);
            block->is_freed = false;
            return block;
        }
    }
    return NULL;
}

void block_cache_add_retired(struct block_cache *cache, struct block *block)
{
    TAILQ_INSERT_TAIL(&cache->retired, block, link);
    cache->retired_bytes += block->size;
    cache->n_retired++;
}

static void retire(struct block_cache *cache, struct block *block)
{
    hash_table_remove(&cache->by_address, &block->by_address);
    block_cache_add_retired(cache, block);
}

static bool is_stale(const struct block_cache *cache, const struct block *block)
{
    return cache->n_added - block->n_added_before >= STALE_BLOCKS &&
           cache->added_bytes - block->added_bytes_before >= STALE_BYTES;
}

void block_cache_add(struct block_cache *cache, struct block *block)
{
    hash_table_add(&cache->by_address, &block->by_address, (uintptr_t)block->data);
    if (block->scope.graphs != 0) {
        TAILQ_INSERT_TAIL(&cache->of_graphs, block, link);
    }
    cache->n_added++;
    cache->added_bytes += block->size;
    struct block *oldest;
    while ((oldest = TAILQ_FIRST(&cache->reusable)) != NULL && is_stale(cache, oldest)) {
        unfile(cache, oldest);
        retire(cache, oldest);
    }
}

struct block *block_cache_find(struct block_cache *cache, const void *data)
{
    struct hash_node *node = hash_table_find(&cache->by_address, (uintptr_t)data, NULL);
    return node != NULL ? BLOCK_OF(node, by_address) : NULL;
}

void block_cache_put(struct block_cache *cache, struct block *block)
{
    if (block->scope.stream == ANY_STREAM) {
        if (block->scope.graphs == 0) {
            retire(cache, block);
        }
        return;
    }
    hash_table_add(&cache->by_size, &block->by_size, key_of(block->size, block->scope));
    if (block->scope.graphs == 0) {
        block->n_added_before = cache->n_added;
        block->added_bytes_before = cache->added_bytes;
        TAILQ_INSERT_TAIL(&cache->reusable, block, link);
        cache->reusable_bytes += block->size;
    }
}

void block_cache_forget(struct block_cache *cache, struct block *block)
{
    hash_table_remove(&cache->by_address, &block->by_address);
    free(block);
}

void block_cache_retire_reusable(struct block_cache *cache)
{
    struct block *block;
    while ((block = TAILQ_FIRST(&cache->reusable)) != NULL) {
        unfile(cache, block);
        retire(cache, block);
    }
}

void block_cache_retire_graphs(struct block_cache *cache, uint64_t graphs)
{
    for (struct block *block = TAILQ_FIRST(&cache->of_graphs), *next; block != NULL; block = next) {
        next = TAILQ_NEXT(block, link);
        if (block->scope.graphs != graphs) {
            continue;
        }
        if (is_in_size_table(block)) {
            unfile(cache, block);
        }
        TAILQ_REMOVE(&cache->of_graphs, block, link);
        block->scope = (struct reuse_scope){.stream = ANY_STREAM};
        if (block->is_freed && block->n_claims == 0) {
            retire(cache, block);
        }
    }
}

void block_cache_take_retired(struct block_cache *cache, struct block_list *blocks)
{
    TAILQ_CONCAT(blocks, &cache->retired, link);
    cache->retired_bytes = cache->n_retired = 0;
}
