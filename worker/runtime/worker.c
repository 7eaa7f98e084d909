/* The steps of a worker's start, and its shutdown. */
#include "worker/runtime/worker.h"

#include "common/base/array.h"
#include "common/base/clock.h"
#include "common/base/host_port.h"
#include "common/base/text.h"
#include "common/device/kernel_package.h"
#include "common/os/thread.h"
#include "config/derived.h"
#include "config/quantity.h"
#include "worker/functions/collective_function.h"
#include "worker/functions/kernel_compiler.h"
#include "worker/runtime/actions.h"
#include "worker/runtime/control_loop.h"
#include "worker/runtime/executor_set.h"
#include "worker/runtime/job_flow.h"
#include "worker/runtime/lender.h"
#include "worker/runtime/memory_monitor.h"
#include "worker/runtime/plugin_loader.h"
#include "worker/runtime/spare_work.h"
#include "worker/runtime/state.h"
#include "worker/runtime/value_work.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

static cc_status read_resources(const struct config_list *list, char text[RESOURCES_TEXT_SIZE])
{
    for (size_t i = 0; i < list->count; i++) {
        const char *item = list->items[i];
        size_t length = strcspn(item, "=");
        double amount;
        if (quantity_parse_number(item + length + (item[length] != '\0'), &amount) != CC_OK ||
            resources_add(text, (struct bytes){item, length}, amount) != CC_OK) {
            return status_wrap(CC_ERROR_CONFIG, "resources");
        }
    }
    return CC_OK;
}

/* This runs on the watchdog's thread. The goodbye tells the scheduler that the worker's other tasks
 * are not to blame. A job with no task stands for the loading or unloading of a plugin. */
static void on_overrun(void *context, const struct job *job)
{
    struct worker_runtime *worker = context;
    double deadline = clock_seconds((int64_t)job->extras->deadline);
    struct batch batch = {0};
    cc_status status = CC_OK;
    if (job->task != 0) {
        status_format("'%s' failed on worker %s: it ran past its deadline of %g s", job->name,
                      worker->options.name, deadline);
        const struct message failed = message_outcome(MESSAGE_FAILED, job->task, CC_ERROR_TIMEOUT,
                                                      bytes_of_text(cc_last_error()));
        status = batch_add(&batch, &failed);
        status_format("'%s' ran past its deadline of %g s", job->name, deadline);
    } else {
        status_format("a plugin has not returned after %g s (startup_timeout)", deadline);
    }
    failure_capture(&worker->overrun, CC_ERROR_TIMEOUT);
    const struct message goodbye = message_outcome(MESSAGE_GOODBYE, 0, CC_ERROR_TIMEOUT,
                                                   bytes_of_text(worker->overrun.message));
    if (status == CC_OK && batch_add(&batch, &goodbye) == CC_OK) {
        connection_send(worker->connection, &batch);
    }
    batch_clear(&batch);
    worker_dismiss(worker);
    if (worker->options.on_overrun != NULL) {
        failure_raise(&worker->overrun);
        worker->options.on_overrun(worker->options.context);
    }
}

static cc_status set_up(struct worker_runtime *worker)
{
    const cc_config *config = worker->options.config;
    watchdog_init(&worker->watchdog, on_overrun, worker);
    pthread_mutex_init(&worker->flow.lock, NULL);
    pthread_mutex_init(&worker->shared_client.lock, NULL);
    pthread_mutex_init(&worker->shared_client.properties_lock, NULL);
    worker->shared_client.socket = -1;
    struct mailbox_owner owner = job_flow_mailbox_owner(worker);
    collectives_init(&worker->collectives, &owner, worker->spin_span);
    TRY(doorbell_open(&worker->bell));
    TRY(read_resources(&config->resources, worker->resources));
    struct worker_core_options core = {.name = worker->options.name,
                                       .n_threads = (size_t)config->threads_per_worker,
                                       .resources = bytes_of_text(worker->resources),
                                       .is_just_in_time = config->jit_unspill,
                                       .logs_spilling = config->log_spilling,
                                       .actions = &actions_table,
                                       .context = worker};
    /* A plugin's set-up may add an executor, and the watchdog reads the array meanwhile. */
    TRY(array_reserve(&worker->executors, &worker->executors_capacity, 1 + core.n_threads));
    TRY(worker_core_create(&core, &worker->core));
    worker->plugins = plugin_loader_make_set(worker);
    return CC_OK;
}

