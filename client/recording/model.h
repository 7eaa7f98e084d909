/* What a client keeps of a recording: its steps, the values that pass between them, and once it is
 * finished, its segments. A segment is the steps that a launch submits as one task. */
#pragma once

#include "common/base/id_map.h"
#include "common/protocol/message.h"

#include <cudacluster/recording.h>

#define NO_STEP SIZE_MAX

struct indices {
    uint64_t *items;
    size_t count;
    size_t capacity;
};

struct recorded_value {
    size_t size;        /* It may be CC_SIZE_LATER. */
    cc_future constant; /* Unless this is zero, the value is this future in every launch. */
    size_t producer;    /* It is NO_STEP for an input or a constant. */
    size_t last_use;    /* This step is the last to read the value, or else makes it. */
    size_t slot;        /* A launch keeps the value's future at this index, if it has one. */
    bool is_consumed;
    bool is_exported; /* It is an output of the recording, or another segment reads it. */
    bool is_freed;    /* The cut has passed its last use. */
};

struct step {
    cc_task task; /* It points into `storage`, and its inputs are the indices of values. */
    void *storage;
    size_t first_output; /* The outputs are the values from this index on. */
    struct found_function found;
    size_t segment;
    size_t position; /* This counts the steps of that segment. */
};

struct segment {
    struct indices steps;
    struct indices inputs;
    struct indices outputs;
    struct indices output_sizes; /* A segment that exports nothing has one empty output. */
    size_t first_slot;

    /* These serve only while the recording is being cut. */
    struct id_map read;    /* It maps each input's value to its place in `inputs`, plus one. */
    struct id_map awaited; /* These segments make the inputs. */
    size_t n_values;
    size_t args_size;    /* A launch that replaces the arguments of all steps takes this much. */
    uint64_t live_bytes; /* The inputs and the values that are still needed take this much. */
    bool is_closed;
};

struct cc_recording {
    cc_client *client;
    uint64_t tag; /* A placeholder is this plus its value's index. */
    struct recorded_value *values;
    size_t n_values;
    size_t values_capacity;
    struct id_map constants; /* It maps each future to its value's index, plus one. */
    struct indices inputs;
    struct step *steps;
    size_t n_steps;
    size_t steps_capacity;

    bool is_finished;
    struct indices outputs;
    struct segment *segments; /* Each reads only what earlier ones make. */
    size_t n_segments;
    size_t segments_capacity;
    size_t n_slots;
    size_t upload; /* This is the number in the upload's name, or zero if there is no upload. */
};

struct recording_name {
    char text[64];
};

static inline struct recording_name recording_upload_name(const cc_recording *recording)
{
    struct recording_name name;
    snprintf(name.text, sizeof name.text, "recording %zu", recording->upload);
    return name;
}

/* Returns the name of the function that runs a segment of several steps. */
static inline struct recording_name recording_segment_name(const cc_recording *recording,
                                                           size_t segment)
{
    struct recording_name name;
    snprintf(name.text, sizeof name.text, "recording %zu, segment %zu", recording->upload, segment);
    return name;
}

/* Returns the value of a placeholder that stands for the output of a step, or else NULL. */
static inline struct recorded_value *recording_find_output(const cc_recording *recording,
                                                           cc_future placeholder)
{
    uint64_t index = placeholder - recording->tag;
    return index < recording->n_values && recording->values[index].producer != NO_STEP
               ? &recording->values[index]
               : NULL;
}
