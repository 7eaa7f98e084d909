/* Keeps the records of the blocks that are on loan from the worker, and finds freed ones to use
 * again. It has no lock, and calls neither the worker nor CUDA. */
#pragma once

#include "python/extension/worker/memory/hash_table.h"

#include <stdbool.h>
#include <sys/queue.h>

/* A freed block may still have work on it, so it serves only requests of the same scope. */
struct reuse_scope {
    uint64_t stream; /* This is zero for the legacy default stream. */
    /* Unless this is zero, it numbers a set of CUDA graphs, which keep their freed blocks. */
    uint64_t graphs;
};

/* The work on a block with this stream may be on any, so the block is not used again. */
#define ANY_STREAM UINT64_MAX

struct block {
    void *data;
    size_t size;
    struct reuse_scope scope;
    bool is_freed;
    unsigned n_claims; /* A block with claims stays out of the cache when it is freed. */
    struct hash_node by_address;
    struct hash_node by_size;
    TAILQ_ENTRY(block) link;
    uint64_t n_added_before; /* These two are the cache's totals when the block was freed. */
    uint64_t added_bytes_before;
};

TAILQ_HEAD(block_list, block);

struct block_cache {
    struct hash_table by_address; /* It has the blocks that are not retired. */
    struct hash_table by_size;    /* It has the freed blocks that may be used again. */
    struct block_list reusable;   /* The block that was freed first is first. */
    struct block_list of_graphs;  /* These are in use or freed. */
    struct block_list retired;    /* These only wait to be given back. */
    size_t reusable_bytes;
    size_t retired_bytes;
    size_t n_retired;
    uint64_t n_added;
    uint64_t added_bytes;
};

#define BLOCK_CACHE_INIT(cache) \
    { \
        .reusable = TAILQ_HEAD_INITIALIZER((cache).reusable), \
        .of_graphs = TAILQ_HEAD_INITIALIZER((cache).of_graphs), \
        .retired = TAILQ_HEAD_INITIALIZER((cache).retired) \
    }

/* Returns the size of the block for a request, which is not zero. */
size_t block_cache_round(size_t size);

/* Returns a freed block of just this size and scope, which is in use again, or NULL. */
struct block *block_cache_reuse(struct block_cache *cache, size_t size, struct reuse_scope scope);

/* Takes over the record, from malloc(), of a new block that is in use. Retires the freed blocks
 * that have been passed over for long. */
void block_cache_add(struct block_cache *cache, struct block *block);

struct block *block_cache_find(struct block_cache *cache, const void *data);

/* Files a block that has been freed and has no claims. */
void block_cache_put(struct block_cache *cache, struct block *block);

/* Frees the record of a block that has not been filed. */
void block_cache_forget(struct block_cache *cache, struct block *block);

/* Takes over a record that is in no table. */
void block_cache_add_retired(struct block_cache *cache, struct block *block);

void block_cache_retire_reusable(struct block_cache *cache);

/* Retires the blocks of a set of graphs that has gone, now or once they are freed. */
void block_cache_retire_graphs(struct block_cache *cache, uint64_t graphs);

/* Appends all retired blocks to `blocks`. Their records are then the caller's. */
void block_cache_take_retired(struct block_cache *cache, struct block_list *blocks);