cc_status worker_create(const struct worker_options *options, struct worker_runtime **worker)
{
    struct worker_runtime *self = calloc(1, sizeof *self);
    if (self == NULL) {
        return status_no_memory();
    }
    self->options = *options;
    self->spin_span = thread_spin_span(options->workers_on_cpus);
    cc_status status = set_up(self);
    if (status != CC_OK) {
        worker_destroy(self);
        return status;
    }
    *worker = self;
    return CC_OK;
}

cc_status worker_open_device(struct worker_runtime *worker)
{
    const struct worker_options *options = &worker->options;
    TRY(options->device == CC_DEVICE_CUDA ? device_open_cuda(options->gpu, &worker->device)
                                          : device_open_host(&worker->device));
    spare_work_start(worker);
    TRY(memory_plan_make(options->config, worker->device, options->workers_on_machine,
                         &worker->plan));
    worker_core_set_limits(worker->core, &worker->plan.limits);
    if (options->launcher != NULL) {
        lender_open(worker);
    }
    return CC_OK;
}

cc_status worker_create_context(struct worker_runtime *worker)
{
    TRY(device_enter(worker->device));
    device_leave(worker->device);
    return CC_OK;
}

static void *send_heartbeats(void *argument)
{
    struct worker_runtime *worker = argument;
    int64_t next;
    do {
        next = connection_keep_alive(worker->connection, clock_now());
        doorbell_ring(&worker->bell);
    } while (periodic_thread_sleep(&worker->heartbeat, next));
    return NULL;
}

static cc_status prepare_shared_client(struct worker_runtime *worker)
{
    struct shared_client *shared = &worker->shared_client;
    shared->config = worker->options.config;
    shared->cluster_token = connection_info(worker->connection)->cluster_token;
    shared->device = worker->device;
    shared->is_dismissed = &worker->is_dismissed;
    shared->worker.id = worker_id(worker);
    shared->worker.device = worker->options.device;
    text_copy(shared->worker.name, sizeof shared->worker.name, worker->options.name);
    const char *address = worker->options.address;
    return address == NULL || (shared->address = strdup(address)) != NULL ? CC_OK
                                                                          : status_no_memory();
}

cc_status worker_connect(struct worker_runtime *worker)
{
    const cc_config *config = worker->options.config;
    struct connection_options options = {
        .source = {.address = worker->options.address,
                   .scheduler_file = config->scheduler_file,
                   .key_file = config->key_file,
                   .default_port = config->scheduler_port},
        .role = ROLE_WORKER,
        .timeout = worker->options.scheduler_timeout,
        .attempt_timeout = config->connect_timeout,
        .is_cancelled = &worker->is_dismissed,
    };
    TRY(connection_open(&options, &worker->connection));
    TRY(prepare_shared_client(worker));
    return periodic_thread_start(&worker->heartbeat, "cc-heartbeat", send_heartbeats, worker);
}

/* The address is on the interface that objects take. Whoever listens there later finds the port
 * free, since the worker holds it. */
static cc_status reserve_address(struct worker_runtime *worker)
{
    struct shared_client *shared = &worker->shared_client;
    const char *address = worker->network.interface.address;
    int port;
    TRY(network_reserve_port(address, &shared->socket, &port));
    text_append(shared->worker.address, sizeof shared->worker.address, "cudacluster+tls://%s",
                host_port_format(address, port).text);
    return CC_OK;
}

