/* The records that the core keeps only to show them. All are bounded, and no decision depends on
 * them. */
#pragma once

#include "common/protocol/message.h"
#include "common/protocol/span.h"

#include <stdbool.h>

enum { MAX_ERRORS = 32, MAX_DEPARTURES = 256 };

enum timeline_row {
    ROW_SEND,
    ROW_RECEIVE,
    ROW_SPILL,
    ROW_RELOAD,
    ROW_STREAM,
    ROW_FIRST_THREAD, /* Blocking functions start here. Threads past the last row share it. */
    ROW_COUNT = ROW_FIRST_THREAD + 8
};

enum counter {
    COUNTER_DONE,
    COUNTER_FAILED,
    COUNTER_STOLEN,
    COUNTER_RESENT,
    COUNTER_RECOMPUTED,
    COUNTER_LOST_WORKERS,
    COUNTER_SAVED,
    COUNTER_COUNT
};

/* A merged span stands for the spans of one row that follow each other closely. */
struct merged_span {
    int64_t start;
    int64_t end;
    int64_t busy;
    int64_t lead; /* The function in `subject` has run this much longer than the others. */
    uint64_t subject;
    uint32_t count;
    uint32_t worker : 24;
    uint32_t row : 8;
};

struct worker_telemetry {
    bool shares_clock;
    bool has_clock_offset;
    int64_t clock_offset; /* The scheduler's clock is this far ahead of the worker's. */
    int64_t clock_checked_at;
    uint64_t busy_time;
    uint64_t bytes_sent;
    uint64_t bytes_received;
    struct message_gpu_use gpu_use;
    struct message_constrained constrained;
    struct merged_span merged_spans[ROW_COUNT];
};

struct recent_error {
    int64_t time; /* The error last occurred at this time. */
    uint64_t count;
    const struct function *function; /* The function and the worker may be NULL. */
    struct blob *worker;
    struct blob *message;
};

/* The two arrays are rings, which hold the newest of all that were counted. They take their memory
 * as they fill. */
struct timeline {
    struct span *spans;
    size_t spans_capacity;
    uint64_t n_spans;
    struct merged_span *merged_spans;
    size_t merged_capacity;
    uint64_t n_merged_spans;
    struct {
        uint32_t node;
        struct blob *name;
    } departures[MAX_DEPARTURES]; /* The spans of these last workers to leave may still be kept. */
    size_t n_departures;
};
