/* The executor's thread, which runs jobs and polls for the end of their work. Jobs pass through a
 * ring, in which counters that only grow mark how far each stage has come:
 *
 *     taken <= ended <= marked <= started <= published <= added
 *
 * An event after every job would slow the launch loop, so one event, a mark, covers a run of short
 * jobs. Marks are polled: a callback or a synchronize costs several launches. A pipelined job takes
 * a mark of its own along, since this thread may be inside the next function when its work ends. */
#include "worker/executor/executor.h"

#include "common/base/clock.h"
#include "common/device/graph.h"
#include "common/device/nvtx_range.h"
#include "common/os/thread.h"
#include "worker/executor/call.h"

#include <stdalign.h>
#include <stdlib.h>

enum { MAX_MARKS = 64 };

/* The most estimated work that one mark covers, unless it is a single job. */
#define MARK_SPAN (100 * MICROSECOND)

/* While the device is busy, the thread sleeps for an eighth of the time that it has waited so far,
 * within these bounds. */
#define SHORTEST_SLEEP (20 * MICROSECOND)
#define LONGEST_SLEEP MILLISECOND

struct mark {
    struct device_event *event;
    uint64_t n_jobs; /* So many jobs have ended once the event is reached. */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): each thread has its cache lines. */
struct executor {
    struct device *device;
    struct device_stream *stream;
    struct job_site site;
    struct executor_owner owner;
    _Atomic int64_t spin_span;
    pthread_t thread;
    struct job *ring[MAX_JOBS_IN_FLIGHT];

    alignas(CACHE_LINE) uint64_t n_added;
    uint64_t n_taken;
    bool has_taken_request;

    alignas(CACHE_LINE) _Atomic uint64_t n_published;
    atomic_bool is_stopping;
    struct doorbell bell;

    alignas(CACHE_LINE) _Atomic uint64_t n_ended;
    atomic_bool has_failed;
    atomic_bool is_seceded;                 /* The latest job has seceded. */
    struct memory_request *_Atomic request; /* It is set until the owner has answered. */

    alignas(CACHE_LINE) uint64_t n_started;
    uint64_t n_marked;
    bool has_copied; /* The running job has enqueued a copy. */
    int64_t unmarked_work;
    int64_t busy_since;         /* When the oldest job that has not ended could begin. */
    int64_t last_member_return; /* A member has waited for NCCL, so its mark is reached at once. */
    struct mark marks[MAX_MARKS];
    uint64_t n_marks_set;
    uint64_t n_marks_reached;
    struct alarm alarm;     /* It is set while a job with a deadline runs. */
    struct failure failure; /* It is written before `has_failed`. */
};

static struct job *job_at(const struct executor *executor, uint64_t position)
{
    return executor->ring[position % MAX_JOBS_IN_FLIGHT];
}

/* Jobs that end together share the time in proportion to their estimates. */
static void end_jobs(struct executor *executor, uint64_t n_ended)
{
    uint64_t first = atomic_load_explicit(&executor->n_ended, memory_order_relaxed);
    int64_t now = clock_now();
    int64_t estimated = 0;
    for (uint64_t i = first; i < n_ended; i++) {
        estimated += job_at(executor, i)->estimate;
    }
    double scale = (double)(now - executor->busy_since) / (double)estimated;
    int64_t start = executor->busy_since;
    for (uint64_t i = first; i < n_ended; i++) {
        struct job *job = job_at(executor, i);
        job->duration = (int64_t)((double)job->estimate * scale);
        job->start = start;
        start += job->duration;
    }
    executor->busy_since = now;
    const struct executor_owner *owner = &executor->owner;
    bool may_serve = job_at(executor, first)->is_blocking && owner->serve != NULL;
    atomic_store_explicit(&executor->n_ended, n_ended, memory_order_release);
    if (!may_serve || !owner->serve(owner->context, executor, now)) {
        doorbell_ring(owner->bell);
    }
}

static cc_status unset_alarm(struct executor *executor)
{
    return executor->alarm.job != NULL ? watchdog_unset(executor->owner.watchdog, &executor->alarm)
                                       : CC_OK;
}

static cc_status poll_marks(struct executor *executor)
{
    uint64_t n_ended = 0;
    cc_status status = CC_OK;
    while (executor->n_marks_reached < executor->n_marks_set) {
        const struct mark *mark = &executor->marks[executor->n_marks_reached % MAX_MARKS];
        bool is_reached;
        status = device_event_query(executor->device, mark->event, &is_reached);
        if (status != CC_OK || !is_reached) {
            break;
        }
        n_ended = mark->n_jobs;
        executor->n_marks_reached++;
    }
    if (n_ended != 0) {
        TRY(unset_alarm(executor));
        end_jobs(executor, n_ended);
    }
    return status;
}

