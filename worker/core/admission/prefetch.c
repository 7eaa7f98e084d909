/* Reloads spilled inputs ahead of the tasks that read them. Prefetching is best effort. The memory
 * queue guarantees that each task gets its memory. */
#include "worker/core/admission/prefetch.h"

#include "worker/core/spilling/eviction.h"
#include "worker/core/spilling/spill.h"
#include "worker/core/state/copies.h"
#include "worker/core/state/footprint.h"
#include "worker/core/state/ready_queue.h"

enum { TASKS_AHEAD = 64, INPUTS_AHEAD = 1024, MIN_LOADS = 2 };
#define MAX_LOADING_BYTES (256 * MIB)

/* How many more inputs one pass may look at, and how large they may be together in each tier. */
struct budget {
    uint64_t bytes[UPPER_TIERS];
    size_t n_inputs;
};

static bool can_start_load(const struct worker_core *core)
{
    return core->spilling.n_loads < MIN_LOADS ||
           core->spilling.loading_bytes <
               MIN(core->memory.limits.tiers[TIER_DEVICE] / 4, MAX_LOADING_BYTES);
}

/* Returns whether the pass may go on. An input that was evicted again before it was used is not
 * reloaded until its task is in the memory queue. */
static bool load_inputs(struct worker_core *core, const struct local_task *task, uint64_t horizon,
                        struct budget *budget)
{
    for (size_t i = 0; i < task->job.n_inputs; i++) {
        if (budget->n_inputs-- == 0) {
            return false;
        }
        struct local_object *input = local_task_input(task, i);
        if (input->state != LOCAL_OBJECT_PRESENT || input->readers.next != &task->inputs[i].link) {
            continue;
        }
        size_t size = input->content.view.size;
        enum tier tier = local_task_read_tier(task, input);
        if (size > budget->bytes[tier]) {
            return false;
        }
        budget->bytes[tier] -= size;
        bool is_too_early = input->is_reload_unused && task->state != LOCAL_TASK_NEEDS_MEMORY;
        if (local_object_needs_load(input, tier) && !local_object_is_being_read(input) &&
            !is_too_early) {
            struct pool_block *block = NULL;
            if (!can_start_load(core) ||
                eviction_allocate(core, (struct demand){FORCE_USUAL, horizon, size, .tier = tier},
                                  &block) != ROOM_MADE) {
                return false;
            }
            spill_reload(core, input, tier, block);
        }
    }
    return true;
}

/* Returns whether an arriving object that waits for memory would evict the task's inputs again. If
 * they were reloaded, some move would always be in flight, and that object would never get its
 * memory. */
static bool inputs_yield_to_arrival(const struct worker_core *core, const struct local_task *task)
{
    return !list_is_empty(&core->fetches.arrivals) && task->rank >= core->arrival.horizon;
}

/* A task that waits for inputs may do so for long, so nothing that has a reader is evicted for
 * it. */
static bool load_for(struct worker_core *core, const struct list *tasks, struct budget *budget)
{
    const struct list *link = tasks->next;
    for (size_t n = 0; link != tasks && n < TASKS_AHEAD; n++, link = link->next) {
        const struct local_task *task = local_task_of(link);
        uint64_t horizon = task->state == LOCAL_TASK_NEEDS_MEMORY ? task->rank + 1 : HORIZON_NONE;
        if (inputs_yield_to_arrival(core, task) || !load_inputs(core, task, horizon, budget) ||
            core->needs_dispatch) {
            return false;
        }
    }
    return true;
}

static void make_room_for_next(struct worker_core *core)
{
    uint64_t limit = core->memory.limits.tiers[TIER_DEVICE];
    const struct local_task *next = ready_queue_next(core, JOB_ON_STREAM);
    if (next == NULL && !list_is_empty(&core->queues.memory[0])) {
        next = local_task_of(core->queues.memory[0].next);
    }
    uint64_t growth = next != NULL ? footprint_growth(next) : 0;
    eviction_shrink(core, limit - (growth <= limit / 2 ? growth : 0), HORIZON_NONE);
}

void prefetch_run(struct worker_core *core)
{
    struct budget budget = {
        {copies_limit(core, TIER_DEVICE) / 2, copies_limit(core, TIER_HOST) / 2}, INPUTS_AHEAD};
    if (core->memory.used[TIER_DEVICE] > budget.bytes[TIER_DEVICE]) {
        make_room_for_next(core);
    }
    bool may_load = core->memory.spilled_bytes != 0 ||
                    (core->memory.n_host_objects != 0 && core->queues.n_needing_memory != 0);
    if (may_load && !core->is_just_in_time && load_for(core, &core->queues.memory[0], &budget) &&
        load_for(core, &core->queues.memory[1], &budget)) {
        load_for(core, &core->queues.waiting, &budget);
    }
}
