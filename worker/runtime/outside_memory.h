/* Counts the GPU memory that the process holds outside the pool against the device's limit. */
#pragma once

#include "worker/runtime/state.h"

/* `declared` is what the program says that its other allocators hold. The control thread calls this
 * in each iteration, and it does nothing on a host worker. */
void outside_memory_update(struct worker_runtime *worker, uint64_t declared);
