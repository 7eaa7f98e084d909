/* A GPU as a device. It shares the primary context with the CUDA runtime, so plugins and host
 * applications that use the runtime see the same memory and streams. */
#include "common/device/device_ops.h"

#include "common/base/clock.h"
#include "common/base/macros.h"
#include "common/device/driver.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

/* How long a stream capture may hold up a wait before the context counts as unusable. */
#define CAPTURE_TIMEOUT (10 * SECOND)

struct cuda_device {
    struct device device;
    CUdevice handle;
    int index; /* among the `n_visible` GPUs */
    int n_visible;
    _Atomic(CUcontext) context; /* NULL until the first entry; set under `lock` */
    pthread_mutex_t lock;
};

static struct cuda_device *cuda_device_of(struct device *device)
{
    return CONTAINER_OF(device, struct cuda_device, device);
}

static void cuda_close(struct device *device)
{
    struct cuda_device *gpu = cuda_device_of(device);
    if (atomic_load(&gpu->context) != NULL) {
        cuda_driver.context_release(gpu->handle);
    }
    pthread_mutex_destroy(&gpu->lock);
    free(gpu);
}

static cc_status retain_context(struct cuda_device *gpu)
{
    cc_status status = CC_OK;
    pthread_mutex_lock(&gpu->lock);
    if (atomic_load(&gpu->context) == NULL) {
        CUcontext context = NULL;
        status = driver_check(cuda_driver.context_retain(&context, gpu->handle),
                              "cuDevicePrimaryCtxRetain");
        atomic_store(&gpu->context, status == CC_OK ? context : NULL);
    }
    pthread_mutex_unlock(&gpu->lock);
    return status == CC_OK ? CC_OK
                           : status_wrap(status, "cannot create a context on %s", gpu->device.name);
}

/* While any thread captures a CUDA graph in the global mode, as PyTorch does, calls such as
 * cuEventQuery fail on all threads and invalidate the capture. So a thread ignores the captures of
 * other threads from its first entry to its last exit. */
static _Thread_local unsigned n_entries;
static _Thread_local CUstreamCaptureMode outer_capture_mode;

static cc_status cuda_enter(struct device *device)
{
    struct cuda_device *gpu = cuda_device_of(device);
    if (atomic_load(&gpu->context) == NULL) {
        TRY(retain_context(gpu));
    }
    TRY(driver_check(cuda_driver.context_push(atomic_load(&gpu->context)), "cuCtxPushCurrent"));
    if (n_entries++ == 0) {
        outer_capture_mode = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        cuda_driver.exchange_capture_mode(&outer_capture_mode);
    }
    return CC_OK;
}

static void cuda_leave(void)
{
    if (--n_entries == 0) {
        cuda_driver.exchange_capture_mode(&outer_capture_mode);
    }
    CUcontext left = NULL;
    cuda_driver.context_pop(&left);
}

static cc_status cuda_reenter(struct device *device)
{
    CUcontext context = atomic_load(&cuda_device_of(device)->context);
    return driver_check(cuda_driver.context_set(context), "cuCtxSetCurrent");
}

/* CUDA refuses calls that concern a whole context, or its default stream, while a thread captures a
 * stream. Returns whether to make such a call again, after a pause. `*deadline` starts at zero. */
static bool pause_for_capture(CUresult result, int64_t *deadline)
{
    if (result != CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED &&
        result != CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) {
        return false;
    }
    *deadline = *deadline != 0 ? *deadline : clock_now() + CAPTURE_TIMEOUT;
    nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    return clock_now() < *deadline;
}

static cc_status wait_for_current(void)
{
    int64_t deadline = 0;
    CUresult result;
    do {
        result = cuda_driver.context_wait();
    } while (pause_for_capture(result, &deadline));
    return driver_check(result, "cuCtxSynchronize");
}

static cc_status wait_for_context(CUcontext context)
{
    TRY(driver_check(cuda_driver.context_push(context), "cuCtxPushCurrent"));
    cc_status status = wait_for_current();
    cuda_driver.context_pop(&context);
    return status;
}

/* Waits for a GPU's primary context, and creates none on a GPU that has none. */
static cc_status wait_for_gpu(CUdevice gpu)
{
    unsigned flags = 0;
    int is_active = 0;
    TRY(driver_check(cuda_driver.context_state(gpu, &flags, &is_active),
                     "cuDevicePrimaryCtxGetState"));
    if (!is_active) {
        return CC_OK;
    }
    CUcontext context = NULL;
    TRY(driver_check(cuda_driver.context_retain(&context, gpu), "cuDevicePrimaryCtxRetain"));
    cc_status status = wait_for_context(context);
    cuda_driver.context_release(gpu);
    return status;
}