/* If no mark is free, the next free one covers these jobs too. */
static cc_status set_mark(struct executor *executor)
{
    if (executor->n_marked < executor->n_started &&
        executor->n_marks_set - executor->n_marks_reached < MAX_MARKS) {
        struct mark *mark = &executor->marks[executor->n_marks_set % MAX_MARKS];
        if (executor->n_marks_set < MAX_MARKS) {
            TRY(device_event_create(executor->device, &mark->event));
        }
        executor->n_marks_set++;
        mark->n_jobs = executor->n_marked = executor->n_started;
        executor->unmarked_work = 0;
        TRY(device_event_record(executor->device, mark->event, executor->stream));
    }
    return poll_marks(executor);
}

/* A job may have set its mark itself, to keep that out of another thread's
 * stream capture, which any call on the default stream could invalidate. A deadline covers the
 * job's work too. */
static cc_status return_job(struct executor *executor, struct job *job)
{
    TRY(job->is_marked ? CC_OK : pipeline_mark(executor->owner.pipeline, job));
    if (job->extras->deadline != 0) {
        TRY(device_stream_wait(executor->device, executor->site.stream));
        TRY(unset_alarm(executor));
    }
    executor->n_marked = executor->n_started;
    end_jobs(executor, executor->n_started);
    return CC_OK;
}

static cc_status start_job(struct executor *executor, struct job *job)
{
    if (executor->unmarked_work != 0 && executor->unmarked_work + job->estimate > MARK_SPAN) {
        TRY(set_mark(executor));
    }
    executor->site.stream =
        job->is_pipelined ? device_default_stream(executor->device) : executor->stream;
    executor->has_copied = false;
    nvtx_range_begin(job->name);
    if (job->is_blocking) {
        graph_forbid_captures();
    }
    call_job(job, &executor->site);
    nvtx_range_end();
    if (job->is_blocking) {
        graph_allow_captures();
        atomic_store_explicit(&executor->is_seceded, false, memory_order_relaxed);
    }
    if (job->member != NULL) {
        executor->last_member_return = clock_now();
    }
    executor->n_started++;
    if (job->is_pipelined) {
        return return_job(executor, job);
    }
    executor->unmarked_work += job->estimate;
    /* On the host a mark costs nothing, and without one the jobs before a long job would not be
     * seen to end until it does. */
    bool is_due = job->is_awaited || executor->device->kind == CC_DEVICE_HOST;
    return is_due ? set_mark(executor) : CC_OK;
}

static bool has_work(struct executor *executor)
{
    return executor->n_started < atomic_load_explicit(&executor->n_published, memory_order_acquire);
}

static bool is_idle(struct executor *executor)
{
    return atomic_load_explicit(&executor->n_ended, memory_order_relaxed) == executor->n_started;
}

static bool is_stopping(struct executor *executor)
{
    return atomic_load_explicit(&executor->is_stopping, memory_order_relaxed);
}

static void sleep_briefly(struct executor *executor, int64_t now)
{
    int64_t span = MIN(MAX((now - executor->busy_since) / 8, SHORTEST_SLEEP), LONGEST_SLEEP);
    doorbell_sleep(&executor->bell, NULL, 0, is_idle(executor) ? CLOCK_NEVER : now + span);
}

static void sleep_if_no_work(struct executor *executor, int64_t now)
{
    doorbell_arm(&executor->bell);
    if (!has_work(executor) && !is_stopping(executor)) {
        sleep_briefly(executor, now);
    }
    doorbell_disarm(&executor->bell);
}

static cc_status drain(struct executor *executor)
{
    TRY(set_mark(executor));
    while (!is_idle(executor) && !is_stopping(executor)) {
        int64_t now = clock_now();
        if (now - executor->busy_since < executor->spin_span) {
            thread_relax();
        } else {
            sleep_briefly(executor, now);
        }
        TRY(set_mark(executor));
    }
    return CC_OK;
}

/* A job with a deadline has the stream to itself. Otherwise a neighbour whose call blocks would
 * hide when its work begins and ends. */
static cc_status run_against_deadline(struct executor *executor, struct job *job)
{
    TRY(drain(executor));
    if (job->is_pipelined) {
        TRY(device_stream_wait(executor->device, device_default_stream(executor->device)));
    }
    if (is_stopping(executor)) {
        return CC_OK;
    }
    TRY(watchdog_set(executor->owner.watchdog, &executor->alarm, job));
    TRY(start_job(executor, job));
    return drain(executor);
}

static cc_status start_next(struct executor *executor)
{
    struct job *job = job_at(executor, executor->n_started);
    return job->extras->deadline == 0 ? start_job(executor, job)
                                      : run_against_deadline(executor, job);
}

