/* The entry points of the scheduler's core: its creation, messages, lost connections and passing
 * time. */
#include "scheduler/core/scheduler_core.h"

#include "common/base/log.h"
#include "common/base/text.h"
#include "scheduler/core/cluster/join.h"
#include "scheduler/core/cluster/leave.h"
#include "scheduler/core/cluster/plugins.h"
#include "scheduler/core/cluster/properties.h"
#include "scheduler/core/cluster/retirement.h"
#include "scheduler/core/graph/cancellation.h"
#include "scheduler/core/graph/names.h"
#include "scheduler/core/graph/pacing.h"
#include "scheduler/core/graph/parents.h"
#include "scheduler/core/messages.h"
#include "scheduler/core/model/definitions.h"
#include "scheduler/core/model/functions.h"
#include "scheduler/core/model/gang.h"
#include "scheduler/core/model/key_table.h"
#include "scheduler/core/model/reference.h"
#include "scheduler/core/model/state.h"
#include "scheduler/core/model/task_queue.h"
#include "scheduler/core/observe/errors.h"
#include "scheduler/core/observe/timeline.h"
#include "scheduler/core/policy/gangs.h"
#include "scheduler/core/policy/queuing.h"
#include "scheduler/core/policy/stealing.h"
#include "scheduler/core/recovery/recovery.h"
#include "scheduler/core/recovery/retries.h"

#include <stdlib.h>

cc_status scheduler_core_create(const struct scheduler_core_options *options,
                                struct scheduler_core **core)
{
    struct scheduler_core *self = calloc(1, sizeof *self);
    struct client *orphans = calloc(1, sizeof *orphans);
    if (self == NULL || orphans == NULL) {
        free(self);
        free(orphans);
        return status_no_memory();
    }
    self->orphans = orphans;
    join_init_client(self, orphans);
    self->options = *options;
    self->next_steal = CLOCK_NEVER;
    list_init(&self->cluster.clients);
    list_init(&self->cluster.workers);
    list_init(&self->plugins.all);
    list_init(&self->names.all);
    list_init(&self->lineage.tasks);
    list_init(&self->lineage.obsolete);
    list_init(&self->saves.queue);
    list_init(&self->retries.backing_off);
    list_init(&self->tasks.waiting);
    list_init(&self->gangs.ready);
    list_init(&self->gangs.running);
    self->gangs.cluster_version = 1;
    self->retries.next_due = self->pacing.next_due = CLOCK_NEVER;
    list_init(&self->pacing.all);
    for (size_t executor = 0; executor < EXECUTOR_COUNT; executor++) {
        list_init(&self->queues.turns[executor]);
        for (size_t i = 0; i < COUNT_OF(self->windows[executor]); i++) {
            list_init(&self->windows[executor][i]);
        }
    }
    *core = self;
    return CC_OK;
}

static void dismiss_all(struct scheduler_core *core, const struct list *nodes, cc_status status,
                        const char *reason)
{
    LIST_FOR_EACH (link, nodes) {
        leave_dismiss(core, CONTAINER_OF(link, struct node, link), status, reason);
    }
}

void scheduler_core_destroy(struct scheduler_core *core, cc_status reason)
{
    struct failure why;
    failure_capture(&why, reason);
    core->is_told_to_stop = true;
    /* Clients go first, so that they learn why the cluster ends, and not of each lost worker. */
    const char *text = reason == CC_OK ? "the cluster was shut down" : why.message;
    dismiss_all(core, &core->cluster.clients, reason, text);
    names_clear(core);
    cancellation_fail_all(core, core->orphans, NULL);
    recovery_settle(core);
    dismiss_all(core, &core->cluster.workers, reason, text);
    queuing_remove_client(core, core->orphans);
    free(core->orphans->growth.objects.ids);
    free(core->orphans);
    while (core->queues.suspects.count != 0) {
        task_queue_pop_suspect(core);
    }
    heap_clear(&core->queues.suspects);
    while (core->queues.immediate.count != 0) {
        task_queue_pop_immediate(core);
    }
    heap_clear(&core->queues.immediate);
    pacing_clear(core);
    id_map_clear(&core->parents.by_id);
    id_map_clear(&core->gangs.members);
    for (size_t kind = 0; kind < WORKLIST_COUNT; kind++) {
        free(core->worklists[kind].ids);
    }
    id_map_clear(&core->uploads);
    id_map_clear(&core->saves.by_id);
    id_map_clear(&core->backups.by_id);
    id_map_clear(&core->retries.states);
    plugins_clear(core);
    properties_clear(core);
    timeline_clear(core);
    errors_clear(core);
    definitions_clear(core, &core->shared_definitions);
    functions_clear(core);
    id_map_clear(&core->cluster.connections);
    id_map_clear(&core->cluster.nodes);
    id_map_clear(&core->cluster.vacancies);
    reference_clear_tables(core);
    key_table_clear(core);
    id_table_clear(&core->objects.by_id);
    mpool_clear(&core->objects.records);
    mpool_clear(&core->tasks.records);
    free(core->scratch);
    free(core);
}

