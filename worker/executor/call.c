/* Runs the tries of a job, and turns what its function returns into a status and a message. */
#include "worker/executor/call.h"

#include "common/device/pool.h"
#include "worker/collectives/participant.h"
#include "worker/executor/running_task.h"
#include "worker/executor/services.h"
#include "worker/executor/value_services.h"

#include <stdlib.h>

/* A function's message must fit in a transport's header, with the names of the function and the
 * worker. */
enum { MAX_ERROR_SIZE = 640 };

/* Every failure but a lack of memory becomes CC_ERROR_TASK, so that a client cannot mistake it for
 * an error of its own, such as a timeout. */
static cc_status invoke(cc_form *form, struct running_call *running)
{
    char error[MAX_ERROR_SIZE];
    error[0] = '\0';
    cc_call *call = &running->call;
    call->struct_size = sizeof *call;
    call->error = error;
    call->error_size = sizeof error;
    call->services = &services_table;
    cc_status status = form(call);
    call->error = NULL;
    if (status == CC_OK) {
        return CC_OK;
    }
    return status_set(status == CC_ERROR_MEMORY ? status : CC_ERROR_TASK, "%.*s",
                      MAX_ERROR_SIZE - 1, error[0] != '\0' ? error : cc_status_name(status));
}

cc_status call_set_up(cc_form *set_up, cc_device device, void *stream, void **state)
{
    struct running_call running = {.call = {.stream = stream, .device = device}};
    TRY(invoke(set_up, &running));
    *state = running.call.state;
    return CC_OK;
}

static bool is_aligned(const cc_object *object)
{
    return object->size == 0 || (uintptr_t)object->data % POOL_ALIGNMENT == 0;
}

/* The task has been given a copy of an input that it consumes, in its first output. */
static cc_status align_input(cc_call *call, size_t index, cc_object *input)
{
    if (index == 0 && (services_running_call(call)->job->extras->flags & TASK_CONSUMES) != 0) {
        input->data = call->outputs[0]->data;
        return CC_OK;
    }
    const void *original = input->data;
    TRY(cc_scratch(call, input->size, &input->data));
    return cc_copy(call, input->data, original, input->size);
}

/* Calls the job's function with copies of those of its inputs that are views at odd offsets. */
static cc_status call_with_aligned_inputs(cc_call *call)
{
    cc_object *copies = malloc(call->n_inputs * (sizeof *copies + sizeof(cc_object *)) + 1);
    if (copies == NULL) {
        cc_fail(call, "out of host memory");
        return CC_ERROR_MEMORY;
    }
    const cc_object **pointers = (const cc_object **)(void *)(copies + call->n_inputs);
    cc_status status = CC_OK;
    for (size_t i = 0; status == CC_OK && i < call->n_inputs; i++) {
        copies[i] = *call->inputs[i];
        pointers[i] = &copies[i];
        status = is_aligned(&copies[i]) ? CC_OK : align_input(call, i, &copies[i]);
    }
    call->inputs = pointers;
    status = status == CC_OK ? services_running_call(call)->job->form(call) : status;
    free(copies);
    return status;
}

/* A try that fails rejoins, since the next one starts with a slot. */
static cc_status invoke_blocking(cc_form *form, struct running_call *running)
{
    running_task_set(running);
    cc_status status = invoke(form, running);
    running_task_set(NULL);
    /* A member that fails after its abort is not the cause of it. */
    const struct member *member = running->job->member;
    if (status != CC_OK && member != NULL && atomic_load(&member->is_aborted)) {
        status = CC_ERROR_CANCELLED;
    }
    if (status != CC_OK && running->job->extras->retries != 0) {
        running_task_rejoin(running);
    }
    return status;
}

