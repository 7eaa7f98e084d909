/* Makes NCCL's calls for a member. An abort frees NCCL's handle, and no two threads may use that at
 * once, so each call holds the lock. None of them waits for another rank. */
#include "worker/collectives/communicator.h"

#include "common/base/clock.h"
#include "common/os/thread.h"
#include "worker/collectives/operation.h"
#include "worker/collectives/reduction.h"

#include <stdlib.h>

#define WATCH_INTERVAL (50 * MILLISECOND)

struct communicator {
    struct communicator_site site;
    struct device_event *end; /* It follows the latest operation. */
    bool has_work;
    struct device_stream *borrower_stream;
    pthread_t watcher;

    pthread_mutex_t lock; /* It guards the rest. */
    pthread_cond_t destroyed;
    bool is_destroyed;
    struct nccl_comm *handle; /* It is NULL once NCCL has been aborted. */
    struct gang_run *run;
};

static const enum nccl_type types[DTYPE_COUNT] = {
    [CC_UINT8] = NCCL_UINT8,     [CC_INT8] = NCCL_INT8,         [CC_UINT32] = NCCL_UINT32,
    [CC_INT32] = NCCL_INT32,     [CC_UINT64] = NCCL_UINT64,     [CC_INT64] = NCCL_INT64,
    [CC_FLOAT16] = NCCL_FLOAT16, [CC_BFLOAT16] = NCCL_BFLOAT16, [CC_FLOAT32] = NCCL_FLOAT32,
    [CC_FLOAT64] = NCCL_FLOAT64};

static const enum nccl_reduction reductions[REDUCTION_COUNT] = {[CC_SUM] = NCCL_SUM,
                                                                [CC_PROD] = NCCL_PROD,
                                                                [CC_MIN] = NCCL_MIN,
                                                                [CC_MAX] = NCCL_MAX,
                                                                [CC_AVG] = NCCL_AVG};

bool communicator_can_run(const cc_collective *collective)
{
    uintptr_t addresses = (uintptr_t)collective->input | (uintptr_t)collective->output;
    return !operation_reduces(collective->operation) ||
           (collective->dtype != CC_UINT16 && collective->dtype != CC_INT16 &&
            addresses % dtype_size(collective->dtype) == 0);
}

/* The death of a peer shows as any of several errors, so all but a misuse count as losses. */
static cc_status check(const struct nccl *nccl, enum nccl_result result)
{
    if (result == NCCL_SUCCESS || result == NCCL_IN_PROGRESS) {
        return CC_OK;
    }
    bool is_misuse = result == NCCL_INVALID_ARGUMENT || result == NCCL_INVALID_USAGE;
    return status_set(is_misuse ? CC_ERROR_DEVICE : CC_ERROR_LOST, "NCCL has failed: %s (%.300s)",
                      nccl->error_text(result), nccl->last_error(NULL));
}

cc_status communicator_make_id(const struct nccl *nccl, struct nccl_id *id)
{
    return check(nccl, nccl->make_id(id));
}

/* The handle is there for as long as the run has not been aborted. */
static cc_status poll_state(const struct communicator *self, enum nccl_result *state)
{
    TRY(gang_run_check(self->run));
    TRY(check(self->site.nccl, self->site.nccl->state(self->handle, state)));
    return check(self->site.nccl, *state);
}

static void abort_nccl(struct communicator *self)
{
    if (self->handle != NULL && device_enter(self->site.device) == CC_OK) {
        self->site.nccl->abort(self->handle);
        device_leave(self->site.device);
    }
    self->handle = NULL;
}

static bool is_lent(const struct communicator *self)
{
    return atomic_load(&self->run->has_borrowed_nccl);
}

static int64_t length_of_stall(const struct communicator *self)
{
    return clock_now() - atomic_load(self->site.last_turn);
}

/* A function may use a handle that it holds at any time, except while we wait for it. If it waits
 * in the driver by itself, the scheduler has its worker replaced. Only a worker that has long been
 * unable to hear of that, or to end, frees the handle regardless. */
