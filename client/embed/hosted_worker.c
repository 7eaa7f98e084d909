/* Runs the application as a worker: as a whole process that a launcher started, or on a thread.
 * That thread takes every step from start-up to tear-down, so none of the application's own threads
 * ever enters the device. */
#include "client/state/process_placement.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/sized.h"
#include "common/base/text.h"
#include "common/os/thread.h"
#include "common/transport/transport.h"
#include "config/resolve.h"
#include "worker/assigned_worker.h"
#include "worker/launcher/process/control_socket.h"
#include "worker/runtime/worker.h"

#include <cudacluster/worker.h>

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

struct cc_worker {
    cc_config *config;
    cc_plugin functions;
    struct process_placement place;
    char name[128];
    json_t *details; /* The cluster's status shows these. */
    pthread_t thread;

    pthread_mutex_t lock; /* The lock guards the remaining fields. */
    pthread_cond_t changed;
    struct worker_runtime *runtime; /* This is NULL once the worker is leaving. */
    cc_worker_id id;                /* The id is zero until the worker has registered. */
    bool has_ended;
    struct failure end;
};

bool cc_started_as_worker(void)
{
    return control_socket_role() == LAUNCH_ROLE_WORKER;
}

int cc_worker_main(const cc_function *functions, size_t stride, size_t count)
{
    transport_prepare_process();
    return assigned_worker_run(&(cc_plugin){sizeof(cc_plugin), functions, stride, count});
}

void cc_worker_on_thread_end(void (*handler)(void))
{
    thread_on_end(handler);
}

static cc_status start_and_serve(cc_worker *worker, struct worker_runtime *runtime)
{
    TRY(worker_open_device(runtime));
    TRY(worker_connect(runtime));
    TRY(worker_open_network(runtime));
    TRY(worker->config->create_cuda_context ? worker_prepare_device(runtime) : CC_OK);
    TRY(worker_load_plugins(runtime));
    TRY(worker_register(runtime));

    pthread_mutex_lock(&worker->lock);
    worker->id = worker_id(runtime);
    pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->lock);

    cc_status status = worker_serve(runtime);
    if (status == CC_ERROR_CANCELLED && worker_is_to_restart(runtime)) {
        return status_set(status,
                          "the cluster was restarted, and no launcher starts worker %s again",
                          worker->name);
    }
    if (status == CC_ERROR_CANCELLED) {
        return CC_OK;
    }
    log_error("worker %s has ended: %s", worker->name, cc_last_error());
    return status;
}

/* A failure takes this thread's error message. */
static void announce_end(cc_worker *worker, cc_status status)
{
    pthread_mutex_lock(&worker->lock);
    failure_capture(&worker->end, status);
    worker->has_ended = true;
    pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
}

/* A function has overrun its deadline and may never return, so the worker is reported as ended. */
static void on_overrun(void *context)
{
    announce_end(context, CC_ERROR_TIMEOUT);
}

static void *run_worker(void *argument)
{
    cc_worker *worker = argument;
    struct worker_runtime *runtime = worker->runtime;
    struct failure end;
    failure_capture(&end, start_and_serve(worker, runtime));

    pthread_mutex_lock(&worker->lock);
    worker->runtime = NULL;
    pthread_mutex_unlock(&worker->lock);
    worker_leave(runtime, end.status);
    worker_destroy(runtime);
    announce_end(worker, failure_raise(&end));
    return NULL;
}

/* The address is read only until the worker has registered. */
static cc_status launch(cc_worker *worker, const char *address)
{
    const cc_config *config = worker->config;
    const struct process_placement *place = &worker->place;
    struct worker_options options = {
        .config = config,
        .address = address,
        .scheduler_timeout = config->connect_timeout,
        .name = worker->name,
        .device = place->has_gpu ? CC_DEVICE_CUDA : CC_DEVICE_HOST,
        .gpu = config->cuda_device_index,
        .shares_context = true,
        .ucx_tls = place->ucx_tls,
        .rdma_devices = place->ports.devices,
        .workers_on_machine = place->has_gpu ? (size_t)config->workers_per_gpu : 1,
        .workers_on_cpus = 1,
        .details = worker->details,
        .functions = &worker->functions,
        .on_overrun = on_overrun,
        .context = worker,
    };
    TRY(worker_create(&options, &worker->runtime));
    cc_status status = thread_start_for_user(&worker->thread, "cc-worker", run_worker, worker);
    if (status != CC_OK) {
        worker_destroy(worker->runtime);
    }
    return status;
}

