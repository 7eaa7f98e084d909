/* Does the supervisor's I/O: starts and kills worker processes, and turns their reports into
 * events.
 *
 * One thread calls process_manager_progress() and process_manager_sleep() in turn, and only that
 * thread may read the supervisor. */
#pragma once

#include "common/base/stopwatch.h"
#include "common/os/doorbell.h"
#include "worker/launcher/plan/worker_plan.h"
#include "worker/launcher/process/worker_command.h"
#include "worker/launcher/startup_progress.h"
#include "worker/launcher/supervisor.h"

#include <pthread.h>

/* What another thread asks for through launcher_scale() or launcher_ensure_exit(). */
struct process_request {
    size_t count;  /* The number of workers to scale to, if `node` is zero. */
    uint64_t node; /* The node that must exit. */
    enum departure departure;
};

struct process_manager {
    /* Any thread may set these flags, and then rings the bell. Each takes effect before the next
     * event is handled. */
    atomic_bool expects_exits;
    atomic_bool is_stopping;
    struct doorbell bell;

    const cc_config *config;
    struct launcher_target target; /* The owner sets this before the first plan. */
    struct plan plan;
    struct worker_command command;
    struct supervisor supervisor;
    size_t slots_capacity;
    struct child **children; /* There is at least one for each slot. */
    size_t n_children;
    size_t children_capacity;
    struct pollfd *polled; /* There is room for the bell and each child. */
    size_t polled_capacity;
    struct stopwatch stopwatch;
    bool shows_progress;
    struct startup_progress progress;

    pthread_mutex_t lock; /* It guards the requests. */
    struct process_request *requests;
    size_t n_requests;
    size_t requests_capacity;
};

/* `*manager` starts as zero, and needs process_manager_clear() even after a failure. `config`
 * outlives it. */
cc_status process_manager_init(struct process_manager *manager, const cc_config *config,
                               bool shows_progress);

/* Exchanges the present plan for one that is no smaller. Processes follow it from their next start
 * on, and a request to scale starts the new ones. A failure changes nothing. */
cc_status process_manager_swap_plan(struct process_manager *manager, struct plan *plan);

/* Call this only once the supervisor is done, or before any progress. */
void process_manager_clear(struct process_manager *manager);

/* Handles all that has happened or is due. */
void process_manager_progress(struct process_manager *manager);

/* Waits until there may be more work, or the bell rings. */
void process_manager_sleep(struct process_manager *manager);

/* Any thread may call this. The requests take effect in order. */
cc_status process_manager_request(struct process_manager *manager, struct process_request request);
