/* A worker: its core, joined to a device, to its peers and to the scheduler.
 *
 * It starts in steps, which the caller takes in the order below and can time. One thread makes all
 * calls, except where a comment says otherwise. */
#pragma once

#include "worker/runtime/options.h"

#include <stdbool.h>

struct worker_runtime;

cc_status worker_create(const struct worker_options *options, struct worker_runtime **worker);

cc_status worker_open_device(struct worker_runtime *worker);

/* This step may run on another thread, beside the next two steps. Without it and
 * worker_prepare_device(), the first task or object does their work. */
cc_status worker_create_context(struct worker_runtime *worker);

/* Waits for the scheduler. Only its answer tells which interface UCX is to use. */
cc_status worker_connect(struct worker_runtime *worker);
cc_status worker_open_network(struct worker_runtime *worker);

/* Returns the name of the network interface that the step above has chosen. */
const char *worker_interface(const struct worker_runtime *worker);

/* Creates the streams, and the pool's first slab. */
cc_status worker_prepare_device(struct worker_runtime *worker);
/* Loads the built-in functions, the program's own, and the plugins of `preload`. */
cc_status worker_load_plugins(struct worker_runtime *worker);

/* Returns once the scheduler counts the worker as running. */
cc_status worker_register(struct worker_runtime *worker);

/* Returns the id by which clients know the worker. It is zero before the scheduler has welcomed the
 * worker, and after it has left. */
uint64_t worker_id(const struct worker_runtime *worker);

/* Runs tasks until the cluster shuts down or the worker is dismissed, which is CC_ERROR_CANCELLED,
 * or until it cannot go on. */
cc_status worker_serve(struct worker_runtime *worker);

/* Returns whether the scheduler's goodbye asked for a fresh process. */
bool worker_is_to_restart(const struct worker_runtime *worker);

/* Asks the scheduler to move its work and objects elsewhere, and then to let it go. Any thread may
 * call this. */
void worker_retire(struct worker_runtime *worker);

/* Makes the step that is waiting return CC_ERROR_CANCELLED. Any thread may call this. */
void worker_dismiss(struct worker_runtime *worker);

/* Says goodbye to the scheduler, with this thread's message if `reason` is a failure. */
void worker_leave(struct worker_runtime *worker, cc_status reason);

/* Returns whether a function or kernel may still be running. worker_destroy() would wait for it. */
bool worker_is_busy(const struct worker_runtime *worker);

void worker_destroy(struct worker_runtime *worker);
