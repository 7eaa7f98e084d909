/* A suballocator of device memory. Each slab is tiled by ranges, listed in address order. A range
 * is handed out as a block, or is free and in the size bins. Two free ranges never touch, so an
 * empty slab is one range. */
#include "common/device/pool.h"

#include "common/base/mpool.h"
#include "common/base/text.h"
#include "common/device/size_bins.h"

#include <stdint.h>
#include <stdlib.h>

#define LARGEST_GROWN_SLAB GIB

/* A GPU rounds each slab of more than half a page up to whole pages. */
#define GPU_PAGE_SIZE (2 * MIB)
#define ROUNDING_ALLOWANCE (16 * MIB)

/* This limit is more than any machine has, and far enough from SIZE_MAX that no sum overflows. */
#define LARGEST_REQUEST (SIZE_MAX / 4)

struct slab {
    struct pool_slab public_part;
    struct list link;
    struct list ranges;
    bool is_reserved;
};

struct range {
    struct pool_block block;
    struct list in_slab;
    struct size_bin_entry bin_entry; /* its size is zero unless the range is in the bins */
};

struct pool {
    struct pool_options options;
    struct pool_usage usage;
    size_t next_slab_size;
    size_t footprint; /* what the slabs take of the device */
    size_t idle;      /* in empty slabs that were not reserved */
    struct list slabs;
    struct mpool records;
    struct size_bins bins;
};

static struct slab *slab_of(const struct range *range)
{
    return CONTAINER_OF(range->block.slab, struct slab, public_part);
}

static struct range *range_at(struct list *node)
{
    return CONTAINER_OF(node, struct range, in_slab);
}

static bool is_free(const struct range *range)
{
    return range->bin_entry.size != 0;
}

static size_t idle_bytes(const struct range *range)
{
    const struct slab *slab = slab_of(range);
    return !slab->is_reserved && range->block.size == slab->public_part.size
               ? slab->public_part.size
               : 0;
}

static void mark_free(struct pool *pool, struct range *range)
{
    range->bin_entry.size = range->block.size;
    size_bins_insert(&pool->bins, &range->bin_entry);
    pool->idle += idle_bytes(range);
}

static void mark_taken(struct pool *pool, struct range *range)
{
    size_bins_remove(&pool->bins, &range->bin_entry);
    range->bin_entry.size = 0;
    pool->idle -= idle_bytes(range);
}

/* Lists a free range before the node `successor`. Returns false without memory for its record. */
static bool add_range(struct pool *pool, struct pool_block block, struct list *successor)
{
    struct range *range = mpool_get(&pool->records, sizeof *range);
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
    mpool_put(&pool->records, range, sizeof *range);
}

static size_t footprint_of(const struct pool *pool, size_t size)
{
    bool is_on_gpu =
        pool->options.device->kind == CC_DEVICE_CUDA && pool->options.memory == DEVICE_MEMORY_OWN;
    return is_on_gpu && size > GPU_PAGE_SIZE / 2 ? align_up(size, GPU_PAGE_SIZE) : size;
}

static cc_status add_slab(struct pool *pool, size_t size, bool is_reserved)
{
    const struct pool_options *options = &pool->options;
    struct slab *slab = calloc(1, sizeof *slab);
    if (slab == NULL) {
        return status_no_memory();
    }
    list_init(&slab->ranges);
    slab->public_part.size = size;
    slab->is_reserved = is_reserved;
    cc_status status =
        device_allocate(options->device, options->memory, size, &slab->public_part.data);
    struct pool_block whole = {slab->public_part.data, size, &slab->public_part};
    if (status == CC_OK && !add_range(pool, whole, &slab->ranges)) {
        device_free(options->device, options->memory, slab->public_part.data, size);
        status = status_no_memory();
    }
    if (status != CC_OK) {
        free(slab);
        return status;
    }
    list_append(&pool->slabs, &slab->link);
    pool->footprint += footprint_of(pool, size);
    pool->usage.reserved += size;
    pool->usage.peak_reserved = MAX(pool->usage.peak_reserved, pool->usage.reserved);
    return CC_OK;
}

