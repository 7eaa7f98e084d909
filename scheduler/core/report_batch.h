/* Batches workers' reports, so that the records which they concern are prefetched together. In a
 * large cluster those records have left the CPU's cache, and one report at a time would wait for
 * each in turn. The order of messages is kept. */
#pragma once

#include "scheduler/core/scheduler_core.h"

enum { REPORT_BATCH_SIZE = 16 };

struct report_batch {
    struct scheduler_core *core; /* The caller sets this, and zeroes the other fields. */
    size_t count;
    uint64_t connections[REPORT_BATCH_SIZE];
    struct message reports[REPORT_BATCH_SIZE];
};

/* Acts as scheduler_core_receive(), so the caller passes nothing more once a connection has been
 * hung up. That connection's reports that still wait are dropped. */
void report_batch_receive(struct report_batch *batch, uint64_t connection,
                          const struct message *message, int64_t now);

/* Passes on all reports that wait. Call it before any other call to the core. */
void report_batch_flush(struct report_batch *batch, int64_t now);
