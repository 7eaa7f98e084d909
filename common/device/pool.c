/* Each slab is tiled by ranges, listed in address order. A range is handed out as a block, or is
 * free and in the size bins. Two free ranges never touch, so an empty slab is one range. */
#include "pool.h"

#include "recycler.h"
#include "size_bins.h"
#include "text.h"

#include <stdint.h>
#include <stdlib.h>

#define LARGEST_GROWN_SLAB GIB

/* More than any machine has, and far enough from SIZE_MAX that no sum overflows. */
#define LARGEST_REQUEST (SIZE_MAX / 4)

struct slab {
    struct pool_slab shown;
    struct list link;
    struct list ranges;
};

struct range {
    struct pool_block block;
    struct list in_slab;
    struct size_bin_entry vacancy; /* its size is zero unless the range is in the bins */
};

struct pool {
    struct pool_options options;
    struct pool_usage usage;
    size_t next_slab_size;
    struct list slabs;
    struct recycler records;
    struct size_bins bins;
};

static struct slab *slab_of(const struct range *range)
{
    return CONTAINER_OF(range->block.slab, struct slab, shown);
}

static struct range *range_at(struct list *node)
{
    return CONTAINER_OF(node, struct range, in_slab);
}

static bool is_free(const struct range *range)
{
    return range->vacancy.size != 0;
}

static void mark_free(struct pool *pool, struct range *range)
{
    range->vacancy.size = range->block.size;
    size_bins_insert(&pool->bins, &range->vacancy);
}

static void mark_taken(struct pool *pool, struct range *range)
{
    size_bins_remove(&pool->bins, &range->vacancy);
    range->vacancy.size = 0;
}

/* Lists a free range before the node `successor`. False without memory for its record. */
static bool add_range(struct pool *pool, struct pool_block block, struct list *successor)
{
    struct range *range = recycler_take(&pool->records, sizeof *range);
    if (range == NULL) {
        return false;
    }
    range->block = block;
    list_append(successor, &range->in_slab);
    mark_free(pool, range);
    return true;
}

static void drop_range(struct pool *pool, struct range *range)
{
    if (is_free(range)) {
        mark_taken(pool, range);
    }
    list_remove(&range->in_slab);
    recycler_give(&pool->records, range, sizeof *range);
}

static void destroy_slab(struct pool *pool, struct slab *slab)
{
    LIST_FOR_EACH (node, &slab->ranges) {
        drop_range(pool, range_at(node));
    }
    device_free(pool->options.device, pool->options.memory, slab->shown.data, slab->shown.size);
    free(slab);
}

static cc_status add_slab(struct pool *pool, size_t size)
{
    struct slab *slab = calloc(1, sizeof *slab);
    if (slab == NULL) {
        return status_no_memory();
    }
    list_init(&slab->ranges);
    slab->shown.size = size;
    cc_status status =
        device_allocate(pool->options.device, pool->options.memory, size, &slab->shown.data);
    struct pool_block whole = {slab->shown.data, size, &slab->shown};
    if (status == CC_OK && !add_range(pool, whole, &slab->ranges)) {
        status = status_no_memory();
    }
    if (status != CC_OK) {
        destroy_slab(pool, slab);
        return status;
    }
    list_append(&pool->slabs, &slab->link);
    pool->usage.reserved += size;
    return CC_OK;
}

static void release_slab(struct pool *pool, struct slab *slab)
{
    if (pool->options.on_slab_release != NULL) {
        pool->options.on_slab_release(pool->options.context, &slab->shown);
    }
    pool->usage.reserved -= slab->shown.size;
    list_remove(&slab->link);
    destroy_slab(pool, slab);
}

static void release_empty_slabs(struct pool *pool)
{
    LIST_FOR_EACH (node, &pool->slabs) {
        struct slab *slab = CONTAINER_OF(node, struct slab, link);
        const struct range *first = range_at(slab->ranges.next);
        if (is_free(first) && first->block.size == slab->shown.size) {
            release_slab(pool, slab);
        }
    }
}

/* Large blocks get a slab that holds a whole number of them: 600 MiB tiles in 1 GiB slabs would
 * leave two fifths of the device unused. */
static size_t slab_size_for(const struct pool *pool, size_t size)
{
    size_t blocks = pool->next_slab_size / size;
    return blocks < 8 ? MAX(blocks, 1) * size : pool->next_slab_size;
}

