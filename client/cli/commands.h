/* What each command of `cudacluster` does, once main.c has read its command line. */
#pragma once

#include "config/config.h"

#include <cudacluster/client.h>

/* This is the state of one run. The text of a flag that was not given is NULL. */
struct invocation {
    cc_config *config;
    const char **operands; /* Two NULLs follow the last one. */
    const char *force;
    const char *json;
    const char *timeout;
    const char *workers;

    /* A command that connects sets these two, and its caller disconnects. */
    cc_client *client;
    int64_t deadline;
};

cc_status command_status(struct invocation *run);
cc_status command_trace(struct invocation *run);
cc_status command_wait(struct invocation *run);
cc_status command_retire(struct invocation *run);
cc_status command_restart(struct invocation *run);
cc_status command_scale(struct invocation *run);
cc_status command_shutdown(struct invocation *run);
cc_status command_keygen(struct invocation *run);
cc_status command_doctor(struct invocation *run);
