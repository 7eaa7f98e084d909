/* A simulated worker's memory tiers, which give the guarantees of tiers.h and no more. A block
 * holds garbage when it is new and once it is freed, and counts its users so that a clash fails the
 * test. */
#include "tests/simulator/sim_state.h"

#include <stdlib.h>

const char *const tier_names[TIER_MAPPING + 1] = {"device", "host", "disk", "mapping"};

static struct timeline *timeline_of(const struct sim_worker *worker)
{
    return &worker->node.sim->timeline;
}

void sim_memory_start(struct sim_worker *worker)
{
    const struct sim_worker_options *options = &worker->options;
    struct sim_memory *memory = &worker->memory;
    memory->limits = (struct memory_limits){
        .tiers = {options->memory_limit, options->host_limit,
                  options->disk_limit != 0 ? options->disk_limit : UINT64_MAX},
        .device_maximum = options->memory_size,
        .maximum_name = "the GPU",
        .device = options->device,
        .host_maximum = GIB};
    for (enum tier tier = 0; tier < TIER_DISK; tier++) {
        arena_open(&memory->arenas[tier], timeline_of(worker));
    }
}

void sim_occupy_device(struct sim_worker *worker, size_t size, int64_t span)
{
    worker->memory.occupied = MIN(size, worker->options.memory_size);
    worker->memory.occupied_until = timeline_of(worker)->now + span;
}

void sim_leave_room(struct sim_worker *worker, enum tier tier, size_t size)
{
    if (!worker->node.has_ended) {
        worker_core_set_room(worker->core, tier, size);
        sim_node_wake(&worker->node);
    }
}

/* Returns how many bytes the tier's slabs can take in all, if their limit is `ceiling`. */
static size_t obtainable(const struct sim_worker *worker, enum tier tier, size_t ceiling)
{
    const struct sim_memory *memory = &worker->memory;
    bool is_shared = tier == TIER_DEVICE && timeline_of(worker)->now < memory->occupied_until;
    return MIN(ceiling, is_shared ? worker->options.memory_size - memory->occupied : SIZE_MAX);
}

static bool find_place(struct sim_worker *worker, struct sim_block *block, bool is_last_resort)
{
    struct arena *arena = &worker->memory.arenas[block->tier];
    size_t size = block->block.size;
    if (arena_take(arena, size, &block->place)) {
        return true;
    }
    arena_trim(arena, 0);
    size_t ceiling =
        is_last_resort ? worker->options.memory_size : worker->memory.limits.tiers[block->tier];
    size_t most = obtainable(worker, block->tier, ceiling);
    if (arena->reserved + size > most) {
        worker->node.sim->allowed_errors |= most < ceiling ? error_bit(CC_ERROR_MEMORY) : 0;
        return false;
    }
    size_t usual = is_last_resort ? 0 : MIN(worker->options.slab_size, most - arena->reserved);
    arena_add_slab(arena, MAX(size, usual));
    return arena_take(arena, size, &block->place);
}

static bool find_room(struct sim_worker *worker, struct sim_block *block, bool is_last_resort)
{
    const struct sim_memory *memory = &worker->memory;
    if (block->tier == TIER_MAPPING) {
        return true;
    }
    if (random_chance(timeline_of(worker), worker->options.failed_allocation_percent)) {
        worker->node.sim->allowed_errors |= error_bit(CC_ERROR_MEMORY);
        return false;
    }
    if (block->tier == TIER_DISK) {
        return block->block.size <= memory->limits.tiers[TIER_DISK] - memory->used[TIER_DISK];
    }
    return block->kind == BLOCK_HOST_OBJECT || find_place(worker, block, is_last_resort);
}

