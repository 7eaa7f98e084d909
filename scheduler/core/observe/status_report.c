/* Builds the status that `cudacluster status --json` prints and the dashboard shows. */
#include "scheduler/core/observe/status_report.h"

#include "scheduler/core/model/state.h"
#include "scheduler/core/observe/json_text.h"
#include "scheduler/core/observe/wait_reasons.h"

enum { MAX_FUNCTIONS_SHOWN = 100 };

static bool is_active(const struct function *function)
{
    const size_t *n_tasks = function->n_tasks;
    return n_tasks[TASK_WAITING] + n_tasks[TASK_QUEUED] + n_tasks[TASK_SENT] != 0;
}

static bool is_over(const struct function *function)
{
    return !is_active(function) && function->n_done + function->n_failed != 0;
}

static json_t *report_function(const struct function *function)
{
    /* clang-format off */
    return json_pack(
        "{s:I, s:o, s:o, s:I, s:I, s:I, s:I, s:I, s:f}",
        "id", (json_int_t)function->id,
        "name", json_text(function->name),
        "function", json_text((function->base != NULL ? function->base : function)->name),
        "waiting", (json_int_t)function->n_tasks[TASK_WAITING],
        "queued", (json_int_t)function->n_tasks[TASK_QUEUED],
        "sent", (json_int_t)function->n_tasks[TASK_SENT],
        "done", (json_int_t)function->n_done,
        "failed", (json_int_t)function->n_failed,
        "seconds", (double)function->run_time / (double)SECOND);
    /* clang-format on */
}

/* If there are too many functions, the oldest that are active are shown, and then the newest
 * that are over. */
static json_t *report_functions(const struct scheduler_core *core, size_t *n_omitted)
{
    size_t n_active = 0;
    size_t n_over = 0;
    for (size_t i = 0; i < core->functions.count; i++) {
        n_active += is_active(core->functions.by_id[i]);
        n_over += is_over(core->functions.by_id[i]);
    }
    size_t active_room = MIN(n_active, MAX_FUNCTIONS_SHOWN);
    size_t over_room = MAX_FUNCTIONS_SHOWN - active_room;
    *n_omitted = n_active + n_over - MIN(n_active + n_over, MAX_FUNCTIONS_SHOWN);
    json_t *functions = json_array();
    for (size_t i = 0, n_seen = 0; i < core->functions.count; i++) {
        const struct function *function = core->functions.by_id[i];
        if (is_active(function) ? n_seen++ < active_room
                                : is_over(function) && n_over-- <= over_room) {
            json_array_append_new(functions, report_function(function));
        }
    }
    return functions;
}

static json_t *report_gpu_use(const struct message_gpu_use *use)
{
    if (use->total_bytes == 0) {
        return json_null();
    }
    /* clang-format off */
    return json_pack(
        "{s:o?, s:I, s:I}",
        "percent", use->percent <= 100 ? json_integer((json_int_t)use->percent) : NULL,
        "used_bytes", (json_int_t)use->used_bytes,
        "total_bytes", (json_int_t)use->total_bytes);
    /* clang-format on */
}

static json_t *report_routes(const struct worker *worker)
{
    json_t *routes = json_array();
    const char *peer;
    json_t *transport;
    json_object_foreach (worker->routes, peer, transport) {
        json_array_append_new(routes,
                              json_pack("{s:s, s:O}", "peer", peer, "transport", transport));
    }
    return routes;
}

static json_t *report_memory(const struct worker *worker)
{
    const struct message_memory *memory = &worker->memory;
    /* clang-format off */
    return json_pack(
        "{s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I}",
        "device_bytes", (json_int_t)memory->device_bytes,
        "host_bytes", (json_int_t)memory->host_bytes,
        "disk_bytes", (json_int_t)memory->disk_bytes,
        "spilled_bytes", (json_int_t)memory->spilled_bytes,
        "pool_bytes", (json_int_t)memory->pool_bytes,
        "peak_pool_bytes", (json_int_t)memory->peak_pool_bytes,
        "bytes_to_host", (json_int_t)memory->bytes_to_host,
        "bytes_to_disk", (json_int_t)memory->bytes_to_disk,
        "bytes_reloaded", (json_int_t)memory->bytes_reloaded,
        "borrowed_bytes", (json_int_t)memory->borrowed_bytes,
        "outside_bytes", (json_int_t)memory->outside_bytes,
        "limit_bytes", (json_int_t)worker->memory_limit);
    /* clang-format on */
}

