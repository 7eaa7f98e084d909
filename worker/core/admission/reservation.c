/* Reserves the outputs and the scratch memory of a job. All that is known beforehand is taken at
 * its launch, or none of it is, so that tasks never hold a part and wait for the rest. */
#include "worker/core/admission/reservation.h"

#include "worker/core/state/arenas.h"
#include "worker/core/state/copies.h"
#include "worker/core/state/footprint.h"
#include "worker/core/state/store.h"

/* Only this many outputs may reuse a block. The rest come from the pool. */
enum { MAX_REUSED = 8 };

/* A guess of scratch memory is harmless if this many of it fit within the device's limit. */
enum { GUESSES_IN_LIMIT = 256 };

/* Returns an object whose block the output can take over, or NULL. */
static struct local_object *find_reusable(struct worker_core *core, const struct local_task *task,
                                          size_t index, size_t size)
{
    if (index == 0 && footprint_is_in_place(task)) {
        return local_task_input(task, 0);
    }
    return index < MAX_REUSED && !task->is_blocking ? store_take_reusable(core, size) : NULL;
}

static void reuse_block(const struct local_task *task, struct local_object *object,
                        struct local_object *reused, enum tier tier)
{
    copies_move_block(object, reused, tier);
    if (!task->is_blocking) {
        object->reused_from = reused;
        reused->reused_by = object;
    }
}

/* Only a job that can abort gets an arena, since it must give that up if it needs the room. */
static bool reserve_arena(struct worker_core *core, struct local_task *task, size_t size)
{
    if ((core->functions.table[task->function].flags & FUNCTION_KEEPS_SCRATCH) == 0 ||
        task->is_blocking || task->mode != RUN_MODE_SHARED || !local_task_is_undoable(task)) {
        return false;
    }
    if (arenas_take(core, task, size)) {
        return true;
    }
    struct pool_block *block;
    if (arenas_find(core, task->function) != NULL ||
        eviction_allocate(core, (struct demand){FORCE_MODEST, .size = size}, &block) != ROOM_MADE) {
        return false;
    }
    arenas_add(core, task->function, block);
    return arenas_take(core, task, size);
}

/* Reserves what the function's last run used. That is only a guess, so the job does without if
 * there is no room. A job that cannot abort must not find a wrong guess in its way. */
static void reserve_scratch(struct worker_core *core, struct local_task *task)
{
    size_t size = core->functions.table[task->function].scratch_size;
    uint64_t limit = core->memory.limits.tiers[TIER_DEVICE];
    bool is_harmless =
        size <= limit / GUESSES_IN_LIMIT && core->memory.used[TIER_DEVICE] <= limit / 2;
    if (size == 0 || !(local_task_is_undoable(task) || is_harmless) ||
        reserve_arena(core, task, size)) {
        return;
    }
    struct local_object *scratch = store_add_owned(core, task);
    if (scratch == NULL) {
        return;
    }
    struct local_object *reused = task->is_blocking ? NULL : store_take_reusable(core, size);
    if (reused != NULL) {
        reuse_block(task, scratch, reused, TIER_DEVICE);
    } else if (eviction_allocate(core, (struct demand){FORCE_MODEST, .size = size},
                                 &scratch->copies[TIER_DEVICE]) != ROOM_MADE) {
        return;
    }
    task->job.scratch = scratch->copies[TIER_DEVICE]->data;
    task->job.scratch_size = size;
}

static void undo(struct worker_core *core, const struct local_task *task,
                 struct local_object **reused_objects, size_t n_tried)
{
    for (size_t i = 0; i < n_tried; i++) {
        if (i < MAX_REUSED && reused_objects[i] != NULL) {
            store_reclaim(core, reused_objects[i]);
        } else {
            copies_drop_all(core, local_task_output(task, i));
        }
    }
}

static void commit(struct local_task *task, struct local_object **reused_objects)
{
    task->is_in_place = local_task_consumes(task) && reused_objects[0] == local_task_input(task, 0);
    for (size_t i = 0; i < task->job.n_outputs; i++) {
        struct local_object *output = local_task_output(task, i);
        output->content.view.size = footprint_of_output(task, i);
        enum tier tier = local_task_write_tier(task, i);
        if (i < MAX_REUSED && reused_objects[i] != NULL) {
            reuse_block(task, output, reused_objects[i], tier);
        }
        const struct pool_block *block = output->copies[tier];
        output->content.view.data = block != NULL ? block->data : NULL;
    }
    if (task->job.is_at_home && local_task_consumes(task)) {
        const struct local_object *input = local_task_input(task, 0);
        struct job_object *output = &local_task_output(task, 0)->content;
        output->belongs_on_host = input->content.belongs_on_host;
        output->view.device =
            input->home == TIER_HOST ? CC_DEVICE_HOST : input->content.view.device;
    }
}

enum room reservation_make(struct worker_core *core, struct local_task *task, enum force force)
{
    if (task->job.value_type != NULL && local_task_kind(task) != JOB_IMMEDIATE) {
        enum room room = eviction_keep_limits(core, force);
        if (room != ROOM_MADE) {
            return room;
        }
    }
    struct local_object *reused_objects[MAX_REUSED] = {0};
    uint64_t total = footprint_of_outputs(task, 0);
    for (size_t i = 0; (total != 0 || i == 0) && i < task->job.n_outputs; i++) {
        enum tier tier = local_task_write_tier(task, i);
        size_t size = footprint_of_output(task, i);
        struct local_object *reused = size != 0 ? find_reusable(core, task, i, size) : NULL;
        if (reused != NULL) {
            reused_objects[i] = reused;
        } else if (size != 0) {
            enum room room = eviction_allocate(core, (struct demand){force, 0, size, total, tier},
                                               &local_task_output(task, i)->copies[tier]);
            if (room != ROOM_MADE) {
                undo(core, task, reused_objects, i);
                return room;
            }
        }
        total -= tier == TIER_DEVICE ? footprint_add_block(0, size) : 0;
    }
    commit(task, reused_objects);
    if (force <= FORCE_USUAL) {
        reserve_scratch(core, task);
    }
    return ROOM_MADE;
}
