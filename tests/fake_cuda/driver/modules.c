/* Modules and kernels. The code in an image never runs: fake_cuda_twin.h says what does. */
#include "tests/fake_cuda/driver/fake_driver.h"

#include "common/base/text.h"
#include "tests/fake_cuda/fake_cuda_twin.h"

#include <dlfcn.h>
#include <link.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_BLOCK_THREADS = 1024,
    DEFAULT_SHARED_SIZE = 48 * 1024,
    MAX_SHARED_SIZE = 227 * 1024,
    DEFAULT_ARCHITECTURE = 90
};

struct module {
    struct object object;
    void *library;     /* stays open, since a GPU would have its own copy of the code */
    size_t cubin_size; /* zero for an image in a shared object */
    char cubin[];
};

struct function {
    struct object object;
    CUmodule module;
    const struct fake_cuda_twin *twin;
    unsigned max_shared_size;
};

struct kernel {
    struct work work;
    const struct fake_cuda_twin *twin;
    struct fake_cuda_launch launch;
    alignas(max_align_t) char parameter_bytes[];
};

static int architecture(void)
{
    const char *chosen = getenv("FAKE_CUDA_ARCHITECTURE");
    return chosen != NULL ? (int)strtol(chosen, NULL, 10) : DEFAULT_ARCHITECTURE;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    const struct fake_gpu *first = NULL;
    CUDA_TRY(gpu_find(0, &first));
    *device = (CUdevice)(context_current()->gpu - first);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    DRIVER_CALL(NEEDS_INIT);
    CUDA_TRY(gpu_find(device, &(const struct fake_gpu *){NULL}));
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        *value = architecture() / 10;
        return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        *value = architecture() % 10;
        return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        *value = FAKE_CUDA_MULTIPROCESSORS;
        return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
        *value = MAX_SHARED_SIZE;
        return CUDA_SUCCESS;
    default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
}

/* NVRTC asks for the driver's private tables, to reach its cache, and crashes if it gets none. A
 * table starts with its size, so this one has no entries. */
CUresult cuGetExportTable(const void **table, const CUuuid *id)
{
    static const size_t empty[] = {sizeof empty[0]};
    (void)id;
    *table = empty;
    return CUDA_SUCCESS;
}

static CUresult load_cubin(CUmodule *handle, const Elf64_Ehdr *header)
{
    const char *twins = getenv("FAKE_CUDA_TWINS");
    if (twins == NULL || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0) {
        return CUDA_ERROR_INVALID_IMAGE;
    }
    /* From version 8 of the format on, the architecture is the second byte of the flags. */
    unsigned shift = header->e_ident[EI_ABIVERSION] >= 8 ? 8 : 0;
    if ((int)(header->e_flags >> shift & 0xff) != architecture()) {
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    }
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    struct module *module = object_create(OBJECT_MODULE, sizeof *module + size);
    module->cubin_size = size;
    memcpy(module->cubin, header, size);
    module->library = dlopen(twins, RTLD_NOW);
    if (module->library == NULL) {
        give_up("FAKE_CUDA_TWINS: %s", dlerror());
    }
    *handle = module->object.handle;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *handle, const void *image)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    Dl_info info;
    struct link_map *holder = NULL;
    if (dladdr1(image, &info, (void **)&holder, RTLD_DL_LINKMAP) == 0) {
        return load_cubin(handle, image);
    }
    struct module *module = object_create(OBJECT_MODULE, sizeof *module);
    module->library = dlopen(holder->l_name, RTLD_LAZY | RTLD_NOLOAD);
    *handle = module->object.handle;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule handle)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    struct module *module = object_find(OBJECT_MODULE, handle);
    if (module == NULL) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    object_destroy(&module->object);
    return CUDA_SUCCESS;
}

