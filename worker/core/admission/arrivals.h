/* Finds memory at their homes for the objects that peers and the scheduler have offered. */
#pragma once

#include "worker/core/model/core.h"

/* Returns whether an object waits for memory that is on its way. */
bool arrivals_admit(struct worker_core *core);
