/* Loads the records that sending parked tasks will touch into the CPU's cache. */
#pragma once

#include "scheduler/core/model/state.h"

enum { BACKLOG_PREFETCH_WINDOWS = 16 };

/* Prefetches for the next task of each of the first BACKLOG_PREFETCH_WINDOWS windows in the list.
 * Returns the number of those windows. */
size_t backlog_prefetch(const struct list *draining);