static cc_status wait_for_work(struct executor *executor)
{
    while (!has_work(executor) && !is_stopping(executor)) {
        TRY(set_mark(executor));
        int64_t now = clock_now();
        if (now - MAX(executor->busy_since, executor->last_member_return) < executor->spin_span) {
            thread_relax();
        } else {
            sleep_if_no_work(executor, now);
        }
    }
    if (is_idle(executor)) {
        executor->busy_since = clock_now();
    }
    return CC_OK;
}

static void report_failure(struct executor *executor, cc_status status)
{
    if (status != CC_OK && !atomic_load(&executor->has_failed)) {
        failure_capture(&executor->failure, status);
        atomic_store(&executor->has_failed, true);
        doorbell_ring(executor->owner.bell);
    }
}

static bool awaits_answer(struct executor *executor)
{
    return atomic_load(&executor->request) != NULL && !is_stopping(executor);
}

/* The answer may need the memory of the jobs before this one, so their ends are reported
 * meanwhile. */
static void ask_core(void *context, struct memory_request *request)
{
    struct executor *executor = context;
    int64_t spin_until = clock_now() + executor->spin_span;
    atomic_store(&executor->request, request);
    doorbell_ring(executor->owner.bell);
    while (awaits_answer(executor)) {
        int64_t now = clock_now();
        if (now < spin_until) {
            thread_relax();
            continue;
        }
        report_failure(executor, set_mark(executor));
        doorbell_arm(&executor->bell);
        if (awaits_answer(executor)) {
            sleep_briefly(executor, now);
        }
        doorbell_disarm(&executor->bell);
    }
    if (atomic_exchange(&executor->request, NULL) != NULL) {
        request->failure = (struct failure){CC_ERROR_CANCELLED, "the worker stops"};
    }
    if (request->kind != REQUEST_MEMORY) {
        atomic_store(&executor->is_seceded, request->kind == REQUEST_SECEDE);
    }
}

static bool try_core(void *context, struct memory_request *request)
{
    const struct executor *executor = context;
    const struct executor_owner *owner = &executor->owner;
    return request->job->is_blocking && owner->try_request != NULL &&
           owner->try_request(owner->context, request);
}

/* A function may have made another context current, so copying and waiting enter the device. */
static cc_status copy(void *context, void *to, const void *from, size_t size)
{
    struct executor *executor = context;
    struct job *job = job_at(executor, executor->n_started);
    TRY(device_enter(executor->device));
    executor->has_copied = true;
    cc_status status = device_copy(executor->device, executor->site.stream, to, from, size);
    if (status == CC_OK && job->is_marked) {
        status = pipeline_mark(executor->owner.pipeline, job);
    }
    device_leave(executor->device);
    return status;
}

static cc_status wait_for_stream(void *context)
{
    const struct executor *executor = context;
    TRY(device_enter(executor->device));
    cc_status status = device_stream_wait(executor->device, executor->site.stream);
    device_leave(executor->device);
    return status;
}

/* A failure ends the worker, also one on another GPU: every later wait would fail too. */
static cc_status wait_for_all_streams(void *context)
{
    struct executor *executor = context;
    cc_status status = device_wait_all(executor->device);
    report_failure(executor, status);
    return status;
}

/* The inputs of a job that is not pipelined are complete, so it does not wait for the pipeline. */
static cc_status fork_streams(void *context)
{
    struct executor *executor = context;
    if (!job_at(executor, executor->n_started)->is_pipelined) {
        return executor->has_copied ? wait_for_stream(executor) : CC_OK;
    }
    cc_status status = pipeline_fork(executor->owner.pipeline, executor->has_copied);
    report_failure(executor, status);
    return status;
}

static cc_status join_streams(void *context, struct job *job)
{
    struct executor *executor = context;
    cc_status status = pipeline_join(executor->owner.pipeline, job);
    report_failure(executor, status);
    return status;
}

static cc_status mark_end(void *context, struct job *job)
{
    struct executor *executor = context;
    TRY(device_enter(executor->device));
    cc_status status = pipeline_mark(executor->owner.pipeline, job);
    device_leave(executor->device);
    report_failure(executor, status);
    return status;
}

static void reenter(void *context)
{
    struct executor *executor = context;
    report_failure(executor, device_reenter(executor->device));
}

static cc_status drive(struct executor *executor)
{
    executor->busy_since = clock_now();
    while (!is_stopping(executor)) {
        TRY(has_work(executor) ? start_next(executor) : wait_for_work(executor));
    }
    return device_stream_wait(executor->device, executor->stream);
}

static void *run(void *argument)
{
    struct executor *executor = argument;
    cc_status status = device_enter(executor->device);
    if (status == CC_OK) {
        status = drive(executor);
        device_leave(executor->device);
    }
    report_failure(executor, status);
    unset_alarm(executor);
    return NULL;
}

