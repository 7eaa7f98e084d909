/* A hash table of entries that are named by runs of bytes. The caller owns the entries, which are
 * members of its own records. All zero is an empty map. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/id_map.h"

struct text_entry {
    struct text_entry *next; /* The next entry whose text has the same hash. */
    struct bytes text;       /* The text must last while the entry is in a map. */
};

struct text_map {
    struct id_map by_hash;
};

/* Frees the table, not the entries. */
void text_map_clear(struct text_map *map);

struct text_entry *text_map_get(const struct text_map *map, struct bytes text);

/* Adds an entry whose text is not in the map. */
cc_status text_map_add(struct text_map *map, struct text_entry *entry);

void text_map_remove(struct text_map *map, struct text_entry *entry);
