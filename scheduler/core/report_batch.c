/* Collects workers' reports, prefetches their records, and passes them to the core. */
#include "scheduler/core/report_batch.h"

#include "scheduler/core/model/task.h"

/* Only frequent reports wait, and only those that point to nothing in the buffer that they came
 * in. */
static bool may_wait(const struct message *message)
{
    return message->type == MESSAGE_DONE || message->type == MESSAGE_IDLE ||
           (message->type == MESSAGE_FETCHED && message->outcome.text.size == 0);
}

static bool is_open(const struct scheduler_core *core, uint64_t connection)
{
    return id_map_get(&core->cluster.connections, connection) != NULL;
}

/* Each pass follows the pointers in what the pass before has loaded. */
static void prefetch_inputs(const struct task *const *tasks, size_t n_tasks)
{
    for (size_t i = 0; i < n_tasks; i++) {
        task_prefetch_objects(tasks[i]);
    }
    const struct replica *replicas[REPORT_BATCH_SIZE * PREFETCHED_INPUTS];
    size_t n_replicas = 0;
    for (size_t i = 0; i < n_tasks; i++) {
        for (size_t j = 0; j < MIN(tasks[i]->n_inputs, PREFETCHED_INPUTS); j++) {
            const struct replica *first = tasks[i]->inputs[j].object->replicas;
            prefetch_range(first, sizeof *first);
            replicas[n_replicas] = first;
            n_replicas += first != NULL;
        }
    }
    for (size_t i = 0; i < n_replicas; i++) {
        prefetch_range(replicas[i]->next, sizeof(struct replica));
        prefetch_range(replicas[i]->worker, sizeof(struct node));
    }
}

/* Prefetches what a report touches of its worker. That is harmless if the node is a client. */
static void prefetch_worker(const char *worker, enum message_type type)
{
    prefetch_range(worker, offsetof(struct worker, windows[EXECUTOR_THREADS]));
    if (type == MESSAGE_DONE) {
        prefetch_range(worker + offsetof(struct worker, telemetry),
                       offsetof(struct worker_telemetry, bytes_sent));
        prefetch_range(worker + offsetof(struct worker, telemetry.merged_spans[ROW_STREAM]),
                       2 * sizeof(struct merged_span));
    }
}

static void prefetch_records(const struct report_batch *batch)
{
    const struct scheduler_core *core = batch->core;
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->reports[i].type != MESSAGE_IDLE) {
            id_table_prefetch(&core->objects.by_id, batch->reports[i].subject.id);
        }
        prefetch_worker(id_map_get(&core->cluster.connections, batch->connections[i]),
                        batch->reports[i].type);
    }
    const struct object *objects[REPORT_BATCH_SIZE];
    for (size_t i = 0; i < batch->count; i++) {
        const struct message *report = &batch->reports[i];
        objects[i] = report->type != MESSAGE_IDLE
                         ? id_table_get(&core->objects.by_id, report->subject.id)
                         : NULL;
        prefetch_range(objects[i], sizeof(struct object));
    }
    const struct task *tasks[REPORT_BATCH_SIZE];
    size_t n_tasks = 0;
    for (size_t i = 0; i < batch->count; i++) {
        if (objects[i] == NULL) {
            continue;
        }
        prefetch_range(objects[i]->replicas, sizeof(struct replica));
        if (batch->reports[i].type == MESSAGE_DONE && objects[i]->is_being_made) {
            tasks[n_tasks++] = objects[i]->producer;
            task_prefetch(objects[i]->producer);
        }
    }
    prefetch_inputs(tasks, n_tasks);
}

void report_batch_flush(struct report_batch *batch, int64_t now)
{
    prefetch_records(batch);
    for (size_t i = 0; i < batch->count; i++) {
        if (is_open(batch->core, batch->connections[i])) {
            scheduler_core_receive(batch->core, batch->connections[i], &batch->reports[i], now);
        }
    }
    batch->count = 0;
}

void report_batch_receive(struct report_batch *batch, uint64_t connection,
                          const struct message *message, int64_t now)
{
    struct scheduler_core *core = batch->core;
    if (core_is_large(core) && may_wait(message) && is_open(core, connection)) {
        id_table_prefetch_slot(&core->objects.by_id, message->subject.id);
        batch->connections[batch->count] = connection;
        batch->reports[batch->count++] = *message;
        if (batch->count == REPORT_BATCH_SIZE) {
            report_batch_flush(batch, now);
        }
        return;
    }
    if (batch->count != 0) {
        bool was_open = is_open(core, connection);
        report_batch_flush(batch, now);
        if (was_open && !is_open(core, connection)) {
            return;
        }
    }
    scheduler_core_receive(core, connection, message, now);
}
