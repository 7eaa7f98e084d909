/* The scheduler's logic, as a state machine: messages and the time go in, and messages come out.
 * It has no socket, clock or thread, so a simulator drives it just as the server does. */
#pragma once

#include "scheduler/core/model/options.h"

struct scheduler_core;

cc_status scheduler_core_create(const struct scheduler_core_options *options,
                                struct scheduler_core **core);

/* Says goodbye to every node, with this thread's message if `reason` is a failure. */
void scheduler_core_destroy(struct scheduler_core *core, cc_status reason);

/* Handles one message. If that is invalid, its sender is disconnected. */
void scheduler_core_receive(struct scheduler_core *core, uint64_t connection,
                            const struct message *message, int64_t now);

/* Removes the node of a connection that is gone or unusable. `reason` completes "the worker
 * ...". */
void scheduler_core_drop(struct scheduler_core *core, uint64_t connection, const char *reason);

/* Sends the tasks that can go. Call it after a run of events, since placement is better for knowing
 * all of them. Returns when to call it again if nothing happens, or CLOCK_NEVER. */
int64_t scheduler_core_dispatch(struct scheduler_core *core, int64_t now);

/* Sends heartbeats, and drops the workers that have been silent for too long. A silent client
 * may only be stopped, and stays until its connection is dropped. A `now` of zero drops nobody. */
void scheduler_core_tick(struct scheduler_core *core, int64_t now);

/* Starts every timeout afresh. Call it when the process has been paused until now. */
void scheduler_core_resume(struct scheduler_core *core, int64_t now);

struct scheduler_counts {
    size_t n_workers; /* Only running workers count. */
    size_t n_objects; /* Objects that are lineage only do not count. */
    uint64_t lineage_bytes;
    uint64_t checkpoint_bytes;
    uint64_t n_saved; /* Checkpoints have saved this many objects so far. */
    size_t n_tasks;   /* Tasks that have ended do not count. */
    bool is_told_to_stop;
    bool is_out_of_memory; /* The core's records can no longer be trusted, so destroy it. */
};

struct scheduler_counts scheduler_core_counts(const struct scheduler_core *core);
