/* The options with which a worker is created, by its own process or by an application. */
#pragma once

#include "common/protocol/message.h"
#include "config/config.h"

#include <cudacluster/function.h>

/* Everything that the options point to outlives the worker. */
struct worker_options {
    const cc_config *config;
    const char *address;      /* The scheduler's address. With NULL, `config` says where it is. */
    double scheduler_timeout; /* How many seconds to wait for an absent scheduler. */
    const char *name;
    cc_device device;
    int gpu;             /* The GPU's index among the visible ones. */
    bool shares_context; /* An application runs kernels of its own on that GPU, in this process. */
    const char *ucx_tls;
    const char *rdma_devices;
    size_t workers_on_machine; /* So many workers divide the machine's RAM. */
    size_t workers_on_cpus;
    const json_t *details;      /* The status shows these. */
    const cc_plugin *functions; /* The program's own functions, or NULL. */
    const char *launcher;       /* The status shows this: "own", "joined", or NULL for none. */
    enum predecessor predecessor;

    /* Any callback may be NULL. */
    void (*on_first_work)(void *context);   /* It is called before the first task or upload runs. */
    void (*on_first_member)(void *context); /* It is called before a gang first runs here. */
    /* Another thread calls this, with its message set, when a task or an upload is past its
     * deadline and the scheduler has been told. worker_serve() returns next, unless it is stuck. */
    void (*on_overrun)(void *context);
    void *context;
};
