/* Joins the calls of pool.h, which any thread of the process may make, to the process's worker. */
#pragma once

#include "worker/runtime/state.h"

/* These are for the thread that has the worker's core. All do nothing for a worker that has not
 * opened the lender. */

void lender_open(struct worker_runtime *worker);

/* Fails all requests, now and later. */
void lender_close(struct worker_runtime *worker);

/* Passes what other threads have asked for to the core. Returns whether there was anything. */
bool lender_poll(struct worker_runtime *worker, int64_t now);

bool lender_has_events(const struct worker_runtime *worker);
int64_t lender_longest_sleep(const struct worker_runtime *worker);

/* The control thread cannot answer while it runs a set-up. So between these two calls it leaves the
 * core alone, and a thread that borrows enters the core itself. */
void lender_begin_set_up(struct worker_runtime *worker);
void lender_end_set_up(struct worker_runtime *worker);

/* These three are actions of the core. */
void lender_answer(void *context, struct loan_request *request);
uint64_t lender_cached_bytes(void *context);
bool lender_reclaim(void *context, cc_reclaim reason);

/* Any thread may call the rest, which do what the calls of pool.h do. */

cc_status lender_borrow(size_t size, bool may_wait, void **data);
cc_status lender_give_back(void *data);
cc_status lender_set_cache(const cc_cache *cache);
void lender_set_outside(size_t size);
