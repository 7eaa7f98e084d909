/* The driver, its context, memory and streams. All that is made lasts as long as the process. */
#include "tests/bench/kernels/gpu_driver.h"

#include "common/base/macros.h"
#include "tests/bench/kernels/gpu.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define QUOTE(name) #name
#define BINDING(name) {QUOTE(name), &driver_calls.name},

struct driver_calls driver_calls;

static CUdevice device;

const char *driver_explain(CUresult result, const char *call)
{
    if (result == CUDA_SUCCESS) {
        return NULL;
    }
    static _Thread_local char message[128];
    const char *name = NULL;
    driver_calls.cuGetErrorName(result, &name);
    snprintf(message, sizeof message, "%s: %s", call, name != NULL ? name : "an unknown error");
    return message;
}

const char *gpu_start(void)
{
    static const struct {
        const char *symbol;
        void *slot;
    } bindings[] = {DRIVER_CALLS(BINDING)};

    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (library == NULL) {
        return dlerror();
    }
    for (size_t i = 0; i < COUNT_OF(bindings); i++) {
        void *address = dlsym(library, bindings[i].symbol);
        if (address == NULL) {
            return dlerror();
        }
        memcpy(bindings[i].slot, &address, sizeof address);
    }
    const char *error = DRIVER(cuInit, 0);
    return error != NULL ? error : DRIVER(cuDeviceGet, &device, 0);
}

const char *gpu_name(char *name, size_t size)
{
    return DRIVER(cuDeviceGetName, name, (int)size, device);
}

const char *gpu_enter(void)
{
    CUcontext context = NULL;
    const char *error = DRIVER(cuDevicePrimaryCtxRetain, &context, device);
    return error != NULL ? error : DRIVER(cuCtxPushCurrent, context);
}

const char *gpu_allocate(size_t size, void **data)
{
    CUdeviceptr address = 0;
    const char *error = DRIVER(cuMemAlloc, &address, size);
    *data = (void *)address;
    return error;
}

const char *gpu_allocate_pinned(size_t size, void **data)
{
    return DRIVER(cuMemHostAlloc, data, size, 0);
}

const char *gpu_create_stream(void **stream)
{
    CUstream created = NULL;
    const char *error = DRIVER(cuStreamCreate, &created, CU_STREAM_NON_BLOCKING);
    *stream = created;
    return error;
}

const char *gpu_copy(void *stream, void *to, const void *from, size_t size)
{
    return DRIVER(cuMemcpyAsync, (CUdeviceptr)to, (CUdeviceptr)from, size, stream);
}

const char *gpu_wait(void *stream)
{
    return DRIVER(cuStreamSynchronize, stream);
}

const char *gpu_begin_capture(void *stream)
{
    return DRIVER(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
}

const char *gpu_end_capture(void *stream, void **graph)
{
    CUgraph captured = NULL;
    CUgraphExec executable = NULL;
    const char *error = DRIVER(cuStreamEndCapture, stream, &captured);
    error = error != NULL ? error : DRIVER(cuGraphInstantiateWithFlags, &executable, captured, 0);
    *graph = executable;
    return error;
}

const char *gpu_launch_graph(void *stream, void *graph)
{
    return DRIVER(cuGraphLaunch, graph, stream);
}