void scheduler_core_drop(struct scheduler_core *core, uint64_t connection, const char *reason)
{
    struct node *node = id_map_get(&core->cluster.connections, connection);
    if (node != NULL) {
        leave_remove(core, node, LEAVE_UNEXPLAINED, reason);
    } else {
        core->options.hang_up(core->options.context, connection);
    }
}

int64_t scheduler_core_dispatch(struct scheduler_core *core, int64_t now)
{
    core->now = now;
    while (now >= core->next_plugin_review) {
        plugins_review(core);
    }
    if (now >= core->retries.next_due) {
        retries_wake(core, now);
        recovery_settle(core);
    }
    int64_t next_retirement =
        core->cluster.n_retiring != 0 ? retirement_advance(core) : CLOCK_NEVER;
    if (now >= core->pacing.next_due) {
        pacing_release(core);
    }
    do {
        queuing_dispatch(core);
    } while (gangs_dispatch(core));
    int64_t next_steal = stealing_run(core);
    int64_t next_look = parents_watch(core);
    int64_t next_for_nesting = MIN(next_look, core->pacing.next_due);
    return MIN(MIN(MIN(next_steal, next_retirement), next_for_nesting),
               MIN(core->retries.next_due, core->next_plugin_review));
}

void scheduler_core_tick(struct scheduler_core *core, int64_t now)
{
    core->now = MAX(core->now, now);
    int64_t timeout = core->options.heartbeat_timeout;
    /* These heartbeats also make TCP notice when a client's machine has gone. */
    LIST_FOR_EACH (link, &core->cluster.clients) {
        struct node *node = CONTAINER_OF(link, struct node, link);
        node->is_silent = core_time_since(core, node->last_heard) > timeout / 2;
        core_send(core, node, (struct message){.type = MESSAGE_HEARTBEAT});
    }
    LIST_FOR_EACH (link, &core->cluster.workers) {
        struct node *node = CONTAINER_OF(link, struct node, link);
        if (now == 0 || core_time_since(core, node->last_heard) <= timeout) {
            core_send(core, node, (struct message){.type = MESSAGE_HEARTBEAT});
            continue;
        }
        char reason[64] = "";
        text_append(reason, sizeof reason, "no heartbeat came for %g s", clock_seconds(timeout));
        leave_dismiss(core, node, CC_ERROR_TIMEOUT, reason);
    }
    /* A worker that had died before an abort has been dismissed by now, and is no straggler. */
    if (now != 0) {
        retirement_restart_stragglers(core);
    }
}

void scheduler_core_resume(struct scheduler_core *core, int64_t now)
{
    core->now = core->resumed_at = now;
}

struct scheduler_counts scheduler_core_counts(const struct scheduler_core *core)
{
    const size_t *n_tasks = core->tasks.counts;
    return (struct scheduler_counts){
        .n_workers = core->cluster.n_running_workers,
        .n_objects = core->objects.by_id.count - core->objects.n_lineage_only,
        .lineage_bytes = core_lineage_bytes(core),
        .checkpoint_bytes = core->backups.bytes,
        .n_saved = core->counters[COUNTER_SAVED],
        .n_tasks = n_tasks[TASK_WAITING] + n_tasks[TASK_QUEUED] + n_tasks[TASK_SENT],
        .is_told_to_stop = core->is_told_to_stop,
        .is_out_of_memory = core->is_out_of_memory,
    };
}

void scheduler_core_receive(struct scheduler_core *core, uint64_t connection,
                            const struct message *message, int64_t now)
{
    struct node *node = id_map_get(&core->cluster.connections, connection);
    if (node == NULL) {
        join_admit(core, connection, message, now);
        return;
    }
    node->last_heard = now;
    core->now = now;
    cc_status status = messages_handle(core, node, message);
    if (status != CC_OK) {
        struct failure why;
        failure_capture(&why, status);
        log_warning("dropped node %u: %s", node->number, why.message);
        leave_dismiss(core, node, status, why.message);
    }
    recovery_settle(core);
}
