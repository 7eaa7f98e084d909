/* The place of the client that a worker's tasks share. The worker knows nothing of clients: the
 * first task that wants one connects it, and leaves here how to end it. What tasks may know of the
 * cluster without a client is here too. */
#pragma once

#include "common/device/device.h"
#include "common/protocol/property_table.h"
#include "config/config.h"

#include <pthread.h>

struct shared_client {
    /* These say how the worker reached its scheduler. They are set before its first task. */
    const cc_config *config;
    char *address; /* With NULL, `config` says where the scheduler is. */
    uint64_t cluster_token;
    struct device *device;
    const atomic_bool *is_dismissed;
    cc_worker_info worker;
    int socket; /* It is bound to the worker's address, or is -1. */

    pthread_mutex_t properties_lock; /* It guards the next field. */
    struct property_table properties;

    pthread_mutex_t lock; /* It guards the remaining fields, and is held while connecting. */
    bool is_closed;       /* The worker stops, so no client may connect. */
    struct cc_client *client;
    void (*stop)(struct cc_client *client);    /* It fails the client's waits and later calls. */
    void (*destroy)(struct cc_client *client); /* It frees a client that has been stopped. */
};
