/* One run of a gang, as a member on this worker sees it, and the way to abort it. */
#pragma once

#include "common/base/status.h"
#include "common/os/doorbell.h"

#include <pthread.h>

struct gang_run {
    /* These do not change while the member runs. The numbers of a worker's runs rise. */
    uint64_t number;
    size_t rank;
    size_t size;
    const uint64_t *nodes; /* These are the members' workers, by rank. */
    int64_t spin_span;

    struct doorbell bell;      /* The member sleeps on this. */
    _Atomic int64_t last_spin; /* This is when gang_run_pause() last returned without a sleep. */
    atomic_bool is_aborted;
    struct failure cause;          /* It is written before `is_aborted`. */
    atomic_bool has_borrowed_nccl; /* The member's function holds NCCL's handle. */
    atomic_uint n_gpu_waits;

    pthread_mutex_t lock; /* It orders aborts, and guards the handler. */
    void (*on_abort)(void *state);
    void *state;
};

/* A record may serve one run after another. It needs gang_run_clear() even after a failure. */
cc_status gang_run_init(struct gang_run *run, int64_t spin_span);
void gang_run_clear(struct gang_run *run);

/* Aborts the run, with `status` and this thread's message as the cause unless it has one. Any
 * thread may call this. */
void gang_run_abort(struct gang_run *run, cc_status status);

/* Returns CC_OK, or the cause of the abort. */
static inline cc_status gang_run_check(const struct gang_run *run)
{
    return atomic_load(&run->is_aborted) ? failure_raise(&run->cause) : CC_OK;
}

/* Does what cc_gang_on_abort() does. */
void gang_run_set_handler(struct gang_run *run, void (*on_abort)(void *state), void *state);

/* These two go around a wait for the GPU that the worker makes for the member's function. A handle
 * of NCCL that the function holds may be freed in between, after an abort. The second call then
 * fails, and otherwise returns `status`. `run` may be NULL. */
void gang_run_begin_gpu_wait(struct gang_run *run);
cc_status gang_run_end_gpu_wait(struct gang_run *run, cc_status status);

/* Pauses the member between two polls of something that it has awaited since `start`. */
void gang_run_pause(struct gang_run *run, int64_t start);

/* Returns the node's rank, or the run's size if it is no member. */
size_t gang_run_rank_of(const struct gang_run *run, uint64_t node);
