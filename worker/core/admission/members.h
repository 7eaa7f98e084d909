/* What the scheduler tells a worker about the members of gangs. */
#pragma once

#include "worker/core/model/core.h"

/* Handles a START, an ABORT or a SECEDE. */
void members_handle(struct worker_core *core, const struct message *message);

/* Stops a member at whatever stage it is. Returns false if the task is no member here. */
bool members_abort(struct worker_core *core, uint64_t id);
