/* Captures, launches and destroys graphs through the driver. Each capture has a stream of its own,
 * so it takes in no other thread's work. That stream does not synchronize with the default stream,
 * whose users therefore do not disturb it. */
#include "common/device/graph.h"

#include "common/device/driver.h"

#include <pthread.h>

/* A capture holds this for writing, and code that forbids captures for reading. */
static pthread_rwlock_t capture_lock = PTHREAD_RWLOCK_INITIALIZER;

void graph_forbid_captures(void)
{
    pthread_rwlock_rdlock(&capture_lock);
}

void graph_allow_captures(void)
{
    pthread_rwlock_unlock(&capture_lock);
}

static cc_status open_stream(CUstream *stream)
{
    TRY(driver_check(cuda_driver.stream_create(stream, CU_STREAM_NON_BLOCKING), "cuStreamCreate"));
    CUresult result = cuda_driver.capture_begin(*stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    if (result != CUDA_SUCCESS) {
        cuda_driver.stream_destroy(*stream);
    }
    return driver_check(result, "cuStreamBeginCapture");
}

cc_status graph_begin_capture(struct device_stream **stream)
{
    if (pthread_rwlock_trywrlock(&capture_lock) != 0) {
        return status_set(CC_ERROR_TIMEOUT, "another thread forbids stream captures");
    }
    CUstream opened = NULL;
    cc_status status = open_stream(&opened);
    if (status != CC_OK) {
        pthread_rwlock_unlock(&capture_lock);
    }
    *stream = (struct device_stream *)opened;
    return status;
}

cc_status graph_capture_copy(struct device_stream *stream, void *to, const void *from, size_t size)
{
    CUresult result = cuda_driver.copy((CUdeviceptr)to, (CUdeviceptr)from, size, (CUstream)stream);
    return driver_check(result, "cuMemcpyAsync");
}

cc_status graph_check_capture(struct device_stream *stream)
{
    CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
    TRY(driver_check(cuda_driver.capture_status((CUstream)stream, &state), "cuStreamIsCapturing"));
    return state == CU_STREAM_CAPTURE_STATUS_ACTIVE
               ? CC_OK
               : status_set(CC_ERROR_DEVICE, "the stream capture was invalidated");
}

cc_status graph_end_capture(struct device_stream *stream, struct graph **graph)
{
    CUgraph captured = NULL;
    CUresult result = cuda_driver.capture_end((CUstream)stream, &captured);
    pthread_rwlock_unlock(&capture_lock);
    cuda_driver.stream_destroy((CUstream)stream);
    TRY(driver_check(result, "cuStreamEndCapture"));
    if (graph != NULL) {
        CUgraphExec executable = NULL;
        result = cuda_driver.graph_instantiate(&executable, captured, 0);
        *graph = result == CUDA_SUCCESS ? (struct graph *)executable : NULL;
    }
    cuda_driver.graph_destroy(captured);
    return driver_check(result, "cuGraphInstantiate");
}

cc_status graph_launch(struct graph *graph, struct device_stream *stream)
{
    return driver_check(cuda_driver.executable_launch((CUgraphExec)graph, (CUstream)stream),
                        "cuGraphLaunch");
}

void graph_destroy(struct graph *graph)
{
    cuda_driver.executable_destroy((CUgraphExec)graph);
}
