/* Primary contexts, and each thread's stack of current ones. */
#include "tests/fake_cuda/driver/fake_driver.h"

#include <string.h>
#include <unistd.h>

enum { MAX_STACK_DEPTH = 64 };

static struct context contexts[MAX_GPUS];

/* This lock is held while a context is made or destroyed, which both take long. It is taken before
 * the driver's lock. */
static pthread_mutex_t lifetime_lock = PTHREAD_MUTEX_INITIALIZER;

static _Thread_local struct context *stack[MAX_STACK_DEPTH];
static _Thread_local size_t stack_depth;

struct context *context_current(void)
{
    struct context *top = stack_depth > 0 ? stack[stack_depth - 1] : NULL;
    return top != NULL && top->references > 0 ? top : NULL;
}

void context_publish(const struct context *context)
{
    ledger_update(context->ledger_entry, &context->holdings);
}

/* A caller who learns of a fault may free its memory, so this lock lets no copy go on past one. It
 * is taken after the driver's lock. */
static pthread_rwlock_t copying = PTHREAD_RWLOCK_INITIALIZER;

void context_copy(const struct context *context, void *to, const void *from, size_t size)
{
    pthread_rwlock_rdlock(&copying);
    if (context->fault == CUDA_SUCCESS) {
        memcpy(to, from, size);
    }
    pthread_rwlock_unlock(&copying);
}

void context_fail(struct context *context, CUresult fault)
{
    pthread_rwlock_wrlock(&copying);
    if (context->fault == CUDA_SUCCESS) {
        context->fault = fault;
    }
    pthread_rwlock_unlock(&copying);
    pthread_cond_broadcast(&driver_progress);
}

CUresult context_wait_until_idle(struct context *context)
{
    while (!list_is_empty(&context->unfinished_work) && context->fault == CUDA_SUCCESS) {
        driver_wait(&driver_progress);
    }
    return context->fault;
}

static void lock_lifetimes(void)
{
    driver_unlock();
    pthread_mutex_lock(&lifetime_lock);
    driver_lock();
}

static CUresult create_context(struct context *context, const struct fake_gpu *gpu)
{
    static atomic_uint count;
    driver_unlock();
    int turn = ledger_lock("context.lock");
    CUresult result = inject_faults("context", &count);
    ledger_unlock(turn);
    driver_lock();
    CUDA_TRY(result);

    *context = (struct context){
        .gpu = gpu,
        .holdings = {.pid = getpid(), .gpu = gpu->index, .instance = gpu->instance},
    };
    list_init(&context->unfinished_work);
    context->ledger_entry = ledger_add(&context->holdings);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *handle, CUdevice device)
{
    DRIVER_CALL(NEEDS_INIT);
    const struct fake_gpu *gpu = NULL;
    CUDA_TRY(gpu_find(device, &gpu));
    struct context *context = &contexts[device];
    lock_lifetimes();
    CUresult result = context->references > 0 ? CUDA_SUCCESS : create_context(context, gpu);
    if (result == CUDA_SUCCESS) {
        context->references++;
        *handle = (CUcontext)context;
    }
    pthread_mutex_unlock(&lifetime_lock);
    return result;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    DRIVER_CALL(NEEDS_INIT);
    const struct fake_gpu *gpu = NULL;
    CUDA_TRY(gpu_find(device, &gpu));
    struct context *context = &contexts[device];
    lock_lifetimes();
    CUresult result = context->references > 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
    if (result == CUDA_SUCCESS && --context->references == 0) {
        objects_destroy_all(context);
        memory_free_all(context);
        ledger_unlock(context->ledger_entry);
    }
    pthread_mutex_unlock(&lifetime_lock);
    return result;
}

CUresult cuCtxPushCurrent(CUcontext handle)
{
    DRIVER_CALL(NEEDS_INIT);
    struct context *context = (struct context *)handle;
    if (context == NULL || context->references == 0) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    if (stack_depth == MAX_STACK_DEPTH) {
        give_up("a thread has pushed %d contexts and popped none of them", MAX_STACK_DEPTH);
    }
    stack[stack_depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *handle)
{
    DRIVER_CALL(NEEDS_INIT);
    if (stack_depth == 0) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    stack_depth--;
    if (handle != NULL) {
        *handle = (CUcontext)stack[stack_depth];
    }
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *handle)
{
    DRIVER_CALL(NEEDS_INIT);
    *handle = (CUcontext)context_current();
    return CUDA_SUCCESS;
}

/* The context replaces the top of the thread's stack. */
CUresult cuCtxSetCurrent(CUcontext handle)
{
    DRIVER_CALL(NEEDS_INIT);
    stack_depth -= stack_depth > 0;
    if (handle != NULL) {
        stack[stack_depth++] = (struct context *)handle;
    }
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    CUDA_TRY(capture_check_conflict());
    return context_wait_until_idle(context_current());
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    DRIVER_CALL(NEEDS_INIT);
    const struct fake_gpu *gpu = NULL;
    CUDA_TRY(gpu_find(device, &gpu));
    *flags = 0;
    *active = contexts[device].references > 0;
    return CUDA_SUCCESS;
}
