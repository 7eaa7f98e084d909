/* Allocates extents of the spill file, and punches holes where they are freed. A freed extent may
 * be taken again at once: its hole is punched by the thread that writes, in order, and so before
 * anything new is written there. */
#include "worker/memory/disk_tier.h"

#include "common/base/text.h"

#include <stdlib.h>

/* Holes are whole multiples of this, so that freeing small blocks rarely costs a system call. */
#define HOLE_GRAIN (64 * KIB)

#define LEAST_FLUSH_SPAN (16 * MIB)
#define LARGEST_FLUSH_SPAN (256 * MIB)

struct hole {
    struct work_item item;
    struct file_span span;
};

cc_status disk_tier_init(struct disk_tier *disk, const struct tiers_options *options)
{
    const struct memory_plan *plan = options->plan;
    *disk = (struct disk_tier){.limit = plan->limits.tiers[TIER_DISK]};
    disk_queue_init(&disk->writer, "cc-spill-write", options, &disk->file);
    disk_queue_init(&disk->reader, "cc-spill-read", options, &disk->file);
    extent_map_init(&disk->extents);
    /* Dirty pages come on top of the RAM that the worker may fill, so they get a small share. */
    uint64_t share = plan->limits.tiers[plan->ram.tier] / 32;
    return spill_file_init(&disk->file, options->config->local_directory,
                           MIN(MAX(share, LEAST_FLUSH_SPAN), LARGEST_FLUSH_SPAN));
}

cc_status disk_tier_create_streams(struct disk_tier *disk)
{
    TRY(disk_queue_create_streams(&disk->writer));
    return disk_queue_create_streams(&disk->reader);
}

void disk_tier_stop(struct disk_tier *disk)
{
    disk->is_stopped = true;
    work_queue_stop(&disk->writer.work);
    work_queue_stop(&disk->reader.work);
}

void disk_tier_clear(struct disk_tier *disk)
{
    disk_queue_clear(&disk->writer);
    disk_queue_clear(&disk->reader);
    spill_file_clear(&disk->file);
    extent_map_clear(&disk->extents);
}

static cc_status cannot_spill(const struct disk_tier *disk, cc_status status, size_t size)
{
    return status_wrap(status, "cannot spill %s to %s, where %s is spilled", text_bytes(size).text,
                       disk->file.folder, text_bytes(disk->spilled).text);
}

cc_status disk_tier_allocate(struct disk_tier *disk, size_t size, struct pool_block **block)
{
    uint64_t room = disk->limit - MIN(disk->extents.used, disk->limit);
    struct extent *extent = NULL;
    cc_status status =
        size <= room ? extent_map_take(&disk->extents, size, &extent)
                     : status_set(CC_ERROR_MEMORY, "max_spill is %s", text_bytes(disk->limit).text);
    if (status != CC_OK) {
        return cannot_spill(disk, status, size);
    }
    *block = &extent->block;
    return CC_OK;
}

static cc_status punch(void *context, struct work_item *item)
{
    const struct disk_queue *writer = context;
    const struct hole *hole = CONTAINER_OF(item, struct hole, item);
    spill_file_punch(writer->file, hole->span.offset, hole->span.size);
    return CC_OK;
}

static uint64_t grain_below(uint64_t offset)
{
    return offset - offset % HOLE_GRAIN;
}

void disk_tier_free(struct disk_tier *disk, struct pool_block *block)
{
    struct extent *extent = extent_of(block);
    struct file_span freed = {extent->offset, block->size};
    disk->spilled -= extent->is_written ? block->size : 0;
    struct file_span gap = extent_map_give(&disk->extents, extent);

    /* The hole covers the grains that this block touched and no other block touches. */
    uint64_t start = MAX(grain_below(freed.offset), align_up(gap.offset, HOLE_GRAIN));
    uint64_t end =
        MIN(align_up(freed.offset + freed.size, HOLE_GRAIN), grain_below(gap.offset + gap.size));
    /* Without memory for the work item the space stays in the file, where it is used again. */
    struct hole *hole = start < end && !disk->is_stopped ? malloc(sizeof *hole) : NULL;
    if (hole != NULL) {
        *hole = (struct hole){.item.run = punch, .span = {start, end - start}};
        if (work_queue_add(&disk->writer.work, &hole->item) != CC_OK) {
            free(hole);
        }
    }
}

cc_status disk_tier_allocate_mapping(size_t size, struct pool_block **block)
{
    *block = malloc(sizeof **block);
    if (*block == NULL) {
        return status_no_memory();
    }
    **block = (struct pool_block){.size = size};
    return CC_OK;
}

void disk_tier_free_mapping(struct pool_block *block)
{
    if (block->data != NULL) {
        spill_file_unmap(block->data, block->size);
    }
    free(block);
}

cc_status disk_tier_start(struct disk_tier *disk, struct move *move)
{
    return disk_queue_start(move->what.to_tier == TIER_DISK ? &disk->writer : &disk->reader, move);
}

static cc_status end_write(struct disk_tier *disk, struct move *move)
{
    cc_status status = work_item_result(&move->item);
    if (status != CC_OK) {
        return cannot_spill(disk, status, move->what.size);
    }
    /* After a stop the block may have been freed. */
    if (!disk->is_stopped && !extent_of(move->what.to)->is_written) {
        extent_of(move->what.to)->is_written = true;
        disk->spilled += move->what.to->size;
    }
    return CC_OK;
}

cc_status disk_tier_poll(struct disk_tier *disk, struct move **move)
{
    struct work_item *item = work_queue_take(&disk->reader.work);
    if (item != NULL) {
        *move = move_of(item);
        cc_status status = work_item_result(item);
        if (status != CC_OK) {
            status_prepend("cannot read back %s that was spilled to %s",
                           text_bytes((*move)->what.size).text, disk->file.folder);
        }
        return status;
    }
    while ((item = work_queue_take(&disk->writer.work)) != NULL) {
        if (item->run != punch) {
            *move = move_of(item);
            return end_write(disk, *move);
        }
        (void)work_item_result(item);
        free(CONTAINER_OF(item, struct hole, item));
    }
    *move = NULL;
    return CC_OK;
}

bool disk_tier_has_events(const struct disk_tier *disk)
{
    return work_queue_has_ended(&disk->reader.work) || work_queue_has_ended(&disk->writer.work);
}
