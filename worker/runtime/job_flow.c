/* A short task cannot afford two changes of thread for its end, and two more for each block that it
 * allocates. So its thread takes the lock and steps the core itself. The core decides just as it
 * would for the control thread, and no job is ever queued behind a running one.
 *
 * Such a thread never blocks on the lock. If it cannot have it soon, it leaves its event to the
 * control thread. */
#include "worker/runtime/job_flow.h"

#include "common/base/clock.h"
#include "common/os/thread.h"
#include "worker/runtime/memory_monitor.h"

/* The lock is mostly free again within this time, which is not worth giving up the CPU for. */
#define USUAL_LOCK_HOLD (3 * MICROSECOND)

/* Where CPUs are too few for spinning, the lock's holder may not be running at all. */
#define SHORTEST_LOCK_SPIN (10 * MICROSECOND)

static bool try_to_lock(struct worker_runtime *worker)
{
    if (pthread_mutex_trylock(&worker->flow.lock) == 0) {
        return true;
    }
    int64_t start = clock_now();
    int64_t longest = MAX(worker->spin_span, SHORTEST_LOCK_SPIN);
    for (int64_t waited = 0; waited < longest; waited = clock_now() - start) {
        if (waited > USUAL_LOCK_HOLD) {
            thread_relax();
        }
        if (pthread_mutex_trylock(&worker->flow.lock) == 0) {
            return true;
        }
    }
    return false;
}

/* Spinning first spares the other thread the system call that would wake this one. */
void job_flow_lock(struct worker_runtime *worker)
{
    if (!try_to_lock(worker)) {
        pthread_mutex_lock(&worker->flow.lock);
    }
}

void job_flow_unlock(struct worker_runtime *worker)
{
    pthread_mutex_unlock(&worker->flow.lock);
}

void job_flow_open(struct worker_runtime *worker)
{
    job_flow_lock(worker);
    worker->flow.is_open = true;
}

void job_flow_close(struct worker_runtime *worker)
{
    worker->flow.is_open = false;
    job_flow_unlock(worker);
}

static cc_status hand_in(struct worker_runtime *worker, struct job *job)
{
    if (job->member != NULL) {
        collectives_remove_member(&worker->collectives, job->member,
                                  job->status == CC_OK && !job->is_aborted);
    }
    if (!job->is_pipelined) {
        return worker_core_end_job(worker->core, job);
    }
    pipeline_add(worker->pipeline, job);
    return worker_core_return_job(worker->core, job);
}

static cc_status collect_jobs(struct worker_runtime *worker, struct executor *executor,
                              bool *is_active)
{
    for (;;) {
        struct job *job;
        TRY(executor_take(executor, &job));
        if (job == NULL) {
            return CC_OK;
        }
        *is_active = true;
        TRY(hand_in(worker, job));
    }
}

cc_status job_flow_collect(struct worker_runtime *worker, bool *is_active)
{
    *is_active |= worker->flow.has_served;
    worker->flow.has_served = false;
    for (struct job *job; worker->pipeline != NULL && (job = pipeline_take(worker->pipeline));) {
        *is_active = true;
        TRY(worker_core_end_job(worker->core, job));
    }
    for (size_t i = 0; i < worker->n_executors; i++) {
        TRY(collect_jobs(worker, worker->executors[i], is_active));
        struct memory_request *request = executor_take_request(worker->executors[i]);
        if (request != NULL) {
            *is_active = true;
            worker_core_request_memory(worker->core, request);
        }
    }
    return CC_OK;
}

cc_status job_flow_dispatch(struct worker_runtime *worker)
{
    TRY(worker_core_dispatch(worker->core));
    /* Jobs that are held back here count as busy, so no further buffer is mapped. */
    bool may_start_jobs = !transport_needs_idle_gpu(worker->network.transport);
    for (size_t i = 0; may_start_jobs && i < worker->n_executors; i++) {
        executor_flush(worker->executors[i]);
    }
    return CC_OK;
}

static bool enter(struct worker_runtime *worker)
{
    if (!try_to_lock(worker)) {
        return false;
    }
    bool may_enter = worker->flow.is_open && worker->failure.status == CC_OK &&
                     !atomic_load_explicit(&worker->is_dismissed, memory_order_relaxed);
    if (!may_enter) {
        job_flow_unlock(worker);
    }
    return may_enter;
}

static bool serve(void *context, struct executor *executor, int64_t now)
{
    struct worker_runtime *worker = context;
    struct job_flow *flow = &worker->flow;
    if (!enter(worker)) {
        return false;
    }
    /* The control thread reads the process's size while the job can still be blamed for it. */
    if (memory_monitor_is_due(&worker->monitor, now)) {
        job_flow_end_pause(worker);
        job_flow_unlock(worker);
        return false;
    }
    cc_status status = collect_jobs(worker, executor, &flow->has_served);
    runtime_check(worker, status == CC_OK ? job_flow_dispatch(worker) : status);
    bool goes_on = worker->failure.status == CC_OK && executor_has_jobs(executor);
    flow->has_fed_itself = goes_on;
    if (!goes_on) {
        job_flow_end_pause(worker);
    }
    bool is_paused = job_flow_is_paused(worker);
    job_flow_unlock(worker);
    return is_paused;
}

static bool try_request(void *context, struct memory_request *request)
{
    struct worker_runtime *worker = context;
    if (!enter(worker)) {
        return false;
    }
    bool is_answered = worker_core_try_request(worker->core, request);
    job_flow_unlock(worker);
    return is_answered;
}

struct executor_owner job_flow_owner(struct worker_runtime *worker)
{
    return (struct executor_owner){.bell = &worker->bell,
                                   .serve = serve,
                                   .try_request = try_request,
                                   .context = worker,
                                   .watchdog = &worker->watchdog,
                                   .pipeline = worker->pipeline,
                                   .shared_client = &worker->shared_client};
}

static void lock_for_member(void *context)
{
    job_flow_lock(context);
}

static void unlock_for_member(void *context)
{
    job_flow_unlock(context);
}

struct mailbox_owner job_flow_mailbox_owner(struct worker_runtime *worker)
{
    return (struct mailbox_owner){&worker->network, &worker->bell, lock_for_member,
                                  unlock_for_member, worker};
}

bool job_flow_begin_pause(struct worker_runtime *worker)
{
    bool pauses = worker->flow.has_fed_itself;
    if (pauses) {
        worker->flow.has_fed_itself = false;
        atomic_store_explicit(&worker->flow.is_paused, true, memory_order_relaxed);
    }
    return pauses;
}

void job_flow_end_pause(struct worker_runtime *worker)
{
    if (job_flow_is_paused(worker)) {
        atomic_store_explicit(&worker->flow.is_paused, false, memory_order_relaxed);
    }
}
