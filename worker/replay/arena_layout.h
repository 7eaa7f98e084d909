/* Gives a segment's values their places in its arena. */
#pragma once

#include "worker/replay/model.h"

/* Sets each value's `offset`, and the segment's `values_size`. */
cc_status arena_layout_make(struct segment *segment);
