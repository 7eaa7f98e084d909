#include "job.h"

#include "status.h"

/* It must fit in a transport's header, with the function's name and the worker's. */
enum { MAX_ERROR_SIZE = 640 };

static bool call_function(struct job *job, void *stream)
{
    char error[MAX_ERROR_SIZE];
    error[0] = '\0';
    const cc_object *const *objects = (const cc_object *const *)job->objects;
    cc_call call = {
        .struct_size = sizeof call,
        .args = job->args.data,
        .args_size = job->args.size,
        .inputs = objects,
        .n_inputs = job->n_inputs,
        .outputs = objects + job->n_inputs,
        .n_outputs = job->n_outputs,
        .stream = stream,
        .error = error,
        .error_size = sizeof error,
    };
    cc_status status = job->form(&call);
    if (status == CC_OK) {
        return true;
    }
    /* Whatever the function returned: a client must not take it for its own timeout, say. */
    job->status = CC_ERROR_TASK;
    error[sizeof error - 1] = '\0';
    job->why = blob_create(bytes_of_text(error[0] != '\0' ? error : cc_status_name(status)));
    return false;
}

void job_run(struct job *job, void *stream)
{
    bool is_sound = true;
    for (size_t i = 0; i < job->n_inputs; i++) {
        is_sound &= !job_object(job, i)->is_spoiled;
    }
    if (is_sound && call_function(job, stream)) {
        return;
    }
    for (size_t i = 0; i < job->n_outputs; i++) {
        job_object(job, job->n_inputs + i)->is_spoiled = true;
    }
}
