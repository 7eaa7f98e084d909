/* The module builds without CUDA's headers, so the calls are declared here. Each returns zero for
 * success. */
#include "python/extension/worker/memory/cuda_calls.h"

#include <dlfcn.h>
#include <string.h>

enum { LEGACY_STREAM = 1, ERROR_CAPTURE_UNSUPPORTED = 900 };

static struct {
    int (*stream_id)(void *stream, unsigned long long *id); /* It is NULL before CUDA 12. */
    int (*is_capturing)(void *stream, int *status);
    int (*wait)(void);
    int (*current_context)(void **context);
    int (*device)(int *device, int index);
    int (*retain_context)(void **context, int device);
    int (*push_context)(void *context);
    int (*pop_context)(void **context);
    int (*allocate)(void **data, size_t size);
    int (*free)(void *data);
} driver;

static void *workers_context;

static bool find(void *library, const char *name, void *function)
{
    void *address = dlsym(library, name);
    memcpy(function, &address, sizeof address);
    return address != NULL;
}

bool cuda_calls_bind(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    if (library == NULL) {
        return false;
    }
    find(library, "cuStreamGetId", &driver.stream_id);
    return find(library, "cuStreamIsCapturing", &driver.is_capturing) &&
           find(library, "cuCtxSynchronize", &driver.wait) &&
           find(library, "cuCtxGetCurrent", &driver.current_context) &&
           driver.current_context(&workers_context) == 0 && workers_context != NULL &&
           find(library, "cuDeviceGet", &driver.device) &&
           find(library, "cuDevicePrimaryCtxRetain", &driver.retain_context) &&
           find(library, "cuCtxPushCurrent_v2", &driver.push_context) &&
           find(library, "cuCtxPopCurrent_v2", &driver.pop_context) &&
           find(library, "cuMemAlloc_v2", &driver.allocate) &&
           find(library, "cuMemFree_v2", &driver.free);
}

uint64_t cuda_calls_identify(void *stream)
{
    if ((uintptr_t)stream <= LEGACY_STREAM) {
        return 0;
    }
    int status = 0;
    if (driver.is_capturing(stream, &status) != 0 || status != 0) {
        return CAPTURED_STREAM; /* Asking for the id would invalidate the capture. */
    }
    unsigned long long id = 0;
    return driver.stream_id != NULL && driver.stream_id(stream, &id) == 0 ? id + 1 : UINT64_MAX;
}

bool cuda_calls_is_capturing(void *stream)
{
    int status = 0;
    return (uintptr_t)stream > LEGACY_STREAM && driver.is_capturing(stream, &status) == 0 &&
           status != 0;
}

/* After any other failure the context runs nothing more, and the worker finds that out itself. */
bool cuda_calls_wait(void)
{
    if (driver.push_context(workers_context) != 0) {
        return true;
    }
    int result = driver.wait();
    driver.pop_context(&(void *){NULL});
    return result != ERROR_CAPTURE_UNSUPPORTED;
}

/* The context stays retained, as the CUDA runtime keeps it too. */
void *cuda_calls_allocate_on(int gpu, size_t size)
{
    int device = 0;
    void *context = NULL;
    void *data = NULL;
    if (driver.device(&device, gpu) != 0 || driver.retain_context(&context, device) != 0 ||
        driver.push_context(context) != 0) {
        return NULL;
    }
    bool is_allocated = driver.allocate(&data, size) == 0;
    driver.pop_context(&context);
    return is_allocated ? data : NULL;
}

void cuda_calls_free(void *data)
{
    driver.free(data);
}
