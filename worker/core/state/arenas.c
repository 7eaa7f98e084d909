/* An arena is a block that all of a function's jobs on the stream use in turn, so that its address
 * stays the same. It holds nothing between jobs, so it is the first thing to be evicted. */
#include "worker/core/state/arenas.h"

#include "worker/core/state/copies.h"

void arenas_remove(struct worker_core *core, size_t function)
{
    struct function_arena *arena = id_map_remove(&core->arenas, function);
    if (arena != NULL) {
        assert(arena->n_jobs == 0);
        copies_free_block(core, TIER_DEVICE, arena->block);
        core_free(core, arena, sizeof *arena);
    }
}

bool arenas_take(struct worker_core *core, struct local_task *task, size_t size)
{
    struct function_arena *arena = arenas_find(core, task->function);
    if (arena == NULL || arena->block->size < size) {
        if (arena != NULL && arena->n_jobs == 0) {
            arenas_remove(core, task->function);
        }
        return false;
    }
    arena->n_jobs++;
    arena->used_in = core->round;
    task->has_arena = true;
    task->job.scratch = arena->block->data;
    task->job.scratch_size = arena->block->size;
    return true;
}

void arenas_add(struct worker_core *core, uint32_t function, struct pool_block *block)
{
    struct function_arena *arena = core_allocate(core, sizeof *arena);
    if (arena != NULL && core_check(core, id_map_put(&core->arenas, function, arena))) {
        *arena = (struct function_arena){block, .function = function};
    } else {
        copies_free_block(core, TIER_DEVICE, block);
    }
}

void arenas_release(struct worker_core *core, struct local_task *task)
{
    task->has_arena = false;
    arenas_find(core, task->function)->n_jobs--;
}

bool arenas_evict(struct worker_core *core)
{
    const struct function_arena *oldest = NULL;
    const struct function_arena *arena;
    ID_MAP_FOR_EACH (arena, &core->arenas) {
        if (arena->n_jobs == 0 && (oldest == NULL || arena->used_in < oldest->used_in)) {
            oldest = arena;
        }
    }
    if (oldest != NULL) {
        arenas_remove(core, oldest->function);
    }
    return oldest != NULL;
}

void arenas_clear(struct worker_core *core)
{
    while (arenas_evict(core)) {
    }
    id_map_clear(&core->arenas);
}
