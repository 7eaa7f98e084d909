/* A cluster for the tests of collectives, and operations whose results are checked. */
#pragma once

#include "tests/collectives/member_plugin.h"
#include "tests/system/testbed.h"

enum { MAX_RANKS = 4 };

/* One operation on arrays of uint32, whose elements differ by rank and by place. */
struct trial {
    size_t n_ranks;
    struct member_args members[MAX_RANKS];
    cc_future inputs[MAX_RANKS];
    cc_future outputs[MAX_RANKS];
};

/* Starts a cluster with the plugin. `flags` may be NULL. */
void fixture_start(size_t n_workers, const char *const *flags);

/* Gives each rank the arguments of `model`, with its output's size. A test may then change them. */
struct trial trial_make(size_t n_ranks, struct member_args model);

static inline struct member_args operation_of(cc_operation operation, size_t count)
{
    return (struct member_args){{CC_COLLECTIVE_INIT, operation, CC_UINT32, .count = count}};
}

/* The first submits a gang of the plugin's function, and the second the call on futures. */
void trial_submit_members(struct trial *trial);
void trial_submit_on_futures(struct trial *trial);

/* Each of these checks all outputs, and releases the trial's futures. */
void trial_check(struct trial *trial);
void trial_expect_failure(struct trial *trial, const char *part);

/* Runs and checks one operation by the plugin's function. */
void trial_run(size_t n_ranks, struct member_args model);

cc_future fixture_put(const void *data, size_t size);

/* Returns how many lines of the log of NCCL's double begin with `start`. */
size_t fixture_count_nccl_calls(const char *start);
