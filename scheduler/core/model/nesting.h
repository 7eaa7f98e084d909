/* The records of tasks that submit tasks or secede. Other tasks have none. */
#pragma once

#include "scheduler/core/model/records.h"

/* A parent is a sent task that has submitted a task or has seceded. */
struct parent {
    struct worklist children;      /* Some of these may have ended. */
    size_t n_kept;                 /* So many children were left when the list was last pruned. */
    struct generation *generation; /* It is NULL until the task first secedes. */
    bool is_seceded;
    int64_t seceded_at;
    int64_t seceded_time; /* The task has spent this long without a slot, up to `seceded_at`. */
};

/* A generation stands for the tasks of one function or label at one level of nesting. */
struct generation {
    struct list link; /* This links the pacing's `all`. */
    uint64_t key;
    size_t n_parents;  /* So many of the tasks have seceded, and have not ended. */
    int64_t opens_at;  /* Until then a task is sent only for a permit. */
    size_t n_permits;  /* The end of a parent lets one task take its place. */
    struct heap paced; /* These tasks are queued, and wait for their turn. */
    int64_t next_release;
};
