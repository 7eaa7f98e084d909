/* Calls one step of a launch, on the task's stream or into a capture. */
#pragma once

#include "worker/replay/model.h"

struct launch {
    struct segment *segment;
    cc_call *call;
    void *scratch; /* The steps use this memory in turn. */
    size_t scratch_size;
    struct device_stream *capture; /* It is NULL unless a capture is open. */
    struct step *step;             /* This step is being called. */
    bool is_capture_spoilt;        /* A step has asked for what a graph cannot repeat. */
};

/* A failure outside a capture is left in the launch's call, with the step's name. */
cc_status steps_call(struct launch *launch, struct step *step);
