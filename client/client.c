/* Connecting and disconnecting. */
#include "client_state.h"

#include "application.h"
#include "sized.h"
#include "thread.h"

#include <stdlib.h>

static void destroy(cc_client *client)
{
    connection_close(client->connection, client->failure.status);
    peer_network_close(&client->network);
    records_clear(client);
    while (client->n_workers != 0) {
        roster_remove(client, client->workers[client->n_workers - 1].info.id);
    }
    free(client->workers);
    batch_clear(&client->outbox);
    batch_clear(&client->sending);
    batch_reader_destroy(client->reader);
    doorbell_close(&client->bell);
    pthread_cond_destroy(&client->changed);
    pthread_mutex_destroy(&client->lock);
    pthread_mutex_destroy(&client->network_lock);
    cc_config_destroy(client->config);
    free(client);
}

static cc_status start(cc_client *client, const char *address)
{
    const cc_config *config = client->config;
    struct connection_options options = {
        .source = {.address = address,
                   .scheduler_file = config->scheduler_file,
                   .key_file = config->key_file,
                   .default_port = config->scheduler_port},
        .role = ROLE_CLIENT,
        .timeout = config->connect_timeout,
        .attempt_timeout = config->connect_timeout,
    };
    TRY(doorbell_open(&client->bell));
    TRY(batch_reader_create(&client->reader));
    TRY(connection_open(&options, &client->connection));
    client->next_id = (uint64_t)connection_info(client->connection)->node << ID_COUNT_BITS;
    return thread_start(&client->thread, "cc-client", client_thread_run, client);
}

/* So that the first cc_list_workers() already has them all. */
static void await_roster(cc_client *client)
{
    pthread_mutex_lock(&client->lock);
    while (client->n_peers_heard < connection_info(client->connection)->n_peers &&
           client->failure.status == CC_OK) {
        pthread_cond_wait(&client->changed, &client->lock);
    }
    pthread_mutex_unlock(&client->lock);
}

cc_status client_open(const char *address, cc_config *config, cc_client **client)
{
    cc_client *self = calloc(1, sizeof *self);
    if (self == NULL) {
        cc_config_destroy(config);
        return status_no_memory();
    }
    /* It is for GPUs, and may not be called once the call that was given it has returned. */
    config->net_devices_callback = NULL;
    self->config = config;
    self->device = application_device();
    pthread_mutex_init(&self->lock, NULL);
    pthread_mutex_init(&self->network_lock, NULL);
    condition_init(&self->changed);
    list_init(&self->requests);
    list_init(&self->new_directs);
    list_init(&self->directs);
    cc_status status = start(self, address);
    if (status != CC_OK) {
        destroy(self);
        return status;
    }
    await_roster(self);
    *client = self;
    return CC_OK;
}

cc_status cc_connect(const char *address, const cc_config *config, cc_client **client)
{
    REQUIRE(client);
    *client = NULL;
    cc_config *resolved;
    TRY(config_resolve(config, &resolved));
    return client_open(address, resolved, client);
}

void cc_disconnect(cc_client *client)
{
    if (client == NULL) {
        return;
    }
    atomic_store(&client->is_closing, true);
    doorbell_ring(&client->bell);
    pthread_join(client->thread, NULL);
    destroy(client);
}
