/* Reads and writes spilled blocks. A block passes in chunks, each hashed while it is in the CPU's
 * cache. With a GPU, the chunks take turns in two buffers, so that one is on the bus while the
 * other is written or read. */
#include "worker/memory/disk_queue.h"

#include "worker/memory/extent_map.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define CHUNK_SIZE MIB
#define BUFFERS_SIZE (DISK_QUEUE_STAGES * CHUNK_SIZE)

void disk_queue_init(struct disk_queue *queue, const char *name,
                     const struct tiers_options *options, struct spill_file *file)
{
    *queue = (struct disk_queue){.file = file};
    work_queue_init(&queue->work, name, options->device, options->owner, queue);
}

cc_status disk_queue_create_streams(struct disk_queue *queue)
{
    for (size_t i = 0; i < DISK_QUEUE_STAGES; i++) {
        TRY(device_stream_create(queue->work.device, &queue->streams[i]));
    }
    return CC_OK;
}

void disk_queue_clear(struct disk_queue *queue)
{
    struct device *device = queue->work.device;
    for (size_t i = 0; i < DISK_QUEUE_STAGES; i++) {
        device_stream_destroy(device, queue->streams[i]);
    }
    if (queue->is_pinned) {
        device_unpin(device, queue->buffers);
    }
    device_free(device, DEVICE_MEMORY_PAGEABLE, queue->buffers, BUFFERS_SIZE);
    work_queue_clear(&queue->work);
}

/* Buffers that cannot be pinned serve too, and are still faster than a disk. */
static cc_status need_buffers(struct disk_queue *queue)
{
    struct device *device = queue->work.device;
    if (queue->buffers == NULL) {
        void *pages = NULL;
        TRY(device_allocate(device, DEVICE_MEMORY_PAGEABLE, BUFFERS_SIZE, &pages));
        queue->buffers = pages;
        queue->is_pinned = device_pin(device, pages, BUFFERS_SIZE) == CC_OK;
    }
    return CC_OK;
}

/* The next three functions describe the chunk that begins at `at`. */
static size_t chunk_size(const struct tier_move *move, size_t at)
{
    return MIN(move->size - at, CHUNK_SIZE);
}

static char *buffer_for(const struct disk_queue *queue, size_t at)
{
    return queue->buffers + at % BUFFERS_SIZE;
}

static struct device_stream *stream_for(const struct disk_queue *queue, size_t at)
{
    return queue->streams[at / CHUNK_SIZE % DISK_QUEUE_STAGES];
}

/* No copy may outlast its move, even if the move has failed. */
static cc_status wait_for_streams(struct disk_queue *queue, cc_status status)
{
    for (size_t i = 0; i < DISK_QUEUE_STAGES; i++) {
        cc_status waited = device_stream_wait(queue->work.device, queue->streams[i]);
        status = waited != CC_OK ? waited : status;
    }
    return status;
}

static cc_status fetch_chunk(struct disk_queue *queue, const struct tier_move *move, size_t at)
{
    return device_copy(queue->work.device, stream_for(queue, at), buffer_for(queue, at),
                       (const char *)move->from->data + at, chunk_size(move, at));
}

/* Waits until the chunk is in its buffer, with the next one on its way. */
static cc_status stage_chunk(struct disk_queue *queue, const struct tier_move *move, size_t at)
{
    if (at == 0) {
        TRY(fetch_chunk(queue, move, 0));
    }
    if (at + CHUNK_SIZE < move->size) {
        TRY(fetch_chunk(queue, move, at + CHUNK_SIZE));
    }
    return device_stream_wait(queue->work.device, stream_for(queue, at));
}

/* Each chunk's hash seeds the next one's. */
static cc_status write_chunks(struct disk_queue *queue, const struct tier_move *move,
                              bool is_staged)
{
    struct extent *extent = extent_of(move->to);
    uint64_t checksum = 0;
    for (size_t at = 0; at < move->size; at += CHUNK_SIZE) {
        TRY(work_queue_check_stop(&queue->work));
        if (is_staged) {
            TRY(stage_chunk(queue, move, at));
        }
        const char *chunk = is_staged ? buffer_for(queue, at) : (char *)move->from->data + at;
        checksum = XXH3_64bits_withSeed(chunk, chunk_size(move, at), checksum);
        TRY(spill_file_write(queue->file, extent->offset + at, chunk, chunk_size(move, at)));
    }
    extent->checksum = checksum;
    return CC_OK;
}

static cc_status read_chunks(struct disk_queue *queue, const struct tier_move *move, bool is_staged)
{
    struct device *device = queue->work.device;
    const struct extent *extent = extent_of(move->from);
    bool is_buffered = is_staged || move->to_tier == TIER_MAPPING;
    uint64_t checksum = 0;
    for (size_t at = 0; at < move->size; at += CHUNK_SIZE) {
        TRY(work_queue_check_stop(&queue->work));
        size_t size = chunk_size(move, at);
        char *chunk = is_buffered ? buffer_for(queue, at) : (char *)move->to->data + at;
        if (is_staged) {
            TRY(device_stream_wait(device, stream_for(queue, at)));
        }
        TRY(spill_file_read(queue->file, extent->offset + at, chunk, size));
        if (is_staged) {
            TRY(device_copy(device, stream_for(queue, at), (char *)move->to->data + at, chunk,
                            size));
        }
        checksum = XXH3_64bits_withSeed(chunk, size, checksum);
    }
    if (checksum != extent->checksum) {
        return status_set(CC_ERROR_LOST, "the file is damaged: its checksum has changed");
    }
    return CC_OK;
}

/* A mapping is checked by reading the file and not its pages, where a bad disk raises SIGBUS. */
static cc_status run_move(void *context, struct work_item *item)
{
    struct disk_queue *queue = context;
    const struct tier_move *move = &move_of(item)->what;
    if (move->to_tier == TIER_MAPPING) {
        TRY(need_buffers(queue));
        TRY(read_chunks(queue, move, false));
        return spill_file_map(queue->file, extent_of(move->from)->offset, move->to->size,
                              &move->to->data);
    }
    bool is_staged = queue->work.device->kind != CC_DEVICE_HOST &&
                     (move->from_tier == TIER_DEVICE || move->to_tier == TIER_DEVICE);
    TRY(is_staged ? need_buffers(queue) : CC_OK);
    cc_status status = move->to_tier == TIER_DISK ? write_chunks(queue, move, is_staged)
                                                  : read_chunks(queue, move, is_staged);
    return is_staged ? wait_for_streams(queue, status) : status;
}

cc_status disk_queue_start(struct disk_queue *queue, struct move *move)
{
    move->item.run = run_move;
    return work_queue_add(&queue->work, &move->item);
}
