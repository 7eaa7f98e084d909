/* The library's threads, and how they wait. */
#pragma once

#include "common/base/status.h"

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts a thread with all signals blocked, so that the application's handlers never run on it.
 * `name` has at most 15 characters. */
cc_status thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/* Starts a thread that runs the user's functions. It keeps the caller's signal mask, because the
 * processes that those functions start inherit the mask. */
cc_status thread_start_for_user(pthread_t *thread, const char *name, void *(*run)(void *),
                                void *argument);

/* Has the calling thread, if one of those calls started it, call `handler` once its function has
 * returned. That is before any destructor of thread-local data. */
void thread_on_end(void (*handler)(void));

/* Makes a condition variable whose deadlines are on our clock. */
void condition_init(pthread_cond_t *condition);

/* Returns false once the deadline has passed. */
bool condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline);

/* Returns how long an idle loop should spin before it sleeps, if a cluster with this many workers
 * shares the CPUs that it may use: briefly, or not at all where the threads outnumber the CPUs. */
int64_t thread_spin_span(size_t n_workers);

/* Call this in each turn of a spin loop. Linux may queue a thread that the caller has woken on the
 * caller's own CPU, above all in a virtual machine. Without a yield, that thread would wait for the
 * whole spin. */
static inline void thread_relax(void)
{
    sched_yield();
}
