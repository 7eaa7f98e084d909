/* A value's callback runs as a blocking job that belongs to no task, on a spare thread. It asks the
 * core for nothing: its output is RAM outside the pools, which the core counts afterwards. So a
 * serialization that is to make room never waits for room. */
#include "worker/runtime/value_work.h"

#include "common/base/clock.h"
#include "worker/executor/call.h"
#include "worker/executor/services.h"
#include "worker/memory/loose_blocks.h"
#include "worker/runtime/plugin_loader.h"
#include "worker/runtime/spare_work.h"

#include <stdlib.h>

/* The pause before a serializer that lacked memory runs again doubles from one to the other. */
#define FIRST_RETRY_PAUSE (100 * MILLISECOND)
#define LONGEST_RETRY_PAUSE (16 * SECOND)

struct value_work {
    struct spare_work work;
    struct live_value *value;
    struct device *device;
    struct device_stream **stream; /* Each spare thread makes its stream when it first needs one. */
    struct job job;
    struct job_site site;
    struct job_object output;
    cc_object *objects[1];
    struct pool_block *block;
    bool has_run;
};

static struct value_work *work_of(const cc_call *call)
{
    return CONTAINER_OF(services_running_call(call)->job, struct value_work, job);
}

static cc_status serialize(cc_call *call)
{
    const struct live_value *value = work_of(call)->value;
    if (value->type->serialize == NULL) {
        return cc_fail(call, "its type has no 'serialize'");
    }
    return value->type->serialize(call, value->value.data);
}

static cc_status destroy(cc_call *call)
{
    const struct live_value *value = work_of(call)->value;
    if (value->type->destroy != NULL) {
        value->type->destroy(call, value->value.data);
    }
    return CC_OK;
}

static cc_status wait(void *context)
{
    const struct value_work *self = context;
    return device_stream_wait(self->device, self->site.stream);
}

static cc_status wait_all(void *context)
{
    const struct value_work *self = context;
    return device_wait_all(self->device);
}

static cc_status copy(void *context, void *to, const void *from, size_t size)
{
    const struct value_work *self = context;
    return device_copy(self->device, self->site.stream, to, from, size);
}

static void reenter(void *context)
{
    const struct value_work *self = context;
    (void)device_reenter(self->device); /* The wait that follows fails too. */
}

static cc_status allocate_output(struct value_work *self, struct memory_request *request)
{
    if (request->output != 0) {
        return status_set(CC_ERROR_ARGUMENT, "a value's callback gets no memory but its output");
    }
    TRY(self->block != NULL ? wait(self) : CC_OK);
    loose_block_destroy(self->block);
    self->output.view = (cc_object){0};
    TRY(loose_block_create(request->size, &self->block));
    request->data = self->block->data;
    return CC_OK;
}

/* The job has no slot to give up or to take again. */
static void answer(void *context, struct memory_request *request)
{
    if (request->kind == REQUEST_MEMORY) {
        failure_capture(&request->failure, allocate_output(context, request));
    }
}

static void prepare(struct value_work *self, struct worker_runtime *worker,
                    struct live_value *value, enum spare_queue queue)
{
    static const struct task_extras no_extras;
    bool is_serializing = queue == SPARE_SERIALIZERS;
    *self = (struct value_work){
        .value = value,
        .device = worker->device,
        .stream = &worker->value_streams[queue],
        .job = {.task = value->id,
                .form = is_serializing ? serialize : destroy,
                .state = value->state,
                .extras = &no_extras,
                .objects = self->objects,
                .n_outputs = is_serializing,
                .is_blocking = true,
                .is_callback = true},
        .site = {.device = worker->device->kind,
                 .ask_core = answer,
                 .copy = copy,
                 .context = self,
                 .wait = wait,
                 .wait_all = wait_all,
                 .reenter = reenter,
                 .shared_client = &worker->shared_client},
        .output.is_sized_by_job = true,
        .objects = {&self->output.view},
    };
}

/* A GPU that is full may have no room for a stream, and the default one then serves. */
static cc_status run(struct spare_work *work)
{
    struct value_work *self = CONTAINER_OF(work, struct value_work, work);
    if (*self->stream == NULL && device_stream_create(self->device, self->stream) != CC_OK) {
        *self->stream = NULL;
    }
    self->site.stream = *self->stream;
    self->has_run = true;
    call_job(&self->job, &self->site);
    return wait(self);
}

static void clear(struct value_work *self)
{
    loose_block_destroy(self->block);
    blob_release(self->job.why);
    blob_release(self->output.metadata);
    free(self->job.loan_notes);
}

static void end(struct worker_runtime *worker, struct spare_work *work, cc_status status)
{
    struct value_work *self = CONTAINER_OF(work, struct value_work, work);
    runtime_check(worker, status != CC_ERROR_CANCELLED ? status : CC_OK);
    struct value_outcome outcome = {.status = self->has_run ? self->job.status : CC_ERROR_CANCELLED,
                                    .why = self->job.why,
                                    .size = self->output.view.size,
                                    .metadata = blob_bytes(self->output.metadata),
                                    .loan_notes = self->job.loan_notes,
                                    .n_loan_notes = self->job.n_loan_notes};
    if (outcome.status == CC_OK && outcome.size != 0) {
        outcome.block = self->block;
        self->block = NULL;
    }
    if (outcome.status == CC_ERROR_MEMORY && worker->value_retry_pause == 0) {
        worker->value_retry_pause = FIRST_RETRY_PAUSE;
        worker->next_value_retry = clock_now() + FIRST_RETRY_PAUSE;
    }
    runtime_check(worker, worker_core_end_value_job(worker->core, self->value, &outcome));
    if (worker->unloading.count != 0 && worker->spare.is_open) {
        runtime_check(worker, plugin_loader_resume_unloading(worker));
    }
    clear(self);
    free(self);
}

cc_status value_work_start(struct worker_runtime *worker, struct live_value *value)
{
    struct value_work *self = malloc(sizeof *self);
    if (self == NULL) {
        return status_no_memory();
    }
    enum spare_queue queue =
        value->job == VALUE_JOB_SERIALIZE ? SPARE_SERIALIZERS : SPARE_DESTRUCTORS;
    prepare(self, worker, value, queue);
    self->work = (struct spare_work){.run = run, .end = end};
    cc_status status = spare_work_add(worker, queue, &self->work);
    if (status != CC_OK) {
        free(self);
    }
    return status;
}

void value_work_retry(struct worker_runtime *worker, int64_t now)
{
    if (worker->value_retry_pause != 0 && now >= worker->next_value_retry) {
        int64_t pause = MIN(2 * worker->value_retry_pause, LONGEST_RETRY_PAUSE);
        worker->value_retry_pause = worker_core_retry_values(worker->core) ? pause : 0;
        worker->next_value_retry = now + pause;
    }
}

void value_work_destroy_now(struct worker_runtime *worker, struct live_value *value)
{
    struct value_work self;
    prepare(&self, worker, value, SPARE_DESTRUCTORS);
    (void)run(&self.work); /* The worker is ending, perhaps because its device has failed. */
    clear(&self);
}

void value_work_clear(struct worker_runtime *worker)
{
    for (size_t i = 0; i < SPARE_QUEUE_COUNT; i++) {
        if (worker->value_streams[i] != NULL) {
            device_stream_destroy(worker->device, worker->value_streams[i]);
        }
    }
}