cc_status worker_open_network(struct worker_runtime *worker)
{
    struct peer_network_options options = {
        .config = worker->options.config,
        .device = worker->device,
        .scheduler = connection_info(worker->connection),
        .tls = worker->options.ucx_tls,
        .rdma_devices = worker->options.rdma_devices,
        .handlers = actions_peer_handlers(worker),
    };
    TRY(peer_network_open(&worker->network, &options));
    struct participant_site *site = &worker->collectives.site;
    site->device = worker->device;
    site->interface = worker->network.interface;
    site->longest_stall = options.scheduler->heartbeat_timeout;
    return worker->options.config->serves_distributed ? reserve_address(worker) : CC_OK;
}

const char *worker_interface(const struct worker_runtime *worker)
{
    return worker->network.interface.name;
}

cc_status worker_prepare_device(struct worker_runtime *worker)
{
    return executor_set_need(worker, 0);
}

cc_status worker_load_plugins(struct worker_runtime *worker)
{
    if (worker->options.device == CC_DEVICE_CUDA) {
        TRY(worker_core_define(worker->core, 0, KERNEL_COMPILER_NAME, kernel_compiler_run,
                               worker->device, CC_FUNCTION_BLOCKING | FUNCTION_BUILT_IN, NULL));
    }
    TRY(worker_core_define(worker->core, 0, COLLECTIVE_FUNCTION_NAME, collective_function_run, NULL,
                           COLLECTIVE_FUNCTION_FLAGS | FUNCTION_BUILT_IN, NULL));
    const cc_plugin *own = worker->options.functions;
    if (own != NULL && plugin_set_add(&worker->plugins, own, FUNCTION_BUILT_IN) != CC_OK) {
        return status_wrap(CC_ERROR_PLUGIN, "cannot load the application's array of functions");
    }
    const struct config_list *paths = &worker->options.config->preload;
    for (size_t i = 0; i < paths->count; i++) {
        TRY(plugin_set_load_file(&worker->plugins, paths->items[i]));
    }
    return CC_OK;
}

/* Returns the worker's details as JSON, which the caller frees, or NULL without memory. */
static char *describe(const struct worker_runtime *worker)
{
    const struct transport_abilities *ucx = transport_abilities(worker->network.transport);
    json_auto_t *details =
        json_pack("{s:i, s:s, s:s, s:s, s:s*}", "pid", (int)getpid(), "device_name",
                  worker->device->name, "ucx_version", ucx->version, "ucx_transports",
                  ucx->transports, "launcher", worker->options.launcher);
    json_object_update_missing(details, (json_t *)worker->options.details);
    return json_dumps(details, JSON_COMPACT);
}

cc_status worker_register(struct worker_runtime *worker)
{
    const struct connection_info *info = connection_info(worker->connection);
    transport_join(worker->network.transport, info->cluster_token, info->node);
    transport_watch(worker->network.transport, info->heartbeat_timeout);

    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    char *details = describe(worker);
    if (details == NULL) {
        return status_no_memory();
    }
    struct message_registration registration = {
        .name = bytes_of_text(worker->options.name),
        .host = bytes_of_text(host),
        .device = worker->options.device,
        .memory_size = worker->plan.limits.device_maximum,
        .memory_limit = worker->plan.limits.tiers[TIER_DEVICE],
        .n_threads = (uint64_t)worker->options.config->threads_per_worker,
        .resources = bytes_of_text(worker->resources),
        .details = bytes_of_text(details),
        .clock = clock_identity(),
        .predecessor = worker->options.predecessor,
        .public_address = bytes_of_text(worker->shared_client.worker.address),
    };
    runtime_send_to_scheduler(worker, peer_network_address(&worker->network));
    runtime_send_to_scheduler(worker,
                              (struct message){MESSAGE_REGISTER, .registration = registration});
    free(details);
    /* Without a launcher, the process and its memory are an application's. */
    if (worker->options.launcher != NULL) {
        memory_monitor_start(worker);
    }
    return control_loop_run(worker, true);
}

uint64_t worker_id(const struct worker_runtime *worker)
{
    return worker->connection != NULL ? connection_info(worker->connection)->node : 0;
}

