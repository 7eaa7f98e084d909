/* A worker's logic, as a state machine: events go in, and actions come out. It has no socket,
 * clock, thread or device, so the simulator drives it just as a real worker does. One thread at a
 * time may call it. */
#pragma once

#include "worker/interface/actions.h"

struct worker_core;

/* Everything that the options point to must outlive the core. */
struct worker_core_options {
    const char *name;
    size_t n_threads;
    struct bytes resources; /* These are encoded as in common/protocol/resources.h. */
    bool is_just_in_time;   /* A spilled object is reloaded only when its task is next. */
    bool logs_spilling;
    const struct worker_actions *actions;
    void *context;
};

cc_status worker_core_create(const struct worker_core_options *options, struct worker_core **core);

/* Nothing may still be using the core's jobs or transfers. */
void worker_core_destroy(struct worker_core *core);

/* The limits must be set before the first task or object arrives. */
void worker_core_set_limits(struct worker_core *core, const struct memory_limits *limits);

/* Says that the rest of the process leaves only `bytes` for the objects in an upper tier. */
void worker_core_set_room(struct worker_core *core, enum tier tier, uint64_t bytes);

/* Offers a function to the scheduler. `plugin` is the id of its upload, or zero. It replaces an
 * earlier function with that name and id. With a NULL form, only the name is made known. */
cc_status worker_core_define(struct worker_core *core, uint64_t plugin, const char *name,
                             cc_form *form, void *state, uint64_t flags,
                             const cc_value_type *value_type);

/* Has the live values of an uploaded plugin serialized and destroyed. It may be unloaded once it
 * has none. */
void worker_core_evict_values(struct worker_core *core, uint64_t plugin);
bool worker_core_has_values(const struct worker_core *core, uint64_t plugin);

/* Tries again to serialize the values that are immovable for lack of memory. Returns whether there
 * are any. */
bool worker_core_retry_values(struct worker_core *core);

/* Forgets an uploaded plugin's functions, of which no task is left, and ends their loans. */
void worker_core_undefine(struct worker_core *core, uint64_t plugin);

/* When one of the calls below fails, the worker cannot go on. Where an event is itself a failure,
 * the caller leaves the reason in this thread's error message. */

cc_status worker_core_handle_scheduler(struct worker_core *core, const struct message *message);

/* `offer` is NULL, or a payload of `offer_size` bytes. */
cc_status worker_core_handle_peer(struct worker_core *core, uint32_t peer,
                                  const struct message *message, struct transport_payload *offer,
                                  size_t offer_size);

/* Handles a broken connection to a peer. */
cc_status worker_core_lose_peer(struct worker_core *core, uint32_t peer);

/* Says whether slabs that the pool gave back are still waiting for peers to unmap them. While they
 * are, nothing fails for lack of memory. An action may call this. */
void worker_core_note_pending_frees(struct worker_core *core, bool has_any);

/* Says that a pipelined job has left its thread, while its work may still be running. */
cc_status worker_core_return_job(struct worker_core *core, struct job *job);

cc_status worker_core_end_job(struct worker_core *core, struct job *job);

cc_status worker_core_end_value_job(struct worker_core *core, struct live_value *value,
                                    const struct value_outcome *outcome);

/* Answers a running job's request for memory in place, and returns true, if there is a free block
 * for it. That takes no action that does I/O or enters the driver. */
bool worker_core_try_request(struct worker_core *core, struct memory_request *request);

/* Takes a running job's request. An action answers it, at once or in a later dispatch. */
void worker_core_request_memory(struct worker_core *core, struct memory_request *request);

/* Takes the request of a thread that runs no job. An action answers it, at once if it is immediate.
 * Those that are waiting must be cancelled before the core is destroyed. */
void worker_core_request_loan(struct worker_core *core, struct loan_request *request);
void worker_core_cancel_loan_requests(struct worker_core *core);

/* Ends a loan on which no work is left. */
void worker_core_give_back(struct worker_core *core, void *data);

/* Starts a reclaim of the allocator's cache, unless one is running. */
void worker_core_reclaim(struct worker_core *core, cc_reclaim reason);
void worker_core_end_reclaim(struct worker_core *core);

/* `value` holds the bytes of a download. */
cc_status worker_core_end_transfer(struct worker_core *core, struct transfer *transfer,
                                   cc_status status, const void *value);

/* Starts the jobs, moves and receives that can start. Call it after a run of events. */
cc_status worker_core_dispatch(struct worker_core *core);

/* Names the jobs in flight to the scheduler, without touching them, when the worker has to end with
 * CC_ERROR_DEVICE or CC_ERROR_MEMORY. */
void worker_core_abandon_jobs(struct worker_core *core, cc_status status);

/* Returns the task of the only job in flight, or zero if there are none or several. */
uint64_t worker_core_lone_job(const struct worker_core *core);

/* Tells the scheduler that the task of the only job in flight has failed, when the worker has to
 * end because of that job. Puts the function's name before this thread's error message. */
void worker_core_fail_lone_job(struct worker_core *core, cc_status status);

/* Returns the last executor that has a blocking job, or zero. */
size_t worker_core_last_busy_executor(const struct worker_core *core);

/* Returns whether an object is on its way to or from another process. */
bool worker_core_has_transfers(const struct worker_core *core);

struct worker_counts {
    size_t n_objects;
    size_t n_tasks; /* This counts the tasks that have not ended, launched or not. */
    size_t n_jobs;
    uint64_t arriving_bytes; /* Objects from the scheduler take this much RAM outside the tiers. */
};

struct worker_counts worker_core_counts(const struct worker_core *core);

/* Returns how many of an upper tier's bytes are the estimates of live values. */
uint64_t worker_core_value_bytes(const struct worker_core *core, enum tier tier);

/* Returns the memory metrics, with those of the pool left at zero. */
struct message_memory worker_core_memory(const struct worker_core *core);

/* Describes the tasks that have their inputs, and wait for a resource or for memory. */
struct message_constrained worker_core_constrained(const struct worker_core *core);
