/* Keeps the cluster's properties, and every node's copy of them up to date. */
#include "scheduler/core/cluster/properties.h"

#include "scheduler/core/model/node.h"

cc_status properties_set(struct scheduler_core *core, const struct message_property *property)
{
    const struct blob *earlier = property_table_find(&core->properties, property->name);
    if (earlier != NULL && bytes_equal(blob_bytes(earlier), property->value)) {
        return CC_OK;
    }
    TRY(property_table_set(&core->properties, property));
    const struct message message = {MESSAGE_PROPERTY,
                                    .property = {.name = property->name, .value = property->value}};
    node_send_to_clients(core, message);
    LIST_FOR_EACH (link, &core->cluster.workers) {
        core_send(core, CONTAINER_OF(link, struct node, link), message);
    }
    return CC_OK;
}

void properties_send_all(struct scheduler_core *core, const struct node *node)
{
    for (size_t i = 0; i < core->properties.count; i++) {
        core_send(core, node, property_table_describe(&core->properties, i));
    }
}

void properties_clear(struct scheduler_core *core)
{
    property_table_clear(&core->properties);
}
