/* The worker's end of its tie to the launcher: what it is to be, and how it reports.
 *
 * The tie is a socket that the worker inherits. It closes when the launcher wants the worker to
 * leave, or dies. */
#ifndef LAUNCHER_ASSIGNMENT_H
#define LAUNCHER_ASSIGNMENT_H

#include "config.h"
#include "launcher.h"
#include "phase.h"

#include <cudacluster/function.h>

#include <stdbool.h>

struct assignment {
    cc_config *config;
    struct launcher_target target;
    const char *name;
    cc_device device;   /* a GPU is always the first visible one */
    const json_t *plan; /* this worker's entry in the plan */
    const char *ucx_tls;
    const char *rdma_devices; /* with commas; empty for none, "all" for all */
    size_t index;             /* among this launcher's workers */
    size_t workers_on_cpus;   /* how many of them share this one's CPUs, itself included */
    size_t n_workers;         /* how many there are: they divide this machine's memory */
};

/* What the launcher started this process for, if it did. */
enum launch_role { LAUNCH_ROLE_NONE, LAUNCH_ROLE_WORKER, LAUNCH_ROLE_GPU_HELPER };

enum launch_role launch_role(void);

/* Reads the assignment, binds the process to its CPUs and memory, and ends PHASE_EXEC. Call it
 * before starting any thread. From here on, a thread watches the tie: when it closes, `on_dismiss`
 * is called there, and if the process is still alive a little later, it is killed together with
 * all that it started. A failure has been passed to the launcher, if there is one, as fatal. */
cc_status assignment_accept(void (*on_dismiss)(void *context), void *context,
                            struct assignment **assignment);

/* Any thread may report. Phases may overlap, and end in any order. The end of PHASE_REGISTERED
 * means that the worker is ready. While that is the only open phase and the scheduler is remote,
 * the worker's own timeouts apply, and `startup_timeout` only catches a process that is stopped. */
void assignment_begin_phase(struct assignment *assignment, enum phase phase);
void assignment_end_phase(struct assignment *assignment, enum phase phase);

enum departure {
    DEPARTURE_ORDERLY, /* told to stop: no replacement */
    DEPARTURE_RETRY,   /* a fresh process may do better */
    DEPARTURE_FATAL    /* none would: the launcher fails with this status and message */
};

/* Tells the launcher why the process is about to exit, with this thread's message if `status` is a
 * failure, and frees the assignment. `on_dismiss` is not called afterwards. */
void assignment_finish(struct assignment *assignment, enum departure departure, cc_status status);

#endif
