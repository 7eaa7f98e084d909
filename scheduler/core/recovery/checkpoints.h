/* Decides when long lineage is cut, and which objects are saved in its place. */
#pragma once

#include "scheduler/core/model/state.h"

/* Call it when a task has been sent, or for one member when its gang has finished. It may begin a
 * checkpoint. */
void checkpoints_note_placed(struct scheduler_core *core, struct task *task);
