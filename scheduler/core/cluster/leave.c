/* Removes a node. A worker's tasks and objects go to recovery, and a client's are cancelled and
 * released unless others need them. */
#include "scheduler/core/cluster/leave.h"

#include "common/base/log.h"
#include "common/base/text.h"
#include "scheduler/core/cluster/plugins.h"
#include "scheduler/core/graph/cancellation.h"
#include "scheduler/core/model/node.h"
#include "scheduler/core/observe/errors.h"
#include "scheduler/core/observe/timeline.h"
#include "scheduler/core/policy/queuing.h"
#include "scheduler/core/recovery/gang_runs.h"
#include "scheduler/core/recovery/recovery.h"
#include "scheduler/core/recovery/suspects.h"

#include <stdlib.h>

/* Tells the node's peers, which then fail what they were moving to or from it. */
static void announce_departure(struct scheduler_core *core, const struct node *node,
                               const char *why)
{
    struct message gone =
        message_outcome(MESSAGE_PEER_GONE, node->number, CC_ERROR_LOST, bytes_of_text(why));
    LIST_FOR_EACH (link, &core->cluster.workers) {
        struct worker *worker = CONTAINER_OF(link, struct worker, node.link);
        node_set_introduced(core, worker, node->number, false);
        core_send(core, &worker->node, gone);
    }
    if (node->role == ROLE_WORKER) {
        node_send_to_clients(core, gone);
    }
}

static void remove_worker(struct scheduler_core *core, struct worker *worker,
                          enum leave_reason leave_reason, const char *reason)
{
    char text[STATUS_MESSAGE_SIZE] = "";
    text_append(text, sizeof text, "worker %s %s", blob_text(worker->name), reason);
    struct blob *why = blob_create(bytes_of_text(text));
    if (leave_reason != LEAVE_PLANNED) {
        core_count(core, COUNTER_LOST_WORKERS);
        errors_note(core, NULL, worker, text);
        node_await_replacement(core, worker);
    }
    if (worker->state >= WORKER_RUNNING) {
        node_set_state(core, worker, WORKER_LOADING);
        if (!core->is_told_to_stop) {
            log_write(leave_reason == LEAVE_PLANNED ? CC_LOG_INFO : CC_LOG_WARNING, "%s", text);
            announce_departure(core, &worker->node, text);
        }
    }
    queuing_remove_worker(core, worker);
    gang_runs_remove_worker(core, worker, why);
    suspects_judge_tasks(core, worker, leave_reason, why);
    while (!list_is_empty(&worker->replicas)) {
        recovery_lose_replica(core, CONTAINER_OF(worker->replicas.next, struct replica, link), why);
    }
    leave_answer_retirement(core, worker, leave_reason == LEAVE_PLANNED ? CC_OK : CC_ERROR_LOST,
                            text);
    plugins_remove_worker(core, worker, leave_reason, text);
    timeline_note_departure(core, worker);

    blob_release(why);
    blob_release(worker->name);
    blob_release(worker->host);
    blob_release(worker->public_address);
    blob_release(worker->resources);
    json_decref(worker->details);
    json_decref(worker->routes);
    id_map_clear(&worker->functions);
    free(worker->introduced);
}

/* The client's tasks that have started run to their end, and their objects go after them. */
static void remove_client(struct scheduler_core *core, struct client *client)
{
    if (client->node.address != NULL && !core->is_told_to_stop) {
        announce_departure(core, &client->node, "the client has gone");
    }
    gang_remove_client(core, client);
    cancellation_remove_client(core, client);
    queuing_remove_client(core, client);
    plugins_remove_client(core, client);
    free(client->growth.objects.ids);
}

void leave_remove(struct scheduler_core *core, struct node *node, enum leave_reason leave_reason,
                  const char *reason)
{
    node_remove(core, node);
    if (node->role == ROLE_CLIENT) {
        remove_client(core, CONTAINER_OF(node, struct client, node));
    } else {
        remove_worker(core, CONTAINER_OF(node, struct worker, node), leave_reason, reason);
    }
    recovery_settle(core);
    /* Messages still go to a worker while its records are removed, so the hang-up comes last. */
    core->options.hang_up(core->options.context, node->connection);
    blob_release(node->address);
    free(node);
}

void leave_dismiss(struct scheduler_core *core, struct node *node, cc_status status,
                   const char *reason)
{
    core_send(core, node, message_outcome(MESSAGE_GOODBYE, 0, status, bytes_of_text(reason)));
    char text[STATUS_MESSAGE_SIZE] = "";
    text_append(text, sizeof text, "was dropped: %s", reason);
    leave_remove(core, node, status == CC_OK ? LEAVE_PLANNED : LEAVE_UNEXPLAINED, text);
}

void leave_answer_retirement(struct scheduler_core *core, struct worker *worker, cc_status status,
                             const char *why)
{
    const struct client *client = node_find_client(core, worker->retirement.client);
    if (client != NULL) {
        core_reply(core, client, worker->retirement.request, status,
                   bytes_of_text(status == CC_OK ? "" : why));
    }
    worker->retirement.client = 0;
}
