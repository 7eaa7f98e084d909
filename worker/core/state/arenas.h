/* The scratch memory that functions with FUNCTION_KEEPS_SCRATCH keep between their jobs. */
#pragma once

#include "worker/core/model/core.h"

/* Gives the task's job its function's arena as scratch memory, if that has `size` bytes. An idle
 * arena that is too small is freed. */
bool arenas_take(struct worker_core *core, struct local_task *task, size_t size);

static inline struct function_arena *arenas_find(const struct worker_core *core, size_t function)
{
    return id_map_get(&core->arenas, function);
}

/* Makes the block the arena of a function that has none. It takes the block over in any case. */
void arenas_add(struct worker_core *core, uint32_t function, struct pool_block *block);

/* Call this when the job of a task that has an arena has ended, or is rolled back. */
void arenas_release(struct worker_core *core, struct local_task *task);

/* Frees the idle arena that was used longest ago. Returns false if there is none. */
bool arenas_evict(struct worker_core *core);

/* The function has no job. */
void arenas_remove(struct worker_core *core, size_t function);

/* No job is left. */
void arenas_clear(struct worker_core *core);
