/* A task that has its memory and is ready to run: what the core hands to the executor. From then
 * until the executor gives it back, the core only reads it. */
#ifndef WORKER_JOB_H
#define WORKER_JOB_H

#include "bytes.h"
#include "macros.h"

#include <cudacluster/function.h>

#include <stdbool.h>
#include <stdint.h>

/* The most jobs that an executor has at once. A power of two. */
enum { MAX_JOBS_IN_FLIGHT = 2048 };

struct job_object {
    cc_object view;
    /* Its producer failed. Only the executor uses this: it has readers before the core knows. */
    bool is_spoiled;
};

struct job {
    cc_form *form;
    struct bytes args;
    cc_object **objects; /* the views of job_objects: the inputs, then the outputs */
    uint32_t n_inputs;
    uint32_t n_outputs;
    int64_t estimate; /* nanoseconds */
    bool is_awaited;  /* a peer or a client waits for an output */

    /* The executor's findings. A job with a spoiled input is not run, and has none. */
    cc_status status;
    struct blob *why;
    int64_t duration;
};

static inline struct job_object *job_object(const struct job *job, size_t index)
{
    return CONTAINER_OF(job->objects[index], struct job_object, view);
}

/* Calls the job's function, or spoils its outputs if an input is spoiled. */
void job_run(struct job *job, void *stream);

#endif
