/* What a worker's core knows of a task, from its arrival to its end. */
#pragma once

#include "worker/core/model/local_object.h"

#include <assert.h>

/* The edge from a task to one of its inputs. */
struct task_input {
    struct list link; /* It links the edge into the object's `readers`. */
    struct local_task *task;
    bool is_met;
};

enum local_task_state {
    LOCAL_TASK_WAITING,      /* The task waits for inputs. */
    LOCAL_TASK_READY,        /* The task is in a ready queue, and its inputs are loaded. */
    LOCAL_TASK_NEEDS_MEMORY, /* The task is in the memory queue. */
    LOCAL_TASK_CONSTRAINED,  /* The task waits for a named resource. */
    LOCAL_TASK_HELD_BACK,    /* The task waits for the memory that seceded jobs pin. */
    LOCAL_TASK_FAILING,      /* The task was cancelled, or an input has failed. */
    LOCAL_TASK_LAUNCHED,
    LOCAL_TASK_GONE /* The task has ended, but its record stays until it leaves the ready queue. */
};

/* Each kind of job has its own queues. An immediate job is a blocking one that needs no slot. */
enum job_kind { JOB_ON_STREAM, JOB_BLOCKING, JOB_IMMEDIATE, JOB_KIND_COUNT };

enum run_mode {
    RUN_MODE_SHARED,
    RUN_MODE_ABORTING, /* The task's job has been told to give up, for lack of memory. */
    RUN_MODE_EXCLUSIVE /* The task runs again with the device to itself. */
};

struct local_task {
    struct job job;
    struct list link; /* It links the task into the core's list for its state. */
    uint64_t id;
    uint64_t rank;  /* Tasks run by rank, lowest first: by priority, and then by arrival. */
    uint64_t place; /* The memory queue is sorted by this key. */
    struct bytes resources;
    uint64_t enqueued_bytes;       /* The job had written this much when it returned. */
    struct local_object *owned;    /* This chain holds the job's scratch memory. */
    struct local_object *discards; /* This chain holds the outputs that a rerun throws away. */
    uint32_t size;                 /* The record has this many bytes. */
    uint32_t function;
    uint32_t n_unmet;
    uint32_t executor;
    enum local_task_state state;
    enum run_mode mode;
    uint32_t n_lent_outside; /* The core's count of that name, when the job was last aborted. */
    uint8_t n_aborts;
    bool is_blocking;
    bool is_in_place; /* The job updates its first input where that lies. */
    /* The disk was full, so this task was sent to the back of the memory queue. That happens only
     * once. */
    bool has_yielded;
    bool is_unrepeatable;
    bool is_out_of_turn;  /* An earlier method of its actor will be sent again, and so must it. */
    bool has_returned;    /* The job has left its thread, and its work is still in the pipeline. */
    bool has_set_outputs; /* The outputs have their homes and values already. */
    bool has_misused_loan;
    bool has_resources;
    bool has_arena; /* The job's scratch memory is its function's arena. */
    bool is_in_heap;
    bool is_stolen;
    /* After the inputs, the record holds the job's objects, arguments and extras, and the
     * resources. */
    struct task_input inputs[];
};

/* A member's record has this after the resources. */
struct local_member {
    struct member shown;
    struct list link; /* It links the core's `members`. */
    struct local_task *task;
    bool has_started; /* The job has gone to its thread. */
    uint64_t workers[];
};

static inline struct local_member *local_task_member(const struct local_task *task)
{
    return CONTAINER_OF(task->job.member, struct local_member, shown);
}

static inline struct local_task *local_task_of(const struct list *link)
{
    return CONTAINER_OF(link, struct local_task, link);
}

/* An index past the inputs gives the outputs. */
static inline struct local_object *local_task_input(const struct local_task *task, size_t index)
{
    return CONTAINER_OF(job_object(&task->job, index), struct local_object, content);
}

static inline struct local_object *local_task_output(const struct local_task *task, size_t index)
{
    return local_task_input(task, task->job.n_inputs + index);
}

/* Counts the task's job as one more user of the object, or one less. */
static inline void local_task_count_use(const struct local_task *task, struct local_object *object,
                                        int change)
{
    uint32_t *count = task->is_blocking ? &object->n_pins : &object->n_jobs;
    assert(change > 0 || *count != 0);
    *count += (uint32_t)change;
}

static inline enum job_kind local_task_kind(const struct local_task *task)
{
    return !task->is_blocking                                   ? JOB_ON_STREAM
           : (task->job.extras->flags & TASK_IS_IMMEDIATE) == 0 ? JOB_BLOCKING
                                                                : JOB_IMMEDIATE;
}

static inline bool local_task_consumes(const struct local_task *task)
{
    return (task->job.extras->flags & TASK_CONSUMES) != 0;
}

/* Returns whether the edge's task can do with a live value of this type in place of bytes. */
static inline bool local_task_reads_value(const struct task_input *edge, const cc_value_type *type)
{
    const struct local_task *task = edge->task;
    return task->job.value_type == type && !(edge == task->inputs && local_task_consumes(task));
}

/* Returns whether the edge's task must wait for the input's bytes. */
static inline bool local_task_lacks_bytes(const struct task_input *edge,
                                          const struct local_object *input)
{
    return input->is_live_only &&
           !(input->has_live && local_task_reads_value(edge, local_object_live(input)->type));
}

/* Returns the tier in which the task reads one of its inputs. */
static inline enum tier local_task_read_tier(const struct local_task *task,
                                             const struct local_object *input)
{
    return task->job.is_at_home ? input->home : TIER_DEVICE;
}

static inline bool local_task_needs_load(const struct local_task *task,
                                         const struct local_object *input)
{
    return local_object_needs_load(input, local_task_read_tier(task, input));
}

/* Returns the tier of an output's reserved block. A consumed input is updated where it is read. */
static inline enum tier local_task_write_tier(const struct local_task *task, size_t index)
{
    return task->job.is_at_home && index == 0 && local_task_consumes(task)
               ? local_task_input(task, 0)->home
               : TIER_DEVICE;
}

/* What a job has changed in its input or its actor cannot be undone. */
static inline bool local_task_is_undoable(const struct local_task *task)
{
    return !task->is_in_place && !task->job.has_taken_input && !task->is_unrepeatable &&
           (task->job.extras->flags & (TASK_MAKES_ACTOR | TASK_IS_METHOD)) == 0;
}

/* Returns the rank of the first task that will read the object, which must have readers. */
static inline uint64_t local_task_next_rank(const struct local_object *object)
{
    return CONTAINER_OF(object->readers.next, struct task_input, link)->task->rank;
}
