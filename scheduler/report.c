/* The cluster's status, as `cudacluster status --json` prints it. */
#include "scheduler_state.h"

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
        "{s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I}",
        "device_bytes", (json_int_t)memory->device_bytes,
        "host_bytes", (json_int_t)memory->host_bytes,
        "disk_bytes", (json_int_t)memory->disk_bytes,
        "spilled_bytes", (json_int_t)memory->spilled_bytes,
        "pool_bytes", (json_int_t)memory->pool_bytes,
        "peak_pool_bytes", (json_int_t)memory->peak_pool_bytes,
        "bytes_to_host", (json_int_t)memory->bytes_to_host,
        "bytes_to_disk", (json_int_t)memory->bytes_to_disk,
        "bytes_reloaded", (json_int_t)memory->bytes_reloaded,
        "limit_bytes", (json_int_t)worker->memory_limit);
    /* clang-format on */
}

static json_t *report_worker(const struct worker *worker)
{
    const char *state = worker->retirement != NULL        ? "retiring"
                        : worker->state == WORKER_RUNNING ? "running"
                                                          : "starting";
    /* clang-format off */
    json_t *report = json_pack(
        "{s:I, s:s, s:s, s:s, s:s, s:I, s:I, s:o, s:I, s:I, s:o}",
        "id", (json_int_t)worker->node.number,
        "name", blob_text(worker->name),
        "host", blob_text(worker->host),
        "device", worker->device == CC_DEVICE_CUDA ? "cuda" : "host",
        "state", state,
        "memory_bytes", (json_int_t)worker->memory_size,
        "object_bytes", (json_int_t)worker->replica_bytes,
        "memory", report_memory(worker),
        "tasks_sent", (json_int_t)worker_task_count(worker),
        "tasks_done", (json_int_t)worker->n_done,
        "routes", report_routes(worker));
    /* clang-format on */
    json_object_set_new(report, "nthreads",
                        json_integer((json_int_t)worker->windows[LANE_THREADS].width));
    json_object_update_missing(report, worker->details);
    return report;
}

char *report_status(const struct scheduler_core *core)
{
    json_t *workers = json_array();
    LIST_FOR_EACH (link, &core->workers) {
        const struct worker *worker = CONTAINER_OF(link, struct worker, node.link);
        if (worker->state != WORKER_JOINING) {
            json_array_append_new(workers, report_worker(worker));
        }
    }
    /* clang-format off */
    json_t *report = json_pack(
        "{s:s, s:n, s:s, s:o, s:I, s:I, s:I, s:{s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I}}",
        "address", core->options.address,
        "dashboard",
        "version", cc_version(),
        "workers", workers,
        "objects", (json_int_t)(core->objects.count - core->n_shed),
        "lineage_bytes", (json_int_t)(core->history_bytes + core->keepsake_bytes),
        "workers_lost", (json_int_t)core->n_lost_workers,
        "tasks",
            "waiting", (json_int_t)core->n_tasks[TASK_WAITING],
            "queued", (json_int_t)core->n_tasks[TASK_QUEUED],
            "sent", (json_int_t)core->n_tasks[TASK_SENT],
            "done", (json_int_t)core->n_done,
            "failed", (json_int_t)core->n_failed,
            "taken_back", (json_int_t)core->n_taken_back,
            "resent", (json_int_t)core->n_resent,
            "recomputed", (json_int_t)core->n_recomputed);
    /* clang-format on */
    char *text = json_dumps(report, JSON_COMPACT);
    json_decref(report);
    return text;
}
