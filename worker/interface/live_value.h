/* A value that a function has left with an object, in the form in which its program uses it.
 *
 * A job allocates the record, and the core owns it from the end of that job. The value's callbacks
 * run as value jobs, one at a time for each value, which the runtime gives to its spare threads. */
#pragma once

#include "common/base/list.h"
#include "worker/interface/job.h"
#include "worker/interface/tier.h"

enum value_job { VALUE_JOB_NONE, VALUE_JOB_SERIALIZE, VALUE_JOB_DESTROY };

struct live_value {
    const cc_value_type *type;
    void *state; /* This is the state of the function that made the value. */
    cc_value value;
    struct live_value *next; /* It chains the values that a job has given up. */
    bool is_taken;           /* The value's last reader has made it its own. */

    /* The core writes the rest. */
    uint64_t id;                 /* This is the object's id. */
    struct local_object *object; /* It is NULL once the value is to be destroyed. */
    uint64_t plugin;
    enum value_job job;
    uint64_t counted[TIER_DISK]; /* The value adds this much to what each upper tier holds. */
    uint64_t held[TIER_DISK];    /* This adds its loans, which the tier has counted already. */
    struct list link;            /* It links all values. */
    struct list due_link;
    struct list eviction_links[TIER_DISK];
    bool is_leaving;  /* What it holds counts as being on its way out. */
    bool is_unwanted; /* It goes as soon as the object has bytes and no job uses it. */
};

/* How a value job has ended. */
struct value_outcome {
    /* CC_ERROR_CANCELLED says that the worker stops, and the job has not run. */
    cc_status status;
    struct blob *why; /* The callback's error detail follows the text. */
    /* The bytes lie in a block of RAM that is in no pool, which the core takes over. */
    struct pool_block *block;
    size_t size;
    struct bytes metadata;
    const struct loan_note *loan_notes;
    size_t n_loan_notes;
};
