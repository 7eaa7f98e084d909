/* A hash table from 64-bit ids to pointers that are not NULL. All zero is an empty map. */
#pragma once

#include "common/base/macros.h"
#include "common/base/status.h"

#include <stddef.h>
#include <stdint.h>

struct id_map_slot {
    uint64_t id;
    void *value;
};

struct id_map {
    struct id_map_slot *slots;
    size_t capacity; /* a power of two, or zero */
    size_t count;
};

/* Frees the table, not the values, and leaves an empty map. */
void id_map_clear(struct id_map *map);

enum { ID_MAP_LINE_SLOTS = 4 };

/* Ids mostly come in sequence, so neighbouring ids share a cache line, and the hash scatters only
 * those lines. */
static inline size_t id_map_home(const struct id_map *map, uint64_t id)
{
    uint64_t line = (id / ID_MAP_LINE_SLOTS) * UINT64_C(0x9e3779b97f4a7c15);
    unsigned bits = (unsigned)__builtin_ctzl(map->capacity);
    return ((line >> (64 - bits)) & ~(size_t)(ID_MAP_LINE_SLOTS - 1)) |
           ((id + (line >> 20)) % ID_MAP_LINE_SLOTS);
}

/* Returns the slot that holds `id`, or the empty one where it would go. */
static inline struct id_map_slot *id_map_find(const struct id_map *map, uint64_t id)
{
    size_t index = id_map_home(map, id);
    while (map->slots[index].value != NULL && map->slots[index].id != id) {
        index = (index + 1) & (map->capacity - 1);
    }
    return &map->slots[index];
}

static inline void *id_map_get(const struct id_map *map, uint64_t id)
{
    return map->count == 0 ? NULL : id_map_find(map, id)->value;
}

/* Starts the load that id_map_get() would wait for. */
static inline void id_map_prefetch(const struct id_map *map, uint64_t id)
{
    if (map->count != 0) {
        prefetch_range(&map->slots[id_map_home(map, id)], 1);
    }
}

/* Adds the id, or replaces its value. */
cc_status id_map_put(struct id_map *map, uint64_t id, void *value);

/* Returns the value that was there, or NULL. */
void *id_map_remove(struct id_map *map, uint64_t id);

/* Returns the next value from `*cursor`, which starts at zero, or NULL at the end. */
void *id_map_next(const struct id_map *map, size_t *cursor);

/* Sets the existing variable `value` to each value in turn. The body must not change the map. */
#define ID_MAP_FOR_EACH(value, map) \
    for (size_t value##_cursor = 0; ((value) = id_map_next(map, &value##_cursor)) != NULL;)

/* Hashes a string of bytes to an id. Different strings may share one. */
uint64_t id_of_bytes(const void *bytes, size_t size);
