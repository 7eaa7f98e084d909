/* Stands in for all units that need CUDA, in a build without the toolkit. */
#include "common/device/compiler.h"
#include "common/device/device.h"
#include "common/device/gpu_list.h"
#include "common/device/gpu_memory.h"
#include "common/device/graph.h"

#define REASON "cudacluster was built without the CUDA Toolkit"

cc_status device_open_cuda(int index, struct device **device)
{
    *device = NULL;
    return status_set(CC_ERROR_DEVICE, "cannot open GPU %d: " REASON, index);
}

cc_status gpu_list_read(struct gpu_list *list)
{
    *list = (struct gpu_list){.absence = REASON};
    return CC_OK;
}

cc_status gpu_memory_export(void *data, struct ipc_handle *handle)
{
    (void)data, (void)handle;
    return status_set(CC_ERROR_DEVICE, REASON);
}

bool gpu_memory_find_exportable(const void *data, void **start, size_t *size)
{
    (void)data;
    *start = NULL;
    *size = 0;
    return false;
}

cc_status gpu_memory_map(const struct ipc_handle *handle, void **data)
{
    (void)handle, (void)data;
    return status_set(CC_ERROR_DEVICE, REASON);
}

void gpu_memory_unmap(void *data)
{
    (void)data;
}

bool gpu_memory_is_resident(const void *data)
{
    (void)data;
    return false;
}

void *gpu_context_suspend(void)
{
    return NULL;
}

void gpu_context_resume(void *context)
{
    (void)context;
}

void graph_forbid_captures(void)
{
}

void graph_allow_captures(void)
{
}

cc_status graph_begin_capture(struct device_stream **stream)
{
    (void)stream;
    return status_set(CC_ERROR_DEVICE, REASON);
}

cc_status graph_capture_copy(struct device_stream *stream, void *to, const void *from, size_t size)
{
    (void)stream, (void)to, (void)from, (void)size;
    return status_set(CC_ERROR_DEVICE, REASON);
}

cc_status graph_check_capture(struct device_stream *stream)
{
    (void)stream;
    return status_set(CC_ERROR_DEVICE, REASON);
}

cc_status graph_end_capture(struct device_stream *stream, struct graph **graph)
{
    (void)stream, (void)graph;
    return status_set(CC_ERROR_DEVICE, REASON);
}

cc_status graph_launch(struct graph *graph, struct device_stream *stream)
{
    (void)graph, (void)stream;
    return status_set(CC_ERROR_DEVICE, REASON);
}

void graph_destroy(struct graph *graph)
{
    (void)graph;
}

cc_status compiler_run(const struct kernel_source *source, const struct module_target *target,
                       struct compilation *compilation)
{
    (void)source, (void)target;
    *compilation = (struct compilation){0};
    return status_set(CC_ERROR_DEVICE, REASON);
}

cc_status module_find_target(struct module_target *target)
{
    (void)target;
    return status_set(CC_ERROR_DEVICE, REASON);
}

cc_status module_load(const void *cubin, const char *symbol, struct module *module)
{
    (void)cubin, (void)symbol, (void)module;
    return status_set(CC_ERROR_DEVICE, REASON);
}

void module_unload(const struct module *module)
{
    (void)module;
}

cc_status module_launch(const struct module *module, const struct launch_shape *shape,
                        struct device_stream *stream, void **parameters)
{
    (void)module, (void)shape, (void)stream, (void)parameters;
    return status_set(CC_ERROR_DEVICE, REASON);
}
