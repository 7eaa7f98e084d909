/* Workers that leave on request, one at a time or all in a restart. */
#pragma once

#include "scheduler/core/model/state.h"

/* `client` is NULL if the worker has asked to retire. */
void retirement_begin(struct scheduler_core *core, struct worker *worker,
                      const struct client *client, uint64_t request);

/* Moves objects off the retiring workers, and lets go of those that are done. Returns when to
 * call it again. */
int64_t retirement_advance(struct scheduler_core *core);

/* Lets the worker go at once, to be started again. Its objects are lost. */
void retirement_restart(struct scheduler_core *core, struct worker *worker);

/* Cancels every object, and lets all workers go to be started again. */
void retirement_restart_all(struct scheduler_core *core);

/* Restarts the workers whose members of gangs have ignored an abort for too long. */
void retirement_restart_stragglers(struct scheduler_core *core);
