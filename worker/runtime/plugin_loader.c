/* Joins the plugin set to the core and the device, and times plugins' code with the watchdog. */
#include "worker/runtime/plugin_loader.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/device/graph.h"
#include "worker/executor/call.h"
#include "worker/runtime/device_setup.h"
#include "worker/runtime/executor_set.h"
#include "worker/runtime/lender.h"
#include "worker/runtime/spare_work.h"

#include <stdlib.h>

static void restore_device(void *context)
{
    device_setup_restore(context);
}

static cc_status enter_device(void *context)
{
    return executor_set_need(context, 0);
}

/* The work of a set-up is awaited, since a blocking function's tasks run on other streams, and
 * since a kernel that faults must count against its plugin. */
static cc_status set_up_function(void *context, const cc_function *function, void **state)
{
    struct worker_runtime *worker = context;
    bool is_blocking = (function->flags & CC_FUNCTION_BLOCKING) != 0;
    TRY(executor_set_need(worker, is_blocking));
    struct device_stream *stream = executor_stream(worker->executors[is_blocking]);
    struct failure result;
    lender_begin_set_up(worker);
    failure_capture(&result, call_set_up(function->set_up, worker->device->kind, stream, state));
    lender_end_set_up(worker);
    device_setup_restore(worker);
    runtime_check(worker, device_stream_wait(worker->device, stream));
    TRY(failure_raise(&result));
    return failure_raise(&worker->failure);
}

struct plugin_set plugin_loader_make_set(struct worker_runtime *worker)
{
    return (struct plugin_set){.device = worker->options.device,
                               .core = worker->core,
                               .set_up = set_up_function,
                               .enter_device = enter_device,
                               .restore_device = restore_device,
                               .context = worker};
}

/* The watchdog times a plugin's code as a job that belongs to no task. */
struct time_limit {
    struct task_extras extras;
    struct job job;
    struct alarm alarm;
    struct pipeline *pipeline;
    struct executor *const *executors;
    size_t n_executors; /* A set-up may add executors, but they get no job meanwhile. */
};

/* Many calls of the driver wait for the kernels that are running, however long those take. So the
 * time counts only once the jobs in flight have ended. */
static bool has_working_executor(const struct alarm *alarm)
{
    const struct time_limit *limit = CONTAINER_OF(alarm, struct time_limit, alarm);
    for (size_t i = 0; i < limit->n_executors; i++) {
        if (executor_is_working(limit->executors[i])) {
            return true;
        }
    }
    return limit->pipeline != NULL && pipeline_is_working(limit->pipeline);
}

/* The outbox is sent first, in case the plugin kills the worker. */
static cc_status begin_plugin_code(struct worker_runtime *worker, struct time_limit *limit)
{
    runtime_note_work(worker);
    TRY(connection_send(worker->connection, &worker->outbox));
    *limit = (struct time_limit){.extras.deadline =
                                     (uint64_t)clock_span(worker->options.config->startup_timeout),
                                 .job.extras = &limit->extras,
                                 .alarm.is_excused = has_working_executor,
                                 .pipeline = worker->pipeline,
                                 .executors = worker->executors,
                                 .n_executors = worker->n_executors};
    TRY(watchdog_set(&worker->watchdog, &limit->alarm, &limit->job));
    graph_forbid_captures();
    return CC_OK;
}

static cc_status end_plugin_code(struct worker_runtime *worker, struct time_limit *limit)
{
    graph_allow_captures();
    runtime_check(worker, watchdog_unset(&worker->watchdog, &limit->alarm));
    return failure_raise(&worker->failure);
}

/* A worker that cannot go on sends no reply, so that the scheduler counts its end as a crash. */
cc_status plugin_loader_load_upload(struct worker_runtime *worker,
                                    const struct message_plugin *upload)
{
    struct time_limit limit;
    TRY(begin_plugin_code(worker, &limit));
    struct failure result;
    failure_capture(
        &result, plugin_set_load_upload(&worker->plugins, upload->id, upload->name, upload->image));
    TRY(end_plugin_code(worker, &limit));
    cc_status status = failure_raise(&result);
    if (status != CC_OK) {
        status_prepend("worker %s", worker->options.name);
        /* A worker that is still joining logs a warning, since the client that uploaded has long
         * had its answer. */
        log_write(worker->is_registered ? CC_LOG_DEBUG : CC_LOG_WARNING, "%s", cc_last_error());
    }
    struct bytes why = bytes_of_text(status == CC_OK ? "" : cc_last_error());
    runtime_send_to_scheduler(worker, message_outcome(MESSAGE_REPLY, upload->id, status, why));
    return CC_OK;
}

static cc_status unload(struct worker_runtime *worker, uint64_t id)
{
    struct time_limit limit;
    TRY(begin_plugin_code(worker, &limit));
    plugin_set_unload(&worker->plugins, id);
    worker_core_undefine(worker->core, id);
    return end_plugin_code(worker, &limit);
}

struct unloading {
    struct spare_work work;
    uint64_t id;
};

/* A worker that stops unloads all of its plugins later. */
static void end_unloading(struct worker_runtime *worker, struct spare_work *work, cc_status status)
{
    struct unloading *unloading = CONTAINER_OF(work, struct unloading, work);
    if (worker->spare.is_open) {
        runtime_check(worker, status == CC_OK ? unload(worker, unloading->id) : status);
    }
    free(unloading);
}

/* The destructors that have yet to return may be the plugin's code, so it waits behind them. */
static cc_status unload_behind_destructors(struct worker_runtime *worker, uint64_t id)
{
    if (worker->spare.n_pending[SPARE_DESTRUCTORS] == 0) {
        return unload(worker, id);
    }
    struct unloading *unloading = malloc(sizeof *unloading);
    if (unloading == NULL) {
        return status_no_memory();
    }
    *unloading = (struct unloading){{.end = end_unloading}, id};
    cc_status status = spare_work_add(worker, SPARE_DESTRUCTORS, &unloading->work);
    if (status != CC_OK) {
        free(unloading);
    }
    return status;
}

static cc_status unload_behind_values(struct worker_runtime *worker, uint64_t id)
{
    return worker_core_has_values(worker->core, id)
               ? id_map_put(&worker->unloading, id, (void *)(uintptr_t)id)
               : unload_behind_destructors(worker, id);
}

cc_status plugin_loader_unload_upload(struct worker_runtime *worker, uint64_t id)
{
    worker_core_evict_values(worker->core, id);
    return unload_behind_values(worker, id);
}

cc_status plugin_loader_resume_unloading(struct worker_runtime *worker)
{
    struct id_map waiting = worker->unloading;
    worker->unloading = (struct id_map){0};
    cc_status status = CC_OK;
    void *id;
    ID_MAP_FOR_EACH (id, &waiting) {
        status = status == CC_OK ? unload_behind_values(worker, (uintptr_t)id) : status;
    }
    id_map_clear(&waiting);
    return status;
}