/* A mangled name is "_Z", the plain name's length, the plain name, and the types. */
static const struct fake_cuda_twin *find_twin(const struct module *module, const char *name)
{
    if (module->cubin_size != 0 &&
        memmem(module->cubin, module->cubin_size, name, strlen(name) + 1) == NULL) {
        return NULL;
    }
    char *plain = (char *)name;
    size_t length = strncmp(name, "_Z", 2) == 0 ? strtoul(name + 2, &plain, 10) : strlen(name);
    char symbol[256] = "";
    text_append(symbol, sizeof symbol, "%.*s_twin", (int)length, plain);
    return dlsym(module->library, symbol);
}

CUresult cuModuleGetFunction(CUfunction *handle, CUmodule module_handle, const char *name)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    const struct module *module = object_find(OBJECT_MODULE, module_handle);
    if (module == NULL) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    const struct fake_cuda_twin *twin = find_twin(module, name);
    if (twin == NULL) {
        return CUDA_ERROR_NOT_FOUND;
    }
    struct function *function = object_create(OBJECT_FUNCTION, sizeof *function);
    function->module = module_handle;
    function->twin = twin;
    function->max_shared_size = DEFAULT_SHARED_SIZE;
    *handle = function->object.handle;
    return CUDA_SUCCESS;
}

static CUresult function_find(CUfunction handle, struct function **function)
{
    *function = object_find(OBJECT_FUNCTION, handle);
    return *function != NULL && object_find(OBJECT_MODULE, (*function)->module) != NULL
               ? CUDA_SUCCESS
               : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction handle)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    CUDA_TRY(function_find(handle, &(struct function *){NULL}));
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        *value = MAX_BLOCK_THREADS;
        return CUDA_SUCCESS;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
        *value = 0;
        return CUDA_SUCCESS;
    default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    struct function *function = NULL;
    CUDA_TRY(function_find(handle, &function));
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    if (value < 0 || value > MAX_SHARED_SIZE) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    function->max_shared_size = (unsigned)value;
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

static struct kernel *create_kernel(const struct fake_cuda_twin *twin,
                                    const struct fake_cuda_launch *launch, void *const *parameters)
{
    const size_t *sizes = twin->parameter_sizes;
    size_t offsets[FAKE_CUDA_MAX_PARAMETERS + 1] = {0};
    size_t count = 0;
    for (; count < FAKE_CUDA_MAX_PARAMETERS && sizes[count] > 0; count++) {
        offsets[count + 1] = offsets[count] + align_up(sizes[count], alignof(max_align_t));
    }
    struct kernel *kernel = allocate_zeroed(sizeof *kernel + offsets[count]);
    kernel->twin = twin;
    kernel->launch = *launch;
    for (size_t i = 0; i < count; i++) {
        kernel->launch.parameters[i] =
            memcpy(kernel->parameter_bytes + offsets[i], parameters[i], sizes[i]);
    }
    return kernel;
}

/* A twin may change its parameters, and a graph runs the kernel again, so it gets a copy. */
static CUresult run_kernel(struct work *work)
{
    static atomic_uint count;
    CUDA_TRY(inject_faults("kernel", &count));
    const struct kernel *kernel = CONTAINER_OF(work, struct kernel, work);
    struct kernel *copy = create_kernel(kernel->twin, &kernel->launch, kernel->launch.parameters);
    copy->work.context = work->context;
    copy->twin->run(&copy->launch);
    free(copy);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_size,
                        CUstream stream_handle, void **parameters, void **extra)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    struct function *function = NULL;
    struct stream *stream = NULL;
    CUDA_TRY(function_find(handle, &function));
    CUDA_TRY(stream_find(stream_handle, &stream));
    uint64_t threads = (uint64_t)block_x * block_y * block_z;
    if (grid_x == 0 || grid_y == 0 || grid_z == 0 || threads == 0 || threads > MAX_BLOCK_THREADS ||
        shared_size > function->max_shared_size) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (extra != NULL) {
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    struct fake_cuda_launch launch = {.access = access_memory,
                                      .grid = {grid_x, grid_y, grid_z},
                                      .block = {block_x, block_y, block_z},
                                      .shared_size = shared_size};
    struct kernel *kernel = create_kernel(function->twin, &launch, parameters);
    kernel->work.run = run_kernel;
    return stream_enqueue(stream, &kernel->work);
}
