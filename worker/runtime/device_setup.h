/* Prepares a worker's device. */
#pragma once

#include "worker/runtime/state.h"

/* Enters the context, and creates the pools. The first executor does so when it is needed. */
cc_status device_setup_open(struct worker_runtime *worker);

/* Makes the device current again. A user's code may have made another context current, or none. */
void device_setup_restore(struct worker_runtime *worker);
