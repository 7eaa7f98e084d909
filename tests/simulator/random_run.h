/* One seed's run: a random cluster, random programs on its clients, and random faults. */
#pragma once

#include "tests/simulator/simulator.h"

/* Each run has only some of these traits, so that no one of them hides what the others would
 * show. */
enum trait {
    TRAIT_SEVERAL_OUTPUTS,
    TRAIT_LARGE_OBJECTS,
    TRAIT_SIZES_LATER,
    TRAIT_METADATA,
    TRAIT_SCRATCH,
    TRAIT_UNEVEN_LENGTHS,
    TRAIT_BLOCKING,
    TRAIT_FAILURES,
    TRAIT_RETRIES,
    TRAIT_PRIORITIES,
    TRAIT_CHOSEN_WORKERS,
    TRAIT_DEVICES,
    TRAIT_RESOURCES,
    TRAIT_CONSUME,
    TRAIT_HOST_OBJECTS,
    TRAIT_VIEWS,
    TRAIT_ACTORS,
    TRAIT_CANCEL,
    TRAIT_SWEEPING_RELEASES,
    TRAIT_STALLS,
    TRAIT_RACE_WINDOWS, /* Calls and faults come while a race is open. */
    TRAIT_CLIENTS_END,
    TRAIT_SHARING,
    TRAIT_SPILLING, /* Memory is short, but each task fits. */

    /* Some of these faults explain an error of any future, so fewer runs have them. */
    TRAIT_WORKERS_END,
    TRAIT_FIRST_FAULT = TRAIT_WORKERS_END,
    TRAIT_BROKEN_CONNECTIONS,
    TRAIT_OVERSIZED_TASKS,
    TRAIT_FAILED_ALLOCATIONS,
    TRAIT_OCCUPIED_DEVICES,
    TRAIT_FULL_DISKS,
    TRAIT_DAMAGED_DISKS,
    TRAIT_SUDDEN_END,

    /* Only runs of the kind RUN_LOSSES have these traits. */
    TRAIT_SAFE_PUTS,
    TRAIT_FIRST_LOSS = TRAIT_SAFE_PUTS,
    TRAIT_UNREPEATABLE,
    TRAIT_DEADLY_TASKS,
    TRAIT_PARTITIONS,
    TRAIT_RETIREMENTS,
    TRAIT_RESTARTS,
    TRAIT_SHORT_LINEAGE,
    TRAIT_COUNT
};

enum {
    RUN_MAX_WORKERS = 16,
    RUN_MAX_CLIENTS = 3,
    RUN_MAX_NAMES = 3,
    RUN_MAX_GANG_SIZE = 3,
    PROGRAM_MAX_FUTURES = 48,
    PROGRAM_MAX_ACTORS = 2
};

/* A client, and the futures that it holds, oldest first. */
struct program {
    struct sim_client *client;
    struct sim_future *futures[PROGRAM_MAX_FUTURES];
    size_t n_futures;
    struct sim_future *actors[PROGRAM_MAX_ACTORS];
};

struct random_run {
    struct sim *sim;
    struct timeline *timeline;
    bool has[TRAIT_COUNT];
    bool has_churn;  /* Workers come and go often. */
    bool has_graphs; /* Most tasks are cancelled if unused. */
    bool has_unmanaged_memory;
    bool has_nesting;
    bool has_gangs;
    unsigned live_percent;      /* of the tasks, which run SIM_VALUES */
    unsigned immovable_percent; /* of their live values */
    int64_t task_length;
    size_t largest_need; /* that a program's task may have */
    struct sim_worker *workers[RUN_MAX_WORKERS];
    size_t n_workers;
    struct program programs[RUN_MAX_CLIENTS];
    size_t n_programs;
    struct sim_name names[RUN_MAX_NAMES];
    struct sim_key keys[RUN_MAX_NAMES];
};

enum run_kind {
    RUN_ANY,
    RUN_SPILLING,        /* with no fault, so that nothing may fail for request of memory */
    RUN_SPILLING_FAULTS, /* with more than the usual faults */
    RUN_LOSSES,          /* with many deaths, and few traits that explain an error */
    RUN_NESTING,         /* one of the above, with tasks that submit tasks, and immediate ones */
    RUN_VALUES,          /* one of the others, with live values */
    RUN_UNMANAGED,       /* like RUN_SPILLING, while the room and a cache come and go */
    RUN_GANGS            /* one of the others, with gangs */
};

/* Runs one seed, and returns the totals from before the clients release their futures. */
struct sim_totals random_run(uint64_t seed, enum run_kind kind);

/* Has the client make one call. */
void random_program_step(struct random_run *run, struct program *program);

/* The program must have a future to pick. To keep another, it may release its oldest. */
struct sim_future *random_program_pick(struct random_run *run, const struct program *program);
void random_program_keep(struct program *program, struct sim_future *future);

void random_sharing_start(struct random_run *run);

/* Has the client make one call that shares a future. */
void random_sharing_step(struct random_run *run, struct program *program);

/* Submits the task, at times with a key or a reference. */
struct sim_task *random_sharing_submit(struct random_run *run, struct program *program,
                                       struct sim_task_options options);

/* Has a new client look up all names, and unpublish them. */
void random_sharing_finish(struct random_run *run);

static inline bool sometimes(struct random_run *run, enum trait trait, unsigned percent)
{
    return run->has[trait] && random_chance(run->timeline, percent);
}