static cc_status grow(struct pool *pool, size_t size)
{
    cc_status status = add_slab(pool, slab_size_for(pool, size));
    if (status == CC_OK) {
        pool->next_slab_size = MIN(2 * MAX(pool->next_slab_size, size), LARGEST_GROWN_SLAB);
    }
    if (status != CC_ERROR_MEMORY) {
        return status;
    }
    release_empty_slabs(pool);
    status = add_slab(pool, size);
    if (status != CC_OK) {
        return status_wrap(status, "the pool has %s, with %s in use",
                           text_bytes(pool->usage.reserved).text,
                           text_bytes(pool->usage.used).text);
    }
    return CC_OK;
}

/* Rounds a request up. One that can never be met fails here, before it costs the empty slabs. */
static cc_status round_request(const struct pool *pool, size_t *size)
{
    const struct device *device = pool->options.device;
    if (*size == 0) {
        return status_set(CC_ERROR_ARGUMENT, "cannot allocate zero bytes");
    }
    if (pool->options.memory == DEVICE_MEMORY_OWN && *size > device->memory_size) {
        return status_set(CC_ERROR_MEMORY, "cannot allocate %s: %s has %s", text_bytes(*size).text,
                          device->name, text_bytes(device->memory_size).text);
    }
    if (*size > LARGEST_REQUEST) {
        return status_set(CC_ERROR_MEMORY, "cannot allocate %s", text_bytes(*size).text);
    }
    *size = align_up(*size, POOL_ALIGNMENT);
    return CC_OK;
}

cc_status pool_create(const struct pool_options *options, struct pool **pool)
{
    struct pool *created = calloc(1, sizeof *created);
    *pool = created;
    if (created == NULL) {
        return status_no_memory();
    }
    created->options = *options;
    created->next_slab_size =
        align_up(MIN(options->first_slab_size, LARGEST_REQUEST), POOL_ALIGNMENT);
    list_init(&created->slabs);
    size_bins_init(&created->bins);
    return CC_OK;
}

void pool_destroy(struct pool *pool)
{
    if (pool == NULL) {
        return;
    }
    LIST_FOR_EACH (node, &pool->slabs) {
        release_slab(pool, CONTAINER_OF(node, struct slab, link));
    }
    recycler_clear(&pool->records);
    free(pool);
}

cc_status pool_reserve(struct pool *pool, size_t size)
{
    TRY(round_request(pool, &size));
    return add_slab(pool, size);
}

/* Frees what lies past `size`. Without memory for a record, the block simply stays larger. */
static void trim(struct pool *pool, struct range *range, size_t size)
{
    struct pool_block *block = &range->block;
    struct pool_block rest = {(char *)block->data + size, block->size - size, block->slab};
    if (rest.size > 0 && add_range(pool, rest, range->in_slab.next)) {
        block->size = size;
    }
}

cc_status pool_allocate(struct pool *pool, size_t size, struct pool_block **block)
{
    *block = NULL;
    TRY(round_request(pool, &size));
    struct size_bin_entry *vacancy = size_bins_find(&pool->bins, size);
    if (vacancy == NULL) {
        TRY(grow(pool, size));
        vacancy = size_bins_find(&pool->bins, size);
    }
    struct range *range = CONTAINER_OF(vacancy, struct range, vacancy);
    mark_taken(pool, range);
    trim(pool, range, size);
    pool->usage.used += range->block.size;
    *block = &range->block;
    return CC_OK;
}

/* Joins `range` with the one at `node`, if that is free. */
static void absorb(struct pool *pool, struct range *range, struct list *node)
{
    if (node == &slab_of(range)->ranges || !is_free(range_at(node))) {
        return;
    }
    struct range *neighbour = range_at(node);
    range->block.data = MIN(range->block.data, neighbour->block.data);
    range->block.size += neighbour->block.size;
    drop_range(pool, neighbour);
}

void pool_free(struct pool *pool, struct pool_block *block)
{
    if (block == NULL) {
        return;
    }
    struct range *range = CONTAINER_OF(block, struct range, block);
    pool->usage.used -= block->size;
    absorb(pool, range, range->in_slab.previous);
    absorb(pool, range, range->in_slab.next);
    mark_free(pool, range);
}

struct pool_usage pool_usage(const struct pool *pool)
{
    return pool->usage;
}
