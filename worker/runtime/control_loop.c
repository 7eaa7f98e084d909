/* One iteration polls the scheduler, the executors, the tiers and the peers, and then
 * dispatches. */
#include "worker/runtime/control_loop.h"

#include "common/base/clock.h"
#include "common/base/macros.h"
#include "worker/core/validate.h"
#include "worker/runtime/actions.h"
#include "worker/runtime/executor_set.h"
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

static cc_status read_scheduler(struct worker_runtime *worker, int64_t now, bool *is_active)
{
    for (size_t total = 0; total < READ_QUANTUM;) {
        struct bytes batch;
        TRY(connection_receive(worker->connection, now, &batch));
        if (batch.size == 0) {
            break;
        }
        *is_active = true;
        total += batch.size;
        while (batch.size != 0) {
            struct message message;
            TRY(batch_read(&batch, &message));
            TRY(handle_message(worker, &message));
        }
    }
    return CC_OK;
}

static cc_status poll_executor(struct worker_runtime *worker, struct executor *executor,
                               bool *is_active)
{
    for (;;) {
        struct job *job;
        TRY(executor_take(executor, &job));
        if (job == NULL) {
            break;
        }
        *is_active = true;
        TRY(worker_core_end_job(worker->core, job));
    }
    struct memory_request *request = executor_take_request(executor);
    if (request != NULL) {
        *is_active = true;
        worker_core_request_memory(worker->core, request);
    }
    return CC_OK;
}

static cc_status run_iteration(struct worker_runtime *worker, int64_t now, int64_t spin_until,
                               bool *is_active)
{
    TRY(memory_monitor_check(worker, now));
    TRY(read_scheduler(worker, now, is_active));
    if (atomic_load_explicit(&worker->should_retire, memory_order_relaxed)) {
        atomic_store(&worker->should_retire, false);
        runtime_send_to_scheduler(worker, (struct message){.type = MESSAGE_RETIRE});
    }
    for (size_t i = 0; i < worker->n_executors; i++) {
        TRY(poll_executor(worker, worker->executors[i], is_active));
    }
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
    TRY(worker_core_dispatch(worker->core));
    /* Jobs that are held back here count as busy, so no further buffer is mapped. */
    bool may_start_jobs = !transport_needs_idle_gpu(worker->network.transport);
    for (size_t i = 0; may_start_jobs && i < worker->n_executors; i++) {
        executor_flush(worker->executors[i]);
    }
    /* Metrics travel with other messages, and by themselves only before the thread sleeps. */
    if (worker->outbox.size != 0 || (!*is_active && now >= spin_until)) {
        metrics_report(worker);
    }
    TRY(failure_raise(&worker->failure));
    return connection_send(worker->connection, &worker->outbox);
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
    if (longest != 0 && !has_events && connection_may_sleep(worker->connection, fds)) {
        doorbell_sleep(&worker->bell, fds, COUNT_OF(fds),
                       longest == CLOCK_NEVER ? CLOCK_NEVER : now + longest);
    }
    doorbell_disarm(&worker->bell);
}

cc_status control_loop_run(struct worker_runtime *worker, bool until_registered)
{
    int64_t spin_until = 0;
    int64_t next_validation = 0;
    while (!atomic_load_explicit(&worker->is_dismissed, memory_order_relaxed)) {
        int64_t now = clock_now();
        bool is_active = false;
        TRY(run_iteration(worker, now, spin_until, &is_active));
        if (HAS_ASSERTS && now >= next_validation) {
            int64_t start = clock_now();
            TRY(worker_core_validate(worker->core));
            next_validation = clock_next_chore(start);
        }
        if (until_registered && worker->is_registered) {
            return CC_OK;
        }
        if (is_active) {
            spin_until = now + worker->spin_span;
        } else if (now >= spin_until) {
            sleep_until_event(worker, now);
        }
    }
    return status_set(CC_ERROR_CANCELLED, "the worker was dismissed");
}
