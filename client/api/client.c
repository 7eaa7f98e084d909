/* Creates a client with its I/O thread, and turns the calls about the cluster into requests to the
 * scheduler. */
#include "client/api/client.h"

#include "client/api/completion.h"
#include "client/io/loop.h"
#include "client/io/progress.h"
#include "client/state/future_table.h"
#include "client/state/process_init.h"
#include "client/state/requests.h"
#include "client/state/transfer.h"
#include "client/state/watcher.h"
#include "client/state/worker_table.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/pages.h"
#include "common/base/sized.h"
#include "common/os/thread.h"
#include "config/resolve.h"
#include "worker/executor/shared_client.h"

#include <stdlib.h>

static void destroy(cc_client *client)
{
    connection_close(client->connection, CC_OK);
    client_transfer_destroy_marks(client);
    future_table_clear(client);
    mpool_clear(&client->memory);
    while (client->n_workers != 0) {
        worker_table_remove(client, client->workers[client->n_workers - 1].info.id);
    }
    property_table_clear(&client->properties);
    free(client->workers);
    free(client->scratch);
    free(client->credits);
    batch_clear(&client->outbox);
    batch_clear(&client->sending);
    doorbell_close(&client->bell);
    pthread_mutex_destroy(&client->lock);
    pthread_mutex_destroy(&client->network_lock);
    pthread_mutex_destroy(&client->send_lock);
    pthread_mutex_destroy(&client->receive_lock);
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
        .is_cancelled = client->shared_by != NULL ? client->shared_by->is_dismissed : NULL,
    };
    client->submit_timeout = CC_FOREVER;
    TRY(doorbell_open(&client->bell));
    TRY(connection_open(&options, &client->connection));
    client->info = *connection_info(client->connection);
    client->stopwatch = stopwatch_start(client->info.heartbeat_timeout, clock_now());
    /* Each cluster's clients start elsewhere in the lower half of their ranges, so that a future
     * which strays into another cluster is unknown there. */
    const uint64_t token = client->info.cluster_token;
    client->cluster_tag = id_of_bytes(&token, sizeof token);
    client->first_id =
        node_first_id(client->info.node) + (client->cluster_tag >> (65 - ID_COUNT_BITS));
    client->next_id = client->first_id;
    TRY(thread_start(&client->thread, "cc-client", io_loop_run, client));
    /* The first cc_list_workers() must have all the workers that ran at connection, and the first
     * cc_get_property() all the properties. */
    client_lock(client);
    while ((client->n_workers_added < client->info.n_peers ||
            client->properties.count < client->info.n_properties) &&
           client_await_reply(client, CLOCK_NEVER)) {
    }
    return client_unlock(client, CC_OK);
}

static cc_status create(const char *address, cc_config *config, const struct shared_client *shared,
                        cc_client **client)
{
    cc_client *self = calloc(1, sizeof *self);
    if (self == NULL) {
        cc_config_destroy(config);
        return status_no_memory();
    }
    /* Only workers need the callback, and it must not run once the call that took it is over. */
    config->net_devices_callback = NULL;
    self->config = config;
    self->shared_by = shared;
    self->device = shared != NULL && shared->device->kind == CC_DEVICE_CUDA ? shared->device
                                                                            : process_init_device();
    /* The lock is held for less time than a sleep and a wake-up take, so threads spin for it. */
    self->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    pthread_mutex_init(&self->network_lock, NULL);
    pthread_mutex_init(&self->send_lock, NULL);
    pthread_mutex_init(&self->receive_lock, NULL);
    self->take_results = io_loop_take_results;
    list_init(&self->handed_over);
    list_init(&self->woken);
    list_init(&self->changes);
    list_init(&self->spare_marks);
    list_init(&self->requests);
    list_init(&self->exit_link);
    progress_init(&self->engine);
    cc_status status = start(self, address);
    if (status != CC_OK) {
        destroy(self);
        return status;
    }
    *client = self;
    return CC_OK;
}

