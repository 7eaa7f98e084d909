/* A job is a task that has its memory and is ready to run. The core hands it to an executor, which
 * owns the job and the job_objects of its outputs until it gives the job back. */
#pragma once

#include "common/base/status.h"
#include "common/protocol/message.h"

#include <cudacluster/function.h>

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* An executor has at most this many jobs at once. It must be a power of two. */
enum { MAX_JOBS_IN_FLIGHT = 2048 };

/* The part of an object that jobs see. */
struct job_object {
    cc_object view;
    struct blob *metadata;
    void *actor;
    cc_destructor *destroy_actor;
    struct live_value *_Atomic live; /* Jobs put a value here, and only the core takes it away. */
    atomic_bool is_wanted;  /* Something waits for the bytes. This may be set while a job runs. */
    atomic_bool has_reader; /* A task with a type of value has come to wait for the object. */
    bool may_be_taken;      /* The only job that uses the object is its last reader. */
    bool is_encoded;        /* The metadata begins with CC_ENCODED_METADATA. */
    bool is_sized_by_job;
    /* The object's producer failed. The executor has its readers before the core knows that. */
    bool is_poisoned;
    bool belongs_on_host;  /* It is a host object. That goes with it, even through a host worker. */
    uint32_t viewed_input; /* For an output that is a view, this is its input's index plus one. */
};

/* A change that a job has made to its loans, which the core applies later. */
struct loan_note {
    enum loan_change { LOAN_KEEP_INPUT = 1, LOAN_GIVE_BACK = 2, LOAN_ADOPT = 4 } change;
    size_t index; /* This names the input that is kept, or the output that adopts the loan. */
    void *data;
};

/* What the job of a gang's member knows of its run. */
struct member {
    uint64_t run; /* All members have the same number, and a later run has a higher one. */
    uint32_t rank;
    uint32_t size;
    const uint64_t *workers; /* These are the members' nodes, by rank. */
    atomic_bool is_aborted;
    struct participant *participant; /* The runtime keeps its collective operations here. */
};

struct job {
    uint64_t task;
    const char *name; /* This is the name of the function. */
    cc_form *form;
    void *state;
    const cc_value_type *value_type;
    struct bytes args;
    const struct task_extras *extras;
    struct member *member; /* It is NULL unless the task is in a gang. */
    cc_object **objects;   /* These are the inputs, and then the outputs. */
    uint32_t n_inputs;
    uint32_t n_outputs;
    void *scratch; /* The core reserves as much as the function's last run used. */
    size_t scratch_size;
    int64_t estimate; /* The job is expected to take this many nanoseconds. */
    uint32_t owner;   /* The task takes its turns as one of this client's. */
    bool is_blocking;
    bool is_pipelined; /* It is blocking, and may leave work on the default stream. */
    bool is_at_home;   /* The function reads each input at its home. */
    bool is_awaited;   /* A peer or a client waits for an output. */
    bool is_callback;  /* It is a live value's callback, whose output is always new RAM. */

    /* The executor writes the rest. It does not run a job that has a poisoned input. */
    cc_status status;
    struct blob *why; /* The function's error detail follows the text. */
    struct loan_note *loan_notes;
    size_t n_loan_notes;
    size_t loan_notes_capacity;
    struct live_value *dropped_values; /* The job has made these, and no object has them. */
    struct pipeline_mark *mark;        /* It tells when the work of a pipelined job has ended. */
    bool is_marked;                    /* The mark covers all of the job's work so far. */
    bool has_taken_input;
    bool is_aborted; /* The job gave up for lack of memory, and may be run again with more. */
    size_t scratch_used;
    int64_t start;
    int64_t duration;
};

static inline struct job_object *job_object(const struct job *job, size_t index)
{
    return CONTAINER_OF(job->objects[index], struct job_object, view);
}

/* Returns the inputs as the function is to see them. Those of a job that reads at home are its own,
 * and follow the outputs. */
static inline cc_object **job_inputs(const struct job *job)
{
    return job->is_at_home ? job->objects + job->n_inputs + job->n_outputs : job->objects;
}

cc_status job_object_set_metadata(struct job_object *object, struct bytes metadata);

/* A memory request that is not for an output has one of these as its `output`. */
#define MEMORY_FOR_SCRATCH SIZE_MAX
#define MEMORY_ON_LOAN (SIZE_MAX - 1)
#define MEMORY_NONE (SIZE_MAX - 2) /* The job only wants its loan notes applied. */

/* A running job's request for more memory, which only the core can give. Before the job
 * waits for an answer, all work on the loans that it has given back must be over. A blocking job
 * gives up its slot, and asks for one again, in the same way. */
struct memory_request {
    struct job *job;
    size_t output;
    size_t size;
    bool is_for_host; /* The output is to be a host object. */
    void *data;       /* The core answers in `data`, `failure` and `must_abort`. */
    struct failure failure;
    bool must_abort; /* The failure is not final: the job is to end, and will be run again. */
    enum request_kind { REQUEST_MEMORY, REQUEST_SECEDE, REQUEST_REJOIN } kind;
};

/* What an executor provides to the job that it runs. */
struct job_site {
    cc_device device;
    void *stream;
    void (*ask_core)(void *context, struct memory_request *request); /* It waits for the answer. */
    /* This returns whether the core could answer without any wait. It may be NULL. */
    bool (*try_core)(void *context, struct memory_request *request);
    /* This enqueues a copy on the stream. */
    cc_status (*copy)(void *context, void *to, const void *from, size_t size);
    void *context;

    /* Only blocking jobs use the rest. Such a job may have changed the thread's current CUDA
     * context. */
    cc_status (*wait)(void *context);     /* It waits for the stream. */
    cc_status (*wait_all)(void *context); /* It waits for all streams. */
    void (*reenter)(void *context);       /* It makes the device current again, or is NULL. */
    struct shared_client *shared_client;

    /* These order the streams. Only a pipelined job calls the last two, and `fork` may be NULL. */
    cc_status (*fork)(void *context);
    cc_status (*join)(void *context, struct job *job);
    cc_status (*mark)(void *context, struct job *job);
};
