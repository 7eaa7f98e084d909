/* Checks the arguments of each service, and forwards requests for memory to the core. */
#include "worker/executor/services.h"

#include "common/base/array.h"
#include "common/base/text.h"
#include "common/device/pool.h"
#include "worker/collectives/participant.h"
#include "worker/executor/value_services.h"

enum { MAX_PENDING_NOTES = 64 };

cc_status services_forward_error(cc_call *call, cc_status status)
{
    if (status != CC_OK && call->error != NULL) {
        text_copy(call->error, call->error_size, cc_last_error());
    }
    return status;
}

static cc_status find_output(cc_call *call, const char *service, size_t index,
                             struct job_object **output)
{
    if (index >= call->n_outputs) {
        return services_forward_error(
            call, status_set(CC_ERROR_TASK, "%s: there is no output %zu", service, index));
    }
    *output = CONTAINER_OF(call->outputs[index], struct job_object, view);
    return CC_OK;
}

static bool has_given_back(const struct job *job)
{
    for (size_t i = 0; i < job->n_loan_notes; i++) {
        if (job->loan_notes[i].change == LOAN_GIVE_BACK) {
            return true;
        }
    }
    return false;
}

static struct gang_run *gang_run_of(const struct job *job)
{
    return job->member != NULL && job->member->participant != NULL ? &job->member->participant->run
                                                                   : NULL;
}

/* A member's stream may be held up by a kernel of NCCL, which only an abort ends. */
static cc_status wait_for_gpu(const struct job *job, const struct job_site *site,
                              cc_status (*wait)(void *context))
{
    gang_run_begin_gpu_wait(gang_run_of(job));
    return gang_run_end_gpu_wait(gang_run_of(job), wait(site->context));
}

/* The blocks that the job has given back are reused only when no free one is left, since that takes
 * a wait for its stream. Until then it gathers no more than a few notes. */
static cc_status await_answer(const struct job_site *site, struct memory_request *request)
{
    bool may_try = site->try_core != NULL && request->job->n_loan_notes < MAX_PENDING_NOTES;
    if (!may_try || !site->try_core(site->context, request)) {
        TRY(has_given_back(request->job) ? wait_for_gpu(request->job, site, site->wait) : CC_OK);
        site->ask_core(site->context, request);
    }
    request->job->is_aborted |= request->must_abort;
    return failure_raise(&request->failure);
}

static cc_status send_request(cc_call *call, size_t output, size_t size, bool is_for_host,
                              void **data)
{
    *data = NULL;
    if (size == 0) {
        return CC_OK;
    }
    const struct running_call *running = services_running_call(call);
    struct memory_request request = {running->job, output, size, is_for_host};
    TRY(services_forward_error(call, await_answer(running->site, &request)));
    *data = request.data;
    return CC_OK;
}

static cc_status ask_core(cc_call *call, size_t output, size_t size, void **data)
{
    return send_request(call, output, size, false, data);
}

static cc_status find_unsized_output(cc_call *call, const char *service, size_t index,
                                     struct job_object **output)
{
    TRY(find_output(call, service, index, output));
    return (*output)->is_sized_by_job
               ? CC_OK
               : cc_fail(call, "%s: output %zu was not submitted as CC_SIZE_LATER", service, index);
}

/* Replaces whatever memory the output has been given so far. */
static void place_output(struct job_object *output, cc_device device, void *data, size_t size)
{
    output->view.data = data;
    output->view.size = size;
    output->view.device = device;
    output->belongs_on_host = false;
    output->viewed_input = 0;
}

static cc_status allocate(cc_call *call, size_t index, size_t size)
{
    struct job_object *output = NULL;
    TRY(find_unsized_output(call, "cc_allocate", index, &output));
    void *data;
    TRY(ask_core(call, index, size, &data));
    bool is_callback = services_running_call(call)->job->is_callback;
    place_output(output, is_callback ? CC_DEVICE_HOST : call->device, data, size);
    return CC_OK;
}

static cc_status scratch(cc_call *call, size_t size, void **data)
{
    struct job *job = services_running_call(call)->job;
    if (job == NULL || data == NULL) {
        return cc_fail(call, "cc_scratch: %s",
                       job == NULL ? "a set-up has none" : "'data' is NULL");
    }
    size_t offset = job->scratch_used;
    if (size != 0 && offset <= job->scratch_size && size <= job->scratch_size - offset) {
        *data = (char *)job->scratch + offset;
    } else {
        TRY(ask_core(call, MEMORY_FOR_SCRATCH, size, data));
    }
    job->scratch_used += align_up(size, POOL_ALIGNMENT);
    return CC_OK;
}