static bool may_free_handle(const struct communicator *self)
{
    return !is_lent(self) || atomic_load(&self->run->n_gpu_waits) != 0 ||
           length_of_stall(self) / 2 > self->site.longest_stall;
}

static cc_status check_health(const struct communicator *self)
{
    if (length_of_stall(self) > self->site.longest_stall) {
        return status_set(CC_ERROR_LOST, "its worker has waited for the GPU for %g s",
                          clock_seconds(self->site.longest_stall));
    }
    return is_lent(self) ? gang_run_check(self->run) : poll_state(self, &(enum nccl_result){0});
}

static void *watch(void *argument)
{
    struct communicator *self = argument;
    pthread_mutex_lock(&self->lock);
    while (!self->is_destroyed) {
        cc_status status = self->run != NULL && self->handle != NULL ? check_health(self) : CC_OK;
        if (status != CC_OK) {
            gang_run_abort(self->run, status);
            if (may_free_handle(self)) {
                abort_nccl(self);
            }
        }
        condition_wait(&self->destroyed, &self->lock, clock_now() + WATCH_INTERVAL);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

/* Waits for NCCL's work on the CPU, and for `event` unless that is NULL. */
static cc_status await(struct communicator *self, struct device_event *event)
{
    for (int64_t start = clock_now();; gang_run_pause(self->run, start)) {
        bool is_reached = true;
        TRY(event != NULL ? device_event_query(self->site.device, event, &is_reached) : CC_OK);
        enum nccl_result state = NCCL_IN_PROGRESS;
        pthread_mutex_lock(&self->lock);
        cc_status status = poll_state(self, &state);
        pthread_mutex_unlock(&self->lock);
        if (status != CC_OK || (state == NCCL_SUCCESS && is_reached)) {
            return status;
        }
    }
}

static void free_record(struct communicator *self)
{
    pthread_cond_destroy(&self->destroyed);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

static cc_status start(struct communicator *self, const struct nccl_id *id)
{
    TRY(device_event_create(self->site.device, &self->end));
    struct nccl_config config = NCCL_CONFIG_NON_BLOCKING;
    pthread_mutex_lock(&self->lock);
    enum nccl_result result = self->site.nccl->init(&self->handle, (int)self->run->size, *id,
                                                    (int)self->run->rank, &config);
    pthread_mutex_unlock(&self->lock);
    TRY(check(self->site.nccl, result));
    return await(self, NULL);
}

cc_status communicator_create(const struct communicator_site *site, struct gang_run *run,
                              const struct nccl_id *id, struct communicator **communicator)
{
    struct communicator *self = malloc(sizeof *self);
    if (self == NULL) {
        return status_no_memory();
    }
    *self = (struct communicator){.site = *site, .run = run};
    pthread_mutex_init(&self->lock, NULL);
    condition_init(&self->destroyed);
    cc_status status = thread_start(&self->watcher, "cc-nccl", watch, self);
    if (status != CC_OK) {
        free_record(self);
        return status;
    }
    status = start(self, id);
    if (status != CC_OK) {
        gang_run_abort(run, status);
        communicator_destroy(self);
        return gang_run_check(run);
    }
    *communicator = self;
    return CC_OK;
}

/* Unlike ncclCommDestroy(), an abort needs nothing of the other ranks. */
void communicator_destroy(struct communicator *communicator)
{
    pthread_mutex_lock(&communicator->lock);
    abort_nccl(communicator);
    communicator->is_destroyed = true;
    pthread_cond_signal(&communicator->destroyed);
    pthread_mutex_unlock(&communicator->lock);
    pthread_join(communicator->watcher, NULL);
    if (communicator->end != NULL) {
        device_event_destroy(communicator->site.device, communicator->end);
    }
    free_record(communicator);
}

void communicator_attach(struct communicator *communicator, struct gang_run *run)
{
    pthread_mutex_lock(&communicator->lock);
    communicator->run = run;
    pthread_mutex_unlock(&communicator->lock);
}

/* NCCL keeps a group's first error for its end. */
static enum nccl_result call_alltoall(const struct communicator *self, const cc_collective *call)
{
    const struct nccl *nccl = self->site.nccl;
    size_t block = operation_input_size(call) / self->run->size;
    nccl->group_start();
    for (size_t rank = 0; rank < self->run->size; rank++) {
        nccl->send((const char *)call->input + rank * block, block, NCCL_UINT8, (int)rank,
                   self->handle, call->stream);
        nccl->receive((char *)call->output + rank * block, block, NCCL_UINT8, (int)rank,
                      self->handle, call->stream);
    }
    return nccl->group_end();
}

/* What is not reduced goes as bytes, so it may have any type and alignment. */
static enum nccl_result call_nccl(const struct communicator *self, const cc_collective *call)
{
    const struct nccl *nccl = self->site.nccl;
    size_t size = operation_input_size(call);
    switch (call->operation) {
    case CC_ALLREDUCE:
        return nccl->allreduce(call->input, call->output, call->count, types[call->dtype],
                               reductions[call->reduction], self->handle, call->stream);
    case CC_REDUCE_SCATTER:
        return nccl->reduce_scatter(call->input, call->output, call->count / self->run->size,
                                    types[call->dtype], reductions[call->reduction], self->handle,
                                    call->stream);
    case CC_BROADCAST:
        return nccl->broadcast(self->run->rank == call->root ? call->input : call->output,
                               call->output, size, NCCL_UINT8, (int)call->root, self->handle,
                               call->stream);
    case CC_ALLGATHER:
        return nccl->allgather(call->input, call->output, size, NCCL_UINT8, self->handle,
                               call->stream);
    default:
        return call_alltoall(self, call);
    }
}

/* NCCL orders a communicator's operations even across streams, so the last event covers all. */
static cc_status mark_end(struct communicator *self, struct device_stream *stream)
{
    TRY(await(self, NULL));
    self->has_work = true;
    return device_event_record(self->site.device, self->end, stream);
}

cc_status communicator_enqueue(struct communicator *communicator, const cc_collective *collective)
{
    cc_collective call = *collective;
    if (call.stream == CUDA_STREAM_PER_THREAD) {
        /* CUDA keeps the legacy stream in order with that of every thread. */
        call.stream = device_default_stream(communicator->site.device);
    }
    TRY(is_lent(communicator) ? await(communicator, NULL) : CC_OK);
    pthread_mutex_lock(&communicator->lock);
    cc_status status = gang_run_check(communicator->run);
    if (status == CC_OK) {
        status = check(communicator->site.nccl, call_nccl(communicator, &call));
    }
    pthread_mutex_unlock(&communicator->lock);
    return status == CC_OK ? mark_end(communicator, call.stream) : status;
}

cc_status communicator_lend(struct communicator *communicator, struct device_stream *stream,
                            void **handle)
{
    pthread_mutex_lock(&communicator->lock);
    atomic_store(&communicator->run->has_borrowed_nccl, true);
    communicator->borrower_stream = stream;
    *handle = communicator->handle;
    pthread_mutex_unlock(&communicator->lock);
    return gang_run_check(communicator->run);
}

static cc_status await_work(struct communicator *self)
{
    TRY(self->has_work ? await(self, self->end) : gang_run_check(self->run));
    if (!is_lent(self)) {
        return CC_OK;
    }
    TRY(mark_end(self, self->borrower_stream));
    return await(self, self->end);
}

/* All ranks have agreed on our own operations, so those end even if the function has failed. What
 * it has enqueued itself may never be matched. */
bool communicator_detach(struct communicator *communicator, bool has_function_failed)
{
    if (has_function_failed && is_lent(communicator)) {
        return false;
    }
    cc_status status = await_work(communicator);
    if (status != CC_OK) {
        gang_run_abort(communicator->run, status);
        return false;
    }
    pthread_mutex_lock(&communicator->lock);
    bool is_sound = communicator->handle != NULL;
    communicator->run = NULL;
    communicator->has_work = false;
    pthread_mutex_unlock(&communicator->lock);
    return is_sound;
}
