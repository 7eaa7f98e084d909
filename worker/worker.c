/* A worker's start and end. */
#include "worker_runtime.h"

#include "thread.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#define FIRST_SLAB_SIZE (32 * MIB)
#define FIRST_STAGING_SLAB_SIZE (256 * KIB)

static cc_status define(void *context, const char *name, cc_form *form)
{
    const struct worker_runtime *worker = context;
    return worker_core_define(worker->core, name, form);
}

cc_status worker_create(const struct worker_options *options, struct worker_runtime **worker)
{
    struct worker_runtime *self = calloc(1, sizeof *self);
    if (self == NULL) {
        return status_no_memory();
    }
    self->options = *options;
    self->plugins = (struct plugin_set){options->device, define, self, {0}};
    self->spin_span = thread_spin_span(options->workers_on_cpus);
    cc_status status = doorbell_open(&self->bell);
    if (status == CC_OK) {
        status = batch_reader_create(&self->reader);
    }
    if (status == CC_OK) {
        status = worker_core_create(options->name, &runtime_actions, self, &self->core);
    }
    if (status != CC_OK) {
        worker_destroy(self);
        return status;
    }
    *worker = self;
    return CC_OK;
}

cc_status worker_open_device(struct worker_runtime *worker)
{
    return worker->options.device == CC_DEVICE_CUDA ? device_open_cuda(0, &worker->device)
                                                    : device_open_host(&worker->device);
}

cc_status worker_create_context(struct worker_runtime *worker)
{
    TRY(device_enter(worker->device));
    device_leave(worker->device);
    return CC_OK;
}

static struct connection_options connection_options_of(const struct worker_runtime *worker)
{
    return (struct connection_options){
        .source = worker->options.scheduler,
        .role = ROLE_WORKER,
        .timeout = worker->options.scheduler_timeout,
        .attempt_timeout = worker->options.config->connect_timeout,
        .is_cancelled = &worker->is_dismissed,
    };
}

cc_status worker_find_scheduler(struct worker_runtime *worker)
{
    struct connection_options options = connection_options_of(worker);
    return connection_find_scheduler(&options, &worker->contact);
}

cc_status worker_open_network(struct worker_runtime *worker)
{
    struct peer_network_options options = {
        .config = worker->options.config,
        .device = worker->device,
        .scheduler_host = worker->contact.host,
        .tls = worker->options.ucx_tls,
        .rdma_devices = worker->options.rdma_devices,
        .handlers = runtime_peer_handlers(worker),
    };
    return peer_network_open(&worker->network, &options);
}

static void unmap_slab(void *context, struct pool_slab *slab)
{
    const struct worker_runtime *worker = context;
    if (slab->tag != NULL && worker->network.transport != NULL) {
        transport_unmap(worker->network.transport, slab->tag);
    }
}

cc_status worker_prepare_device(struct worker_runtime *worker)
{
    struct device *device = worker->device;
    TRY(device_enter(device));
    worker->has_entered_device = true;
    TRY(pool_create(
        &(struct pool_options){device, DEVICE_MEMORY_OWN, FIRST_SLAB_SIZE, unmap_slab, worker},
        &worker->pool));
    TRY(pool_reserve(worker->pool, FIRST_SLAB_SIZE));
    TRY(pool_create(&(struct pool_options){.device = device,
                                           .memory = DEVICE_MEMORY_PINNED,
                                           .first_slab_size = FIRST_STAGING_SLAB_SIZE},
                    &worker->staging));
    TRY(copier_create(device, &worker->copier));
    return executor_create(device, &worker->bell, worker->spin_span, &worker->executor);
}

cc_status worker_load_plugins(struct worker_runtime *worker)
{
    const struct config_list *paths = &worker->options.config->preload;
    for (size_t i = 0; i < paths->count; i++) {
        TRY(plugin_set_load_file(&worker->plugins, paths->items[i]));
    }
    return CC_OK;
}

/* The caller frees it. NULL without memory. */
static char *describe(const struct worker_runtime *worker)
{
    const struct transport_abilities *ucx = transport_abilities(worker->network.transport);
    json_t *details =
        json_pack("{s:i, s:s, s:s, s:s}", "pid", (int)getpid(), "device_name", worker->device->name,
                  "ucx_version", ucx->version, "ucx_transports", ucx->transports);
    json_object_update_missing(details, (json_t *)worker->options.details);
    char *text = json_dumps(details, JSON_COMPACT);
    json_decref(details);
    return text;
}

cc_status worker_register(struct worker_runtime *worker)
{
    struct connection_options options = connection_options_of(worker);
    TRY(connection_open(&options, &worker->connection));
    TRY(pulse_start(worker->connection, &worker->bell, &worker->pulse));
    const struct connection_info *info = connection_info(worker->connection);
    transport_join(worker->network.transport, info->cluster_token, info->node);

    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    char *details = describe(worker);
    if (details == NULL) {
        return status_no_memory();
    }
    struct message_enrolment enrolment = {
        .name = bytes_of_text(worker->options.name),
        .host = bytes_of_text(host),
        .device = worker->options.device,
        .memory_size = worker->device->memory_size / worker->options.workers_on_device,
        .details = bytes_of_text(details),
    };
    runtime_tell_scheduler(worker, peer_network_address(&worker->network));
    runtime_tell_scheduler(worker, (struct message){MESSAGE_REGISTER, .enrolment = enrolment});
    free(details);
    return runtime_loop(worker, true);
}

cc_status worker_serve(struct worker_runtime *worker)
{
    return runtime_loop(worker, false);
}

void worker_dismiss(struct worker_runtime *worker)
{
    atomic_store(&worker->is_dismissed, true);
    doorbell_ring(&worker->bell);
}

void worker_leave(struct worker_runtime *worker, cc_status reason)
{
    if (worker->connection == NULL) {
        return;
    }
    if (reason == CC_ERROR_DEVICE) {
        worker_core_abandon_jobs(worker->core);
    }
    pulse_stop(worker->pulse);
    worker->pulse = NULL;
    connection_send(worker->connection, &worker->outbox);
    connection_close(worker->connection, reason);
    worker->connection = NULL;
}

bool worker_is_busy(const struct worker_runtime *worker)
{
    return worker_core_census(worker->core).n_jobs != 0;
}

/* Whatever can touch an object's memory stops before that is freed. */
void worker_destroy(struct worker_runtime *worker)
{
    worker_leave(worker, CC_OK);
    executor_destroy(worker->executor);
    if (worker->copier != NULL) {
        copier_destroy(worker->copier);
    }
    peer_network_close(&worker->network);
    worker_core_destroy(worker->core);
    struct pool *pools[] = {worker->pool, worker->staging};
    for (size_t i = 0; i < COUNT_OF(pools); i++) {
        if (pools[i] != NULL) {
            pool_destroy(pools[i]);
        }
    }
    if (worker->has_entered_device) {
        device_leave(worker->device);
    }
    if (worker->device != NULL) {
        device_close(worker->device);
    }
    plugin_set_clear(&worker->plugins);
    id_map_clear(&worker->routed_peers);
    batch_clear(&worker->outbox);
    batch_reader_destroy(worker->reader);
    doorbell_close(&worker->bell);
    free(worker);
}