static cc_status cuda_wait_all(struct device *device)
{
    CUcontext own = atomic_load(&cuda_device_of(device)->context);
    CUdevice own_gpu = cuda_device_of(device)->handle;
    CUcontext current = NULL;
    TRY(driver_check(cuda_driver.context_get(&current), "cuCtxGetCurrent"));
    TRY(current != NULL ? wait_for_current() : CC_OK);
    TRY(current != own ? wait_for_context(own) : CC_OK);
    int n_gpus = 0;
    TRY(driver_check(cuda_driver.device_count(&n_gpus), "cuDeviceGetCount"));
    for (int i = 0; i < n_gpus; i++) {
        CUdevice gpu = 0;
        TRY(driver_check(cuda_driver.device_get(&gpu, i), "cuDeviceGet"));
        TRY(gpu != own_gpu ? wait_for_gpu(gpu) : CC_OK);
    }
    return CC_OK;
}

static cc_status cuda_allocate(enum device_memory memory, size_t size, void **data)
{
    CUdeviceptr address = 0;
    TRY(memory == DEVICE_MEMORY_MANAGED
            ? driver_check(cuda_driver.managed_allocate(&address, size, CU_MEM_ATTACH_GLOBAL),
                           "cuMemAllocManaged")
            : driver_check(cuda_driver.memory_allocate(&address, size), "cuMemAlloc"));
    *data = (void *)address;
    return CC_OK;
}

static void cuda_free(void *data, size_t size)
{
    (void)size;
    cuda_driver.memory_free((CUdeviceptr)data);
}

static cc_status cuda_pin(void *data, size_t size)
{
    return driver_check(cuda_driver.pin(data, size, CU_MEMHOSTREGISTER_PORTABLE),
                        "cuMemHostRegister");
}

static void cuda_unpin(void *data)
{
    cuda_driver.unpin(data);
}

static cc_status cuda_copy(struct device_stream *stream, void *to, const void *from, size_t size)
{
    CUresult result = cuda_driver.copy((CUdeviceptr)to, (CUdeviceptr)from, size, (CUstream)stream);
    return driver_check(result, "cuMemcpyAsync");
}

static cc_status cuda_stream_create(struct device_stream **stream)
{
    CUstream created = NULL;
    TRY(driver_check(cuda_driver.stream_create(&created, CU_STREAM_NON_BLOCKING),
                     "cuStreamCreate"));
    *stream = (struct device_stream *)created;
    return CC_OK;
}

static void cuda_stream_destroy(struct device_stream *stream)
{
    cuda_driver.stream_destroy((CUstream)stream);
}

static cc_status cuda_stream_wait(struct device_stream *stream)
{
    int64_t deadline = 0;
    CUresult result;
    do {
        result = cuda_driver.stream_wait((CUstream)stream);
    } while (pause_for_capture(result, &deadline));
    return driver_check(result, "cuStreamSynchronize");
}

static cc_status cuda_stream_query(struct device_stream *stream, bool *is_idle)
{
    CUresult result = cuda_driver.stream_query((CUstream)stream);
    *is_idle = result == CUDA_SUCCESS;
    return result == CUDA_ERROR_NOT_READY ? CC_OK : driver_check(result, "cuStreamQuery");
}

static cc_status cuda_stream_order_after(struct device_stream *stream, struct device_event *event)
{
    int64_t deadline = 0;
    CUresult result;
    do {
        result = cuda_driver.stream_wait_event((CUstream)stream, (CUevent)event, 0);
    } while (pause_for_capture(result, &deadline));
    return driver_check(result, "cuStreamWaitEvent");
}

static cc_status cuda_event_create(struct device_event **event)
{
    CUevent created = NULL;
    TRY(driver_check(cuda_driver.event_create(&created, CU_EVENT_DISABLE_TIMING), "cuEventCreate"));
    *event = (struct device_event *)created;
    return CC_OK;
}

static void cuda_event_destroy(struct device_event *event)
{
    cuda_driver.event_destroy((CUevent)event);
}

static cc_status cuda_event_record(struct device_event *event, struct device_stream *stream)
{
    int64_t deadline = 0;
    CUresult result;
    do {
        result = cuda_driver.event_record((CUevent)event, (CUstream)stream);
    } while (pause_for_capture(result, &deadline));
    return driver_check(result, "cuEventRecord");
}

