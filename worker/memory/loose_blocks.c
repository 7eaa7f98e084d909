/* A large block is mapped, so that it has huge pages and its RAM goes back with it. */
#include "worker/memory/loose_blocks.h"

#include "common/base/macros.h"
#include "common/base/text.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#define SMALLEST_MAPPED (256 * KIB)

static _Atomic uint64_t total;

static void *allocate(size_t size)
{
    if (size < SMALLEST_MAPPED) {
        return aligned_alloc(POOL_ALIGNMENT, size);
    }
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) {
        return NULL;
    }
    (void)madvise(data, size, MADV_HUGEPAGE);
    return data;
}

cc_status loose_block_create(size_t size, struct pool_block **block)
{
    *block = size <= PTRDIFF_MAX ? malloc(sizeof **block) : NULL;
    size_t room = align_up(size, POOL_ALIGNMENT);
    void *data = *block != NULL ? allocate(room) : NULL;
    if (data == NULL) {
        free(*block);
        *block = NULL;
        return status_set(CC_ERROR_MEMORY, "cannot allocate %s of RAM", text_bytes(size).text);
    }
    **block = (struct pool_block){data, room};
    atomic_fetch_add(&total, room);
    return CC_OK;
}

void loose_block_destroy(struct pool_block *block)
{
    if (block == NULL) {
        return;
    }
    if (block->size < SMALLEST_MAPPED) {
        free(block->data);
    } else {
        munmap(block->data, block->size);
    }
    atomic_fetch_sub(&total, block->size);
    free(block);
}

uint64_t loose_blocks_total(void)
{
    return atomic_load(&total);
}
