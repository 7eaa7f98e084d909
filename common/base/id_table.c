/* Keeps values in pages of consecutive ids, and frees a page when its last value is removed. */
#include "common/base/id_table.h"

#include <stdbool.h>

void id_table_clear(struct id_table *table)
{
    struct id_table_page *page;
    ID_MAP_FOR_EACH (page, &table->pages) {
        mpool_put(&table->memory, page, sizeof *page);
    }
    id_map_clear(&table->pages);
    mpool_clear(&table->memory);
    table->count = 0;
}

static cc_status add_page(struct id_table *table, uint64_t number, struct id_table_page **page)
{
    *page = mpool_get(&table->memory, sizeof **page);
    if (*page == NULL) {
        return status_no_memory();
    }
    **page = (struct id_table_page){0};
    id_map_prefetch(&table->pages, number + ID_MAP_LINE_SLOTS); /* for the ids that come next */
    cc_status status = id_map_put(&table->pages, number, *page);
    if (status != CC_OK) {
        mpool_put(&table->memory, *page, sizeof **page);
    }
    return status;
}

cc_status id_table_put(struct id_table *table, uint64_t id, void *value)
{
    struct id_table_page *page = id_map_get(&table->pages, id / ID_TABLE_PAGE_IDS);
    if (page == NULL) {
        TRY(add_page(table, id / ID_TABLE_PAGE_IDS, &page));
    }
    table->count += page->values[id % ID_TABLE_PAGE_IDS] == NULL;
    page->values[id % ID_TABLE_PAGE_IDS] = value;
    return CC_OK;
}

/* Ids mostly go in the order in which they came, so the search starts behind the one that went. */
static bool is_empty(const struct id_table_page *page, uint64_t removed)
{
    for (size_t i = 1; i < ID_TABLE_PAGE_IDS; i++) {
        if (page->values[(removed + i) % ID_TABLE_PAGE_IDS] != NULL) {
            return false;
        }
    }
    return true;
}

void id_table_remove(struct id_table *table, uint64_t id)
{
    struct id_table_page *page = id_map_get(&table->pages, id / ID_TABLE_PAGE_IDS);
    if (page == NULL || page->values[id % ID_TABLE_PAGE_IDS] == NULL) {
        return;
    }
    page->values[id % ID_TABLE_PAGE_IDS] = NULL;
    table->count--;
    if (is_empty(page, id)) {
        id_map_remove(&table->pages, id / ID_TABLE_PAGE_IDS);
        mpool_put(&table->memory, page, sizeof *page);
    }
}

void *id_table_next(const struct id_table *table, size_t *cursor)
{
    while (*cursor / ID_TABLE_PAGE_IDS < table->pages.capacity) {
        const struct id_table_page *page = table->pages.slots[*cursor / ID_TABLE_PAGE_IDS].value;
        void *value = page != NULL ? page->values[*cursor % ID_TABLE_PAGE_IDS] : NULL;
        *cursor += page != NULL ? 1 : ID_TABLE_PAGE_IDS;
        if (value != NULL) {
            return value;
        }
    }
    return NULL;
}
