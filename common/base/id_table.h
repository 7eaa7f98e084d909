/* An id_map for ids that mostly come in sequence, and in millions. Neighbours share a page, so an
 * id takes about 10 bytes in place of 32 to 64, and a lookup seldom misses the cache. An id with
 * no neighbours takes a page of its own. All zero is an empty table. */
#pragma once

#include "common/base/id_map.h"
#include "common/base/mpool.h"

enum { ID_TABLE_PAGE_IDS = 32 };

struct id_table_page {
    void *values[ID_TABLE_PAGE_IDS];
};

struct id_table {
    struct id_map pages;
    struct mpool memory;
    size_t count;
};

/* Frees the table, not the values, and leaves it empty. */
void id_table_clear(struct id_table *table);

static inline void *id_table_get(const struct id_table *table, uint64_t id)
{
    const struct id_table_page *page = id_map_get(&table->pages, id / ID_TABLE_PAGE_IDS);
    return page != NULL ? page->values[id % ID_TABLE_PAGE_IDS] : NULL;
}

/* These start the two loads that id_table_get() would wait for. The second waits for the first. */
static inline void id_table_prefetch_slot(const struct id_table *table, uint64_t id)
{
    id_map_prefetch(&table->pages, id / ID_TABLE_PAGE_IDS);
}

static inline void id_table_prefetch(const struct id_table *table, uint64_t id)
{
    prefetch_range(id_map_get(&table->pages, id / ID_TABLE_PAGE_IDS), 1);
}

/* Adds the id, or replaces its value. */
cc_status id_table_put(struct id_table *table, uint64_t id, void *value);

void id_table_remove(struct id_table *table, uint64_t id);

/* These iterate like id_map_next() and ID_MAP_FOR_EACH. */
void *id_table_next(const struct id_table *table, size_t *cursor);

#define ID_TABLE_FOR_EACH(value, table) \
    for (size_t value##_cursor = 0; ((value) = id_table_next(table, &value##_cursor)) != NULL;)