static cc_status set_metadata(cc_call *call, size_t index, const void *metadata, size_t size)
{
    struct job_object *output = NULL;
    TRY(find_output(call, "cc_set_metadata", index, &output));
    if (size > CC_MAX_METADATA_SIZE) {
        return cc_fail(call, "cc_set_metadata: %zu bytes are more than the limit of %d", size,
                       CC_MAX_METADATA_SIZE);
    }
    if (size != 0 && metadata == NULL) {
        return cc_fail(call, "cc_set_metadata: 'metadata' is NULL");
    }
    return services_forward_error(call,
                                  job_object_set_metadata(output, (struct bytes){metadata, size}));
}

static cc_status set_actor(cc_call *call, void *state, cc_destructor *destroy)
{
    const struct job *job = services_running_call(call)->job;
    if (job == NULL || (job->extras->flags & TASK_MAKES_ACTOR) == 0) {
        return cc_fail(call, "cc_set_actor: this is not the task of cc_create_actor()");
    }
    struct job_object *actor = job_object(job, job->n_inputs);
    if (actor->actor != NULL || actor->destroy_actor != NULL) {
        return cc_fail(call, "cc_set_actor: it was called before");
    }
    services_running_call(call)->has_set_actor = true;
    actor->actor = state;
    actor->destroy_actor = destroy;
    return CC_OK;
}

static cc_status set_error_detail(cc_call *call, const void *detail, size_t size)
{
    struct running_call *running = services_running_call(call);
    if (running->job == NULL || size > CC_MAX_ERROR_DETAIL || (size != 0 && detail == NULL)) {
        return cc_fail(call, "cc_set_error_detail: it takes up to %d bytes, in a task",
                       CC_MAX_ERROR_DETAIL);
    }
    blob_release(running->error_detail);
    running->error_detail = blob_create((struct bytes){detail, size});
    return services_forward_error(call, running->error_detail != NULL ? CC_OK : status_no_memory());
}

static cc_status check_blocking(cc_call *call, const char *service)
{
    const struct job *job = services_running_call(call)->job;
    return job != NULL && job->is_blocking
               ? CC_OK
               : cc_fail(call, "%s: it is for the task of a blocking function", service);
}

static cc_status allocate_on_host(cc_call *call, size_t index, size_t size)
{
    struct job_object *output = NULL;
    TRY(check_blocking(call, "cc_allocate_on_host"));
    TRY(find_unsized_output(call, "cc_allocate_on_host", index, &output));
    void *data;
    TRY(send_request(call, index, size, true, &data));
    place_output(output, CC_DEVICE_HOST, data, size);
    output->belongs_on_host = true;
    return CC_OK;
}

static bool is_consumed(const cc_call *call, size_t input)
{
    return input == 0 && (services_running_call(call)->job->extras->flags & TASK_CONSUMES) != 0;
}

/* On the stream, later jobs may already have been given the input's block, so a view is a copy. */
static cc_status view(cc_call *call, size_t index, size_t input, size_t offset, size_t size)
{
    struct job_object *output = NULL;
    TRY(find_unsized_output(call, "cc_view", index, &output));
    if (input >= call->n_inputs || is_consumed(call, input)) {
        return cc_fail(call, "cc_view: input %zu is absent or consumed", input);
    }
    const struct job *job = services_running_call(call)->job;
    const cc_object *parent = job_inputs(job)[input];
    if (offset > parent->size || size > parent->size - offset) {
        return cc_fail(call,
                       "cc_view: %zu bytes at offset %zu lie outside input %zu, which has %zu",
                       size, offset, input, parent->size);
    }
    if (size == 0 || !job->is_blocking) {
        TRY(allocate(call, index, size));
        return size != 0 ? cc_copy(call, output->view.data, (char *)parent->data + offset, size)
                         : CC_OK;
    }
    place_output(output, parent->device, (char *)parent->data + offset, size);
    output->viewed_input = (uint32_t)input + 1;
    return CC_OK;
}

static cc_status add_note(cc_call *call, struct loan_note note)
{
    struct job *job = services_running_call(call)->job;
    TRY(services_forward_error(
        call, array_reserve(&job->loan_notes, &job->loan_notes_capacity, job->n_loan_notes + 1)));
    job->loan_notes[job->n_loan_notes++] = note;
    return CC_OK;
}

static cc_status borrow(cc_call *call, size_t size, void **data)
{
    TRY(check_blocking(call, "cc_borrow"));
    return size != 0 && data != NULL ? ask_core(call, MEMORY_ON_LOAN, size, data)
                                     : cc_fail(call, "cc_borrow: 'size' is zero, or 'data' NULL");
}