cc_status worker_serve(struct worker_runtime *worker)
{
    if (worker->device->kind == CC_DEVICE_CUDA) {
        TRY(gpu_monitor_start(&worker->gpu_monitor, worker->device->pci_bus_id, &worker->bell));
    }
    cc_status status = control_loop_run(worker, false);
    watchdog_stop(&worker->watchdog);
    return worker->overrun.status != CC_OK ? failure_raise(&worker->overrun) : status;
}

bool worker_is_to_restart(const struct worker_runtime *worker)
{
    return worker->is_to_restart;
}

void worker_retire(struct worker_runtime *worker)
{
    atomic_store(&worker->should_retire, true);
    doorbell_ring(&worker->bell);
}

void worker_dismiss(struct worker_runtime *worker)
{
    atomic_store(&worker->is_dismissed, true);
    doorbell_ring(&worker->bell);
}

/* This keeps the thread's message. */
static void stop_collectives(struct worker_runtime *worker)
{
    struct failure kept;
    failure_capture(&kept, CC_ERROR_CANCELLED);
    job_flow_lock(worker);
    collectives_stop(&worker->collectives);
    job_flow_unlock(worker);
    failure_raise(&kept);
}

void worker_leave(struct worker_runtime *worker, cc_status reason)
{
    if (worker->connection == NULL) {
        return;
    }
    watchdog_stop(&worker->watchdog);
    stop_collectives(worker);
    if (reason == CC_ERROR_DEVICE) {
        worker_core_abandon_jobs(worker->core, reason);
    }
    periodic_thread_stop(&worker->heartbeat);
    connection_send(worker->connection, &worker->outbox);
    connection_close(worker->connection, reason);
    worker->connection = NULL;
}

bool worker_is_busy(const struct worker_runtime *worker)
{
    return runtime_is_busy(worker);
}

/* Ends the waits of the tasks that are clients. The dismissal ends an attempt to connect. */
static void stop_shared_client(struct worker_runtime *worker)
{
    struct shared_client *shared = &worker->shared_client;
    atomic_store(&worker->is_dismissed, true);
    pthread_mutex_lock(&shared->lock);
    shared->is_closed = true;
    pthread_mutex_unlock(&shared->lock);
    if (shared->client != NULL) {
        shared->stop(shared->client);
    }
}

static void destroy_shared_client(struct shared_client *shared)
{
    if (shared->client != NULL) {
        shared->destroy(shared->client);
    }
    if (shared->socket >= 0) {
        close(shared->socket);
    }
    property_table_clear(&shared->properties);
    free(shared->address);
    pthread_mutex_destroy(&shared->properties_lock);
    pthread_mutex_destroy(&shared->lock);
}

/* Whatever can touch an object's memory stops before that is freed. */
void worker_destroy(struct worker_runtime *worker)
{
    worker_leave(worker, CC_OK);
    periodic_thread_stop(&worker->gpu_monitor.thread);
    stop_shared_client(worker);
    lender_close(worker);
    executor_set_destroy(worker);
    pipeline_destroy(worker->pipeline);
    spare_work_stop(worker);
    watchdog_clear(&worker->watchdog);
    copier_destroy(worker->copier);
    tiers_stop(worker->tiers);
    peer_network_close(&worker->network);
    collectives_clear(&worker->collectives);
    worker_core_destroy(worker->core);
    value_work_clear(worker);
    id_map_clear(&worker->unloading);
    plugin_set_clear(&worker->plugins);
    destroy_shared_client(&worker->shared_client);
    tiers_destroy(worker->tiers);
    pool_destroy(worker->staging);
    if (worker->has_entered_device) {
        device_leave(worker->device);
    }
    device_close(worker->device);
    id_map_clear(&worker->routed_peers);
    batch_clear(&worker->outbox);
    batch_clear(&worker->sending);
    pthread_mutex_destroy(&worker->flow.lock);
    doorbell_close(&worker->bell);
    free(worker);
}