cc_status client_open(const char *address, cc_config *config, cc_client **client)
{
    return create(address, config, NULL, client);
}

cc_status client_open_for_tasks(const struct shared_client *shared, cc_config *config,
                                cc_client **client)
{
    return create(shared->address, config, shared, client);
}

cc_status cc_connect(const char *address, const cc_config *config, cc_client **client)
{
    REQUIRE(client);
    *client = NULL;
    cc_config *resolved;
    TRY(config_resolve(config, &resolved));
    return client_open(address, resolved, client);
}

void client_stop(cc_client *client)
{
    atomic_store(&client->is_closing, true);
    doorbell_ring(&client->bell);
    pthread_join(client->thread, NULL);
    completion_await_callbacks(client);
}

void client_destroy(cc_client *client)
{
    cc_queue_destroy(client->callbacks);
    destroy(client);
}

void cc_disconnect(cc_client *client)
{
    if (client != NULL && client->shared_by != NULL) {
        log_error("cc_disconnect does nothing to the client of cc_task_client()");
    } else if (client != NULL && !completion_refuse_in_callback(client, __func__)) {
        client_stop(client);
        client_destroy(client);
    }
}

cc_status cc_wait_for_workers(cc_client *client, size_t count, double timeout)
{
    REQUIRE(client);
    int64_t deadline = deadline_after(timeout);
    client_lock(client);
    while (client->n_workers < count && client_await_change(client, deadline)) {
    }
    size_t n_workers = client->n_workers;
    TRY(client_unlock(client, failure_raise(&client->failure)));
    if (n_workers < count) {
        return status_set(CC_ERROR_TIMEOUT, "%zu of %zu workers run after %g s", n_workers, count,
                          timeout);
    }
    return CC_OK;
}

cc_status cc_list_workers(cc_client *client, cc_worker_info *workers, size_t stride,
                          size_t capacity, size_t *count)
{
    REQUIRE(client);
    REQUIRE(count);
    if (capacity != 0 && (workers == NULL || stride < sizeof workers->id)) {
        return status_set(CC_ERROR_ARGUMENT, "cc_list_workers: 'workers' is NULL, or 'stride' is "
                                             "not sizeof(cc_worker_info)");
    }
    client_lock(client);
    *count = client->n_workers;
    for (size_t i = 0; i < MIN(capacity, client->n_workers); i++) {
        char *slot = (char *)workers + i * stride;
        memset(slot, 0, stride);
        memcpy(slot, &client->workers[i].info, MIN(stride, sizeof *workers));
    }
    return client_unlock(client, failure_raise(&client->failure));
}

cc_status cc_describe(cc_client *client, char **json)
{
    REQUIRE(client);
    REQUIRE(json);
    *json = NULL;
    struct blob *answer;
    TRY(requests_ask(client, message_subject(MESSAGE_DESCRIBE, 0), CLOCK_NEVER, &answer));
    *json = strdup(blob_text(answer));
    blob_release(answer);
    return *json != NULL ? CC_OK : status_no_memory();
}

cc_status client_read_status(cc_client *client, json_t **status)
{
    char *text;
    TRY(cc_describe(client, &text));
    json_error_t error;
    *status = json_loads(text, 0, &error);
    free(text);
    if (*status == NULL) {
        return status_set(CC_ERROR_PROTOCOL, "the scheduler's status is malformed: %s", error.text);
    }
    return CC_OK;
}

cc_status cc_shutdown(cc_client *client)
{
    REQUIRE(client);
    return requests_ask(client, message_subject(MESSAGE_SHUTDOWN, 0), CLOCK_NEVER, NULL);
}

cc_status cc_upload_plugin(cc_client *client, const char *path)
{
    REQUIRE(client);
    REQUIRE(path);
    char *image;
    size_t size;
    if (file_read(path, MAX_PLUGIN_SIZE, &image, &size) != CC_OK) {
        return CC_ERROR_PLUGIN;
    }
    cc_status status = requests_upload(client, path, (struct bytes){image, size});
    pages_discard(image, size);
    free(image);
    return status;
}
