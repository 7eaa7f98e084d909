/* A recording as the bytes that a client uploads, and the arguments of its launches.
 *
 * An image is a run of segments, each followed by its steps. A segment becomes a function on the
 * workers. Its values are numbered: first its inputs, and then each step's outputs in turn. */
#pragma once

#include "common/protocol/batch.h"

/* Both borrow all that they point to. */
struct recorded_segment {
    struct bytes name;
    struct numbers input_sizes; /* A size may be SIZE_UNKNOWN. */
    struct numbers outputs;     /* These values are the task's first outputs. */
    uint64_t n_steps;
};

struct recorded_step {
    uint64_t number; /* This counts the steps of the whole recording. */
    uint64_t plugin;
    struct bytes function;
    struct bytes args;
    struct bytes extras;
    struct numbers inputs;
    struct numbers output_sizes;
};

/* A segment of several steps has at most this many values. */
enum { MAX_SEGMENT_VALUES = 8192 };

/* A segment's task has one of these for each step whose arguments it replaces, in rising order.
 * The new arguments follow each, and are padded to a multiple of its size. */
struct replaced_args {
    uint64_t position; /* This counts the steps of the segment. */
    uint64_t size;
};

static inline size_t replaced_args_size(size_t args_size)
{
    return sizeof(struct replaced_args) + align_up(args_size, sizeof(struct replaced_args));
}

/* `image` starts empty. After a failure it can only be cleared. */
cc_status recording_image_add_segment(struct batch *image, const struct recorded_segment *segment);
cc_status recording_image_add_step(struct batch *image, const struct recorded_step *step);

bool recording_image_is(struct bytes image);

/* These read from the start of `*rest`, and move it on. */
cc_status recording_image_read_segment(struct bytes *rest, struct recorded_segment *segment);
cc_status recording_image_read_step(struct bytes *rest, struct recorded_step *step);

/* Fails with the status and message of an image that cannot be read. */
cc_status recording_image_refuse(void);
