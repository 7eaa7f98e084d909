/* The place of the client that a worker's tasks share. The worker knows nothing of clients: the
 * first task that wants one connects it, and leaves here how to end it. */
#pragma once

#include "common/device/device.h"
#include "config/config.h"

#include <pthread.h>

struct shared_client {
    /* These say how the worker reached its scheduler. They are set before its first task. */
    const cc_config *config;
    char *address; /* With NULL, `config` says where the scheduler is. */
    uint64_t cluster_token;
    struct device *device;
    const atomic_bool *is_dismissed;

    pthread_mutex_t lock; /* It guards the remaining fields, and is held while connecting. */
    bool is_closed;       /* The worker stops, so no client may connect. */
    struct cc_client *client;
    void (*stop)(struct cc_client *client);    /* It fails the client's waits and later calls. */
    void (*destroy)(struct cc_client *client); /* It frees a client that has been stopped. */
};
