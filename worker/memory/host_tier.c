/* Pins host memory in the background. A slab is pageable at first, so a block is allocated at once.
 * A thread pins the slab, while moves between it and the device wait. That thread also unpins and
 * frees slabs, in order, so a released slab is gone before the one that replaces it is filled.
 *
 * Host objects have a pool of their own, which is never pinned, since most of them never meet the
 * GPU. A copy with memory that is not pinned blocks its caller, so the thread makes those copies.
 */
#include "worker/memory/host_tier.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <sys/mman.h>

/* Moves wait for a whole slab, and other calls of the driver may wait for its pinning. */
#define FIRST_SLAB_SIZE (8 * MIB)
#define LARGEST_SLAB_SIZE (256 * MIB)

#define SHORTEST_SLEEP (20 * MICROSECOND)
#define LONGEST_SLEEP (2 * MILLISECOND)

struct host_slab {
    void *data;
    size_t size;
    struct work_item pinning;
    struct work_item freeing;
    bool is_pinned; /* Only the thread touches this until `is_ready`. */
    bool is_ready;
    struct list waiting; /* Moves wait here until the slab is ready. */
};

static struct host_slab *find_slab(const struct host_tier *host, const struct pool_slab *slab)
{
    return slab != NULL ? id_map_get(&host->slabs, (uintptr_t)slab->data) : NULL;
}

static cc_status pin_slab(void *context, struct work_item *item)
{
    const struct host_tier *host = context;
    struct host_slab *slab = CONTAINER_OF(item, struct host_slab, pinning);
#ifdef MADV_POPULATE_WRITE
    /* Much of the time goes on fresh pages, and need not be spent inside the driver. */
    (void)madvise(slab->data, slab->size, MADV_POPULATE_WRITE);
#endif
    TRY(device_pin(host->options->device, slab->data, slab->size));
    slab->is_pinned = true;
    return CC_OK;
}

static cc_status free_slab(void *context, struct work_item *item)
{
    const struct host_tier *host = context;
    const struct host_slab *slab = CONTAINER_OF(item, struct host_slab, freeing);
    if (slab->is_pinned) {
        device_unpin(host->options->device, slab->data);
    }
    device_free(host->options->device, DEVICE_MEMORY_PAGEABLE, slab->data, slab->size);
    return CC_OK;
}

static cc_status copy_unpinned(void *context, struct work_item *item)
{
    const struct host_tier *host = context;
    struct device *device = host->options->device;
    const struct tier_move *move = &move_of(item)->what;
    TRY(device_copy(device, host->unpinned_stream, move->to->data, move->from->data, move->size));
    return device_stream_wait(device, host->unpinned_stream);
}

static void release_slab(void *context, struct pool_slab *pool_slab)
{
    struct host_tier *host = context;
    if (host->options->on_slab_release != NULL) {
        host->options->on_slab_release(host->options->context, pool_slab);
    }
    struct host_slab *slab = find_slab(host, pool_slab);
    if (slab == NULL) {
        device_free(host->options->device, DEVICE_MEMORY_PAGEABLE, pool_slab->data,
                    pool_slab->size);
        return;
    }
    id_map_remove(&host->slabs, (uintptr_t)slab->data);
    if (host->is_stopped) {
        (void)free_slab(host, &slab->freeing);
        free(slab);
    } else {
        host->departing_bytes += slab->size;
        /* This cannot fail, since pinning the slab started the thread. */
        (void)work_queue_add(&host->work, &slab->freeing);
    }
}

void host_tier_init(struct host_tier *host, const struct tiers_options *options)
{
    *host = (struct host_tier){.options = options};
    work_queue_init(&host->work, "cc-pin", options->device, options->owner, host);
    list_init(&host->to_host.in_flight);
    list_init(&host->to_device.in_flight);
    list_init(&host->ended);
}

