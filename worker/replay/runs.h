/* Decides which of a segment's steps have a graph, and drops the graphs that a change outdates. */
#pragma once

#include "worker/replay/model.h"

/* Returns the end of the steps from `first` on that are to be captured now, which may be none. */
size_t runs_find_end(const struct segment *segment, size_t first);

/* Takes the graph over, even if it fails. */
cc_status runs_add(struct segment *segment, struct graph *graph, size_t first, size_t end);

/* Keeps this launch from capturing, and so many after it. */
void runs_put_off(struct segment *segment, uint64_t n_launches);

/* These three note a change in this launch. After the second, the step is called in every one. */
void runs_demote_value(struct segment *segment, struct value *value, enum value_mode mode);
void runs_exclude_step(struct segment *segment, struct step *step);
void runs_note_new_arena(struct segment *segment);

void runs_drop_all(struct segment *segment);
