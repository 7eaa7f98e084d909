/* Checks the scheduler's books against each other, between two events. */
#ifndef SIMULATOR_AUDIT_H
#define SIMULATOR_AUDIT_H

#include "scheduler_core.h"
#include "timeline.h"

void audit_scheduler(struct timeline *timeline, const struct scheduler_core *core);

#endif
