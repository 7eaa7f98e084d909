/* Counts the jobs on each executor, and says whether there is room for another. The stream is fed
 * only a little ahead of the device, because a launched task can no longer be overtaken, cancelled
 * or stolen. Each blocking job has a thread, and one of the worker's slots unless it has seceded or
 * is immediate. A pipelined job gives up both when it returns, and the pipeline too is fed only a
 * little ahead. */
#pragma once

#include "common/base/clock.h"
#include "worker/core/model/core.h"

#include <assert.h>

/* The lead shrinks as the tasks run out: the last ones are those that idle workers will want. */
#define LONGEST_LEAD MILLISECOND
#define SHORTEST_LEAD (200 * MICROSECOND)
enum { TASKS_FOR_EACH_JOB = 4 };

/* Behind a job of up to this length a second one waits, to close the gap between them. Behind a
 * longer one the gap does not matter, and the second would be stuck for long. */
#define LONGEST_COVERED_JOB (4 * MILLISECOND)

/* A blocking function takes longer to reach its first launch, so its gap matters for longer. */
#define LONGEST_COVERED_CALL (16 * MILLISECOND)

/* Memory is reused only once its job has ended, so the pipeline is also bounded by what its jobs
 * have written: by a share of the device's limit, and by this many bytes. */
#define MAX_ENQUEUED_BYTES GIB
enum { ENQUEUED_SHARE = 8, MAX_ENQUEUED_JOBS = 256 };

static inline size_t executor_slots_taken(const struct worker_core *core)
{
    return core->executors.n_stream_jobs + core->executors.n_thread_jobs +
           core->executors.n_enqueued;
}

/* Returns whether a blocking job has no need to wait for another to give up its slot. */
static inline bool executor_slots_have_slot(const struct worker_core *core, enum job_kind kind)
{
    return kind == JOB_IMMEDIATE || core->executors.n_slots_taken < core->executors.n_slots;
}

static inline bool executor_slots_pipeline_is_full(const struct worker_core *core)
{
    const struct core_executors *executors = &core->executors;
    uint64_t most_bytes =
        MIN(core->memory.limits.tiers[TIER_DEVICE] / ENQUEUED_SHARE, MAX_ENQUEUED_BYTES);
    if (executors->n_enqueued <= 1) {
        return executors->enqueued_work > LONGEST_COVERED_CALL;
    }
    return executors->enqueued_work > LONGEST_COVERED_JOB ||
           executors->n_enqueued >= MAX_ENQUEUED_JOBS || executors->enqueued_bytes > most_bytes;
}

static inline bool executor_slots_have_room(const struct worker_core *core, enum job_kind kind)
{
    if (kind != JOB_ON_STREAM) {
        return executor_slots_have_slot(core, kind) &&
               (kind == JOB_IMMEDIATE || !executor_slots_pipeline_is_full(core));
    }
    size_t n_jobs = core->executors.n_stream_jobs;
    int64_t lead = n_jobs == 1                                       ? LONGEST_COVERED_JOB
                   : n_jobs * TASKS_FOR_EACH_JOB < core->tasks.count ? LONGEST_LEAD
                                                                     : SHORTEST_LEAD;
    return n_jobs < MAX_JOBS_IN_FLIGHT && core->executors.stream_work < lead;
}

static inline struct job_thread *executor_slots_thread_of(const struct worker_core *core,
                                                          const struct local_task *task)
{
    return &core->executors.threads[task->executor - 1];
}

/* Returns the executor of the next blocking job. If that is past the table, add it first. */
uint32_t executor_slots_next_thread(const struct worker_core *core);
cc_status executor_slots_add_thread(struct worker_core *core);

uint32_t executor_slots_take_thread(struct worker_core *core, struct local_task *task);
void executor_slots_release_thread(struct worker_core *core, const struct local_task *task);

/* Moves a pipelined job that has returned from its thread into the pipeline. */
void executor_slots_enqueue(struct worker_core *core, struct local_task *task);
void executor_slots_dequeue(struct worker_core *core, struct local_task *task);

void executor_slots_secede(struct worker_core *core, const struct local_task *task,
                           const uint64_t pinned_bytes[UPPER_TIERS]);
void executor_slots_ask_to_rejoin(struct worker_core *core, const struct local_task *task);
void executor_slots_rejoin(struct worker_core *core, const struct local_task *task);
void executor_slots_note_stall(struct worker_core *core);

/* Returns the executor that the task's job goes to. */
static inline uint32_t executor_slots_take(struct worker_core *core, struct local_task *task)
{
    if (!task->is_blocking) {
        core->executors.n_stream_jobs++;
        core->executors.stream_work += task->job.estimate;
        return 0;
    }
    return executor_slots_take_thread(core, task);
}

static inline void executor_slots_release(struct worker_core *core, struct local_task *task)
{
    if (task->has_returned) {
        executor_slots_dequeue(core, task);
    } else if (task->is_blocking) {
        executor_slots_release_thread(core, task);
    } else {
        core->executors.n_stream_jobs--;
        core->executors.stream_work -= task->job.estimate;
    }
}
