/* One iteration polls the scheduler, the executors, the tiers and the peers, and then
 * dispatches. It lets go of the lock of job_flow.h for whatever may take long. */
#include "worker/runtime/control_loop.h"

#include "common/base/clock.h"
#include "common/base/macros.h"
#include "common/os/thread.h"
#include "worker/core/validate.h"
#include "worker/runtime/actions.h"
#include "worker/runtime/executor_set.h"
#include "worker/runtime/job_flow.h"
#include "worker/runtime/lender.h"
#include "worker/runtime/memory_monitor.h"
#include "worker/runtime/metrics.h"
#include "worker/runtime/plugin_loader.h"
#include "worker/runtime/spare_work.h"
#include "worker/runtime/value_work.h"

/* Reading stops after this much, so that the device is fed while a long run of tasks arrives. */
#define READ_QUANTUM (16 * KIB)

/* Nothing wakes the thread when a copy ends, so it polls. */
#define COPY_POLL_INTERVAL (20 * MICROSECOND)

/* While a thread runs one short job after another, each iteration competes with it for the lock and
 * for the driver. So iterations then lie this far apart, or further if the thread has to sleep. */
#define SPINNING_PAUSE (20 * MICROSECOND)
#define SLEEPING_PAUSE (100 * MICROSECOND)

/* The kernel lets a timer run late by about this much, so a thread that may spin does that instead
 * of a shorter sleep while it waits for the pipeline. */
#define SHORTEST_USEFUL_SLEEP (60 * MICROSECOND)

struct iteration {
    int64_t now;
    int64_t spin_until;
    bool is_active;
    bool has_unread; /* The scheduler may have sent more than was read. */
};

static cc_status handle_message(struct worker_runtime *worker, const struct message *message)
{
    if (message->type == MESSAGE_GOODBYE) {
        worker->is_to_restart = message->outcome.id == GOODBYE_RESTART;
        return status_set(
            message->outcome.status == CC_OK ? CC_ERROR_CANCELLED : CC_ERROR_CONNECTION,
            "the scheduler ended the connection: %.*s", BYTES_FORMAT(message->outcome.text));
    }
    if (message->type == MESSAGE_PLUGIN) {
        return plugin_loader_load_upload(worker, &message->plugin);
    }
    if (message->type == MESSAGE_UNLOAD) {
        return plugin_loader_unload_upload(worker, message->subject.id);
    }
    if (message->type == MESSAGE_PROPERTY) {
        struct shared_client *shared = &worker->shared_client;
        pthread_mutex_lock(&shared->properties_lock);
        cc_status status = property_table_set(&shared->properties, &message->property);
        pthread_mutex_unlock(&shared->properties_lock);
        return status;
    }
    if (message->type == MESSAGE_RELAY) {
        return transport_take_relayed(worker->network.transport, message->relay.head,
                                      message->relay.data);
    }
    if (message->type == MESSAGE_PEER &&
        message->peer.node == connection_info(worker->connection)->node) {
        worker->is_registered = true;
        return CC_OK;
    }
    return worker_core_handle_scheduler(worker->core, message);
}

static cc_status read_scheduler(struct worker_runtime *worker, struct iteration *turn)
{
    for (size_t total = 0; total < READ_QUANTUM;) {
        struct bytes batch;
        job_flow_unlock(worker);
        cc_status status = connection_receive(worker->connection, turn->now, &batch);
        job_flow_lock(worker);
        if (status != CC_OK || batch.size == 0) {
            return status;
        }
        turn->is_active = true;
        total += batch.size;
        while (batch.size != 0) {
            struct message message;
            TRY(batch_read(&batch, &message));
            TRY(handle_message(worker, &message));
        }
    }
    turn->has_unread = true;
    return CC_OK;
}

static cc_status send_outbox(struct worker_runtime *worker)
{
    if (worker->outbox.size == 0) {
        return CC_OK;
    }
    struct batch full = worker->outbox;
    worker->outbox = worker->sending;
    worker->sending = full;
    job_flow_unlock(worker);
    cc_status status = connection_send(worker->connection, &worker->sending);
    job_flow_lock(worker);
    return status;
}

/* A query slows the launches of other threads, so it is rare while any job but those of the
 * pipeline is in flight. */
static cc_status poll_pipeline(struct worker_runtime *worker, int64_t now)
{
    size_t length = worker->pipeline != NULL ? pipeline_length(worker->pipeline) : 0;
    if (length == 0 ||
        (now < worker->next_pipeline_poll && worker_core_counts(worker->core).n_jobs > length)) {
        return CC_OK;
    }
    worker->next_pipeline_poll = now + SPINNING_PAUSE;
    job_flow_unlock(worker);
    cc_status status = pipeline_poll(worker->pipeline);
    job_flow_lock(worker);
    return status;
}

