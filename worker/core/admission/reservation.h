/* Takes a job's memory when it is launched. */
#pragma once

#include "worker/core/model/core.h"
#include "worker/core/spilling/eviction.h"

/* Gives all the task's outputs their blocks, or none. Its inputs must be loaded. */
enum room reservation_make(struct worker_core *core, struct local_task *task, enum force force);
