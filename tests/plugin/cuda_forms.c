/* The test plugin's steps on a GPU, through the driver that the worker has opened. The kernels are
 * loaded once, into the context that is current at the first call. */
#include "tests/plugin/plugin_forms.h"

#include "tests/fake_cuda/test_gate.h"

#include <cuda.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_THREADS = 256 };

__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        "kernel_image: .incbin \"" KERNEL_IMAGE "\"\n"
        ".popsection");
extern const char kernel_image[] __attribute__((visibility("hidden")));

/* Every driver exports these calls under their plain names. */
#define DRIVER_FUNCTION(name) ((__typeof__(name) *)dlsym(gpu.driver, #name))

static struct {
    void *driver;
    __typeof__(cuLaunchKernel) *launch;
    CUfunction mix;
    CUfunction fill;
    CUfunction spin;
    CUresult load_result;
} gpu;

static CUresult load_kernels(void)
{
    CUmodule module = NULL;
    CUresult result = DRIVER_FUNCTION(cuModuleLoadData)(&module, kernel_image);
    if (result == CUDA_SUCCESS) {
        result = DRIVER_FUNCTION(cuModuleGetFunction)(&gpu.mix, module, "mix");
    }
    if (result == CUDA_SUCCESS) {
        result = DRIVER_FUNCTION(cuModuleGetFunction)(&gpu.fill, module, "fill");
    }
    if (result == CUDA_SUCCESS) {
        result = DRIVER_FUNCTION(cuModuleGetFunction)(&gpu.spin, module, "spin");
    }
    return result;
}

static void load_once(void)
{
    gpu.driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    if (gpu.driver != NULL) {
        gpu.launch = DRIVER_FUNCTION(cuLaunchKernel);
        gpu.load_result = load_kernels();
    }
}

static cc_status check(cc_call *call, CUresult result, const char *action)
{
    if (result == CUDA_SUCCESS) {
        return CC_OK;
    }
    const char *name = NULL;
    DRIVER_FUNCTION(cuGetErrorName)(result, &name);
    return cc_fail(call, "cannot %s: %s", action, name != NULL ? name : "an unknown CUDA error");
}

static cc_status load(cc_call *call)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    if (gpu.driver == NULL) {
        return cc_fail(call, "a CUDA form was called in a process without the driver");
    }
    return check(call, gpu.load_result, "load the kernels");
}

static cc_status launch(cc_call *call, const CUfunction *kernel, const void *pass, size_t length)
{
    cc_status status = load(call);
    if (status != CC_OK || length == 0) {
        return status;
    }
    unsigned blocks = (unsigned)((length + BLOCK_THREADS - 1) / BLOCK_THREADS);
    void *parameters[] = {(void *)pass};
    CUresult result =
        gpu.launch(*kernel, blocks, 1, 1, BLOCK_THREADS, 1, 1, 0, call->stream, parameters, NULL);
    return check(call, result, "launch a kernel");
}

static cc_status mix(cc_call *call, const struct mix_pass *pass)
{
    return launch(call, &gpu.mix, pass, pass->length);
}

static cc_status fill(cc_call *call, const struct fill_pass *pass)
{
    return launch(call, &gpu.fill, pass, pass->length);
}

cc_status endless_cuda(cc_call *call)
{
    return launch(call, &gpu.spin, &(struct fill_pass){.value = UINT64_MAX}, 1);
}

static void pass_gate_on_stream(void *path)
{
    gate_pass(path);
    free(path);
}

/* The kernels are loaded first, because loading may wait for the work that the gate holds up. */
static cc_status wait_at_gate(cc_call *call, const char *path)
{
    cc_status status = load(call);
    if (status != CC_OK) {
        return status;
    }
    char *copy = strdup(path);
    if (copy == NULL) {
        return cc_fail(call, "out of host memory");
    }
    CUresult result = DRIVER_FUNCTION(cuLaunchHostFunc)(call->stream, pass_gate_on_stream, copy);
    if (result != CUDA_SUCCESS) {
        free(copy);
    }
    return check(call, result, "enqueue the gate");
}

const struct steps cuda_steps = {mix, fill, wait_at_gate};

cc_status on_side_stream(cc_call *call, cc_form *form)
{
    CUstream side = NULL;
    cc_status status = load(call);
    if (status == CC_OK) {
        status = check(call, DRIVER_FUNCTION(cuStreamCreate)(&side, CU_STREAM_NON_BLOCKING),
                       "create a stream");
    }
    if (status != CC_OK) {
        return status;
    }
    void *own = call->stream;
    status = cc_fork_streams(call);
    call->stream = side;
    status = status == CC_OK ? form(call) : status;
    call->stream = own;
    cc_status joined = cc_join_streams(call);
    ((__typeof__(cuStreamDestroy) *)dlsym(gpu.driver, "cuStreamDestroy_v2"))(side);
    return status == CC_OK ? joined : status;
}

void wait_for_stream(const cc_call *call)
{
    DRIVER_FUNCTION(cuStreamSynchronize)(call->stream);
}

cc_status use_second_gpu(cc_call *call)
{
    CUcontext context = NULL;
    cc_status status = load(call);
    return status == CC_OK ? check(call, DRIVER_FUNCTION(cuDevicePrimaryCtxRetain)(&context, 1),
                                   "create a context")
                           : status;
}
