/* Compares each metric with what was last sent, and collects the spans of transfers in batches. */
#include "worker/runtime/metrics.h"

#include "common/base/clock.h"

static void report_memory(struct worker_runtime *worker)
{
    if (worker->tiers == NULL) {
        return;
    }
    struct message_memory memory = worker_core_memory(worker->core);
    memory.pool_bytes = tiers_pool_usage(worker->tiers).reserved;
    memory.peak_pool_bytes = tiers_pool_usage(worker->tiers).peak_reserved;
    memory.outside_bytes = worker->outside.bytes;
    if (memcmp(&memory, &worker->reported_memory, sizeof memory) != 0) {
        worker->reported_memory = memory;
        runtime_send_to_scheduler(worker, (struct message){MESSAGE_MEMORY, .memory = memory});
    }
}

static void report_constrained(struct worker_runtime *worker)
{
    struct message_constrained constrained = worker_core_constrained(worker->core);
    if (memcmp(&constrained, &worker->reported_constrained, sizeof constrained) != 0) {
        worker->reported_constrained = constrained;
        runtime_send_to_scheduler(
            worker, (struct message){MESSAGE_CONSTRAINED, .constrained = constrained});
    }
}

static void report_spans(struct worker_runtime *worker)
{
    if (worker->n_spans != 0) {
        struct bytes spans = {worker->spans, worker->n_spans * sizeof *worker->spans};
        runtime_send_to_scheduler(worker, message_content(MESSAGE_MOVED, 0, spans));
        worker->n_spans = 0;
    }
}

void metrics_report(struct worker_runtime *worker)
{
    report_memory(worker);
    report_constrained(worker);
    report_spans(worker);
    struct message_gpu_use use;
    if (gpu_monitor_take(&worker->gpu_monitor, &use)) {
        runtime_send_to_scheduler(worker, (struct message){MESSAGE_GPU_USE, .gpu_use = use});
    }
}

void metrics_note_transfer(struct worker_runtime *worker, const struct transfer *transfer,
                           cc_status status)
{
    struct span span = {.start = transfer->start,
                        .duration = clock_now() - transfer->start,
                        .subject = transfer->size,
                        .has_failed = status != CC_OK};
    if (transfer->kind == TRANSFER_MOVE) {
        span.kind = transfer_goes_down(transfer) ? SPAN_SPILL : SPAN_RELOAD;
        span.detail = transfer->tier == TIER_DISK || transfer->to_tier == TIER_DISK;
    } else {
        span.kind = transfer->kind == TRANSFER_SEND ? SPAN_SEND : SPAN_RECEIVE;
        span.detail = transfer->peer;
    }
    worker->spans[worker->n_spans++] = span;
    if (worker->n_spans == COUNT_OF(worker->spans)) {
        report_spans(worker);
    }
}
