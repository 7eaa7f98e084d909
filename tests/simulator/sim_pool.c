/* A worker's memory. A block holds garbage when it is new and once it is freed. */
#include "sim_state.h"

#include <stdlib.h>

cc_status sim_pool_allocate(struct sim_worker *worker, size_t size, struct pool_block **block)
{
    struct sim *sim = worker->node.sim;
    EXPECT(&sim->timeline, size != 0, "%s allocates no bytes", worker->node.name);
    size = align_up(size, POOL_ALIGNMENT);
    if (size > worker->options.memory_size - worker->bytes_held ||
        random_chance(&sim->timeline, worker->options.failed_allocation_percent)) {
        sim->excuses |= excuse(CC_ERROR_MEMORY);
        timeline_trace(&sim->timeline, "%s cannot allocate %zu bytes", worker->node.name, size);
        return status_set(CC_ERROR_MEMORY, "there is no room for %zu bytes", size);
    }
    *block = malloc(sizeof **block + size);
    EXPECT(&sim->timeline, *block != NULL, "out of host memory");
    **block = (struct pool_block){.data = *block + 1, .size = size};
    oracle_spoil((*block)->data, size);
    worker->bytes_held += size;
    sim->totals.bytes_held += size;
    sim->totals.peak_bytes_held = MAX(sim->totals.peak_bytes_held, sim->totals.bytes_held);
    return CC_OK;
}

void sim_pool_free(struct sim_worker *worker, struct pool_block *block)
{
    worker->bytes_held -= block->size;
    worker->node.sim->totals.bytes_held -= block->size;
    oracle_spoil(block->data, block->size);
    free(block);
}
