/* Takes a worker through its steps, and reports each phase to the launcher. Creating the context
 * takes far longer than the rest, so UCX is set up beside it. */
#include "worker/assigned_worker.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/macros.h"
#include "common/base/text.h"
#include "common/os/descriptors.h"
#include "common/os/thread.h"
#include "worker/launcher/process/launcher_client.h"
#include "worker/runtime/worker.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct worker_process {
    struct assignment assignment;
    const cc_plugin *functions;
    /* It guards the next two fields against the thread that watches the launcher. */
    pthread_mutex_t lock;
    struct worker_runtime *worker;
    bool is_dismissed;
    bool has_worked;
    struct failure context_failure;
    struct phase_times phases;
};

static void on_dismiss(void *context)
{
    struct worker_process *process = context;
    pthread_mutex_lock(&process->lock);
    process->is_dismissed = true;
    if (process->worker != NULL) {
        worker_dismiss(process->worker);
    }
    pthread_mutex_unlock(&process->lock);
}

/* The launcher asks this only of a worker that the scheduler has welcomed. */
static void on_retire(void *context)
{
    struct worker_process *process = context;
    pthread_mutex_lock(&process->lock);
    if (process->worker != NULL) {
        worker_retire(process->worker);
    }
    pthread_mutex_unlock(&process->lock);
}

/* A task or an upload may kill the worker before it has finished registering. That must not count
 * as a failed start. */
static void on_first_work(void *context)
{
    struct worker_process *process = context;
    process->has_worked = true;
    launcher_client_end_phase(PHASE_REGISTERED);
    launcher_client_report((struct control_report){CONTROL_AT_WORK});
}

/* A gang's NCCL, whether ours or that of a library such as PyTorch, is to listen where the cluster
 * does. It refuses two ranks on one GPU unless they seem to be on different machines. A program
 * without gangs gets neither setting, since its own NCCL may reach beyond the cluster. */
static void on_first_member(void *context)
{
    const struct worker_process *process = context;
    if (process->assignment.device != CC_DEVICE_CUDA) {
        return;
    }
    char value[64];
    snprintf(value, sizeof value, "=%s", worker_interface(process->worker));
    setenv("NCCL_SOCKET_IFNAME", value, 0);
    if (process->assignment.config->workers_per_gpu > 1) {
        snprintf(value, sizeof value, "cudacluster-%" PRIu64, worker_id(process->worker));
        setenv("NCCL_HOSTID", value, 0);
    }
}

static void on_overrun(void *context)
{
    (void)context;
    launcher_client_give_up(CC_ERROR_TIMEOUT);
}

static void set_worker(struct worker_process *process, struct worker_runtime *worker)
{
    pthread_mutex_lock(&process->lock);
    process->worker = worker;
    if (worker != NULL && process->is_dismissed) {
        worker_dismiss(worker);
    }
    pthread_mutex_unlock(&process->lock);
}

static cc_status create(struct worker_process *process)
{
    const struct assignment *assignment = &process->assignment;
    const cc_config *config = assignment->config;
    struct worker_options options = {
        .config = config,
        .address = assignment->target.address,
        /* A worker waits for its launcher's own scheduler without end. That scheduler may only be
         * stopped, and if it dies the launcher dies too. */
        .scheduler_timeout = assignment->target.is_own ? -1 : config->death_timeout,
        .name = assignment->name,
        .device = assignment->device,
        .ucx_tls = assignment->ucx_tls,
        .rdma_devices = assignment->rdma_devices,
        .workers_on_machine = (size_t)assignment->n_workers,
        .workers_on_cpus = (size_t)assignment->workers_on_cpus,
        .details = assignment->plan,
        .functions = process->functions,
        .launcher = assignment->target.is_own ? "own" : "joined",
        .predecessor = assignment->follows_crash ? PREDECESSOR_CRASHED : PREDECESSOR_SOUND,
        .on_first_work = on_first_work,
        .on_first_member = on_first_member,
        .on_overrun = on_overrun,
        .context = process,
    };
    struct worker_runtime *worker;
    TRY(worker_create(&options, &worker));
    set_worker(process, worker);
    return CC_OK;
}

static cc_status run_phase(struct worker_process *process, enum phase phase,
                           cc_status (*step)(struct worker_runtime *))
{
    launcher_client_begin_phase(phase);
    phase_begin(&process->phases, phase, clock_now());
    TRY(step(process->worker));
    phase_end(&process->phases, phase, clock_now());
    launcher_client_end_phase(phase);
    return CC_OK;
}

static void *create_context(void *argument)
{
    struct worker_process *process = argument;
    failure_capture(&process->context_failure,
                    run_phase(process, PHASE_CONTEXT, worker_create_context));
    if (process->context_failure.status != CC_OK) {
        worker_dismiss(process->worker);
    }
    return NULL;
}