static cc_status await_registration(cc_worker *worker)
{
    pthread_mutex_lock(&worker->lock);
    while (worker->id == 0 && !worker->has_ended) {
        condition_wait(&worker->changed, &worker->lock, CLOCK_NEVER);
    }
    bool has_registered = worker->id != 0;
    pthread_mutex_unlock(&worker->lock);
    if (has_registered) {
        return CC_OK;
    }
    pthread_join(worker->thread, NULL);
    return failure_raise(&worker->end);
}

static void describe(cc_worker *worker)
{
    static atomic_uint count;
    const cc_config *config = worker->config;
    if (config->name != NULL) {
        text_copy(worker->name, sizeof worker->name, config->name);
    } else {
        text_append(worker->name, sizeof worker->name, "%.64s-%d-%u", program_invocation_short_name,
                    (int)getpid(), atomic_fetch_add(&count, 1));
    }
    worker->details = json_pack("{s:s}", "cpus", worker->place.cpus.text);
    if (worker->place.has_gpu) {
        json_object_set_new(worker->details, "gpu", json_integer(config->cuda_device_index));
        json_object_set_new(worker->details, "pci_bus_id", json_string(worker->place.pci_bus_id));
    }
}

static cc_status start(cc_worker *worker, const char *address, const cc_config *config)
{
    TRY(config_resolve(config, &worker->config));
    TRY(process_placement_find(worker->config, true, &worker->place));
    describe(worker);
    TRY(launch(worker, address));
    return await_registration(worker);
}

static void destroy(cc_worker *worker)
{
    json_decref(worker->details);
    cc_config_destroy(worker->config);
    pthread_cond_destroy(&worker->changed);
    pthread_mutex_destroy(&worker->lock);
    free(worker);
}

cc_status cc_worker_start(const char *address, const cc_config *config,
                          const cc_function *functions, size_t stride, size_t count,
                          cc_worker **worker)
{
    REQUIRE(worker);
    *worker = NULL;
    cc_worker *self = calloc(1, sizeof *self);
    if (self == NULL) {
        return status_no_memory();
    }
    self->functions = (cc_plugin){sizeof(cc_plugin), functions, stride, count};
    pthread_mutex_init(&self->lock, NULL);
    condition_init(&self->changed);
    cc_status status = start(self, address, config);
    if (status != CC_OK) {
        destroy(self);
        return status;
    }
    *worker = self;
    return CC_OK;
}

cc_worker_id cc_worker_get_id(const cc_worker *worker)
{
    return worker != NULL ? worker->id : 0;
}

cc_status cc_worker_wait(cc_worker *worker, double timeout)
{
    REQUIRE(worker);
    int64_t deadline = clock_now() + clock_span(timeout);
    pthread_mutex_lock(&worker->lock);
    while (!worker->has_ended && condition_wait(&worker->changed, &worker->lock, deadline)) {
    }
    cc_status status = worker->has_ended
                           ? failure_raise(&worker->end)
                           : status_set(CC_ERROR_TIMEOUT, "worker %s still runs", worker->name);
    pthread_mutex_unlock(&worker->lock);
    return status;
}

void cc_worker_stop(cc_worker *worker)
{
    if (worker == NULL) {
        return;
    }
    int64_t deadline = clock_now() + clock_span(worker->config->retire_timeout);
    pthread_mutex_lock(&worker->lock);
    if (worker->runtime != NULL) {
        worker_retire(worker->runtime);
    }
    while (!worker->has_ended && condition_wait(&worker->changed, &worker->lock, deadline)) {
    }
    if (worker->runtime != NULL) {
        worker_dismiss(worker->runtime);
    }
    pthread_mutex_unlock(&worker->lock);
    pthread_join(worker->thread, NULL);
    destroy(worker);
}