/* The core is told at once, since another thread's task may give the input back. */
static cc_status keep_input(cc_call *call, size_t index)
{
    TRY(check_blocking(call, "cc_keep_input"));
    if (index >= call->n_inputs || call->inputs[index]->size == 0 || is_consumed(call, index)) {
        return cc_fail(call, "cc_keep_input: input %zu is absent, empty or consumed", index);
    }
    TRY(add_note(call, (struct loan_note){LOAN_KEEP_INPUT, index, call->inputs[index]->data}));
    return ask_core(call, MEMORY_NONE, 1, &(void *){NULL});
}

static cc_status give_back(cc_call *call, void *data)
{
    TRY(check_blocking(call, "cc_give_back"));
    return add_note(call, (struct loan_note){LOAN_GIVE_BACK, .data = data});
}

static cc_status adopt(cc_call *call, size_t index, void *data, size_t size)
{
    struct job_object *output = NULL;
    TRY(check_blocking(call, "cc_adopt"));
    TRY(find_output(call, "cc_adopt", index, &output));
    if (services_running_call(call)->job->is_callback) {
        return cc_fail(call, "cc_adopt: a value's callback must copy a loan to its output");
    }
    if (!output->is_sized_by_job || size == 0) {
        return cc_fail(call, "cc_adopt: output %zu is not CC_SIZE_LATER, or 'size' is zero", index);
    }
    TRY(add_note(call, (struct loan_note){LOAN_ADOPT, index, data}));
    place_output(output, call->device, data, size);
    return CC_OK;
}

static cc_status copy(cc_call *call, void *to, const void *from, size_t size)
{
    const struct job_site *site = services_running_call(call)->site;
    if (site == NULL || (size != 0 && (to == NULL || from == NULL))) {
        return cc_fail(call, "cc_copy: %s", site == NULL ? "a set-up has none" : "a side is NULL");
    }
    struct gang_run *run = gang_run_of(services_running_call(call)->job);
    gang_run_begin_gpu_wait(run); /* A copy to pageable memory waits for the stream. */
    return services_forward_error(
        call, gang_run_end_gpu_wait(run, site->copy(site->context, to, from, size)));
}

static cc_status synchronize(cc_call *call)
{
    TRY(check_blocking(call, "cc_synchronize"));
    const struct running_call *running = services_running_call(call);
    return services_forward_error(call,
                                  wait_for_gpu(running->job, running->site, running->site->wait));
}

static cc_status synchronize_all(cc_call *call)
{
    TRY(check_blocking(call, "cc_synchronize_all"));
    const struct running_call *running = services_running_call(call);
    return services_forward_error(
        call, wait_for_gpu(running->job, running->site, running->site->wait_all));
}

static cc_status fork_streams(cc_call *call)
{
    TRY(check_blocking(call, "cc_fork_streams"));
    const struct job_site *site = services_running_call(call)->site;
    return site->fork != NULL ? services_forward_error(call, site->fork(site->context)) : CC_OK;
}

static cc_status join_streams(cc_call *call)
{
    TRY(check_blocking(call, "cc_join_streams"));
    const struct running_call *running = services_running_call(call);
    const struct job_site *site = running->site;
    return services_forward_error(call, running->job->is_pipelined
                                            ? site->join(site->context, running->job)
                                            : wait_for_gpu(running->job, site, site->wait_all));
}

static cc_status mark_end(cc_call *call)
{
    TRY(check_blocking(call, "cc_mark_end"));
    const struct running_call *running = services_running_call(call);
    const struct job_site *site = running->site;
    return running->job->is_pipelined
               ? services_forward_error(call, site->mark(site->context, running->job))
               : CC_OK;
}

const struct cc_services services_table = {
    .allocate = allocate,
    .scratch = scratch,
    .set_metadata = set_metadata,
    .set_actor = set_actor,
    .set_error_detail = set_error_detail,
    .borrow = borrow,
    .keep_input = keep_input,
    .give_back = give_back,
    .adopt = adopt,
    .copy = copy,
    .synchronize = synchronize,
    .synchronize_all = synchronize_all,
    .allocate_on_host = allocate_on_host,
    .view = view,
    .set_value = value_services_set,
    .attach_value = value_services_attach,
    .input_value = value_services_find,
    .take_input = value_services_take,
    .output_is_wanted = value_services_is_wanted,
    .output_has_reader = value_services_has_reader,
    .fork_streams = fork_streams,
    .join_streams = join_streams,
    .mark_end = mark_end,
};
