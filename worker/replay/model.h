/* A segment of a recording, as a worker keeps it between launches. Only the thread of the stream's
 * executor uses it, from its loading until it is unloaded.
 *
 * The values that stay inside the segment lie in its arena, which is the scratch memory of the
 * launch's task. The arena holds nothing from one launch to the next, so the worker may evict it.
 */
#pragma once

#include "common/device/graph.h"
#include "worker/interface/job.h"

#define NO_OFFSET SIZE_MAX

/* A value only ever moves down this list. */
enum value_mode {
    VALUE_STEADY, /* It has had the same address, size and metadata in every launch. */
    VALUE_COPIED, /* It has moved and is small, so the steps use a copy in the arena. */
    VALUE_VARYING /* No graph can use it. */
};

struct value {
    struct job_object object; /* This is what the steps see. */
    size_t size;              /* An input's may be SIZE_UNKNOWN. */
    size_t offset;            /* This is its place in the arena, or that of its copy. */
    size_t last_use;          /* No step after the one at this position uses the value. */
    bool is_outer;            /* It is an input or an output of the task. */
    bool is_capturable;       /* A capturable step uses it. */
    enum value_mode mode;

    /* These are what the latest launch had. */
    void *outer_data;
    struct blob *metadata;
    bool has_been_bound;
    bool has_been_made;
};

/* A run is steps in a row that have one graph. */
struct run {
    struct graph *graph;
    size_t first;
    size_t end;
};

struct step {
    struct job job; /* Its objects are those of the values. */
    struct task_extras extras;
    uint64_t number;
    char *name;
    void *recorded_args;
    void *args;         /* These are the latest launch's. */
    bool is_capturable; /* It ends for good when the arguments change, or a capture fails. */
    struct run *run;
};

struct segment {
    struct segment *next; /* It chains the segments of one recording. */
    char *name;
    bool is_runnable; /* This worker has all the steps' functions. */
    struct value *values;
    size_t n_values;
    size_t n_inputs;
    struct value **outputs;
    size_t n_outputs;
    struct step *steps;
    size_t n_steps;

    size_t values_size;     /* The values take this much of the arena. */
    size_t scratch_size;    /* The rest is as much as any step has asked for. */
    char *arena;            /* This is where it lay in the latest launch. */
    bool has_replaced_args; /* The latest launch replaced some. */
    bool is_warm;           /* Every step has been called. */
    size_t n_runs;
    uint64_t n_launches;
    uint64_t first_capture; /* No launch before the one of this number captures. */
    unsigned n_evictions;   /* So many times, the arena has moved from under graphs. */
};

/* An index past the step's inputs gives its outputs. */
static inline struct value *step_value(const struct step *step, size_t index)
{
    return CONTAINER_OF(job_object(&step->job, index), struct value, object);
}

static inline size_t step_n_values(const struct step *step)
{
    return (size_t)step->job.n_inputs + step->job.n_outputs;
}
