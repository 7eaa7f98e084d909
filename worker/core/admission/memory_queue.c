/* Finds memory for the task at the front of the memory queue. Nothing that this task has gathered
 * is evicted for another. It evicts a few objects first, then empties the device, and then lays its
 * blocks out anew, so it is launched if it fits at all. */
#include "worker/core/admission/memory_queue.h"

#include "worker/core/admission/reservation.h"
#include "worker/core/admission/secession.h"
#include "worker/core/spilling/eviction.h"
#include "worker/core/spilling/spill.h"
#include "worker/core/state/copies.h"
#include "worker/core/state/executor_slots.h"
#include "worker/core/state/footprint.h"
#include "worker/core/state/local_resources.h"
#include "worker/core/state/ready_queue.h"
#include "worker/core/state/task_state.h"
#include "worker/core/tasks/jobs.h"
#include "worker/core/tasks/task_end.h"

static struct local_task *find_first(const struct worker_core *core)
{
    struct local_task *best = NULL;
    for (enum job_kind kind = 0; kind < JOB_KIND_COUNT; kind++) {
        const struct list *queue = &core->queues.memory[kind];
        if (!list_is_empty(queue) && executor_slots_have_room(core, kind) &&
            (best == NULL || local_task_of(queue->next)->place < best->place)) {
            best = local_task_of(queue->next);
        }
    }
    return best;
}

void memory_queue_choose_front(struct worker_core *core)
{
    if (core->queues.front == NULL || core->stage == STAGE_SHARING) {
        task_state_set_front(core, find_first(core));
        bool is_exclusive =
            core->queues.front != NULL && core->queues.front->mode == RUN_MODE_EXCLUSIVE;
        core->stage = is_exclusive ? STAGE_EMPTYING : STAGE_SHARING;
    }
    const struct local_task *front = core->queues.front;
    for (size_t i = 0; front != NULL && core->stage != STAGE_EMPTYING && i < front->job.n_inputs;
         i++) {
        local_task_input(front, i)->claimed_in = core->round;
    }
}

static uint64_t bytes_to_load(const struct local_task *task)
{
    uint64_t total = 0;
    for (size_t i = 0; i < task->job.n_inputs; i++) {
        const struct local_object *input = local_task_input(task, i);
        bool is_repeated = i != 0 && input == local_task_input(task, i - 1);
        if (local_task_needs_load(task, input) && !input->is_reading && !is_repeated) {
            total = footprint_add_block(total, footprint_of_input(task, i));
        }
    }
    return total;
}

/* Loads the task's inputs, and once all are where it reads them, launches it. */
static enum room gather(struct worker_core *core, struct local_task *task, enum force force)
{
    uint64_t total = bytes_to_load(task);
    bool is_resident = true;
    for (size_t i = 0; i < task->job.n_inputs; i++) {
        struct local_object *input = local_task_input(task, i);
        bool needs_load = local_task_needs_load(task, input);
        is_resident &= !needs_load;
        if (needs_load && !local_object_is_being_read(input)) {
            struct demand demand = {force, 0, input->content.view.size, total,
                                    local_task_read_tier(task, input)};
            struct pool_block *block = NULL;
            enum room room = eviction_allocate(core, demand, &block);
            if (room != ROOM_MADE) {
                return room;
            }
            total -= footprint_add_block(0, footprint_of_input(task, i));
            spill_reload(core, input, demand.tier, block);
        }
    }
    enum room room =
        is_resident && task == core->queues.front ? reservation_make(core, task, force) : ROOM_MADE;
    if (is_resident && task == core->queues.front && room == ROOM_MADE) {
        task_state_note_admission(core, task);
        jobs_start(core, task);
    }
    return room;
}

/* Takes the next step when nothing is in flight and the stage has brought no room. With a full disk
 * the task yields once, since the tasks behind it may free some. */
static void escalate(struct worker_core *core, struct local_task *task, uint64_t need)
{
    if (core->stage != STAGE_PACKED) {
        core->stage++;
        core_request_dispatch(core);
    } else if (core->memory.disk_failure.status != CC_OK && !task->has_yielded) {
        copies_retry_disk(core);
        task->has_yielded = true;
        task_state_set(core, task, LOCAL_TASK_NEEDS_MEMORY);
    } else {
        uint64_t on_host = footprint_lacking_on_host(task);
        task_end_fail(core, task,
                      on_host != 0 ? eviction_explain_host(core, on_host)
                                   : eviction_explain(core, need));
    }
}

static enum room try_stage(struct worker_core *core, struct local_task *task,
                           enum force last_resort)
{
    enum room room = ROOM_NONE;
    switch (core->stage) {
    case STAGE_SHARING:
        room = gather(core, task, FORCE_USUAL);
        return room == ROOM_NONE && last_resort == FORCE_PAST_LIMIT && core_is_quiet(core)
                   ? gather(core, task, last_resort)
                   : room;
    case STAGE_EMPTYING:
        eviction_shrink(core, 0, 0);
        if (core_is_quiet(core)) {
            core->actions->trim(core->context);
        }
        return ROOM_NONE;
    default:
        return gather(core, task, last_resort);
    }
}

static bool is_overtaken(struct worker_core *core, const struct local_task *front)
{
    const struct local_task *ready = ready_queue_next(core, local_task_kind(front));
    return core->stage == STAGE_SHARING && ready != NULL && ready->rank + 1 < front->place;
}

bool memory_queue_serve(struct worker_core *core)
{
    struct local_task *task = core->queues.front;
    if (task == NULL || is_overtaken(core, task)) {
        return false;
    }
    if (eviction_check_maximum(core, footprint_total(task, local_task_consumes(task))) != CC_OK) {
        task_end_fail(core, task, CC_ERROR_MEMORY);
        return false;
    }
    if (!secession_admits(core, task)) {
        return false;
    }
    if (!local_resources_take(core, task)) {
        task_state_set(core, task, LOCAL_TASK_CONSTRAINED);
        return false;
    }
    uint64_t need =
        footprint_total(task, footprint_is_in_place(task)) + core_unspillable_bytes(core);
    bool is_sharing = core->stage == STAGE_SHARING;
    enum room room = try_stage(core, task, eviction_last_resort(core, need));
    if (room == ROOM_NONE && task == core->queues.front && core_is_quiet(core)) {
        escalate(core, task, need);
    }
    return room != ROOM_MADE || !is_sharing;
}
