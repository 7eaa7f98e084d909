/* Creates a worker's executors on first use, and ends the spare ones that it no longer needs. */
#include "worker/runtime/executor_set.h"

#include "common/base/array.h"
#include "common/base/clock.h"
#include "common/os/thread.h"
#include "worker/runtime/device_setup.h"
#include "worker/runtime/job_flow.h"

#include <stdlib.h>

/* A spare executor ends once it has had no job for one or two such intervals. */
#define REVIEW_INTERVAL (500 * MILLISECOND)

/* The spin budget counts one executor. So the first blocking one spins only if there are CPUs to
 * spare, or for as long as the stream has had no job. */
static bool may_first_thread_spin(const struct worker_runtime *worker)
{
    return !worker->has_used_stream || thread_spin_span(2 * worker->options.workers_on_cpus) != 0;
}

static cc_status add_executor(struct worker_runtime *worker)
{
    bool is_stream = worker->n_executors == 0;
    TRY(is_stream ? device_setup_open(worker) : CC_OK);
    bool spins = is_stream || (worker->n_executors == 1 && may_first_thread_spin(worker));
    TRY(array_reserve(&worker->executors, &worker->executors_capacity, worker->n_executors + 1));
    struct executor_owner owner = job_flow_owner(worker);
    TRY(executor_create(worker->device, &owner, spins ? worker->spin_span : 0,
                        &worker->executors[worker->n_executors]));
    worker->n_executors++;
    return CC_OK;
}

cc_status executor_set_need(struct worker_runtime *worker, size_t index)
{
    while (worker->n_executors <= index && worker->failure.status == CC_OK) {
        runtime_check(worker, add_executor(worker));
    }
    return worker->n_executors > index ? CC_OK : failure_raise(&worker->failure);
}

void executor_set_note_stream_job(struct worker_runtime *worker)
{
    if (!worker->has_used_stream) {
        worker->has_used_stream = true;
        if (worker->n_executors > 1 && !may_first_thread_spin(worker)) {
            executor_stop_spinning(worker->executors[1]);
        }
    }
}

static size_t count_lasting_executors(const struct worker_runtime *worker)
{
    return 1 + (size_t)worker->options.config->threads_per_worker;
}

cc_status executor_set_need_spare(struct worker_runtime *worker, size_t index)
{
    TRY(executor_set_need(worker, count_lasting_executors(worker) - 1));
    worker->spare_executors.n_needed = MAX(worker->spare_executors.n_needed, index + 1);
    while (worker->n_executors <= index) {
        TRY(add_executor(worker));
    }
    return CC_OK;
}

int64_t executor_set_next_review(const struct worker_runtime *worker)
{
    const struct spare_executors *spare = &worker->spare_executors;
    bool has_any = worker->n_executors > count_lasting_executors(worker) || spare->n_stopped != 0;
    return has_any ? spare->next_review : CLOCK_NEVER;
}

/* Jobs go to the first executor that is free, so those that are not needed are the last. */
void executor_set_review(struct worker_runtime *worker, int64_t now)
{
    struct spare_executors *spare = &worker->spare_executors;
    for (size_t i = spare->n_stopped; i-- > 0;) {
        if (executor_try_destroy(spare->stopped[i])) {
            spare->stopped[i] = spare->stopped[--spare->n_stopped];
        }
    }
    size_t n_busy = 1 + worker_core_last_busy_executor(worker->core);
    size_t n_kept = MAX(MAX(spare->n_needed, n_busy), count_lasting_executors(worker));
    while (worker->n_executors > n_kept &&
           array_reserve(&spare->stopped, &spare->capacity, spare->n_stopped + 1) == CC_OK) {
        struct executor *executor = worker->executors[--worker->n_executors];
        executor_stop(executor);
        spare->stopped[spare->n_stopped++] = executor;
    }
    spare->n_needed = n_busy;
    spare->next_review = now + REVIEW_INTERVAL;
}

/* All are told to stop first, since the function on one may be waiting for that on another. */
void executor_set_destroy(struct worker_runtime *worker)
{
    for (size_t i = 0; i < worker->n_executors; i++) {
        executor_stop(worker->executors[i]);
    }
    for (size_t i = 0; i < worker->n_executors; i++) {
        executor_destroy(worker->executors[i]);
    }
    for (size_t i = 0; i < worker->spare_executors.n_stopped; i++) {
        executor_destroy(worker->spare_executors.stopped[i]);
    }
    free(worker->executors);
    free(worker->spare_executors.stopped);
}
