/* Owns the device's pool, and passes calls for the other tiers on to them. */
#include "worker/memory/tiers.h"

#include "common/base/clock.h"
#include "common/base/mpool.h"
#include "common/base/text.h"
#include "worker/memory/disk_tier.h"
#include "worker/memory/host_tier.h"
#include "worker/memory/loose_blocks.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define FIRST_SLAB_SIZE (32 * MIB)

#define RESERVE_TIMEOUT (5 * SECOND)
#define RESERVE_PAUSE (20 * MILLISECOND)

struct tiers {
    struct tiers_options options;
    struct pool_log *log;
    struct pool *pool;
    struct host_tier host;
    struct disk_tier disk;
    struct mpool moves;
    bool is_stopped;
};

static cc_status take_first_slab(struct pool *pool, const struct tiers_options *options)
{
    const struct memory_plan *plan = options->plan;
    size_t size =
        plan->reserve != 0 ? plan->reserve : MIN(FIRST_SLAB_SIZE, plan->limits.tiers[TIER_DEVICE]);
    size -= size % POOL_ALIGNMENT; /* Rounding up might pass the maximum. */
    if (plan->is_direct || size == 0) {
        return CC_OK;
    }
    bool is_gpu = options->device->kind == CC_DEVICE_CUDA;
    int64_t deadline = clock_now() + RESERVE_TIMEOUT;
    cc_status status = pool_reserve(pool, size);
    /* The memory of a killed worker comes back only once its peers have unmapped it. */
    while (is_gpu && status == CC_ERROR_MEMORY && clock_now() < deadline) {
        nanosleep(&(struct timespec){.tv_nsec = RESERVE_PAUSE}, NULL);
        status = pool_reserve(pool, size);
    }
    if (status != CC_OK) {
        return status_wrap(
            status, "cannot reserve %s for %s on %s%s", text_bytes(size).text,
            plan->reserve != 0 ? "pool_size" : "the pool", options->device->name,
            is_gpu && status == CC_ERROR_MEMORY ? ", whose memory other processes may hold" : "");
    }
    return CC_OK;
}

static cc_status create_parts(struct tiers *tiers, const struct tiers_options *options)
{
    const struct memory_plan *plan = options->plan;
    tiers->options = *options;
    host_tier_init(&tiers->host, &tiers->options);
    TRY(disk_tier_init(&tiers->disk, options));
    if (options->config->pool_log_directory != NULL) {
        TRY(pool_log_open(options->config->pool_log_directory, options->name, &tiers->log));
    }
    struct pool_options pool = {
        .device = options->device,
        .memory = plan->is_managed ? DEVICE_MEMORY_MANAGED : DEVICE_MEMORY_OWN,
        .first_slab_size = FIRST_SLAB_SIZE,
        .on_slab_release = options->on_slab_release,
        .context = options->context,
        .limit = plan->limits.tiers[TIER_DEVICE],
        .maximum = plan->limits.device_maximum,
        .is_direct = plan->is_direct,
        .log = tiers->log,
    };
    TRY(pool_create(&pool, &tiers->pool));
    TRY(take_first_slab(tiers->pool, options));
    /* A GPU that is so full that it must spill may have no room for a new stream. */
    TRY(host_tier_open(&tiers->host));
    return disk_tier_create_streams(&tiers->disk);
}

cc_status tiers_create(const struct tiers_options *options, struct tiers **tiers)
{
    *tiers = calloc(1, sizeof **tiers);
    if (*tiers == NULL) {
        return status_no_memory();
    }
    cc_status status = create_parts(*tiers, options);
    if (status != CC_OK) {
        tiers_destroy(*tiers);
        *tiers = NULL;
    }
    return status;
}

void tiers_stop(struct tiers *tiers)
{
    if (tiers != NULL && !tiers->is_stopped) {
        tiers->is_stopped = true;
        disk_tier_stop(&tiers->disk);
        host_tier_stop(&tiers->host);
    }
}

/* Keeps the message of a failure that the caller may be about to report. */
static void discard_moves(struct tiers *tiers)
{
    struct failure kept;
    failure_capture(&kept, CC_ERROR_CANCELLED);
    void *token = NULL;
    do {
        (void)tiers_poll(tiers, &token);
    } while (token != NULL);
    (void)failure_raise(&kept);
}

void tiers_destroy(struct tiers *tiers)
{
    if (tiers == NULL) {
        return;
    }
    tiers_stop(tiers);
    discard_moves(tiers);
    host_tier_clear(&tiers->host);
    disk_tier_clear(&tiers->disk);
    pool_destroy(tiers->pool);
    pool_log_close(tiers->log);
    mpool_clear(&tiers->moves);
    free(tiers);
}

static cc_status check_running(const struct tiers *tiers)
{
    return tiers->is_stopped ? status_set(CC_ERROR_CANCELLED, "the worker is stopping") : CC_OK;
}

