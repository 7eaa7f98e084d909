/* The table of nodes, and the record of which peers each worker has been told about. */
#include "scheduler/core/model/node.h"
#include "scheduler/core/model/gang.h"

/* Every fetch looks in a worker's set of introduced nodes, and each worker may know every other, so
 * a node takes one bit of a word. */
enum { BITS = 64 };

void node_add(struct scheduler_core *core, struct node *node)
{
    node->number = ++core->cluster.last_node;
    list_append(node->role == ROLE_CLIENT ? &core->cluster.clients : &core->cluster.workers,
                &node->link);
    core_check(core, id_map_put(&core->cluster.connections, node->connection, node) == CC_OK &&
                         id_map_put(&core->cluster.nodes, node->number, node) == CC_OK);
}

void node_remove(struct scheduler_core *core, struct node *node)
{
    list_remove(&node->link);
    id_map_remove(&core->cluster.connections, node->connection);
    id_map_remove(&core->cluster.nodes, node->number);
}

void node_set_state(struct scheduler_core *core, struct worker *worker, enum worker_state state)
{
    core->cluster.n_running_workers -= worker->state >= WORKER_RUNNING;
    core->cluster.n_retiring -= worker->state == WORKER_RETIRING;
    worker->state = state;
    gang_note_cluster_change(core);
    core->cluster.n_running_workers += state >= WORKER_RUNNING;
    core->cluster.n_retiring += state == WORKER_RETIRING;
    /* A worker without a launcher may have other functions than the one that has died. */
    if (state == WORKER_RUNNING && worker->predecessor != PREDECESSOR_UNKNOWN) {
        id_map_remove(&core->cluster.vacancies, worker->slot);
    }
}

bool node_is_replacement_awaited(const struct scheduler_core *core)
{
    const void *died_at;
    ID_MAP_FOR_EACH (died_at, &core->cluster.vacancies) {
        if (core_time_since(core, (intptr_t)died_at) < core_retry_timeout(core)) {
            return true;
        }
    }
    return false;
}

void node_await_replacement(struct scheduler_core *core, const struct worker *lost)
{
    if (!node_is_replacement_awaited(core)) {
        id_map_clear(&core->cluster.vacancies);
    }
    if (lost->state != WORKER_JOINING) {
        void *died_at = (void *)(intptr_t)MAX(core->now, 1);
        core_check(core, id_map_put(&core->cluster.vacancies, lost->slot, died_at) == CC_OK);
    }
}

struct client *node_find_client(const struct scheduler_core *core, uint64_t number)
{
    struct node *node = id_map_get(&core->cluster.nodes, number);
    return node != NULL && node->role == ROLE_CLIENT ? CONTAINER_OF(node, struct client, node)
                                                     : NULL;
}

struct worker *node_find_worker(const struct scheduler_core *core, uint64_t number)
{
    struct node *node = id_map_get(&core->cluster.nodes, number);
    if (node == NULL || node->role != ROLE_WORKER) {
        return NULL;
    }
    struct worker *worker = CONTAINER_OF(node, struct worker, node);
    return worker->state >= WORKER_RUNNING ? worker : NULL;
}

struct message node_describe(const struct node *node)
{
    struct message message = {MESSAGE_PEER, .peer = {.node = node->number,
                                                     .name = bytes_of_text("a client"),
                                                     .address = blob_bytes(node->address)}};
    if (node->role == ROLE_WORKER) {
        const struct worker *worker = CONTAINER_OF(node, struct worker, node);
        message.peer.device = worker->device;
        message.peer.name = blob_bytes(worker->name);
        message.peer.host = blob_bytes(worker->host);
        message.peer.public_address = blob_bytes(worker->public_address);
    }
    return message;
}

void node_send_to_clients(struct scheduler_core *core, struct message message)
{
    LIST_FOR_EACH (link, &core->cluster.clients) {
        core_send(core, CONTAINER_OF(link, struct node, link), message);
    }
}

static bool is_introduced_to(const struct worker *worker, uint32_t node)
{
    return node / BITS < worker->n_introduced_words &&
           (worker->introduced[node / BITS] >> (node % BITS) & 1) != 0;
}

void node_set_address(struct scheduler_core *core, struct node *node, struct bytes address)
{
    bool is_first = node->address == NULL;
    blob_release(node->address);
    node->address = blob_create(address);
    if (!core_check(core, node->address != NULL) || is_first) {
        return;
    }
    if (node_find_worker(core, node->number) != NULL) {
        node_send_to_clients(core, node_describe(node));
    }
    LIST_FOR_EACH (link, &core->cluster.workers) {
        const struct worker *worker = CONTAINER_OF(link, struct worker, node.link);
        if (is_introduced_to(worker, node->number)) {
            core_send(core, &worker->node, node_describe(node));
        }
    }
}

bool node_set_introduced(struct scheduler_core *core, struct worker *worker, uint32_t node,
                         bool is_introduced)
{
    if (is_introduced_to(worker, node) == is_introduced) {
        return false;
    }
    cc_status status =
        array_reserve(&worker->introduced, &worker->n_introduced_words, node / BITS + 1);
    if (core_check(core, status == CC_OK)) {
        worker->introduced[node / BITS] ^= UINT64_C(1) << (node % BITS);
    }
    return true;
}

void node_introduce(struct scheduler_core *core, struct worker *worker, const struct node *other)
{
    if (node_set_introduced(core, worker, other->number, true)) {
        core_send(core, &worker->node, node_describe(other));
    }
}