static void release_slab(struct pool *pool, struct slab *slab)
{
    const struct pool_options *options = &pool->options;
    LIST_FOR_EACH (node, &slab->ranges) {
        drop_range(pool, range_at(node));
    }
    if (options->on_slab_release != NULL) {
        options->on_slab_release(options->context, &slab->public_part);
    }
    if (!options->leaves_freeing) {
        device_free(options->device, options->memory, slab->public_part.data,
                    slab->public_part.size);
    }
    pool->footprint -= footprint_of(pool, slab->public_part.size);
    pool->usage.reserved -= slab->public_part.size;
    list_remove(&slab->link);
    free(slab);
}

static void release_empty_slabs(struct pool *pool, bool spares_reserved)
{
    LIST_FOR_EACH (node, &pool->slabs) {
        struct slab *slab = CONTAINER_OF(node, struct slab, link);
        const struct range *first = range_at(slab->ranges.next);
        if (is_free(first) && first->block.size == slab->public_part.size &&
            !(spares_reserved && slab->is_reserved)) {
            release_slab(pool, slab);
        }
    }
}

static size_t room_below(size_t bound, size_t taken)
{
    return bound - MIN(taken, bound);
}

/* Returns the largest slab that the limit would allow, if slabs of `released` bytes went first. */
static size_t room_for_slab(const struct pool *pool, size_t released)
{
    size_t limit = pool->options.limit;
    size_t room =
        MIN(room_below(limit, pool->usage.reserved - released),
            room_below(limit + ROUNDING_ALLOWANCE - GPU_PAGE_SIZE, pool->footprint - released));
    return room - room % POOL_ALIGNMENT;
}

static cc_status refuse(const struct pool *pool, cc_status status)
{
    return status_wrap(status, "the pool has %s, with %s in use",
                       text_bytes(pool->usage.reserved).text, text_bytes(pool->usage.used).text);
}

static cc_status refuse_past(const struct pool *pool, size_t size, size_t bound)
{
    return refuse(pool, status_set(CC_ERROR_MEMORY, "cannot allocate %s within %s",
                                   text_bytes(size).text, text_bytes(bound).text));
}

/* Large blocks get a slab that holds a whole number of them: 600 MiB tiles in 1 GiB slabs would
 * leave two fifths of the device unused. */
static size_t slab_size_for(size_t size, size_t most)
{
    size_t blocks = most / MAX(size, 1);
    return blocks < 128 ? MAX(blocks, 1) * size : most;
}

/* A device that others use too may have room for a smaller slab. */
static cc_status add_largest_slab(struct pool *pool, size_t size)
{
    size_t most =
        pool->options.is_direct ? size : MIN(pool->next_slab_size, room_for_slab(pool, 0));
    for (;;) {
        size_t slab_size = slab_size_for(size, most);
        cc_status status = add_slab(pool, slab_size, false);
        if (status != CC_ERROR_MEMORY || slab_size == size) {
            return status;
        }
        most = align_up(slab_size / 4, POOL_ALIGNMENT);
    }
}

static cc_status grow(struct pool *pool, size_t size)
{
    if (size > room_for_slab(pool, pool->idle)) {
        return refuse_past(pool, size, pool->options.limit);
    }
    cc_status status =
        size <= room_for_slab(pool, 0) ? add_largest_slab(pool, size) : CC_ERROR_MEMORY;
    if (status == CC_ERROR_MEMORY && pool->idle != 0) {
        release_empty_slabs(pool, true);
        status = add_largest_slab(pool, size);
    }
    if (status != CC_OK) {
        return refuse(pool, status);
    }
    pool->next_slab_size =
        MIN(2 * MAX(pool->next_slab_size, size), pool->options.largest_slab_size);
    return CC_OK;
}

