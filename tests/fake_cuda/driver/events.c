/* The double's events. An event is the place in a stream, or in all of a context's work, where it
 * was last recorded. */
#include "tests/fake_cuda/driver/fake_driver.h"

struct event {
    struct object object;
    struct stream_mark mark;
};

static CUresult find_event(CUevent handle, struct event **event)
{
    *event = object_find(OBJECT_EVENT, handle);
    return *event != NULL ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuEventCreate(CUevent *handle, unsigned flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if ((flags & ~(unsigned)(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)) != 0) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    struct event *event = object_create(OBJECT_EVENT, sizeof *event);
    *handle = event->object.handle;
    context_current()->holdings.n_events++;
    context_publish(context_current());
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent handle)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    struct event *event = NULL;
    CUDA_TRY(find_event(handle, &event));
    object_destroy(&event->object);
    context_current()->holdings.n_events--;
    context_publish(context_current());
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent handle, CUstream stream_handle)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    struct event *event = NULL;
    struct stream *stream = NULL;
    CUDA_TRY(find_event(handle, &event));
    CUDA_TRY(stream_find(stream_handle, &stream));
    event->mark = stream_end(stream);
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent handle)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    CUDA_TRY(capture_check_unsafe_call());
    struct event *event = NULL;
    CUDA_TRY(find_event(handle, &event));
    return stream_has_reached(event->mark) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamWaitEvent(CUstream stream_handle, CUevent handle, unsigned flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    struct event *event = NULL;
    struct stream *stream = NULL;
    CUDA_TRY(flags == 0 ? find_event(handle, &event) : CUDA_ERROR_INVALID_VALUE);
    CUDA_TRY(stream_find(stream_handle, &stream));
    stream_order_after(stream, event->mark);
    return CUDA_SUCCESS;
}

static CUresult find_context_event(CUcontext context, CUevent handle, struct event **event)
{
    CUDA_TRY(capture_check_conflict());
    return context == (CUcontext)context_current() ? find_event(handle, event)
                                                   : CUDA_ERROR_INVALID_CONTEXT;
}

#if CUDA_VERSION < 12050
__attribute__((visibility("default"))) CUresult cuCtxRecordEvent(CUcontext context, CUevent handle);
__attribute__((visibility("default"))) CUresult cuCtxWaitEvent(CUcontext context, CUevent handle);
#endif

CUresult cuCtxRecordEvent(CUcontext context, CUevent handle)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    struct event *event = NULL;
    CUDA_TRY(find_context_event(context, handle, &event));
    event->mark = (struct stream_mark){.n_of_context = context_current()->n_enqueued};
    return CUDA_SUCCESS;
}

CUresult cuCtxWaitEvent(CUcontext context, CUevent handle)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    struct event *event = NULL;
    CUDA_TRY(find_context_event(context, handle, &event));
    struct stream_mark *barrier = &context_current()->barrier;
    if (event->mark.stream == NULL || event->mark.stream != barrier->stream) {
        if (!stream_has_reached(*barrier)) {
            give_up("a context can wait only for events of one stream at a time");
        }
        *barrier = event->mark;
    }
    barrier->position = MAX(barrier->position, event->mark.position);
    return CUDA_SUCCESS;
}
