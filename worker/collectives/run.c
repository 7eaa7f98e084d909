/* Keeps the cause of a run's abort, and wakes whatever waits for the member. */
#include "worker/collectives/run.h"

#include "common/base/clock.h"
#include "common/os/thread.h"

/* Where CPUs allow any spinning, a member polls NCCL without a pause for this long. Ranks that
 * share a GPU take milliseconds for the smallest operation. */
#define LONGEST_SPIN (10 * MILLISECOND)

/* A pause is an eighth of the time waited so far, within these bounds. */
#define SHORTEST_PAUSE (20 * MICROSECOND)
#define LONGEST_PAUSE MILLISECOND

cc_status gang_run_init(struct gang_run *run, int64_t spin_span)
{
    run->spin_span = spin_span;
    pthread_mutex_init(&run->lock, NULL);
    return doorbell_open(&run->bell);
}

void gang_run_clear(struct gang_run *run)
{
    doorbell_close(&run->bell);
    pthread_mutex_destroy(&run->lock);
}

void gang_run_abort(struct gang_run *run, cc_status status)
{
    pthread_mutex_lock(&run->lock);
    if (!atomic_load(&run->is_aborted)) {
        failure_capture(&run->cause, status);
        atomic_store(&run->is_aborted, true);
        if (run->on_abort != NULL) {
            run->on_abort(run->state);
        }
    }
    pthread_mutex_unlock(&run->lock);
    doorbell_ring(&run->bell);
}

void gang_run_set_handler(struct gang_run *run, void (*on_abort)(void *state), void *state)
{
    pthread_mutex_lock(&run->lock);
    run->on_abort = on_abort;
    run->state = state;
    if (on_abort != NULL && atomic_load(&run->is_aborted)) {
        on_abort(state);
    }
    pthread_mutex_unlock(&run->lock);
}

void gang_run_begin_gpu_wait(struct gang_run *run)
{
    if (run != NULL) {
        atomic_fetch_add(&run->n_gpu_waits, 1);
    }
}

/* Whoever frees the handle aborts the run before it reads the count, so one side sees the other. */
cc_status gang_run_end_gpu_wait(struct gang_run *run, cc_status status)
{
    if (run == NULL) {
        return status;
    }
    atomic_fetch_sub(&run->n_gpu_waits, 1);
    return status == CC_OK && atomic_load(&run->has_borrowed_nccl) ? gang_run_check(run) : status;
}

void gang_run_pause(struct gang_run *run, int64_t start)
{
    int64_t now = clock_now();
    if (run->spin_span != 0 && now - start < LONGEST_SPIN) {
        atomic_store_explicit(&run->last_spin, now, memory_order_relaxed);
        thread_relax();
        return;
    }
    doorbell_arm(&run->bell);
    doorbell_sleep(&run->bell, NULL, 0,
                   now + MIN(MAX((now - start) / 8, SHORTEST_PAUSE), LONGEST_PAUSE));
}

size_t gang_run_rank_of(const struct gang_run *run, uint64_t node)
{
    size_t rank = 0;
    while (rank < run->size && run->nodes[rank] != node) {
        rank++;
    }
    return rank;
}
