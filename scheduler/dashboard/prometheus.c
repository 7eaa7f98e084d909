/* Writes Prometheus's metrics from a table that says where in the status each value lies. A value
 * that is absent, such as a host worker's GPU use, gives no sample. */
#include "scheduler/dashboard/prometheus.h"

#include "common/base/macros.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LABELS = 8 };

/* What a metric has a sample for, and which of its members become labels. */
struct scope {
    const char *array; /* NULL means the status itself. */
    const char *labels[MAX_LABELS][2];
};

static const struct scope cluster = {0};
static const struct scope build = {NULL, {{"version", "version"}}};
static const struct scope waits = {"waits", {{"reason", "reason"}}};
static const struct scope functions = {"functions", {{"function", "function"}, {"name", "name"}}};
static const struct scope workers = {"workers", {{"worker", "name"}, {"id", "id"}}};
static const struct scope worker_details = {"workers",
                                            {{"worker", "name"},
                                             {"id", "id"},
                                             {"host", "host"},
                                             {"device", "device"},
                                             {"device_name", "device_name"},
                                             {"gpu", "gpu"},
                                             {"pci_bus_id", "pci_bus_id"},
                                             {"state", "state"}}};

/* A name that ends in _total is a counter's. Further rows of one metric have no help. */
static const struct metric {
    const struct scope *scope;
    const char *name;
    const char *label;
    const char *path; /* NULL means the value 1. */
    const char *help;
    double divisor;
} metrics[] = {
    {&build, "build_info", NULL, NULL, "The scheduler's version."},
    {&cluster, "uptime_seconds", NULL, "time", "Time since the scheduler started."},
    {&cluster, "workers", NULL, "worker_count", "Workers that have joined."},
    {&cluster, "objects", NULL, "objects", "Objects that exist or are promised."},
    {&cluster, "tasks", "state=\"waiting\"", "tasks.waiting", "Tasks that have not ended."},
    {&cluster, "tasks", "state=\"queued\"", "tasks.queued"},
    {&cluster, "tasks", "state=\"sent\"", "tasks.sent"},
    {&waits, "tasks_held", NULL, "tasks", "Tasks that no worker has yet, by what they wait for."},
    {&cluster, "tasks_done_total", NULL, "tasks.done", "Tasks that succeeded."},
    {&cluster, "tasks_failed_total", NULL, "tasks.failed", "Tasks that failed."},
    {&cluster, "tasks_taken_back_total", NULL, "tasks.taken_back",
     "Tasks moved from one worker to another."},
    {&cluster, "tasks_resent_total", NULL, "tasks.resent", "Tasks sent again after a loss."},
    {&cluster, "tasks_recomputed_total", NULL, "tasks.recomputed",
     "Finished tasks run again for their lost outputs."},
    {&cluster, "workers_lost_total", NULL, "workers_lost", "Workers that died or fell silent."},
    {&cluster, "lineage_bytes", NULL, "lineage_bytes", "Memory kept for recomputing objects."},
    {&cluster, "checkpoint_bytes", NULL, "checkpoint_bytes",
     "Checkpoints kept, in RAM and on disk."},
    {&cluster, "objects_saved_total", NULL, "objects_saved",
     "Objects that checkpoints have saved."},

    {&functions, "function_tasks", "state=\"waiting\"", "waiting", "Tasks that have not ended."},
    {&functions, "function_tasks", "state=\"queued\"", "queued"},
    {&functions, "function_tasks", "state=\"sent\"", "sent"},
    {&functions, "function_tasks_done_total", NULL, "done", "Tasks that succeeded."},
    {&functions, "function_tasks_failed_total", NULL, "failed", "Tasks that failed."},
    {&functions, "function_seconds_total", NULL, "seconds", "Time that its tasks have run."},

    {&worker_details, "worker_info", NULL, NULL, "Where a worker runs."},
    {&workers, "worker_tasks", NULL, "tasks_sent", "Tasks that the worker has now."},
    {&workers, "worker_tasks_done_total", NULL, "tasks_done", "Tasks that the worker finished."},
    {&workers, "worker_busy_seconds_total", NULL, "busy_seconds", "Time that its tasks have run."},
    {&workers, "gpu_utilization_ratio", NULL, "gpu_use.percent",
     "Share of the time in which a kernel of any process ran on the worker's GPU.", 100},
    {&workers, "gpu_memory_used_bytes", NULL, "gpu_use.used_bytes",
     "Memory of the worker's GPU that all processes use."},
    {&workers, "gpu_memory_size_bytes", NULL, "gpu_use.total_bytes", "Memory of the worker's GPU."},
    {&workers, "pool_bytes", NULL, "memory.pool_bytes", "Memory that the pool has reserved."},
    {&workers, "pool_peak_bytes", NULL, "memory.peak_pool_bytes", "The most that it has reserved."},
    {&workers, "borrowed_bytes", NULL, "memory.borrowed_bytes", "Memory of the pool on loan."},
    {&workers, "outside_bytes", NULL, "memory.outside_bytes",
     "Memory of the GPU that other allocators in the worker hold."},
    {&workers, "tier_bytes", "tier=\"device\"", "memory.device_bytes", "Memory in use, by tier."},
    {&workers, "tier_bytes", "tier=\"host\"", "memory.host_bytes"},
    {&workers, "tier_bytes", "tier=\"disk\"", "memory.disk_bytes"},
    {&workers, "device_limit_bytes", NULL, "memory.limit_bytes", "Where spilling starts."},
    {&workers, "spilled_bytes", NULL, "memory.spilled_bytes", "Objects that have left their home."},
    {&workers, "spill_written_bytes_total", "tier=\"host\"", "memory.bytes_to_host",
     "Bytes spilled, by the tier that took them."},
    {&workers, "spill_written_bytes_total", "tier=\"disk\"", "memory.bytes_to_disk"},
    {&workers, "spill_reloaded_bytes_total", NULL, "memory.bytes_reloaded",
     "Bytes brought back to the device."},
    {&workers, "transfer_bytes_total", "direction=\"sent\"", "bytes_sent",
     "Bytes of objects that the worker has exchanged."},
    {&workers, "transfer_bytes_total", "direction=\"received\"", "bytes_received"},
};

