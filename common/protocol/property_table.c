/* Checks, stores and reads properties. They are few, so a search is linear. */
#include "common/protocol/property_table.h"

cc_status property_check(const struct message_property *property)
{
    struct bytes name = property->name;
    if (name.size == 0 || name.size > CC_MAX_PROPERTY_NAME_SIZE) {
        return status_set(CC_ERROR_ARGUMENT, "a property's name has 1 to %d bytes, not %zu",
                          CC_MAX_PROPERTY_NAME_SIZE, name.size);
    }
    if (property->value.size > CC_MAX_PROPERTY_SIZE) {
        return status_set(CC_ERROR_ARGUMENT, "the property '%.*s' has %zu bytes, of at most %d",
                          BYTES_FORMAT(name), property->value.size, CC_MAX_PROPERTY_SIZE);
    }
    return CC_OK;
}

/* Returns the table's count if the name is not there. */
static size_t index_of(const struct property_table *table, struct bytes name)
{
    size_t index = 0;
    while (index < table->count && !bytes_equal(blob_bytes(table->items[index].name), name)) {
        index++;
    }
    return index;
}

cc_status property_table_set(struct property_table *table, const struct message_property *property)
{
    TRY(property_check(property));
    size_t index = index_of(table, property->name);
    if (index == CC_MAX_PROPERTIES) {
        return status_set(CC_ERROR_ARGUMENT,
                          "the cluster has %d properties, and no room for '%.*s'",
                          CC_MAX_PROPERTIES, BYTES_FORMAT(property->name));
    }
    struct property fresh = {blob_create(property->name), blob_create(property->value)};
    bool is_allocated = fresh.name != NULL && fresh.value != NULL;
    struct property dropped = is_allocated ? table->items[index] : fresh;
    blob_release(dropped.name);
    blob_release(dropped.value);
    if (!is_allocated) {
        return status_no_memory();
    }
    table->items[index] = fresh;
    table->count = MAX(table->count, index + 1);
    return CC_OK;
}

const struct blob *property_table_find(const struct property_table *table, struct bytes name)
{
    size_t index = index_of(table, name);
    return index < table->count ? table->items[index].value : NULL;
}

cc_status property_table_read(const struct property_table *table, const char *name, void *value,
                              size_t capacity, size_t *size)
{
    const struct blob *found = property_table_find(table, bytes_of_text(name));
    if (found == NULL) {
        return status_set(CC_ERROR_NAME, "the property '%s' has not been set", name);
    }
    *size = blob_bytes(found).size;
    if (*size > capacity) {
        return status_set(CC_ERROR_BUFFER, "the property '%s' has %zu bytes, and the buffer %zu",
                          name, *size, capacity);
    }
    bytes_copy(value, blob_bytes(found));
    return CC_OK;
}

struct message property_table_describe(const struct property_table *table, size_t index)
{
    const struct property *item = &table->items[index];
    return (struct message){MESSAGE_PROPERTY, .property = {.name = blob_bytes(item->name),
                                                           .value = blob_bytes(item->value)}};
}

void property_table_clear(struct property_table *table)
{
    for (size_t i = 0; i < table->count; i++) {
        blob_release(table->items[i].name);
        blob_release(table->items[i].value);
    }
    *table = (struct property_table){0};
}
