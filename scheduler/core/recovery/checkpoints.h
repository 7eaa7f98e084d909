/* Decides when long lineage is cut, and which objects are saved in its place. */
#pragma once

#include "scheduler/core/model/state.h"

/* Call it when a task has left its queue for a worker. It may begin a checkpoint. */
void checkpoints_note_sent(struct scheduler_core *core, const struct task *task);