static const json_t *follow(const json_t *object, const char *path)
{
    for (const char *dot; (dot = strchr(path, '.')) != NULL; path = dot + 1) {
        char key[32];
        snprintf(key, sizeof key, "%.*s", (int)(dot - path), path);
        object = json_object_get(object, key);
    }
    return json_object_get(object, path);
}

static void write_label_value(FILE *out, const json_t *value)
{
    if (json_is_integer(value)) {
        fprintf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    }
    for (size_t i = 0; i < json_string_length(value); i++) {
        char letter = json_string_value(value)[i];
        if (letter == '\\' || letter == '"' || letter == '\n') {
            fputc('\\', out);
        }
        fputc(letter == '\n' ? 'n' : letter == '\0' ? ' ' : letter, out);
    }
}

/* Jansson writes a decimal point whatever the application's locale. */
static void write_number(FILE *out, const json_t *number, double divisor)
{
    json_auto_t *scaled = divisor != 0 ? json_real(json_number_value(number) / divisor) : NULL;
    json_dumpf(scaled != NULL ? scaled : number, out, JSON_ENCODE_ANY | JSON_REAL_PRECISION(12));
}

static void write_sample(FILE *out, const struct metric *metric, const json_t *subject)
{
    const json_t *number = metric->path != NULL ? follow(subject, metric->path) : NULL;
    if (metric->path != NULL && !json_is_number(number)) {
        return;
    }
    fprintf(out, "cudacluster_%s", metric->name);
    char separator = '{';
    for (size_t i = 0; i < MAX_LABELS && metric->scope->labels[i][0] != NULL; i++) {
        fprintf(out, "%c%s=\"", separator, metric->scope->labels[i][0]);
        write_label_value(out, json_object_get(subject, metric->scope->labels[i][1]));
        fputc('"', out);
        separator = ',';
    }
    if (metric->label != NULL) {
        fprintf(out, "%c%s", separator, metric->label);
        separator = ',';
    }
    fputs(separator == ',' ? "} " : " ", out);
    if (number != NULL) {
        write_number(out, number, metric->divisor);
    }
    fputs(number != NULL ? "\n" : "1\n", out);
}

static void write_metric(FILE *out, const struct metric *metric, const json_t *status)
{
    if (metric->help != NULL) {
        const char *suffix = strrchr(metric->name, '_');
        bool is_counter = suffix != NULL && strcmp(suffix, "_total") == 0;
        fprintf(out, "# HELP cudacluster_%s %s\n# TYPE cudacluster_%s %s\n", metric->name,
                metric->help, metric->name, is_counter ? "counter" : "gauge");
    }
    if (metric->scope->array == NULL) {
        write_sample(out, metric, status);
        return;
    }
    const json_t *subjects = json_object_get(status, metric->scope->array);
    for (size_t i = 0; i < json_array_size(subjects); i++) {
        write_sample(out, metric, json_array_get(subjects, i));
    }
}

char *prometheus_format(const json_t *status)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (out == NULL) {
        return NULL;
    }
    for (size_t i = 0; i < COUNT_OF(metrics); i++) {
        write_metric(out, &metrics[i], status);
    }
    if (fclose(out) != 0) {
        free(text);
        return NULL;
    }
    return text;
}