static cc_status run_iteration(struct worker_runtime *worker, struct iteration *turn)
{
    int64_t now = turn->now;
    bool *is_active = &turn->is_active;
    if (collectives_note_turn(&worker->collectives, now)) {
        turn->spin_until = now + worker->spin_span;
    }
    TRY(memory_monitor_check(worker, now));
    TRY(read_scheduler(worker, turn));
    if (atomic_load_explicit(&worker->should_retire, memory_order_relaxed)) {
        atomic_store(&worker->should_retire, false);
        runtime_send_to_scheduler(worker, (struct message){.type = MESSAGE_RETIRE});
    }
    TRY(poll_pipeline(worker, now));
    TRY(job_flow_collect(worker, is_active));
    if (now >= executor_set_next_review(worker)) {
        executor_set_review(worker, now);
    }
    *is_active |= spare_work_poll(worker);
    *is_active |= lender_poll(worker, now);
    value_work_retry(worker, now);
    *is_active |= actions_end_copies(worker);
    *is_active |= actions_end_moves(worker);
    transport_set_gpu_busy(worker->network.transport,
                           runtime_is_busy(worker) || worker->options.shares_context);
    TRY(peer_network_progress(&worker->network, is_active));
    worker_core_note_pending_frees(worker->core,
                                   transport_has_pending_frees(worker->network.transport));
    TRY(job_flow_dispatch(worker));
    /* Metrics travel with other messages, and by themselves only before the thread sleeps. */
    if (worker->outbox.size != 0 || (!*is_active && now >= turn->spin_until)) {
        metrics_report(worker);
    }
    TRY(failure_raise(&worker->failure));
    return send_outbox(worker);
}

/* The heartbeat thread ends the sleep at each beat, which is when a silent scheduler is noticed. */
static void sleep_until_event(struct worker_runtime *worker, int64_t now)
{
    struct transport *transport = worker->network.transport;
    doorbell_arm(&worker->bell);
    int64_t longest = transport_arm(transport);
    int fds[CONNECTION_FD_COUNT + 1] = {[CONNECTION_FD_COUNT] = transport_fd(transport)};
    if (worker->copier != NULL && copier_is_busy(worker->copier)) {
        longest = MIN(longest, COPY_POLL_INTERVAL);
    }
    if (worker->tiers != NULL) {
        longest = MIN(longest, tiers_longest_sleep(worker->tiers));
    }
    if (worker->pipeline != NULL) {
        int64_t span = pipeline_longest_sleep(worker->pipeline, now);
        longest = worker->spin_span != 0 && span < SHORTEST_USEFUL_SLEEP ? 0 : MIN(longest, span);
    }
    if (job_flow_is_paused(worker)) {
        longest = MIN(longest, SLEEPING_PAUSE);
    } else if (worker->flow.has_served) {
        longest = 0;
    }
    longest = MIN(longest, memory_monitor_longest_sleep(worker));
    longest = MIN(longest, lender_longest_sleep(worker));
    if (worker->value_retry_pause != 0) {
        longest = MIN(longest, MAX(worker->next_value_retry - now, 0));
    }
    int64_t next_review = executor_set_next_review(worker);
    if (next_review != CLOCK_NEVER) {
        longest = MIN(longest, MAX(next_review - now, 0));
    }
    bool has_events = atomic_load(&worker->is_dismissed) || atomic_load(&worker->should_retire) ||
                      spare_work_has_events(worker) || lender_has_events(worker);
    for (size_t i = 0; i < worker->n_executors; i++) {
        has_events |= executor_has_events(worker->executors[i]);
    }
    job_flow_unlock(worker);
    if (longest != 0 && !has_events && connection_may_sleep(worker->connection, fds)) {
        doorbell_sleep(&worker->bell, fds, COUNT_OF(fds),
                       longest == CLOCK_NEVER ? CLOCK_NEVER : now + longest);
    } else if (!has_events && worker->spin_span != 0) {
        thread_relax();
    }
    doorbell_disarm(&worker->bell);
    job_flow_lock(worker);
}

/* A transfer advances only as often as it is polled, so it allows no pause. */
static bool pause_beside_jobs(struct worker_runtime *worker, const struct iteration *turn)
{
    if (!job_flow_begin_pause(worker)) {
        return false;
    }
    bool may_pause = !turn->has_unread && !worker_core_has_transfers(worker->core) &&
                     !collectives_have_members(&worker->collectives);
    if (may_pause && worker->spin_span == 0) {
        sleep_until_event(worker, turn->now);
    } else if (may_pause) {
        job_flow_unlock(worker);
        while (job_flow_is_paused(worker) && clock_now() < turn->now + SPINNING_PAUSE) {
            thread_relax();
        }
        job_flow_lock(worker);
    }
    job_flow_end_pause(worker);
    return true;
}

static cc_status iterate(struct worker_runtime *worker, bool until_registered)
{
    int64_t spin_until = 0;
    int64_t next_validation = 0;
    while (!atomic_load_explicit(&worker->is_dismissed, memory_order_relaxed)) {
        struct iteration turn = {.now = clock_now(), .spin_until = spin_until};
        TRY(run_iteration(worker, &turn));
        if (HAS_ASSERTS && turn.now >= next_validation) {
            int64_t start = clock_now();
            TRY(worker_core_validate(worker->core));
            next_validation = clock_next_chore(start);
        }
        if (until_registered && worker->is_registered) {
            return CC_OK;
        }
        if (pause_beside_jobs(worker, &turn) || turn.is_active) {
            spin_until = turn.now + worker->spin_span;
        } else if (turn.now >= turn.spin_until) {
            sleep_until_event(worker, turn.now);
        } else {
            job_flow_unlock(worker);
            thread_relax();
            job_flow_lock(worker);
        }
    }
    return status_set(CC_ERROR_CANCELLED, "the worker was dismissed");
}

cc_status control_loop_run(struct worker_runtime *worker, bool until_registered)
{
    job_flow_open(worker);
    cc_status status = iterate(worker, until_registered);
    job_flow_close(worker);
    return status;
}
