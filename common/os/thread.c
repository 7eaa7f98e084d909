/* Starts threads with the right signal mask, and decides how long they spin. */
#include "common/os/thread.h"

#include "common/base/clock.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>

/* A spin is long enough to cover a task's round trip, so that back-to-back requests never pay a
 * wake-up. */
#define SPIN_SPAN (250 * MICROSECOND)

/* Tasks pass through this many threads that spin. The first count is for a caller, its client's I/O
 * thread and the scheduler. */
enum { OTHER_THREADS = 3, THREADS_PER_WORKER = 2 };

struct start {
    void *(*run)(void *);
    void *argument;
};

static _Thread_local void (*end_handler)(void);

void thread_on_end(void (*handler)(void))
{
    end_handler = handler;
}

static void *run_to_end(void *argument)
{
    struct start start = *(struct start *)argument;
    free(argument);
    void *result = start.run(start.argument);
    if (end_handler != NULL) {
        end_handler();
    }
    return result;
}

cc_status thread_start_for_user(pthread_t *thread, const char *name, void *(*run)(void *),
                                void *argument)
{
    struct start *start = malloc(sizeof *start);
    int error = ENOMEM;
    if (start != NULL) {
        *start = (struct start){run, argument};
        error = pthread_create(thread, NULL, run_to_end, start);
    }
    if (error != 0) {
        free(start);
        errno = error;
        return status_errno("cannot start the thread %s", name);
    }
    pthread_setname_np(*thread, name);
    return CC_OK;
}

cc_status thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    /* A fault on a thread that blocks its signal would bypass crash handlers and sanitizers. */
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGFPE);
    sigdelset(&blocked, SIGILL);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    cc_status status = thread_start_for_user(thread, name, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return status;
}

void condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline)
{
    struct timespec until = clock_timespec(deadline);
    /* NOLINTNEXTLINE(bugprone-spuriously-wake-up-functions,cert-con36-c): callers loop. */
    return pthread_cond_timedwait(condition, lock, &until) != ETIMEDOUT;
}

int64_t thread_spin_span(size_t n_workers)
{
    size_t busy_threads = OTHER_THREADS + THREADS_PER_WORKER * n_workers;
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
        return 0;
    }
    return busy_threads <= (size_t)CPU_COUNT(&allowed) ? SPIN_SPAN : 0;
}
