/* Keeps the client's sorted list of running workers, and looks workers up in it. */
#include "client/state/worker_table.h"

#include "client/state/watcher.h"
#include "common/base/array.h"
#include "common/base/text.h"
#include "common/os/thread.h"

#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

static void note_change(cc_client *client)
{
    size_t n_local = 0;
    for (size_t i = 0; i < client->n_workers; i++) {
        n_local += client->workers[i].is_local;
    }
    client->spin_span = thread_spin_span(n_local);
    watchers_notify(client, &client->changes, NULL);
}

cc_status worker_table_add(cc_client *client, const struct message_peer *peer)
{
    const struct known_worker *known = worker_table_find(client, peer->node);
    if (known != NULL) {
        blob_release(known->address);
        client->workers[known - client->workers].address = blob_create(peer->address);
        return CC_OK;
    }
    TRY(array_reserve(&client->workers, &client->workers_capacity, client->n_workers + 1));
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    /* Workers become ready in any order, so they are sorted for all clients to list them alike. */
    struct known_worker *worker = &client->workers[client->n_workers++];
    for (; worker != client->workers && worker[-1].info.id > peer->node; worker--) {
        *worker = worker[-1];
    }
    *worker = (struct known_worker){.info = {.id = peer->node, .device = (cc_device)peer->device},
                                    .address = blob_create(peer->address),
                                    .is_local = bytes_equal(peer->host, bytes_of_text(host))};
    text_append(worker->info.name, sizeof worker->info.name, "%.*s", BYTES_FORMAT(peer->name));
    text_append(worker->info.address, sizeof worker->info.address, "%.*s",
                BYTES_FORMAT(peer->public_address));
    client->n_workers_added++;
    note_change(client);
    return CC_OK;
}

const struct known_worker *worker_table_find(const cc_client *client, uint64_t node)
{
    for (size_t i = 0; i < client->n_workers; i++) {
        if (client->workers[i].info.id == node) {
            return &client->workers[i];
        }
    }
    return NULL;
}

void worker_table_remove(cc_client *client, uint64_t node)
{
    const struct known_worker *worker = worker_table_find(client, node);
    if (worker != NULL) {
        size_t index = (size_t)(worker - client->workers);
        blob_release(worker->address);
        memmove(&client->workers[index], worker + 1,
                (--client->n_workers - index) * sizeof *worker);
        note_change(client);
    }
}

cc_status worker_table_check(const cc_client *client, const cc_worker_id *workers, size_t count)
{
    if (count != 0 && workers == NULL) {
        return status_set(CC_ERROR_ARGUMENT, "n_workers is %zu, but 'workers' is NULL", count);
    }
    for (size_t i = 0; i < count; i++) {
        if (worker_table_find(client, workers[i]) == NULL) {
            return status_set(CC_ERROR_LOST, "worker %" PRIu64 " is not in the cluster",
                              workers[i]);
        }
    }
    return CC_OK;
}

cc_status worker_table_select(cc_client *client, cc_device device, struct numbers *workers)
{
    TRY(array_reserve(&client->scratch, &client->scratch_capacity, client->n_workers));
    *workers = (struct numbers){client->scratch, 0};
    for (size_t i = 0; i < client->n_workers; i++) {
        if (device == 0 || client->workers[i].info.device == device) {
            client->scratch[workers->count++] = client->workers[i].info.id;
        }
    }
    return CC_OK;
}