cc_status host_tier_open(struct host_tier *host)
{
    struct pool_options pool = {
        .device = host->options->device,
        .memory = DEVICE_MEMORY_PAGEABLE,
        .first_slab_size = FIRST_SLAB_SIZE,
        .largest_slab_size = LARGEST_SLAB_SIZE,
        .limit = host->options->plan->limits.tiers[TIER_HOST],
        .on_slab_release = release_slab,
        .context = host,
        .leaves_freeing = true,
    };
    TRY(pool_create(&pool, &host->pool));
    TRY(device_open_host(&host->ram));
    struct pool_options ordinary = {
        .device = host->ram,
        .memory = DEVICE_MEMORY_OWN,
        .first_slab_size = FIRST_SLAB_SIZE,
        .largest_slab_size = LARGEST_SLAB_SIZE,
        .limit = pool.limit,
        .on_slab_release = host->options->on_slab_release,
        .context = host->options->context,
    };
    TRY(pool_create(&ordinary, &host->ordinary));
    TRY(copier_create(pool.device, &host->to_host.copier));
    TRY(copier_create(pool.device, &host->to_device.copier));
    return device_stream_create(pool.device, &host->unpinned_stream);
}

void host_tier_clear(struct host_tier *host)
{
    pool_destroy(host->pool);
    pool_destroy(host->ordinary);
    device_close(host->ram);
    device_stream_destroy(host->options->device, host->unpinned_stream);
    work_queue_clear(&host->work);
    id_map_clear(&host->slabs);
}

static cc_status adopt_slab(struct host_tier *host, const struct pool_slab *pool_slab)
{
    struct host_slab *slab = malloc(sizeof *slab);
    if (slab == NULL) {
        return status_no_memory();
    }
    *slab = (struct host_slab){
        .data = pool_slab->data,
        .size = pool_slab->size,
        .pinning.run = pin_slab,
        .freeing.run = free_slab,
    };
    list_init(&slab->waiting);
    cc_status status = id_map_put(&host->slabs, (uintptr_t)slab->data, slab);
    if (status == CC_OK) {
        status = work_queue_add(&host->work, &slab->pinning);
    }
    if (status != CC_OK) {
        id_map_remove(&host->slabs, (uintptr_t)slab->data);
        free(slab);
    }
    return status;
}

static bool is_past_limit(const struct host_tier *host)
{
    uint64_t reserved = pool_usage(host->pool).reserved + pool_usage(host->ordinary).reserved;
    return reserved > host->options->plan->limits.tiers[TIER_HOST];
}

/* The two pools have one limit, so the empty slabs of one go when the other needs their room. */
static void make_room_beside(const struct host_tier *host, struct pool *other)
{
    if (is_past_limit(host)) {
        pool_trim(other);
    }
}

bool host_tier_has_free_ordinary(const struct host_tier *host, size_t size)
{
    return !is_past_limit(host) && pool_has_free_block(host->ordinary, size);
}

cc_status host_tier_allocate_ordinary(struct host_tier *host, size_t size,
                                      struct pool_block **block)
{
    if (pool_allocate(host->ordinary, size, block) != CC_OK) {
        TRY(pool_allocate_last_resort(host->ordinary, size, block));
    }
    make_room_beside(host, host->pool);
    return CC_OK;
}

void host_tier_free(struct host_tier *host, struct pool_block *block)
{
    if (block != NULL) {
        pool_free(find_slab(host, block->slab) != NULL ? host->pool : host->ordinary, block);
    }
}

cc_status host_tier_allocate(struct host_tier *host, size_t size, struct pool_block **block)
{
    if (host->options->plan->limits.tiers[TIER_HOST] == 0) {
        return status_set(CC_ERROR_MEMORY, "cannot allocate %s: this worker has no host tier",
                          text_bytes(size).text);
    }
    TRY(pool_allocate(host->pool, size, block));
    make_room_beside(host, host->ordinary);
    const struct pool_slab *slab = (*block)->slab;
    cc_status status = find_slab(host, slab) == NULL ? adopt_slab(host, slab) : CC_OK;
    if (status != CC_OK) {
        pool_free(host->pool, *block);
        *block = NULL;
    }
    return status;
}

uint64_t host_tier_trim(struct host_tier *host)
{
    pool_trim(host->pool);
    return pool_usage(host->pool).reserved + host->departing_bytes;
}

static cc_status start_copy(struct host_tier *host, const struct host_slab *slab, struct move *move)
{
    if (slab == NULL || !slab->is_pinned) {
        move->item.run = copy_unpinned;
        return work_queue_add(&host->work, &move->item);
    }
    const struct tier_move *what = &move->what;
    struct copy_queue *queue = what->to_tier == TIER_HOST ? &host->to_host : &host->to_device;
    TRY(copier_start(queue->copier, what->to->data, what->from->data, what->size, move));
    if (list_is_empty(&queue->in_flight)) {
        queue->oldest_since = clock_now();
    }
    list_append(&queue->in_flight, &move->item.link);
    return CC_OK;
}

