/* Small records without a malloc for each: freed ones are kept in lists by size, and new ones are
 * cut from chunks. For one thread at a time. All zero is an empty recycler. */
#ifndef BASE_RECYCLER_H
#define BASE_RECYCLER_H

#include <stddef.h>

enum { RECYCLER_GRAIN = 16, RECYCLER_LARGEST = 1024 };

struct recycler {
    struct recycler_link *spare[RECYCLER_LARGEST / RECYCLER_GRAIN + 1];
    struct recycler_link *chunks;
    size_t n_chunks;
    char *unused;
    size_t unused_size;
};

/* Uncleared memory, aligned like malloc's, or NULL. `size` is not zero. */
void *recycler_take(struct recycler *recycler, size_t size);

/* `size` is what the record was taken with. */
void recycler_give(struct recycler *recycler, void *record, size_t size);

/* Frees the chunks. Every record must have been given back. */
void recycler_clear(struct recycler *recycler);

#endif