cc_status tiers_allocate(struct tiers *tiers, enum tier tier, size_t size, enum block_kind kind,
                         struct pool_block **block)
{
    if (tier == TIER_DEVICE) {
        return kind == BLOCK_LAST_RESORT ? pool_allocate_last_resort(tiers->pool, size, block)
                                         : pool_allocate(tiers->pool, size, block);
    }
    *block = NULL;
    TRY(check_running(tiers));
    if (size == 0) {
        return status_set(CC_ERROR_ARGUMENT, "cannot allocate zero bytes");
    }
    if (tier == TIER_HOST) {
        return kind == BLOCK_HOST_OBJECT ? host_tier_allocate_ordinary(&tiers->host, size, block)
                                         : host_tier_allocate(&tiers->host, size, block);
    }
    return tier == TIER_DISK ? disk_tier_allocate(&tiers->disk, size, block)
                             : disk_tier_allocate_mapping(size, block);
}

bool tiers_has_free_block(struct tiers *tiers, enum tier tier, size_t size)
{
    return tier == TIER_DEVICE ? pool_has_free_block(tiers->pool, size)
                               : host_tier_has_free_ordinary(&tiers->host, size);
}

void tiers_free(struct tiers *tiers, enum tier tier, struct pool_block *block)
{
    if (tier < TIER_DISK && block != NULL && block->slab == NULL) {
        loose_block_destroy(block);
        return;
    }
    switch (tier) {
    case TIER_DEVICE:
        pool_free(tiers->pool, block);
        break;
    case TIER_HOST:
        host_tier_free(&tiers->host, block);
        break;
    case TIER_DISK:
        disk_tier_free(&tiers->disk, block);
        break;
    case TIER_MAPPING:
        disk_tier_free_mapping(block);
        break;
    }
}

void tiers_trim(struct tiers *tiers)
{
    pool_trim(tiers->pool);
}

void tiers_set_ram_limit(struct tiers *tiers, uint64_t limit)
{
    if (tiers->options.device->kind == CC_DEVICE_CUDA) {
        pool_set_limit(tiers->host.pool, MAX(limit, 1));
    }
}

void tiers_set_device_limit(struct tiers *tiers, uint64_t limit)
{
    pool_set_limit(tiers->pool, MAX(limit, 1));
    if (pool_usage(tiers->pool).reserved > MAX(limit, tiers->options.plan->reserve)) {
        pool_trim(tiers->pool);
    }
}

struct release {
    const struct tiers_options *options;
    bool has_transfers;
    uint64_t bytes;
};

/* A network card would go on using the old pages, so a slab first loses its registration. */
static void release_pages(void *context, const struct pool_block *range)
{
    struct release *release = context;
    size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    size_t head = align_up((uintptr_t)range->data, page_size) - (uintptr_t)range->data;
    size_t size = (range->size - MIN(head, range->size)) / page_size * page_size;
    if (size == 0 || (range->slab->tag != NULL && release->has_transfers)) {
        return;
    }
    if (range->slab->tag != NULL) {
        release->options->on_slab_release(release->options->context, range->slab);
        range->slab->tag = NULL;
    }
    release->bytes += madvise((char *)range->data + head, size, MADV_DONTNEED) == 0 ? size : 0;
}

uint64_t tiers_release_ram(struct tiers *tiers, bool has_transfers)
{
    bool has_gpu = tiers->options.device->kind == CC_DEVICE_CUDA;
    uint64_t pinned = has_gpu ? host_tier_trim(&tiers->host) : 0;
    const struct pool *ordinary = has_gpu ? tiers->host.ordinary : tiers->pool;
    struct release release = {&tiers->options, has_transfers};
    pool_visit_free(ordinary, release_pages, &release);
    return pinned + loose_blocks_total() + pool_usage(ordinary).reserved - release.bytes;
}

cc_status tiers_start_move(struct tiers *tiers, const struct tier_move *move, void *token)
{
    TRY(check_running(tiers));
    struct move *record = mpool_get(&tiers->moves, sizeof *record);
    if (record == NULL) {
        return status_no_memory();
    }
    *record = (struct move){.what = *move, .token = token};
    cc_status status = move->from_tier == TIER_DISK || move->to_tier == TIER_DISK
                           ? disk_tier_start(&tiers->disk, record)
                           : host_tier_start(&tiers->host, record);
    if (status != CC_OK) {
        mpool_put(&tiers->moves, record, sizeof *record);
    }
    return status;
}

cc_status tiers_poll(struct tiers *tiers, void **token)
{
    struct move *move = NULL;
    cc_status status = host_tier_poll(&tiers->host, &move);
    if (move == NULL) {
        status = disk_tier_poll(&tiers->disk, &move);
    }
    *token = NULL;
    if (move != NULL) {
        *token = move->token;
        mpool_put(&tiers->moves, move, sizeof *move);
    }
    return status;
}

int64_t tiers_longest_sleep(struct tiers *tiers)
{
    pool_log_flush(tiers->log);
    return disk_tier_has_events(&tiers->disk) ? 0 : host_tier_longest_sleep(&tiers->host);
}

struct pool_usage tiers_pool_usage(const struct tiers *tiers)
{
    return pool_usage(tiers->pool);
}
