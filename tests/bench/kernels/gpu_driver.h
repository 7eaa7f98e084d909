/* The driver's calls, under the names and versions that cuda.h gives them. */
#pragma once

#include <cuda.h>

#define DRIVER_CALLS(X) \
    X(cuCtxPushCurrent) \
    X(cuDeviceGet) \
    X(cuDeviceGetName) \
    X(cuDevicePrimaryCtxRetain) \
    X(cuGetErrorName) \
    X(cuGraphInstantiateWithFlags) \
    X(cuGraphLaunch) \
    X(cuInit) \
    X(cuLaunchKernel) \
    X(cuMemAlloc) \
    X(cuMemHostAlloc) \
    X(cuMemcpyAsync) \
    X(cuModuleGetFunction) \
    X(cuModuleLoadData) \
    X(cuStreamBeginCapture) \
    X(cuStreamCreate) \
    X(cuStreamEndCapture) \
    X(cuStreamSynchronize)

#define DRIVER_CALL_MEMBER(name) __typeof__(name) *(name);
struct driver_calls {
    DRIVER_CALLS(DRIVER_CALL_MEMBER)
};

/* gpu_start() fills this in. */
extern struct driver_calls driver_calls;

const char *driver_explain(CUresult result, const char *call);

/* Makes the call, and yields NULL or a message. */
#define DRIVER(name, ...) driver_explain(driver_calls.name(__VA_ARGS__), #name)