cc_status host_tier_start(struct host_tier *host, struct move *move)
{
    const struct tier_move *what = &move->what;
    struct host_slab *slab =
        find_slab(host, (what->to_tier == TIER_HOST ? what->to : what->from)->slab);
    if (slab == NULL || slab->is_ready) {
        return start_copy(host, slab, move);
    }
    list_append(&slab->waiting, &move->item.link);
    return CC_OK;
}

static void end_pinning(struct host_tier *host, struct host_slab *slab)
{
    cc_status pinned = work_item_result(&slab->pinning);
    if (host->is_stopped) {
        work_queue_cancel(&slab->waiting, &host->ended);
        return;
    }
    if (pinned != CC_OK && !host->has_warned) {
        host->has_warned = true;
        log_warning("cannot pin %s of host memory, so spilling to it is slower: %s",
                    text_bytes(slab->size).text, cc_last_error());
    }
    slab->is_ready = true;
    for (struct list *node; (node = list_pop(&slab->waiting)) != NULL;) {
        struct work_item *item = work_item_at(node);
        cc_status status = start_copy(host, slab, move_of(item));
        if (status != CC_OK) {
            work_item_end(item, status);
            list_append(&host->ended, node);
        }
    }
}

static void end_freeing(struct host_tier *host, struct host_slab *slab)
{
    if (work_item_result(&slab->freeing) != CC_OK) {
        (void)free_slab(host, &slab->freeing); /* The thread stopped before it freed the slab. */
    }
    host->departing_bytes -= slab->size;
    free(slab);
}

static void take_ended_work(struct host_tier *host)
{
    for (struct work_item *item; (item = work_queue_take(&host->work)) != NULL;) {
        if (item->run == pin_slab) {
            end_pinning(host, CONTAINER_OF(item, struct host_slab, pinning));
        } else if (item->run == free_slab) {
            end_freeing(host, CONTAINER_OF(item, struct host_slab, freeing));
        } else {
            list_append(&host->ended, &item->link);
        }
    }
}

static void stop_copies(struct host_tier *host, struct copy_queue *queue)
{
    copier_destroy(queue->copier);
    queue->copier = NULL;
    work_queue_cancel(&queue->in_flight, &host->ended);
}

void host_tier_stop(struct host_tier *host)
{
    host->is_stopped = true;
    work_queue_stop(&host->work);
    stop_copies(host, &host->to_host);
    stop_copies(host, &host->to_device);
    take_ended_work(host);
}

static cc_status poll_copies(struct copy_queue *queue, struct move **move)
{
    void *token = NULL;
    cc_status status = queue->copier != NULL ? copier_poll(queue->copier, &token) : CC_OK;
    *move = token;
    if (*move != NULL) {
        list_remove(&(*move)->item.link);
        queue->oldest_since = clock_now();
    }
    return status;
}

cc_status host_tier_poll(struct host_tier *host, struct move **move)
{
    take_ended_work(host);
    struct list *node = list_pop(&host->ended);
    if (node != NULL) {
        *move = move_of(work_item_at(node));
        return work_item_result(&(*move)->item);
    }
    cc_status status = poll_copies(&host->to_device, move);
    return *move != NULL ? status : poll_copies(&host->to_host, move);
}

/* A CUDA event cannot ring a doorbell. Sleeping for a share of the time that a copy has taken so
 * far sees its end late by no more than that share, whatever the speed of the bus. */
static int64_t longest_sleep(const struct copy_queue *queue)
{
    if (list_is_empty(&queue->in_flight)) {
        return CLOCK_NEVER;
    }
    int64_t share = (clock_now() - queue->oldest_since) / 8;
    return MIN(MAX(share, SHORTEST_SLEEP), LONGEST_SLEEP);
}

int64_t host_tier_longest_sleep(const struct host_tier *host)
{
    if (!list_is_empty(&host->ended) || work_queue_has_ended(&host->work)) {
        return 0;
    }
    int64_t to_host = longest_sleep(&host->to_host);
    int64_t to_device = longest_sleep(&host->to_device);
    return MIN(to_host, to_device);
}
