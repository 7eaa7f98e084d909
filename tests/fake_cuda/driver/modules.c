/* Modules and kernels. The image is never read: it only tells which shared object has the twins. */
#include "fake_driver.h"

#include "fake_cuda_twin.h"
#include "text.h"

#include <dlfcn.h>
#include <link.h>
#include <stdalign.h>
#include <string.h>

enum { MAX_BLOCK_THREADS = 1024 };

struct module {
    struct object object;
    void *library; /* stays open, since a GPU would have its own copy of the code */
};

struct function {
    struct object object;
    const struct fake_cuda_twin *twin;
};

struct kernel {
    struct work work;
    const struct fake_cuda_twin *twin;
    struct fake_cuda_launch launch;
    alignas(max_align_t) char parameter_bytes[];
};

CUresult cuModuleLoadData(CUmodule *handle, const void *image)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    Dl_info info;
    struct link_map *holder = NULL;
    if (dladdr1(image, &info, (void **)&holder, RTLD_DL_LINKMAP) == 0) {
        return CUDA_ERROR_INVALID_IMAGE;
    }
    struct module *module = object_create(OBJECT_MODULE, sizeof *module);
    module->library = dlopen(holder->l_name, RTLD_LAZY | RTLD_NOLOAD);
    *handle = module->object.handle;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *handle, CUmodule module_handle, const char *name)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    const struct module *module = object_find(OBJECT_MODULE, module_handle);
    if (module == NULL) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    char symbol[256] = "";
    text_append(symbol, sizeof symbol, "%s_twin", name);
    const struct fake_cuda_twin *twin = dlsym(module->library, symbol);
    if (twin == NULL) {
        return CUDA_ERROR_NOT_FOUND;
    }
    struct function *function = object_create(OBJECT_FUNCTION, sizeof *function);
    function->twin = twin;
    *handle = function->object.handle;
    return CUDA_SUCCESS;
}

static void *access_memory(const struct fake_cuda_launch *launch, const void *address, size_t size)
{
    driver_lock();
    void *bytes = memory_resolve((CUdeviceptr)address, size);
    if (bytes == NULL) {
        const struct kernel *kernel = CONTAINER_OF(launch, struct kernel, launch);
        context_fail(kernel->work.context, CUDA_ERROR_ILLEGAL_ADDRESS);
    }
    driver_unlock();
    return bytes;
}

static CUresult run_kernel(struct work *work)
{
    static atomic_uint count;
    CUDA_TRY(steer("kernel", &count));
    const struct kernel *kernel = CONTAINER_OF(work, struct kernel, work);
    kernel->twin->run(&kernel->launch);
    return CUDA_SUCCESS;
}

static struct kernel *create_kernel(const struct fake_cuda_twin *twin, void **parameters)
{
    const size_t *sizes = twin->parameter_sizes;
    size_t offsets[FAKE_CUDA_MAX_PARAMETERS + 1] = {0};
    size_t count = 0;
    for (; count < FAKE_CUDA_MAX_PARAMETERS && sizes[count] > 0; count++) {
        offsets[count + 1] = offsets[count] + align_up(sizes[count], alignof(max_align_t));
    }
    struct kernel *kernel = allocate_zeroed(sizeof *kernel + offsets[count]);
    kernel->work.run = run_kernel;
    kernel->twin = twin;
    kernel->launch.access = access_memory;
    for (size_t i = 0; i < count; i++) {
        kernel->launch.parameters[i] =
            memcpy(kernel->parameter_bytes + offsets[i], parameters[i], sizes[i]);
    }
    return kernel;
}

CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_size,
                        CUstream stream_handle, void **parameters, void **extra)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    (void)shared_size;
    const struct function *function = object_find(OBJECT_FUNCTION, handle);
    struct stream *stream = NULL;
    CUDA_TRY(function != NULL ? stream_find(stream_handle, &stream) : CUDA_ERROR_INVALID_HANDLE);
    uint64_t threads = (uint64_t)block_x * block_y * block_z;
    if (grid_x == 0 || grid_y == 0 || grid_z == 0 || threads == 0 || threads > MAX_BLOCK_THREADS) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (extra != NULL) {
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    stream_enqueue(stream, &create_kernel(function->twin, parameters)->work);
    return CUDA_SUCCESS;
}
