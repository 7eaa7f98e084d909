/* The file in which the scheduler keeps large checkpoints. It has no name, so it goes with the
 * process. Only the scheduler's thread uses it. */
#pragma once

#include "common/base/list.h"
#include "scheduler/core/model/checkpoint_options.h"

struct checkpoint_file {
    const char *folder;
    int fd;              /* It is -1 until something is written. */
    struct list extents; /* They are sorted by their offset. */
    struct list *cursor; /* The search for room goes on after this link of `extents`. */
    uint64_t used;
    char *buffer; /* It holds the chunk that was read last. */
    bool has_warned;
};

/* The file must not move, and `folder` must outlive it. NULL stands for the temporary folder. */
struct checkpoint_disk checkpoint_file_init(struct checkpoint_file *file, const char *folder);

/* Call it once all extents are freed. A file of zeros is left alone. */
void checkpoint_file_clear(struct checkpoint_file *file);
