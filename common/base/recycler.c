#include "recycler.h"

#include "macros.h"

#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

#define CHUNK_SIZE (64 * KIB)

/* With millions of records, misses in the address cache cost more than the work on them. */
#define HUGE_CHUNK_SIZE (2 * MIB)
enum { CHUNKS_BEFORE_HUGE = 128 };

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

static bool add_chunk(struct recycler *recycler)
{
    bool is_huge = recycler->n_chunks >= CHUNKS_BEFORE_HUGE;
    char *chunk = is_huge ? aligned_alloc(HUGE_CHUNK_SIZE, HUGE_CHUNK_SIZE) : malloc(CHUNK_SIZE);
    if (chunk == NULL) {
        return false;
    }
    if (is_huge) {
        (void)madvise(chunk, HUGE_CHUNK_SIZE, MADV_HUGEPAGE);
    }
    push(&recycler->chunks, chunk);
    recycler->n_chunks++;
    recycler->unused = chunk + RECYCLER_GRAIN;
    recycler->unused_size = (is_huge ? HUGE_CHUNK_SIZE : CHUNK_SIZE) - RECYCLER_GRAIN;
    return true;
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
        prefetch_range(record->next, size);
        return record;
    }
    if (recycler->unused_size < size && !add_chunk(recycler)) {
        return NULL;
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
