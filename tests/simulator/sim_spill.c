/* Spills and reloads: the copies between a simulated worker's tiers. Each path carries one copy at
 * a time, but their ends are reported in any order. The bytes move at the end, and the target holds
 * garbage until then. */
#include "tests/simulator/sim_state.h"

enum { DISK_SLOWNESS = 10 };

/* Of the writes to a full disk, this share fails before it has started. */
enum { EARLY_FAILURE_PERCENT = 10 };

struct move {
    struct event end;
    struct sim_worker *worker;
    struct sim_block *from;
    struct sim_block *to;
    const void *source; /* in `from` */
    size_t size;
    struct transfer *transfer;
};

void sim_fill_disk(struct sim_worker *worker, int64_t span)
{
    worker->memory.disk_full_until = worker->node.sim->timeline.now + span;
}

void sim_damage_disk(struct sim_worker *worker, unsigned percent)
{
    worker->memory.damage_percent = percent;
}

static cc_status check_room(const struct sim_worker *worker, enum tier tier)
{
    struct sim *sim = worker->node.sim;
    if (tier == TIER_DISK && sim->timeline.now < worker->memory.disk_full_until) {
        sim->allowed_errors |= error_bit(CC_ERROR_MEMORY);
        sim->totals.n_writes_failed++;
        return status_set(CC_ERROR_MEMORY, "the disk is full");
    }
    return CC_OK;
}

static cc_status copy_bytes(const struct move *move)
{
    struct sim *sim = move->worker->node.sim;
    const struct sim_memory *memory = &move->worker->memory;
    TRY(check_room(move->worker, move->to->tier));
    if (move->from->tier == TIER_DISK) {
        move->from->is_damaged |= random_chance(&sim->timeline, memory->damage_percent);
    }
    if (move->from->is_damaged) {
        sim->has_losses = true;
        sim->allowed_errors |=
            sim->timeline.now > 2 * SIM_HEARTBEAT_TIMEOUT ? error_bit(CC_ERROR_LOST) : 0;
        return status_set(CC_ERROR_LOST, "the spill file is damaged");
    }
    memcpy(move->to->bytes, move->source, move->size);
    sim->totals.bytes_into[move->to->tier] += move->size;
    return CC_OK;
}

static void end_move(struct event *end)
{
    struct move *move = CONTAINER_OF(end, struct move, end);
    struct sim_worker *worker = move->worker;
    if (!worker->node.has_ended) {
        cc_status status = copy_bytes(move);
        timeline_trace(&worker->node.sim->timeline, "%s has moved %zu bytes from %s to %s: %s",
                       worker->node.name, move->size, tier_names[move->from->tier],
                       tier_names[move->to->tier], cc_status_name(status));
        sim_block_release(move->to, USE_COPY_TO);
        if (move->to->tier == TIER_MAPPING && status == CC_OK) {
            move->to->block.data = move->to->bytes;
            move->to->shown = move->from;
        } else {
            sim_block_release(move->from, USE_COPY_FROM);
        }
        sim_worker_check(worker,
                         worker_core_end_transfer(worker->core, move->transfer, status, NULL));
        sim_node_wake(&worker->node);
    }
    timeline_free(move);
}

/* Returns how long it is from now until the copy is through. */
static int64_t reserve_path(struct sim_worker *worker, const struct tier_move *move)
{
    bool has_disk = move->from_tier == TIER_DISK || move->to_tier == TIER_DISK;
    int64_t *busy_until = &worker->memory.busy_until[has_disk ? TIER_DISK : move->to_tier];
    int64_t now = worker->node.sim->timeline.now;
    int64_t span = worker->options.mebibyte_time * (int64_t)move->size / (int64_t)MIB;
    *busy_until = MAX(*busy_until, now) + span * (has_disk ? DISK_SLOWNESS : 1);
    return *busy_until - now;
}

cc_status sim_spill_start_move(struct sim_worker *worker, const struct tier_move *order,
                               struct transfer *transfer)
{
    struct sim *sim = worker->node.sim;
    if (order->to_tier == TIER_DISK && random_chance(&sim->timeline, EARLY_FAILURE_PERCENT)) {
        TRY(check_room(worker, order->to_tier));
    }
    struct move *move = timeline_allocate(&sim->timeline, sizeof *move);
    *move = (struct move){.worker = worker,
                          .from = sim_block_of(worker, order->from_tier, order->from),
                          .to = sim_block_of(worker, order->to_tier, order->to),
                          .size = order->size,
                          .transfer = transfer};
    move->source = order->from_tier == TIER_DISK ? move->from->bytes : order->from->data;
    EXPECT(&sim->timeline,
           order->from_tier != order->to_tier && order->from_tier != TIER_MAPPING &&
               (order->to_tier != TIER_MAPPING || order->from_tier == TIER_DISK) &&
               order->size != 0 && order->size <= MIN(order->from->size, order->to->size),
           "%s cannot move %zu bytes from %s to %s", worker->node.name, order->size,
           tier_names[order->from_tier], tier_names[order->to_tier]);
    sim_block_acquire(move->from, USE_COPY_FROM);
    sim_block_acquire(move->to, USE_COPY_TO);
    oracle_poison(move->to->bytes, order->size);
    timeline_schedule(&sim->timeline, &move->end, reserve_path(worker, order) + 5 * sim_pause(sim),
                      end_move);
    return CC_OK;
}