static void count_new(struct sim_worker *worker, const struct sim_block *block, bool is_last_resort)
{
    struct sim *sim = worker->node.sim;
    struct sim_memory *memory = &worker->memory;
    size_t used = memory->used[block->tier] += block->block.size;
    EXPECT(&sim->timeline,
           block->tier == TIER_MAPPING || block->kind == BLOCK_HOST_OBJECT ||
               used <= memory->limits.tiers[block->tier] ||
               (is_last_resort && worker->cache.is_borrowing) ||
               (is_last_resort && (sim->has_secessions || sim->has_values)) ||
               (is_last_resort && sim->largest_need > memory->limits.tiers[TIER_DEVICE]) ||
               (is_last_resort && (sim->allowed_errors & error_bit(CC_ERROR_MEMORY)) != 0),
           "%s passes the limit of its %s tier with %zu bytes", worker->node.name,
           tier_names[block->tier], used);
    sim->totals.n_host_blocks_past_limit +=
        block->tier == TIER_HOST && used > memory->limits.tiers[TIER_HOST];
    if (block->tier == TIER_DEVICE) {
        sim->totals.bytes_held += block->block.size;
        sim->totals.peak_bytes_held = MAX(sim->totals.peak_bytes_held, sim->totals.bytes_held);
        sim->totals.n_blocks_past_limit += used > memory->limits.tiers[TIER_DEVICE];
    }
}

static struct sim_block *create_block(struct sim_worker *worker, enum tier tier, size_t size,
                                      enum block_kind kind)
{
    size = align_up(size, POOL_ALIGNMENT);
    struct sim_block *self = aligned_alloc(POOL_ALIGNMENT, sizeof *self + size);
    EXPECT(timeline_of(worker), self != NULL, "out of host memory");
    *self = (struct sim_block){
        .block = {.data = tier < TIER_DISK ? self->bytes : NULL, size, &self->slab},
        .worker = worker,
        .tier = tier,
        .kind = kind};
    return self;
}

static struct pool_block *add_block(struct sim_worker *worker, struct sim_block *block)
{
    oracle_poison(block->bytes, block->block.size);
    EXPECT_OK(timeline_of(worker),
              id_map_put(&worker->memory.blocks, (uintptr_t)block->bytes, block));
    count_new(worker, block, block->kind == BLOCK_LAST_RESORT);
    return &block->block;
}

cc_status sim_memory_allocate(struct sim_worker *worker, enum tier tier, size_t size,
                              enum block_kind kind, struct pool_block **block)
{
    bool is_last_resort = kind == BLOCK_LAST_RESORT;
    struct timeline *timeline = timeline_of(worker);
    EXPECT(timeline,
           size != 0 && (kind == BLOCK_USUAL || tier == (is_last_resort ? TIER_DEVICE : TIER_HOST)),
           "%s asks its %s tier for %zu bytes", worker->node.name, tier_names[tier], size);
    struct sim_block *self = create_block(worker, tier, size, kind);
    size = self->block.size;
    bool is_found = find_room(worker, self, is_last_resort);
    timeline_trace(timeline, "%s %s %zu bytes beside %zu on its %s%s", worker->node.name,
                   is_found ? "takes" : "cannot have", size, worker->memory.used[tier],
                   tier_names[tier], is_last_resort ? ", as a last resort" : "");
    if (!is_found) {
        free(self);
        return status_set(CC_ERROR_MEMORY, "the %s has no room for %zu bytes", tier_names[tier],
                          size);
    }
    *block = add_block(worker, self);
    return CC_OK;
}

/* Host objects have no slabs here. */
bool sim_memory_has_free_block(struct sim_worker *worker, enum tier tier, size_t size)
{
    struct arena_place place;
    if (tier == TIER_HOST) {
        return true;
    }
    bool has_gap = arena_take(&worker->memory.arenas[tier], align_up(size, POOL_ALIGNMENT), &place);
    if (has_gap) {
        arena_give_back(&place);
    }
    return has_gap;
}

struct pool_block *sim_memory_make_loose(struct sim_worker *worker, size_t size)
{
    enum tier tier = worker->options.device == CC_DEVICE_CUDA ? TIER_HOST : TIER_DEVICE;
    return add_block(worker, create_block(worker, tier, size, BLOCK_HOST_OBJECT));
}

