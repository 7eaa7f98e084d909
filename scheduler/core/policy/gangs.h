/* Decides when gangs are sent, and sends them. */
#pragma once

#include "scheduler/core/model/state.h"

/* Settles aborted runs, and sends or refuses ready gangs. Returns whether it changed anything. */
bool gangs_dispatch(struct scheduler_core *core);
