#include "recycler.h"

#include "macros.h"

#include <stdlib.h>

#define CHUNK_SIZE (64 * KIB)

/* AddressSanitizer finds a stale or leaked record only if each has its own allocation. */
#ifdef __SANITIZE_ADDRESS__
#define LARGEST_RECYCLED 0
#else
#define LARGEST_RECYCLED RECYCLER_LARGEST
#endif

struct recycler_link {
    struct recycler_link *next;
};

static void push(struct recycler_link **head, void *memory)
{
    struct recycler_link *link = memory;
    link->next = *head;
    *head = link;
}

void *recycler_take(struct recycler *recycler, size_t size)
{
    if (size > LARGEST_RECYCLED) {
        return malloc(size);
    }
    size = align_up(size, RECYCLER_GRAIN);
    struct recycler_link **spare = &recycler->spare[size / RECYCLER_GRAIN];
    if (*spare != NULL) {
        struct recycler_link *record = *spare;
        *spare = record->next;
        return record;
    }
    if (recycler->unused_size < size) {
        char *chunk = malloc(CHUNK_SIZE);
        if (chunk == NULL) {
            return NULL;
        }
        push(&recycler->chunks, chunk);
        recycler->unused = chunk + RECYCLER_GRAIN;
        recycler->unused_size = CHUNK_SIZE - RECYCLER_GRAIN;
    }
    void *record = recycler->unused;
    recycler->unused += size;
    recycler->unused_size -= size;
    return record;
}

void recycler_give(struct recycler *recycler, void *record, size_t size)
{
    if (size > LARGEST_RECYCLED) {
        free(record);
    } else {
        push(&recycler->spare[align_up(size, RECYCLER_GRAIN) / RECYCLER_GRAIN], record);
    }
}

void recycler_clear(struct recycler *recycler)
{
    while (recycler->chunks != NULL) {
        struct recycler_link *chunk = recycler->chunks;
        recycler->chunks = chunk->next;
        free(chunk);
    }
    *recycler = (struct recycler){0};
}
