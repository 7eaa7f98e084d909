/* Sends the scheduler a worker's metrics, for the status and the timeline. */
#pragma once

#include "worker/runtime/state.h"

/* Sends the metrics that have changed since the last call. */
void metrics_report(struct worker_runtime *worker);

/* Records a transfer that has just ended, for the timeline. */
void metrics_note_transfer(struct worker_runtime *worker, const struct transfer *transfer,
                           cc_status status);
