/* Chains the entries whose texts have the same hash behind one slot of an id_map. */
#include "common/base/text_map.h"

static uint64_t hash_of(struct bytes text)
{
    return id_of_bytes(text.data, text.size);
}

void text_map_clear(struct text_map *map)
{
    id_map_clear(&map->by_hash);
}

struct text_entry *text_map_get(const struct text_map *map, struct bytes text)
{
    struct text_entry *entry = id_map_get(&map->by_hash, hash_of(text));
    while (entry != NULL && !bytes_equal(entry->text, text)) {
        entry = entry->next;
    }
    return entry;
}

cc_status text_map_add(struct text_map *map, struct text_entry *entry)
{
    uint64_t hash = hash_of(entry->text);
    entry->next = id_map_get(&map->by_hash, hash);
    return id_map_put(&map->by_hash, hash, entry);
}

void text_map_remove(struct text_map *map, struct text_entry *entry)
{
    uint64_t hash = hash_of(entry->text);
    struct text_entry *before = id_map_get(&map->by_hash, hash);
    if (before != entry) {
        while (before->next != entry) {
            before = before->next;
        }
        before->next = entry->next;
        return;
    }
    id_map_remove(&map->by_hash, hash);
    if (entry->next != NULL) {
        /* The slot that was just freed is room enough, so this cannot fail. */
        (void)id_map_put(&map->by_hash, hash, entry->next);
    }
}
