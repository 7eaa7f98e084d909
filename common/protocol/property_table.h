/* The cluster's properties, as the scheduler, a client or a worker keeps them. All zero is an empty
 * table. It has no lock. */
#pragma once

#include "common/base/status.h"
#include "common/protocol/message.h"

#include <cudacluster/property.h>

struct property_table {
    size_t count;
    struct property {
        struct blob *name;
        struct blob *value;
    } items[CC_MAX_PROPERTIES];
};

/* Fails with CC_ERROR_ARGUMENT unless the name and the value are within the limits. */
cc_status property_check(const struct message_property *property);

/* Adds the property or replaces its value. A failure changes nothing. */
cc_status property_table_set(struct property_table *table, const struct message_property *property);

/* Returns NULL if the property has not been set. */
const struct blob *property_table_find(const struct property_table *table, struct bytes name);

/* Copies a value to a caller of the public API, with the errors of cc_task_property(). */
cc_status property_table_read(const struct property_table *table, const char *name, void *value,
                              size_t capacity, size_t *size);

/* Returns the message that tells a node of the property with this index. */
struct message property_table_describe(const struct property_table *table, size_t index);

void property_table_clear(struct property_table *table);