static cc_status call_function(struct job *job, const struct job_site *site, cc_form *form)
{
    const cc_object *const *objects = (const cc_object *const *)job->objects;
    bool is_method = (job->extras->flags & TASK_IS_METHOD) != 0;
    struct running_call running = {
        .call = {.args = job->args.data,
                 .args_size = job->args.size,
                 .inputs = (const cc_object *const *)job_inputs(job),
                 .n_inputs = job->n_inputs - is_method,
                 .outputs = objects + job->n_inputs,
                 .n_outputs = job->n_outputs,
                 .stream = site->stream,
                 .device = site->device,
                 .state = job->state,
                 .actor = is_method ? job_object(job, job->n_inputs - 1)->actor : NULL,
                 .task_id = job->task},
        .job = job,
        .site = site,
    };
    cc_status status = job->is_blocking ? invoke_blocking(form, &running) : invoke(form, &running);
    if (job->is_blocking && site->reenter != NULL) {
        site->reenter(site->context);
    }
    if (job->member != NULL && job->member->participant != NULL) {
        status = participant_finish(job->member->participant, status);
    }
    if (status == CC_OK && (job->extras->flags & TASK_MAKES_ACTOR) != 0 && !running.has_set_actor) {
        status =
            status_set(CC_ERROR_TASK, "it was to create an actor, but did not call cc_set_actor");
    }
    if (job->why != NULL || status != CC_OK || running.error_detail != NULL) {
        blob_release(job->why);
        job->why = status != CC_OK
                       ? blob_create_with_text(cc_last_error(), blob_bytes(running.error_detail))
                       : NULL;
        blob_release(running.error_detail);
    }
    return status;
}

static cc_status carry_over_input(const struct job *job, const struct job_site *site)
{
    const cc_object *input = job_inputs(job)[0];
    struct job_object *output = job_object(job, job->n_inputs);
    TRY(job_object_set_metadata(output, (struct bytes){input->metadata, input->metadata_size}));
    return output->view.data != input->data && input->size != 0
               ? site->copy(site->context, output->view.data, input->data, input->size)
               : CC_OK;
}

/* Resets the outputs, so that the next try finds them as the first did. */
static void undo_try(struct job *job, const struct job_site *site)
{
    job->scratch_used = 0;
    job->is_marked = false;
    blob_release(job->why);
    job->why = NULL;
    for (size_t i = 0; i < job->n_outputs; i++) {
        struct job_object *output = job_object(job, job->n_inputs + i);
        job_object_set_metadata(output, (struct bytes){0});
        value_services_unset(job, output);
        if (output->is_sized_by_job) {
            output->view = (cc_object){.device = site->device};
            output->belongs_on_host = false;
            output->viewed_input = 0;
        }
    }
}

static cc_status try_until_done(struct job *job, const struct job_site *site, cc_form *form)
{
    TRY((job->extras->flags & TASK_CONSUMES) != 0 ? carry_over_input(job, site) : CC_OK);
    cc_status status = call_function(job, site, form);
    for (uint32_t n = 0; status != CC_OK && !job->is_aborted && n < job->extras->retries; n++) {
        undo_try(job, site);
        status = call_function(job, site, form);
    }
    return status;
}

static cc_status refuse_encoded_input(cc_call *call)
{
    return cc_fail(call, "an input is encoded in a form that it cannot read, such as a broadcast "
                         "array of Python's that has not been written out");
}

void call_job(struct job *job, const struct job_site *site)
{
    bool is_sound = true;
    bool may_read = true;
    bool has_encoded = false;
    for (size_t i = 0; i < job->n_inputs; i++) {
        is_sound &= !job_object(job, i)->is_poisoned;
        has_encoded |= job->value_type == NULL && job_object(job, i)->is_encoded;
        may_read &= job->is_at_home || is_aligned(job->objects[i]);
    }
    if (is_sound) {
        cc_form *form = may_read ? job->form : call_with_aligned_inputs;
        cc_status status = try_until_done(job, site, has_encoded ? refuse_encoded_input : form);
        /* A function may succeed even though its request for memory was refused. */
        job->is_aborted &= status != CC_OK;
        if (job->is_aborted) {
            undo_try(job, site);
        }
        if (status == CC_OK || job->is_aborted) {
            return;
        }
        job->status = status;
        job->why = job->why != NULL ? job->why : blob_create(bytes_of_text(cc_last_error()));
    }
    for (size_t i = 0; i < job->n_outputs; i++) {
        job_object(job, job->n_inputs + i)->is_poisoned = true;
    }
}