static void destroy(struct executor *executor)
{
    for (size_t i = 0; i < MIN(executor->n_marks_set, MAX_MARKS); i++) {
        device_event_destroy(executor->device, executor->marks[i].event);
    }
    if (executor->stream != NULL) {
        device_stream_destroy(executor->device, executor->stream);
    }
    doorbell_close(&executor->bell);
    free(executor);
}

cc_status executor_create(struct device *device, const struct executor_owner *owner,
                          int64_t spin_span, struct executor **executor)
{
    struct executor *self = aligned_alloc(alignof(struct executor), sizeof *self);
    if (self == NULL) {
        return status_no_memory();
    }
    *self = (struct executor){.device = device, .owner = *owner, .spin_span = spin_span};
    cc_status status = doorbell_open(&self->bell);
    if (status == CC_OK) {
        status = device_stream_create(device, &self->stream);
    }
    if (status == CC_OK) {
        self->site = (struct job_site){.device = device->kind,
                                       .stream = self->stream,
                                       .ask_core = ask_core,
                                       .try_core = try_core,
                                       .copy = copy,
                                       .context = self,
                                       .wait = wait_for_stream,
                                       .wait_all = wait_for_all_streams,
                                       .fork = owner->pipeline != NULL ? fork_streams : NULL,
                                       .join = join_streams,
                                       .mark = mark_end,
                                       .reenter = reenter,
                                       .shared_client = owner->shared_client};
        nvtx_range_prepare();
        status = thread_start_for_user(&self->thread, "cc-executor", run, self);
    }
    if (status != CC_OK) {
        destroy(self);
        return status;
    }
    *executor = self;
    return CC_OK;
}

void executor_stop(struct executor *executor)
{
    atomic_store(&executor->is_stopping, true);
    doorbell_ring(&executor->bell);
}

void executor_stop_spinning(struct executor *executor)
{
    executor->spin_span = 0;
}

bool executor_try_destroy(struct executor *executor)
{
    bool has_ended = pthread_tryjoin_np(executor->thread, NULL) == 0;
    if (has_ended) {
        destroy(executor);
    }
    return has_ended;
}

void executor_destroy(struct executor *executor)
{
    executor_stop(executor);
    pthread_join(executor->thread, NULL);
    destroy(executor);
}

void executor_add(struct executor *executor, struct job *job)
{
    executor->ring[executor->n_added++ % MAX_JOBS_IN_FLIGHT] = job;
}

void executor_flush(struct executor *executor)
{
    if (atomic_load_explicit(&executor->n_published, memory_order_relaxed) != executor->n_added) {
        atomic_store_explicit(&executor->n_published, executor->n_added, memory_order_release);
        doorbell_ring(&executor->bell);
    }
}

static bool has_ended_job(const struct executor *executor)
{
    return executor->n_taken < atomic_load_explicit(&executor->n_ended, memory_order_acquire);
}

cc_status executor_take(struct executor *executor, struct job **job)
{
    bool has_failed = atomic_load(&executor->has_failed);
    *job = has_ended_job(executor) ? job_at(executor, executor->n_taken++) : NULL;
    return *job == NULL && has_failed ? failure_raise(&executor->failure) : CC_OK;
}

static struct memory_request *new_request(const struct executor *executor)
{
    return executor->has_taken_request ? NULL : atomic_load(&executor->request);
}

bool executor_has_jobs(const struct executor *executor)
{
    return executor->n_taken < atomic_load_explicit(&executor->n_published, memory_order_relaxed);
}

bool executor_has_events(const struct executor *executor)
{
    return has_ended_job(executor) || atomic_load(&executor->has_failed) ||
           new_request(executor) != NULL;
}

bool executor_is_working(const struct executor *executor)
{
    uint64_t n_ended = atomic_load(&executor->n_ended);
    const struct memory_request *request = atomic_load(&executor->request);
    return n_ended < atomic_load(&executor->n_published) && !atomic_load(&executor->is_seceded) &&
           (request == NULL || request->job != job_at(executor, n_ended));
}

struct memory_request *executor_take_request(struct executor *executor)
{
    struct memory_request *request = new_request(executor);
    executor->has_taken_request |= request != NULL;
    return request;
}

void executor_answer(struct executor *executor)
{
    executor->has_taken_request = false;
    atomic_store(&executor->request, NULL);
    doorbell_ring(&executor->bell);
}

/* The executor does not change `n_started` while it waits, and the answer publishes this. */
void executor_roll_back(struct executor *executor)
{
    executor->n_added = executor->n_started + 1;
    atomic_store_explicit(&executor->n_published, executor->n_added, memory_order_relaxed);
}

struct device_stream *executor_stream(const struct executor *executor)
{
    return executor->stream;
}
