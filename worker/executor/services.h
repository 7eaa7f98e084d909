/* The services behind a cc_call, such as cc_allocate() and cc_scratch(), which a running function
 * calls. */
#pragma once

#include "worker/interface/job.h"

struct running_call {
    cc_call call;
    struct job *job; /* It is NULL in a set-up. */
    const struct job_site *site;
    bool has_set_actor;
    bool is_seceded;
    bool is_in_wait; /* A wait of a client has seceded, and its call is to rejoin. */
    struct blob *error_detail;
};

static inline struct running_call *services_running_call(const cc_call *call)
{
    return CONTAINER_OF(call, struct running_call, call);
}

/* Copies this thread's message to the call if `status` is a failure, and returns `status`. */
cc_status services_forward_error(cc_call *call, cc_status status);

extern const struct cc_services services_table;
