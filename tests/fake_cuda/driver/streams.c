/* The double's streams. A stream is a queue of work and a thread that runs it. A stream that is
 * destroyed finishes its work first, and then its thread frees it. After a fault, work is dropped
 * unrun. */
#include "tests/fake_cuda/driver/fake_driver.h"

#include "common/os/thread.h"

#include <stdlib.h>

struct stream {
    struct object object;
    struct list queue;
    pthread_cond_t wake;
    uint64_t enqueued;
    uint64_t finished;
    bool is_blocking;
    bool is_closed;
};

struct host_call {
    struct work work;
    CUhostFn function;
    void *argument;
};

static bool has_reached(const struct context *context, struct stream_mark mark)
{
    const struct stream *stream = object_find_in(context, OBJECT_STREAM, mark.stream);
    const struct list *oldest = context->unfinished_work.next;
    return (stream == NULL || stream->finished >= mark.position) &&
           (oldest == &context->unfinished_work ||
            CONTAINER_OF(oldest, struct work, in_context)->number >= mark.n_of_context);
}

static void wait_for(const struct context *context, struct stream_mark mark)
{
    while (!has_reached(context, mark) && context->fault == CUDA_SUCCESS) {
        driver_wait(&driver_progress);
    }
}

static void run_next(struct stream *stream)
{
    struct context *context = stream->object.context;
    struct work *work = CONTAINER_OF(list_pop(&stream->queue), struct work, link);
    wait_for(context, work->after);
    if (context->fault == CUDA_SUCCESS && work->run != NULL) {
        driver_unlock();
        CUresult result = work->run(work);
        driver_lock();
        if (result != CUDA_SUCCESS) {
            context_fail(context, result);
        }
    }
    list_remove(&work->in_context);
    if (work->clear != NULL) {
        work->clear(work);
    }
    free(work);
    stream->finished++;
    pthread_cond_broadcast(&driver_progress);
}

static void *run_stream(void *argument)
{
    struct stream *stream = argument;
    driver_lock();
    while (!stream->is_closed || stream->finished < stream->enqueued) {
        if (stream->finished < stream->enqueued) {
            run_next(stream);
        } else {
            driver_wait(&stream->wake);
        }
    }
    stream->object.context->running_streams--;
    pthread_cond_destroy(&stream->wake);
    object_destroy(&stream->object);
    pthread_cond_broadcast(&driver_progress);
    driver_unlock();
    return NULL;
}

static CUstream create_stream(bool is_blocking)
{
    struct stream *stream = object_create(OBJECT_STREAM, sizeof *stream);
    stream->is_blocking = is_blocking;
    list_init(&stream->queue);
    pthread_cond_init(&stream->wake, NULL);
    stream->object.context->running_streams++;
    pthread_t thread;
    if (thread_start(&thread, "fake-stream", run_stream, stream) != CC_OK) {
        give_up("%s", cc_last_error());
    }
    pthread_detach(thread);
    return stream->object.handle;
}

CUresult stream_find(CUstream handle, struct stream **stream)
{
    struct context *context = context_current();
    handle = handle != CU_STREAM_LEGACY ? handle : NULL;
    CUDA_TRY(handle == NULL ? capture_check_legacy_stream() : CUDA_SUCCESS);
    if (handle == NULL && context->default_stream == NULL) {
        context->default_stream = create_stream(true);
    }
    *stream = object_find(OBJECT_STREAM, handle != NULL ? handle : context->default_stream);
    return *stream != NULL && !(*stream)->is_closed ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

bool stream_is_blocking(CUstream handle)
{
    const struct stream *stream = object_find(OBJECT_STREAM, handle);
    return stream != NULL && stream->is_blocking;
}

static void append(struct stream *stream, struct work *work, struct stream_mark after)
{
    work->context = stream->object.context;
    work->number = work->context->n_enqueued++;
    work->after = after;
    list_append(&work->context->unfinished_work, &work->in_context);
    stream->enqueued++;
    list_append(&stream->queue, &work->link);
    pthread_cond_signal(&stream->wake);
}

CUresult stream_enqueue(struct stream *stream, struct work *work)
{
    if (capture_is_open(stream->object.handle)) {
        return capture_add(stream->object.handle, work);
    }
    append(stream, work, stream->object.context->barrier);
    return CUDA_SUCCESS;
}

void stream_order_after(struct stream *stream, struct stream_mark mark)
{
    if (!stream_has_reached(mark)) {
        append(stream, allocate_zeroed(sizeof(struct work)), mark);
    }
}

void stream_close(struct stream *stream)
{
    stream->is_closed = true;
    pthread_cond_signal(&stream->wake);
}

struct stream_mark stream_end(const struct stream *stream)
{
    return (struct stream_mark){stream->object.handle, stream->enqueued};
}

bool stream_has_reached(struct stream_mark mark)
{
    return has_reached(context_current(), mark);
}

CUresult stream_wait_for(struct stream_mark mark)
{
    wait_for(context_current(), mark);
    return context_current()->fault;
}

CUresult cuStreamCreate(CUstream *handle, unsigned flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (flags != CU_STREAM_DEFAULT && flags != CU_STREAM_NON_BLOCKING) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    *handle = create_stream(flags == CU_STREAM_DEFAULT);
    context_current()->holdings.n_streams++;
    context_publish(context_current());
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream handle)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    struct stream *stream = NULL;
    CUDA_TRY(handle != NULL ? stream_find(handle, &stream) : CUDA_ERROR_INVALID_HANDLE);
    stream_close(stream);
    context_current()->holdings.n_streams--;
    context_publish(context_current());
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream handle)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    CUDA_TRY(capture_check_stream(handle));
    CUDA_TRY(capture_check_unsafe_call());
    struct stream *stream = NULL;
    CUDA_TRY(stream_find(handle, &stream));
    return stream_wait_for(stream_end(stream));
}

CUresult cuStreamQuery(CUstream handle)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    CUDA_TRY(capture_check_stream(handle));
    CUDA_TRY(capture_check_unsafe_call());
    struct stream *stream = NULL;
    CUDA_TRY(stream_find(handle, &stream));
    return stream_has_reached(stream_end(stream)) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

static CUresult run_host_call(struct work *work)
{
    const struct host_call *call = CONTAINER_OF(work, struct host_call, work);
    call->function(call->argument);
    return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream handle, CUhostFn function, void *argument)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    struct stream *stream = NULL;
    CUDA_TRY(stream_find(handle, &stream));
    struct host_call *call = allocate_zeroed(sizeof *call);
    *call = (struct host_call){
        {.type = CU_GRAPH_NODE_TYPE_HOST, .run = run_host_call}, function, argument};
    return stream_enqueue(stream, &call->work);
}
