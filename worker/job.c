/* The function's side of a job: its cc_call, and the services behind that. */
#include "job.h"

#include "pool.h"
#include "text.h"

/* It must fit in a transport's header, with the function's name and the worker's. */
enum { MAX_ERROR_SIZE = 640 };

struct running_call {
    cc_call call;
    struct job *job; /* NULL in a set-up */
    const struct job_site *site;
    bool has_set_actor;
};

static struct running_call *running_of(const cc_call *call)
{
    return CONTAINER_OF(call, struct running_call, call);
}

const struct task_extras *job_extras_of_call(const cc_call *call)
{
    return running_of(call)->job->extras;
}

cc_status job_object_set_metadata(struct job_object *object, struct bytes metadata)
{
    struct blob *copy = metadata.size != 0 ? blob_create(metadata) : NULL;
    if (metadata.size != 0 && copy == NULL) {
        return status_no_memory();
    }
    blob_release(object->metadata);
    object->metadata = copy;
    object->view.metadata = copy != NULL ? blob_text(copy) : NULL;
    object->view.metadata_size = metadata.size;
    return CC_OK;
}

/* Makes this thread's failure, if it is one, the call's. */
static cc_status pass_on(cc_call *call, cc_status status)
{
    if (status != CC_OK) {
        text_copy(call->error, call->error_size, cc_last_error());
    }
    return status;
}

static cc_status find_output(cc_call *call, const char *service, size_t index,
                             struct job_object **output)
{
    if (index >= call->n_outputs) {
        return pass_on(call,
                       status_set(CC_ERROR_TASK, "%s: there is no output %zu", service, index));
    }
    *output = CONTAINER_OF(call->outputs[index], struct job_object, view);
    return CC_OK;
}

static cc_status ask_core(cc_call *call, size_t output, size_t size, void **data)
{
    const struct running_call *running = running_of(call);
    struct memory_request request = {.job = running->job, .output = output, .size = size};
    if (size != 0) {
        running->site->ask_core(running->site->context, &request);
    }
    running->job->is_unwound |= request.unwinds;
    *data = request.data;
    return pass_on(call, failure_raise(&request.failure));
}

static cc_status allocate(cc_call *call, size_t index, size_t size)
{
    struct job_object *output = NULL;
    TRY(find_output(call, "cc_allocate", index, &output));
    if (!output->is_sized_by_job) {
        return cc_fail(call, "cc_allocate: output %zu was not submitted as CC_SIZE_LATER", index);
    }
    void *data;
    TRY(ask_core(call, index, size, &data));
    output->view.data = data;
    output->view.size = size;
    return CC_OK;
}

static cc_status scratch(cc_call *call, size_t size, void **data)
{
    struct job *job = running_of(call)->job;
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
    return pass_on(call, job_object_set_metadata(output, (struct bytes){metadata, size}));
}

static cc_status set_actor(cc_call *call, void *state, cc_destructor *destroy)
{
    const struct job *job = running_of(call)->job;
    if (job == NULL || (job->extras->flags & TASK_MAKES_ACTOR) == 0) {
        return cc_fail(call, "cc_set_actor: this is not the task of cc_create_actor()");
    }
    struct job_object *actor = job_object(job, job->n_inputs);
    if (actor->actor != NULL || actor->destroy_actor != NULL) {
        return cc_fail(call, "cc_set_actor: it was called before");
    }
    running_of(call)->has_set_actor = true;
    actor->actor = state;
    actor->destroy_actor = destroy;
    return CC_OK;
}

static const struct cc_services services = {allocate, scratch, set_metadata, set_actor};

/* Whatever else a function returns, a client must not take it for its own timeout, say. */
static cc_status invoke(cc_form *form, struct running_call *running)
{
    char error[MAX_ERROR_SIZE];
    error[0] = '\0';
    cc_call *call = &running->call;
    call->struct_size = sizeof *call;
    call->error = error;
    call->error_size = sizeof error;
    call->services = &services;
    cc_status status = form(call);
    call->error = NULL;
    if (status == CC_OK) {
        return CC_OK;
    }
    return status_set(status == CC_ERROR_MEMORY ? status : CC_ERROR_TASK, "%.*s",
                      MAX_ERROR_SIZE - 1, error[0] != '\0' ? error : cc_status_name(status));
}

cc_status job_set_up(cc_form *set_up, cc_device device, void *stream, void **state)
{
    struct running_call running = {.call = {.stream = stream, .device = device}};
    TRY(invoke(set_up, &running));
    *state = running.call.state;
    return CC_OK;
}

static cc_status call_function(struct job *job, const struct job_site *site)
{
    const cc_object *const *objects = (const cc_object *const *)job->objects;
    bool is_method = (job->extras->flags & TASK_IS_METHOD) != 0;
    struct running_call running = {
        .call = {.args = job->args.data,
                 .args_size = job->args.size,
                 .inputs = objects,
                 .n_inputs = job->n_inputs - is_method,
                 .outputs = objects + job->n_inputs,
                 .n_outputs = job->n_outputs,
                 .stream = site->stream,
                 .device = site->device,
                 .state = job->state,
                 .actor = is_method ? job_object(job, job->n_inputs - 1)->actor : NULL},
        .job = job,
        .site = site,
    };
    TRY(invoke(job->form, &running));
    if ((job->extras->flags & TASK_MAKES_ACTOR) != 0 && !running.has_set_actor) {
        return status_set(CC_ERROR_TASK,
                          "it was to create an actor, but did not call cc_set_actor");
    }
    return CC_OK;
}

static cc_status carry_over_input(const struct job *job, const struct job_site *site)
{
    const cc_object *input = job->objects[0];
    struct job_object *output = job_object(job, job->n_inputs);
    TRY(job_object_set_metadata(output, (struct bytes){input->metadata, input->metadata_size}));
    return output->view.data != input->data && input->size != 0
               ? site->copy(site->context, output->view.data, input->data, input->size)
               : CC_OK;
}

/* A second try starts from outputs as bare as the first found. */
static void undo_try(struct job *job)
{
    job->scratch_used = 0;
    for (size_t i = 0; i < job->n_outputs; i++) {
        struct job_object *output = job_object(job, job->n_inputs + i);
        job_object_set_metadata(output, (struct bytes){0});
        if (output->is_sized_by_job) {
            output->view = (cc_object){0};
        }
    }
}

static cc_status try_until_done(struct job *job, const struct job_site *site)
{
    TRY((job->extras->flags & TASK_CONSUMES) != 0 ? carry_over_input(job, site) : CC_OK);
    cc_status status = call_function(job, site);
    for (uint32_t n = 0; status != CC_OK && !job->is_unwound && n < job->extras->retries; n++) {
        undo_try(job);
        status = call_function(job, site);
    }
    return status;
}

void job_run(struct job *job, const struct job_site *site)
{
    bool is_sound = true;
    for (size_t i = 0; i < job->n_inputs; i++) {
        is_sound &= !job_object(job, i)->is_spoiled;
    }
    if (is_sound) {
        cc_status status = try_until_done(job, site);
        /* A function may have made do without the memory. */
        job->is_unwound &= status != CC_OK;
        if (job->is_unwound) {
            undo_try(job);
        }
        if (status == CC_OK || job->is_unwound) {
            return;
        }
        job->status = status;
        job->why = blob_create(bytes_of_text(cc_last_error()));
    }
    for (size_t i = 0; i < job->n_outputs; i++) {
        job_object(job, job->n_inputs + i)->is_spoiled = true;
    }
}
