/* What a stream capture forbids. One capture can be open at a time, and it records nothing. */
#include "tests/fake_cuda/driver/fake_driver.h"

static struct {
    CUstream stream; /* NULL unless a capture is open */
    pthread_t thread;
    CUstreamCaptureMode mode;
    bool is_invalidated;
} capture;

static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUresult capture_check_conflict(void)
{
    capture.is_invalidated = true;
    return capture.stream != NULL ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
}

CUresult capture_check_unsafe_call(void)
{
    CUstreamCaptureMode laxest = pthread_equal(capture.thread, pthread_self())
                                     ? CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
                                     : CU_STREAM_CAPTURE_MODE_GLOBAL;
    return capture.mode <= laxest && thread_mode <= laxest ? capture_check_conflict()
                                                           : CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    DRIVER_CALL(NEEDS_INIT);
    CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (handle == NULL || capture.stream != NULL) {
        return CUDA_ERROR_ILLEGAL_STATE;
    }
    capture.stream = handle;
    capture.thread = pthread_self();
    capture.mode = mode;
    capture.is_invalidated = false;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *graph)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (handle == NULL || handle != capture.stream) {
        return CUDA_ERROR_ILLEGAL_STATE;
    }
    capture.stream = NULL;
    *graph = NULL;
    return capture.is_invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    *status = handle == NULL || handle != capture.stream ? CU_STREAM_CAPTURE_STATUS_NONE
              : capture.is_invalidated                   ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                                         : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

/* The double never uses a handle twice. */
CUresult cuStreamGetId(CUstream handle, unsigned long long *id)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    *id = (uintptr_t)handle;
    return handle != NULL && handle == capture.stream ? capture_check_conflict() : CUDA_SUCCESS;
}
