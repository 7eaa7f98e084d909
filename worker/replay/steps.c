/* Runs a step as the job that it would be in a task of its own, so it has the same services, checks
 * and retries. What it asks of the worker goes through the launch's call. */
#include "worker/replay/steps.h"

#include "common/device/pool.h"
#include "worker/executor/call.h"
#include "worker/executor/services.h"
#include "worker/replay/runs.h"

/* Only requests for scratch memory come here, since all of a step's outputs have their sizes. A
 * step's first request is raised to what any has needed, and then serves the later steps too. */
static void ask_for_scratch(void *context, struct memory_request *request)
{
    struct launch *launch = context;
    struct job *job = request->job;
    runs_put_off(launch->segment, 0);
    if (launch->capture != NULL) {
        launch->is_capture_spoilt = true;
        request->failure = (struct failure){CC_ERROR_MEMORY, "a capture cannot allocate"};
        return;
    }
    bool is_first = job->scratch_used == 0;
    size_t size = MAX(align_up(MIN(request->size, SIZE_MAX / 2), POOL_ALIGNMENT),
                      is_first ? launch->segment->scratch_size : 0);
    failure_capture(&request->failure, cc_scratch(launch->call, size, &request->data));
    request->must_abort = services_running_call(launch->call)->job->is_aborted;
    if (is_first && request->failure.status == CC_OK) {
        job->scratch = launch->scratch = request->data;
        job->scratch_size = launch->scratch_size = size;
    }
}

static bool is_own_memory(const struct launch *launch, const void *data)
{
    bool is_own = (uintptr_t)data - (uintptr_t)launch->scratch < launch->scratch_size;
    for (size_t i = 0; i < step_n_values(launch->step); i++) {
        const cc_object *object = launch->step->job.objects[i];
        is_own |= (uintptr_t)data - (uintptr_t)object->data < object->size;
    }
    return is_own;
}

/* Other memory, such as the function's stack, may be gone or different when a graph is replayed. */
static cc_status copy(void *context, void *to, const void *from, size_t size)
{
    struct launch *launch = context;
    if (launch->capture == NULL) {
        return cc_copy(launch->call, to, from, size);
    }
    if (size == 0) {
        return CC_OK;
    }
    launch->is_capture_spoilt |= !is_own_memory(launch, to) || !is_own_memory(launch, from);
    return launch->is_capture_spoilt ? CC_OK : graph_capture_copy(launch->capture, to, from, size);
}

static void note_metadata(struct segment *segment, struct value *output)
{
    struct blob *metadata = output->object.metadata;
    if (output->has_been_made && !bytes_equal(blob_bytes(metadata), blob_bytes(output->metadata))) {
        runs_demote_value(segment, output, VALUE_VARYING);
    }
    blob_release(output->metadata);
    output->metadata = blob_retain(metadata);
    output->has_been_made = true;
}

static cc_status report_failure(const struct launch *launch, const struct step *step)
{
    const struct job *job = &step->job;
    struct bytes detail = blob_after_text(job->why);
    if (detail.size != 0) {
        cc_set_error_detail(launch->call, detail.data, detail.size);
    }
    cc_fail(launch->call, "step %zu, '%s': %s", (size_t)step->number, step->name,
            blob_text(job->why));
    return job->is_aborted ? CC_ERROR_MEMORY : job->status;
}

cc_status steps_call(struct launch *launch, struct step *step)
{
    struct segment *segment = launch->segment;
    struct job *job = &step->job;
    job->task = launch->call->task_id;
    job->status = CC_OK;
    job->is_aborted = false;
    job->scratch = launch->scratch;
    job->scratch_size = launch->scratch_size >= segment->scratch_size ? launch->scratch_size : 0;
    job->scratch_used = 0;
    for (size_t i = job->n_inputs; i < step_n_values(step); i++) {
        job_object(job, i)->is_poisoned = false;
        job_object_set_metadata(job_object(job, i), (struct bytes){0});
    }
    launch->step = step;
    const struct job_site site = {.device = launch->call->device,
                                  .stream = launch->capture != NULL ? launch->capture
                                                                    : launch->call->stream,
                                  .ask_core = ask_for_scratch,
                                  .copy = copy,
                                  .context = launch};
    call_job(job, &site);
    if (job->status != CC_OK || job->is_aborted) {
        cc_status status = launch->capture == NULL ? report_failure(launch, step) : CC_ERROR_TASK;
        blob_release(job->why);
        job->why = NULL;
        return status;
    }
    segment->scratch_size = MAX(segment->scratch_size, job->scratch_used);
    for (size_t i = job->n_inputs; i < step_n_values(step); i++) {
        note_metadata(segment, step_value(step, i));
    }
    return CC_OK;
}