static json_t *report_worker(const struct worker *worker)
{
    static const char *const states[] = {[WORKER_LOADING] = "starting",
                                         [WORKER_RUNNING] = "running",
                                         [WORKER_RETIRING] = "retiring"};
    const char *address = blob_text(worker->public_address);
    /* clang-format off */
    json_t *report = json_pack(
        "{s:I, s:o, s:o, s:o?, s:s, s:s, s:I, s:I, s:o, s:o, s:I, s:I, s:f, s:I, s:I, s:o, s:I}",
        "id", (json_int_t)worker->node.number,
        "name", json_text(blob_text(worker->name)),
        "host", json_text(blob_text(worker->host)),
        "address", address[0] != '\0' ? json_text(address) : NULL,
        "device", worker->device == CC_DEVICE_CUDA ? "cuda" : "host",
        "state", states[worker->state],
        "memory_bytes", (json_int_t)worker->memory_size,
        "object_bytes", (json_int_t)worker->replica_bytes,
        "memory", report_memory(worker),
        "gpu_use", report_gpu_use(&worker->telemetry.gpu_use),
        "tasks_sent", (json_int_t)worker_task_count(worker),
        "tasks_done", (json_int_t)worker->n_done,
        "busy_seconds", (double)worker->telemetry.busy_time / (double)SECOND,
        "bytes_sent", (json_int_t)worker->telemetry.bytes_sent,
        "bytes_received", (json_int_t)worker->telemetry.bytes_received,
        "routes", report_routes(worker),
        "nthreads", (json_int_t)worker->windows[EXECUTOR_THREADS].width);
    /* clang-format on */
    json_object_update_missing(report, worker->details);
    return report;
}

static json_t *report_errors(const struct scheduler_core *core)
{
    json_t *errors = json_array();
    for (size_t i = 0; i < core->n_errors; i++) {
        const struct recent_error *error = &core->errors[i];
        /* clang-format off */
        json_array_append_new(errors, json_pack(
            "{s:f, s:o?, s:o?, s:o, s:I}",
            "time", clock_seconds(error->time),
            "function", error->function != NULL ? json_text(error->function->name) : NULL,
            "worker", error->worker != NULL ? json_text(blob_text(error->worker)) : NULL,
            "message", json_text(blob_text(error->message)),
            "count", (json_int_t)error->count));
        /* clang-format on */
    }
    return errors;
}

json_t *status_report_json(const struct scheduler_core *core, size_t max_workers)
{
    size_t n_workers = 0;
    json_t *workers = json_array();
    LIST_FOR_EACH (link, &core->cluster.workers) {
        const struct worker *worker = CONTAINER_OF(link, struct worker, node.link);
        if (worker->state != WORKER_JOINING && n_workers++ < max_workers) {
            json_array_append_new(workers, report_worker(worker));
        }
    }
    size_t n_omitted;
    json_t *functions = report_functions(core, &n_omitted);
    /* clang-format off */
    return json_pack(
        "{s:s, s:s?, s:s, s:f, s:I, s:o, s:I, s:I, s:I, s:I, s:I, s:b,"
        " s:{s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I}, s:o, s:I, s:o, s:o}",
        "address", core->options.address,
        "dashboard", core->options.dashboard,
        "version", cc_version(),
        "time", clock_seconds(core_age(core)),
        "worker_count", (json_int_t)n_workers,
        "workers", workers,
        "objects", (json_int_t)(core->objects.by_id.count - core->objects.n_lineage_only),
        "lineage_bytes", (json_int_t)core_lineage_bytes(core),
        "checkpoint_bytes", (json_int_t)core->backups.bytes,
        "objects_saved", (json_int_t)core->counters[COUNTER_SAVED],
        "workers_lost", (json_int_t)core->counters[COUNTER_LOST_WORKERS],
        "put_lacks_worker", (int)core->lacks_workers,
        "tasks",
            "waiting", (json_int_t)core->tasks.counts[TASK_WAITING],
            "queued", (json_int_t)core->tasks.counts[TASK_QUEUED],
            "sent", (json_int_t)core->tasks.counts[TASK_SENT],
            "done", (json_int_t)core->counters[COUNTER_DONE],
            "failed", (json_int_t)core->counters[COUNTER_FAILED],
            "taken_back", (json_int_t)core->counters[COUNTER_STOLEN],
            "resent", (json_int_t)core->counters[COUNTER_RESENT],
            "recomputed", (json_int_t)core->counters[COUNTER_RECOMPUTED],
        "functions", functions,
        "functions_omitted", (json_int_t)n_omitted,
        "waits", wait_reasons_report(core),
        "errors", report_errors(core));
    /* clang-format on */
}
