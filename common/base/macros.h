/* Small macros and constants that all the code uses. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Yields the struct that holds `*pointer` as its `member`. */
#define CONTAINER_OF(pointer, type, member) \
    ((type *)(void *)((char *)(pointer) - (offsetof(type, member))))

/* MIN and MAX evaluate an argument twice. */
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

enum { CACHE_LINE = 64 };

/* A build with asserts also validates the cores while they run. */
#ifdef NDEBUG
enum { HAS_ASSERTS = 0 };
#else
enum { HAS_ASSERTS = 1 };
#endif

/* `alignment` is a power of two. */
static inline size_t align_up(size_t size, size_t alignment)
{
    return (size + alignment - 1) & ~(alignment - 1);
}

/* Has the cache load memory that is needed soon. Any address will do. */
static inline void prefetch_range(const void *start, size_t size)
{
    for (size_t offset = 0; offset < size + CACHE_LINE - 1; offset += CACHE_LINE) {
        __builtin_prefetch((const void *)((uintptr_t)start + MIN(offset, size - 1)));
    }
    __asm__ volatile(""); /* Without this, GCC deletes calls to functions that only prefetch. */
}
