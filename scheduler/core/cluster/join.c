/* Admits clients and workers. A node joins with a HELLO. A worker then registers, loads the
 * plugins, and starts to run tasks. */
#include "scheduler/core/cluster/join.h"

#include "common/base/log.h"
#include "scheduler/core/cluster/properties.h"
#include "scheduler/core/graph/puts.h"
#include "scheduler/core/graph/windows.h"
#include "scheduler/core/model/node.h"
#include "scheduler/core/model/task_queue.h"
#include "scheduler/core/recovery/retries.h"

#include <inttypes.h>
#include <stdlib.h>

void join_init_client(struct scheduler_core *core, struct client *client)
{
    client->next_id = node_first_id(client->node.number);
    list_init(&client->objects);
    list_init(&client->references);
    list_init(&client->uploads);
    list_init(&client->plugins);
    list_init(&client->open_gangs);
    task_queue_init_client(core, client);
}

static cc_status check_hello(const struct scheduler_core *core, const struct message *message)
{
    if (message->type != MESSAGE_HELLO) {
        return status_set(CC_ERROR_CONNECTION, "this connection is not known to the scheduler");
    }
    const struct message_hello *hello = &message->hello;
    if (hello->version != PROTOCOL_VERSION) {
        return status_set(CC_ERROR_PROTOCOL,
                          "it speaks version %d of the protocol, not %" PRIu64
                          ": use one release of cudacluster throughout",
                          PROTOCOL_VERSION, hello->version);
    }
    if (hello->role != ROLE_CLIENT && hello->role != ROLE_WORKER) {
        return status_set(CC_ERROR_PROTOCOL, "there is no role %" PRIu64, hello->role);
    }
    if (core->cluster.last_node == MAX_NODE) {
        return status_set(CC_ERROR_PROTOCOL, "it has had %d connections, and must be restarted",
                          MAX_NODE);
    }
    return CC_OK;
}

void join_admit(struct scheduler_core *core, uint64_t connection, const struct message *hello,
                int64_t now)
{
    const struct scheduler_core_options *options = &core->options;
    cc_status status = check_hello(core, hello);
    if (status != CC_OK) {
        core_send(core, &(struct node){.connection = connection},
                  message_outcome(MESSAGE_GOODBYE, 0, status, bytes_of_text(cc_last_error())));
        options->hang_up(options->context, connection);
        return;
    }
    enum role role = (enum role)hello->hello.role;
    struct node *node =
        calloc(1, role == ROLE_CLIENT ? sizeof(struct client) : sizeof(struct worker));
    if (!core_check(core, node != NULL)) {
        return;
    }
    *node = (struct node){.connection = connection, .role = role, .last_heard = now};
    node_add(core, node);
    struct message_welcome welcome = {
        .node = node->number,
        .cluster_token = options->cluster_token,
        .heartbeat_timeout = (uint64_t)options->heartbeat_timeout,
        .host = bytes_of_text(options->host),
        .n_peers = role == ROLE_CLIENT ? core->cluster.n_running_workers : 0,
        .uses_tcp = options->uses_tcp,
        .n_properties = core->properties.count,
    };
    core_send(core, node, (struct message){MESSAGE_WELCOME, .welcome = welcome});
    properties_send_all(core, node);
    if (role == ROLE_WORKER) {
        struct worker *worker = CONTAINER_OF(node, struct worker, node);
        list_init(&worker->replicas);
        list_init(&worker->members);
        windows_init(worker);
        return;
    }
    join_init_client(core, CONTAINER_OF(node, struct client, node));
    LIST_FOR_EACH (link, &core->cluster.workers) {
        const struct worker *worker = CONTAINER_OF(link, struct worker, node.link);
        if (worker->state >= WORKER_RUNNING) {
            core_send(core, node, node_describe(&worker->node));
        }
    }
}

cc_status join_register(struct scheduler_core *core, struct worker *worker,
                        const struct message_registration *registration)
{
    if (worker->state != WORKER_JOINING ||
        (registration->device != CC_DEVICE_HOST && registration->device != CC_DEVICE_CUDA)) {
        return status_set(CC_ERROR_PROTOCOL, "a registration is out of place");
    }
    worker->name = blob_create(registration->name);
    worker->host = blob_create(registration->host);
    worker->public_address = blob_create(registration->public_address);
    worker->host_id = id_of_bytes(registration->host.data, registration->host.size);
    worker->device = (cc_device)registration->device;
    worker->slot = worker->host_id + worker->device;
    worker->predecessor = (enum predecessor)registration->predecessor;
    if (worker->predecessor != PREDECESSOR_UNKNOWN) {
        worker->slot ^= id_of_bytes(registration->name.data, registration->name.size);
    }
    worker->memory_size = registration->memory_size;
    worker->memory_limit = MIN(registration->memory_limit, registration->memory_size);
    worker->resources = blob_create(registration->resources);
    worker->windows[EXECUTOR_THREADS].width = MAX(registration->n_threads, 1);
    worker->details = json_loadb(registration->details.data, registration->details.size, 0, NULL);
    worker->routes = json_object();
    worker->telemetry.shares_clock =
        registration->clock != 0 && registration->clock == core->options.clock;
    node_set_state(core, worker, WORKER_LOADING);
    return CC_OK;
}

void join_start_worker(struct scheduler_core *core, struct worker *worker)
{
    node_set_state(core, worker, WORKER_RUNNING);
    log_debug("worker %s has joined", blob_text(worker->name));
    node_send_to_clients(core, node_describe(&worker->node));
    core_send(core, &worker->node, node_describe(&worker->node));
    windows_review_worker(core, worker);
    puts_note_worker(core);
    retries_wake(core, CLOCK_NEVER);
}