void sim_memory_free(struct sim_worker *worker, enum tier tier, struct pool_block *block)
{
    struct sim_memory *memory = &worker->memory;
    struct sim_block *self = sim_block_of(worker, tier, block);
    EXPECT(timeline_of(worker), block == &self->block, "%s frees a view", worker->node.name);
    EXPECT(timeline_of(worker), worker->node.has_ended || sim_block_is_unused(self),
           "%s frees a block of its %s tier that is in use", worker->node.name, tier_names[tier]);
    id_map_remove(&memory->blocks, (uintptr_t)self->bytes);
    if (self->shown != NULL) {
        EXPECT(timeline_of(worker), id_map_get(&memory->blocks, (uintptr_t)self->shown->bytes),
               "%s keeps a mapping of a block that it has freed", worker->node.name);
        sim_block_release(self->shown, USE_COPY_FROM);
    }
    if (tier < TIER_DISK && self->kind != BLOCK_HOST_OBJECT) {
        arena_give_back(&self->place);
        arena_trim(&memory->arenas[tier], memory->limits.tiers[tier]);
    }
    memory->used[tier] -= block->size;
    worker->node.sim->totals.bytes_held -= tier == TIER_DEVICE ? block->size : 0;
    oracle_poison(self->bytes, block->size);
    free(self);
}

static struct sim_block *find_block_around(const struct sim_worker *worker, const void *data)
{
    struct sim_block *block;
    ID_MAP_FOR_EACH (block, &worker->memory.blocks) {
        if ((uintptr_t)data - (uintptr_t)block->bytes < block->block.size) {
            return block;
        }
    }
    return NULL;
}

struct sim_block *sim_block_at(const struct sim_worker *worker, const void *data)
{
    struct sim_block *block = id_map_get(&worker->memory.blocks, (uintptr_t)data);
    block = block != NULL ? block : find_block_around(worker, data);
    EXPECT(timeline_of(worker), block != NULL, "%s uses memory that it does not hold",
           worker->node.name);
    return block;
}

struct sim_block *sim_block_of(const struct sim_worker *worker, enum tier tier,
                               struct pool_block *block)
{
    struct sim_block *self =
        sim_block_at(worker, CONTAINER_OF(block->slab, struct sim_block, slab)->bytes);
    EXPECT(timeline_of(worker), self->tier == tier, "%s takes a block of its %s for one of its %s",
           worker->node.name, tier_names[self->tier], tier_names[tier]);
    return self;
}

bool sim_block_is_unused(const struct sim_block *block)
{
    size_t n_users = 0;
    for (enum block_use use = 0; use < USE_COUNT; use++) {
        n_users += block->n_users[use];
    }
    return n_users == 0;
}

/* Jobs may share a block in any way, since a stream orders them. If the order is wrong, the oracle
 * finds wrong bytes. */
void sim_block_acquire(struct sim_block *block, enum block_use use)
{
    const unsigned *n_users = block->n_users;
    bool clashes = n_users[USE_COPY_TO] != 0 ||
                   (use == USE_COPY_TO && !sim_block_is_unused(block)) ||
                   (use == USE_COPY_FROM && n_users[USE_JOB_WRITES] != 0) ||
                   (use == USE_JOB_WRITES && n_users[USE_COPY_FROM] != 0);
    EXPECT(timeline_of(block->worker), !clashes,
           "%s uses a block of its %s tier (as %d) that is being written, or writes one in use",
           block->worker->node.name, tier_names[block->tier], use);
    block->n_users[use]++;
}

void sim_block_release(struct sim_block *block, enum block_use use)
{
    block->n_users[use]--;
}

size_t sim_memory_held(const struct sim_worker *worker)
{
    const size_t *used = worker->memory.used;
    return used[TIER_DEVICE] + used[TIER_HOST] + used[TIER_DISK] + used[TIER_MAPPING];
}

void sim_memory_report(struct sim_worker *worker)
{
    struct sim_memory *memory = &worker->memory;
    struct message_memory now = worker_core_memory(worker->core);
    EXPECT(timeline_of(worker),
           now.device_bytes ==
                   memory->used[TIER_DEVICE] + worker_core_value_bytes(worker->core, TIER_DEVICE) &&
               now.host_bytes ==
                   memory->used[TIER_HOST] + worker_core_value_bytes(worker->core, TIER_HOST) &&
               now.disk_bytes == memory->used[TIER_DISK],
           "%s miscounts the bytes in its tiers", worker->node.name);
    if (memcmp(&now, &memory->reported, sizeof now) != 0) {
        memory->reported = now;
        sim_node_post(&worker->node, (struct message){MESSAGE_MEMORY, .memory = now});
    }
}
