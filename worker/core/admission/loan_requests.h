#pragma once

#include "worker/core/model/core.h"

/* An immediate request is answered before this returns. */
void loan_requests_add(struct worker_core *core, struct loan_request *request);

/* Answers the requests in order. Returns whether one is still waiting for memory. */
bool loan_requests_serve(struct worker_core *core);

/* Fails the requests that are waiting, since the worker stops. */
void loan_requests_cancel(struct worker_core *core);