static cc_status add_exact_slab(struct pool *pool, size_t size, bool is_reserved)
{
    if (size > room_below(pool->options.maximum, pool->usage.reserved)) {
        return refuse_past(pool, size, pool->options.maximum);
    }
    cc_status status = add_slab(pool, size, is_reserved);
    return status != CC_OK ? refuse(pool, status) : CC_OK;
}

static cc_status grow_as_last_resort(struct pool *pool, size_t size)
{
    release_empty_slabs(pool, true);
    return add_exact_slab(pool, size, false);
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
    struct pool_options *own = &created->options;
    *own = *options;
    own->maximum = own->maximum != 0 ? MIN(own->maximum, LARGEST_REQUEST) : LARGEST_REQUEST;
    own->limit = own->limit != 0 ? MIN(own->limit, own->maximum) : own->maximum;
    own->largest_slab_size =
        own->largest_slab_size != 0 ? own->largest_slab_size : LARGEST_GROWN_SLAB;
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
    mpool_clear(&pool->records);
    free(pool);
}

cc_status pool_reserve(struct pool *pool, size_t size)
{
    TRY(round_request(pool, &size));
    return add_exact_slab(pool, size, true);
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

static cc_status take_block(struct pool *pool, size_t size, bool is_last_resort,
                            struct pool_block **block)
{
    TRY(round_request(pool, &size));
    struct size_bin_entry *bin_entry = size_bins_find(&pool->bins, size);
    if (bin_entry == NULL) {
        TRY(is_last_resort ? grow_as_last_resort(pool, size) : grow(pool, size));
        bin_entry = size_bins_find(&pool->bins, size);
    }
    struct range *range = CONTAINER_OF(bin_entry, struct range, bin_entry);
    mark_taken(pool, range);
    trim(pool, range, size);
    pool->usage.used += range->block.size;
    *block = &range->block;
    return CC_OK;
}

static cc_status allocate(struct pool *pool, size_t size, bool is_last_resort,
                          struct pool_block **block)
{
    *block = NULL;
    cc_status status = take_block(pool, size, is_last_resort, block);
    if (status == CC_OK) {
        pool_log_add(pool->options.log, POOL_ALLOCATE, (*block)->data, (*block)->size);
    } else {
        pool_log_add(pool->options.log, POOL_ALLOCATE_FAILURE, NULL, size);
    }
    return status;
}

cc_status pool_allocate(struct pool *pool, size_t size, struct pool_block **block)
{
    return allocate(pool, size, false, block);
}

bool pool_has_free_block(struct pool *pool, size_t size)
{
    return size <= LARGEST_REQUEST &&
           size_bins_find(&pool->bins, align_up(size, POOL_ALIGNMENT)) != NULL;
}

cc_status pool_allocate_last_resort(struct pool *pool, size_t size, struct pool_block **block)
{
    return allocate(pool, size, true, block);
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
    pool_log_add(pool->options.log, POOL_FREE, block->data, block->size);
    pool->usage.used -= block->size;
    absorb(pool, range, range->in_slab.previous);
    absorb(pool, range, range->in_slab.next);
    mark_free(pool, range);
    if (idle_bytes(range) != 0 &&
        (pool->options.is_direct || pool->usage.reserved > pool->options.limit)) {
        release_slab(pool, slab_of(range));
    }
}

void pool_trim(struct pool *pool)
{
    release_empty_slabs(pool, false);
}

void pool_set_limit(struct pool *pool, size_t limit)
{
    pool->options.limit = MIN(limit, pool->options.maximum);
}

void pool_visit_free(const struct pool *pool,
                     void (*visit)(void *context, const struct pool_block *range), void *context)
{
    LIST_FOR_EACH (slab, &pool->slabs) {
        LIST_FOR_EACH (node, &CONTAINER_OF(slab, struct slab, link)->ranges) {
            if (is_free(range_at(node))) {
                visit(context, &range_at(node)->block);
            }
        }
    }
}

struct pool_usage pool_usage(const struct pool *pool)
{
    return pool->usage;
}
