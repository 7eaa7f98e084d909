/* Stream captures, and what an open one forbids. A capture keeps its stream's work for a graph. It
 * covers that one stream: an event does not bring another into it. */
#include "tests/fake_cuda/driver/fake_driver.h"

#include <stdlib.h>

struct capture {
    struct list link;
    CUstream stream;
    pthread_t thread;
    CUstreamCaptureMode mode;
    bool is_blocking; /* The stream is in order with the legacy default stream. */
    bool is_invalidated;
    struct graph *graph;
};

static struct list captures = {&captures, &captures};
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static struct capture *find_capture(CUstream handle)
{
    LIST_FOR_EACH (link, &captures) {
        if (CONTAINER_OF(link, struct capture, link)->stream == handle) {
            return CONTAINER_OF(link, struct capture, link);
        }
    }
    return NULL;
}

static CUresult invalidate(struct capture *capture)
{
    capture->is_invalidated = true;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

CUresult capture_check_conflict(void)
{
    CUresult result = CUDA_SUCCESS;
    LIST_FOR_EACH (link, &captures) {
        result = invalidate(CONTAINER_OF(link, struct capture, link));
    }
    return result;
}

CUresult capture_check_unsafe_call(void)
{
    CUresult result = CUDA_SUCCESS;
    LIST_FOR_EACH (link, &captures) {
        struct capture *capture = CONTAINER_OF(link, struct capture, link);
        CUstreamCaptureMode laxest = pthread_equal(capture->thread, pthread_self())
                                         ? CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
                                         : CU_STREAM_CAPTURE_MODE_GLOBAL;
        if (capture->mode <= laxest && thread_mode <= laxest) {
            result = invalidate(capture);
        }
    }
    return result;
}

CUresult capture_check_legacy_stream(void)
{
    CUresult result = CUDA_SUCCESS;
    LIST_FOR_EACH (link, &captures) {
        struct capture *capture = CONTAINER_OF(link, struct capture, link);
        if (capture->is_blocking) {
            invalidate(capture);
            result = CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
        }
    }
    return result;
}

CUresult capture_check_stream(CUstream handle)
{
    struct capture *capture = find_capture(handle);
    return capture != NULL ? invalidate(capture) : CUDA_SUCCESS;
}

bool capture_is_open(CUstream handle)
{
    return find_capture(handle) != NULL;
}

CUresult capture_add(CUstream handle, struct work *work)
{
    const struct capture *capture = find_capture(handle);
    graph_add(capture->graph, work);
    return capture->is_invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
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
    if (handle == NULL || handle == CU_STREAM_LEGACY) {
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    }
    if (capture_is_open(handle)) {
        return CUDA_ERROR_ILLEGAL_STATE;
    }
    struct capture *capture = allocate_zeroed(sizeof *capture);
    *capture = (struct capture){.stream = handle,
                                .thread = pthread_self(),
                                .mode = mode,
                                .is_blocking = stream_is_blocking(handle),
                                .graph = graph_create()};
    list_append(&captures, &capture->link);
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *graph)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    struct capture *capture = find_capture(handle);
    if (capture == NULL) {
        return CUDA_ERROR_ILLEGAL_STATE;
    }
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        !pthread_equal(capture->thread, pthread_self())) {
        return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    }
    *graph = capture->is_invalidated ? NULL : graph_open_handle(capture->graph, OBJECT_GRAPH);
    graph_release(capture->graph);
    list_remove(&capture->link);
    free(capture);
    return *graph != NULL ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    const struct capture *capture = find_capture(handle);
    *status = capture == NULL           ? CU_STREAM_CAPTURE_STATUS_NONE
              : capture->is_invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                        : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

/* The double never uses a handle twice. */
CUresult cuStreamGetId(CUstream handle, unsigned long long *id)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    *id = (uintptr_t)handle;
    return capture_check_stream(handle);
}
