/* What the cases share: the command line's choices, and the lines that they print. */
#pragma once

#include "tests/bench/kernels/bench_plugin.h"
#include "tests/bench/trials.h"

#include <stdbool.h>
#include <stddef.h>

struct bench {
    const char *name;   /* of the case that runs */
    const char *device; /* "cuda" or "host" */
    bool on_gpu;
    struct worker_facts worker;
    bool as_json;
    bool with_dashboard;
    /* Where one of these is zero, the case chooses. */
    size_t size;
    size_t tile;
    size_t bytes;
    size_t repeats;
};

static inline size_t chosen_or(size_t chosen, size_t otherwise)
{
    return chosen != 0 ? chosen : otherwise;
}

/* The workers' driver setting, in the form that child_start() takes. */
struct setting {
    char text[64];
};
struct setting driver_setting(const struct bench *bench);

struct measurement {
    const char *variant; /* tells apart the lines of one case and size; may be NULL */
    size_t size;
    double seconds;
    const char *baseline; /* NULL if it cannot run here */
    double baseline_seconds;
    struct {
        const char *name; /* NULL after the last */
        double value;
    } metrics[6];
};

void report(const struct bench *bench, const struct measurement *measurement);

void case_startup(const struct bench *bench);
void case_tasks(const struct bench *bench);
void case_chain(const struct bench *bench);
void case_replay(const struct bench *bench);
void case_round_trip(const struct bench *bench);
void case_stencil(const struct bench *bench);
void case_transpose_sum(const struct bench *bench);
void case_transfer(const struct bench *bench);
void case_allreduce(const struct bench *bench);
void case_serving(const struct bench *bench);
void case_spill(const struct bench *bench);
void case_scale(const struct bench *bench);

/* Returns the median time from submitting a task to having its value. */
struct session;
double time_round_trips(const struct session *session, size_t count);
