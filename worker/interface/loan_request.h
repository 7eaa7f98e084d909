/* A request for a loan from a thread that runs no job. That thread owns the record, and waits until
 * an action of the core has answered. */
#pragma once

#include "common/base/list.h"
#include "common/base/status.h"

struct loan_request {
    size_t size;
    /* The worker itself may be waiting for the thread, so the request must wait for nothing. */
    bool is_immediate;
    struct list link;
    void *data; /* The core answers in `data` and `failure`. */
    struct failure failure;
};
