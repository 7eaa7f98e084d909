/* Keeps the table of the threads of blocking jobs, and which of those jobs hold a slot. */
#include "worker/core/state/executor_slots.h"

#include "common/base/array.h"
#include "worker/core/state/footprint.h"

uint32_t executor_slots_next_thread(const struct worker_core *core)
{
    uint32_t thread = 0;
    while (thread < core->executors.n_known && core->executors.threads[thread].task != NULL) {
        thread++;
    }
    return thread + 1;
}

cc_status executor_slots_add_thread(struct worker_core *core)
{
    struct core_executors *executors = &core->executors;
    TRY(array_reserve(&executors->threads, &executors->capacity, executors->n_known + 1));
    executors->threads[executors->n_known++] = (struct job_thread){0};
    return CC_OK;
}

uint32_t executor_slots_take_thread(struct worker_core *core, struct local_task *task)
{
    struct core_executors *executors = &core->executors;
    uint32_t executor = executor_slots_next_thread(core);
    assert(executor <= executors->n_known && executor_slots_have_slot(core, local_task_kind(task)));
    executors->threads[executor - 1] = (struct job_thread){task};
    executors->n_thread_jobs++;
    executors->n_slots_taken += local_task_kind(task) == JOB_BLOCKING;
    return executor;
}

void executor_slots_release_thread(struct worker_core *core, const struct local_task *task)
{
    struct job_thread *thread = executor_slots_thread_of(core, task);
    if (thread->is_seceded) {
        executor_slots_rejoin(core, task);
    }
    thread->task = NULL;
    core->executors.n_thread_jobs--;
    core->executors.n_slots_taken -= local_task_kind(task) == JOB_BLOCKING;
}

void executor_slots_enqueue(struct worker_core *core, struct local_task *task)
{
    executor_slots_release_thread(core, task);
    task->has_returned = true;
    task->enqueued_bytes =
        footprint_add_block(footprint_of_outputs(task, 0), task->job.scratch_used);
    core->executors.n_enqueued++;
    core->executors.enqueued_work += task->job.estimate;
    core->executors.enqueued_bytes += task->enqueued_bytes;
}

void executor_slots_dequeue(struct worker_core *core, struct local_task *task)
{
    task->has_returned = false;
    core->executors.n_enqueued--;
    core->executors.enqueued_work -= task->job.estimate;
    core->executors.enqueued_bytes -= task->enqueued_bytes;
}

void executor_slots_secede(struct worker_core *core, const struct local_task *task,
                           const uint64_t pinned_bytes[UPPER_TIERS])
{
    struct core_executors *executors = &core->executors;
    struct job_thread *thread = executor_slots_thread_of(core, task);
    assert(!thread->is_seceded);
    executors->is_stalled &= thread->has_seceded;
    thread->is_seceded = thread->has_seceded = true;
    for (enum tier tier = 0; tier < TIER_DISK; tier++) {
        thread->pinned_bytes[tier] = pinned_bytes[tier];
        executors->pinned_bytes[tier] += pinned_bytes[tier];
    }
    executors->n_seceded++;
    executors->n_slots_taken -= local_task_kind(task) == JOB_BLOCKING;
}

void executor_slots_ask_to_rejoin(struct worker_core *core, const struct local_task *task)
{
    struct job_thread *thread = executor_slots_thread_of(core, task);
    assert(thread->is_seceded && !thread->is_rejoining);
    thread->is_rejoining = true;
    core->executors.n_rejoining++;
}

void executor_slots_rejoin(struct worker_core *core, const struct local_task *task)
{
    struct core_executors *executors = &core->executors;
    struct job_thread *thread = executor_slots_thread_of(core, task);
    executors->n_rejoining -= thread->is_rejoining;
    thread->is_seceded = thread->is_rejoining = false;
    for (enum tier tier = 0; tier < TIER_DISK; tier++) {
        executors->pinned_bytes[tier] -= thread->pinned_bytes[tier];
    }
    executors->n_seceded--;
    executors->n_slots_taken += local_task_kind(task) == JOB_BLOCKING;
    executors->n_changes++;
}

void executor_slots_note_stall(struct worker_core *core)
{
    core->executors.is_stalled = true;
    core->executors.n_changes++;
}