static cc_status cuda_event_query(struct device_event *event, bool *done)
{
    CUresult result = cuda_driver.event_query((CUevent)event);
    *done = result == CUDA_SUCCESS;
    return result == CUDA_ERROR_NOT_READY ? CC_OK : driver_check(result, "cuEventQuery");
}

static bool is_in_use(int index)
{
    CUdevice gpu = 0;
    unsigned flags = 0;
    int is_active = 0;
    return cuda_driver.device_get(&gpu, index) != CUDA_SUCCESS ||
           cuda_driver.context_state(gpu, &flags, &is_active) != CUDA_SUCCESS || is_active;
}

static bool cuda_can_order_all(struct device *device)
{
    const struct cuda_device *gpu = cuda_device_of(device);
    CUcontext current = NULL;
    bool is_able = cuda_driver.context_record_event != NULL &&
                   cuda_driver.context_get(&current) == CUDA_SUCCESS &&
                   current == atomic_load(&gpu->context);
    for (int i = 0; is_able && i < gpu->n_visible; i++) {
        is_able = i == gpu->index || !is_in_use(i);
    }
    return is_able;
}

static cc_status call_on_context(CUresult (*call)(CUcontext, CUevent), const char *name,
                                 struct device *device, struct device_event *event)
{
    int64_t deadline = 0;
    CUresult result;
    do {
        result = call(atomic_load(&cuda_device_of(device)->context), (CUevent)event);
    } while (pause_for_capture(result, &deadline));
    return driver_check(result, name);
}

static cc_status cuda_event_record_all(struct device *device, struct device_event *event)
{
    return call_on_context(cuda_driver.context_record_event, "cuCtxRecordEvent", device, event);
}

static cc_status cuda_order_all_after(struct device *device, struct device_event *event)
{
    return call_on_context(cuda_driver.context_wait_event, "cuCtxWaitEvent", device, event);
}

static const struct device_ops cuda_ops = {
    .close = cuda_close,
    .enter = cuda_enter,
    .leave = cuda_leave,
    .reenter = cuda_reenter,
    .wait_all = cuda_wait_all,
    .allocate = cuda_allocate,
    .free = cuda_free,
    .pin = cuda_pin,
    .unpin = cuda_unpin,
    .stream_create = cuda_stream_create,
    .stream_destroy = cuda_stream_destroy,
    .stream_wait = cuda_stream_wait,
    .stream_query = cuda_stream_query,
    .stream_order_after = cuda_stream_order_after,
    .copy = cuda_copy,
    .event_create = cuda_event_create,
    .event_destroy = cuda_event_destroy,
    .event_record = cuda_event_record,
    .event_query = cuda_event_query,
    .can_order_all = cuda_can_order_all,
    .event_record_all = cuda_event_record_all,
    .order_all_after = cuda_order_all_after,
    .default_stream = (struct device_stream *)CU_STREAM_LEGACY,
};

static cc_status find_gpu(int index, CUdevice *handle, int *count)
{
    bool absent = false;
    TRY(driver_start(&absent));
    TRY(driver_check(cuda_driver.device_count(count), "cuDeviceGetCount"));
    if (index < 0 || index >= *count) {
        return status_set(CC_ERROR_DEVICE, "there is no GPU %d: the driver shows %d", index,
                          *count);
    }
    return driver_check(cuda_driver.device_get(handle, index), "cuDeviceGet");
}

cc_status device_open_cuda(int index, struct device **device)
{
    *device = NULL;
    CUdevice handle = 0;
    struct device found = {.ops = &cuda_ops, .kind = CC_DEVICE_CUDA};
    int n_visible = 0;
    TRY(find_gpu(index, &handle, &n_visible));
    TRY(driver_check(cuda_driver.device_name(found.name, sizeof found.name - 1, handle),
                     "cuDeviceGetName"));
    TRY(driver_check(cuda_driver.device_memory_size(&found.memory_size, handle),
                     "cuDeviceTotalMem"));
    TRY(driver_check(
        cuda_driver.device_bus_id(found.pci_bus_id, sizeof found.pci_bus_id - 1, handle),
        "cuDeviceGetPCIBusId"));

    struct cuda_device *gpu = malloc(sizeof *gpu);
    if (gpu == NULL) {
        return status_no_memory();
    }
    gpu->device = found;
    gpu->handle = handle;
    gpu->index = index;
    gpu->n_visible = n_visible;
    atomic_init(&gpu->context, NULL);
    pthread_mutex_init(&gpu->lock, NULL);
    *device = &gpu->device;
    return CC_OK;
}
