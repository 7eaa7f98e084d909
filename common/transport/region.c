/* Memory that is registered with UCX once, so that requests need only name its handle. */
#include "transport_internal.h"

#include <stdlib.h>

static cc_status register_memory(struct transport *transport, void *data, size_t size,
                                 bool on_device, ucp_mem_h *handle)
{
    if (on_device && !transport->abilities.has_cuda) {
        return CC_OK;
    }
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
        .address = data,
        .length = size,
        .memory_type = ucx_memory_type(on_device),
    };
    return ucx_check(ucx.ucp_mem_map(transport->context, &params, handle),
                     "cannot register memory with UCX");
}

cc_status transport_map(struct transport *transport, void *data, size_t size, bool on_device,
                        struct transport_region **region)
{
    struct transport_region *mapped = calloc(1, sizeof *mapped);
    if (mapped == NULL) {
        return status_no_memory();
    }
    cc_status status = register_memory(transport, data, size, on_device && ucx_has_gpu(transport),
                                       &mapped->handle);
    if (status != CC_OK) {
        free(mapped);
        return status;
    }
    list_append(&transport->regions, &mapped->link);
    *region = mapped;
    return CC_OK;
}

void transport_unmap(struct transport *transport, struct transport_region *region)
{
    if (region->handle != NULL) {
        ucx.ucp_mem_unmap(transport->context, region->handle);
    }
    list_remove(&region->link);
    free(region);
}