static cc_status open_network(struct worker_process *process)
{
    /* Waiting for a remote scheduler is part of registering, and no stall. */
    if (!process->assignment.target.is_own) {
        launcher_client_begin_phase(PHASE_REGISTERED);
    }
    TRY(worker_connect(process->worker));
    launcher_client_report(
        (struct control_report){CONTROL_WELCOMED, .node = worker_id(process->worker)});
    return run_phase(process, PHASE_UCX, worker_open_network);
}

static cc_status set_up_device_and_network(struct worker_process *process)
{
    TRY(run_phase(process, PHASE_DRIVER, worker_open_device));
    if (!process->assignment.config->create_cuda_context) {
        return open_network(process);
    }
    pthread_t thread;
    TRY(thread_start(&thread, "cc-context", create_context, process));
    cc_status status = open_network(process);
    pthread_join(thread, NULL);
    TRY(failure_raise(&process->context_failure));
    TRY(status);
    return run_phase(process, PHASE_POOL, worker_prepare_device);
}

static json_t *describe_phases(const struct phase_times *times)
{
    json_t *phases = json_array();
    for (enum phase phase = PHASE_EXEC; phase < PHASE_COUNT; phase++) {
        if (times->of[phase].has_ended) {
            double seconds = clock_seconds(times->of[phase].ended - times->of[phase].begun);
            json_array_append_new(
                phases, json_pack("{s:s, s:f}", "phase", phase_name(phase), "seconds", seconds));
        }
    }
    return phases;
}

static cc_status start(struct worker_process *process)
{
    TRY(create(process));
    TRY(set_up_device_and_network(process));
    TRY(run_phase(process, PHASE_PLUGINS, worker_load_plugins));
    json_object_set_new(process->assignment.plan, "startup", describe_phases(&process->phases));
    return run_phase(process, PHASE_REGISTERED, worker_register);
}

/* A failed start is fatal, since the next would fail too. The exceptions are the loss of a
 * scheduler that had answered, and a lack of memory, which the process that this one replaces may
 * still hold. */
static enum departure departure_for(const struct worker_process *process, cc_status status,
                                    bool has_started)
{
    if (status == CC_ERROR_CANCELLED) {
        return worker_is_to_restart(process->worker) ? DEPARTURE_RESTART : DEPARTURE_ORDERLY;
    }
    bool may_pass = status == CC_ERROR_MEMORY ||
                    (status == CC_ERROR_CONNECTION && worker_id(process->worker) != 0);
    return has_started || process->has_worked || may_pass ? DEPARTURE_RETRY : DEPARTURE_FATAL;
}

static void do_nothing(int number)
{
    (void)number;
}

/* A task's write to a closed pipe, or past the limit on a file's size, then fails with an error and
 * spares the worker. Unlike an ignored signal, a caught one is not passed on to child programs. */
static void catch_write_signals(void)
{
    static const int numbers[] = {SIGPIPE, SIGXFSZ};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler == SIG_DFL) {
            action = (struct sigaction){.sa_handler = do_nothing, .sa_flags = SA_RESTART};
            sigaction(numbers[i], &action, NULL);
        }
    }
}

int assigned_worker_run(const cc_plugin *functions)
{
    static char label[256];
    struct worker_process process = {.functions = functions, .lock = PTHREAD_MUTEX_INITIALIZER};
    cc_set_log_handler(CC_LOG_WARNING, cc_log_to_stderr, "worker");
    descriptors_raise_limit();
    if (launcher_client_open((struct parent_watch_handlers){on_dismiss, on_retire, &process},
                             &process.assignment) != CC_OK) {
        /* If there is a launcher, it has been told and logs the error. */
        if (control_socket_role() != LAUNCH_ROLE_WORKER) {
            log_error("%s", cc_last_error());
        }
        return 1;
    }
    text_append(label, sizeof label, "worker %s", process.assignment.name);
    cc_set_log_handler(process.assignment.config->log_level, cc_log_to_stderr, label);
    parent_watch_forward_signals();
    catch_write_signals();

    cc_status status = start(&process);
    bool has_started = status == CC_OK;
    if (has_started) {
        status = worker_serve(process.worker);
    }
    enum departure departure = departure_for(&process, status, has_started);
    struct failure end;
    failure_capture(&end, status == CC_ERROR_CANCELLED ? CC_OK : status);

    struct worker_runtime *worker = process.worker;
    set_worker(&process, NULL);
    bool is_busy = false;
    if (worker != NULL) {
        worker_leave(worker, end.status);
        is_busy = worker_is_busy(worker);
        if (!is_busy) {
            worker_destroy(worker);
        }
    }
    launcher_client_close(&process.assignment, departure, failure_raise(&end));
    if (is_busy) {
        /* Exit handlers would wait for the device, or unload a library that the function still
         * uses. */
        fflush(NULL);
        _exit(status_exit_code(end.status));
    }
    return status_exit_code(end.status);
}
