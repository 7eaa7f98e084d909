/* A hash table with linear probing, which is at most half full. Removal shifts later entries back,
 * so there are no tombstones and a table that churns for ever stays as fast as a new one. */
#include "common/base/id_map.h"

#include <stdlib.h>

enum { FIRST_CAPACITY = 16 };

static cc_status grow(struct id_map *map)
{
    struct id_map grown = {.capacity = map->capacity == 0 ? FIRST_CAPACITY : 2 * map->capacity,
                           .count = map->count};
    grown.slots = calloc(grown.capacity, sizeof *grown.slots);
    if (grown.slots == NULL) {
        return status_no_memory();
    }
    for (size_t i = 0; i < map->capacity; i++) {
        if (map->slots[i].value != NULL) {
            *id_map_find(&grown, map->slots[i].id) = map->slots[i];
        }
    }
    free(map->slots);
    *map = grown;
    return CC_OK;
}

void id_map_clear(struct id_map *map)
{
    free(map->slots);
    *map = (struct id_map){0};
}

cc_status id_map_put(struct id_map *map, uint64_t id, void *value)
{
    if (2 * map->count >= map->capacity) {
        TRY(grow(map));
    }
    struct id_map_slot *slot = id_map_find(map, id);
    map->count += slot->value == NULL;
    *slot = (struct id_map_slot){id, value};
    return CC_OK;
}

void *id_map_remove(struct id_map *map, uint64_t id)
{
    if (map->count == 0) {
        return NULL;
    }
    size_t hole = (size_t)(id_map_find(map, id) - map->slots);
    void *value = map->slots[hole].value;
    if (value == NULL) {
        return NULL;
    }
    size_t mask = map->capacity - 1;
    for (size_t next = (hole + 1) & mask; map->slots[next].value != NULL;
         next = (next + 1) & mask) {
        size_t displacement = (next - id_map_home(map, map->slots[next].id)) & mask;
        if (displacement >= ((next - hole) & mask)) {
            map->slots[hole] = map->slots[next];
            hole = next;
        }
    }
    map->slots[hole].value = NULL;
    map->count--;
    return value;
}

void *id_map_next(const struct id_map *map, size_t *cursor)
{
    while (*cursor < map->capacity) {
        void *value = map->slots[(*cursor)++].value;
        if (value != NULL) {
            return value;
        }
    }
    return NULL;
}

uint64_t id_of_bytes(const void *bytes, size_t size)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325); /* FNV-1a */
    for (size_t i = 0; i < size; i++) {
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    }
    return hash;
}
