/* Orders the streams of the context around pipelined jobs, and polls those jobs' marks.
 *
 * A join makes the default stream wait for all others, so that stream always comes after all the
 * work of the jobs that have returned. A fork makes all other streams wait for it in turn. */
#include "worker/executor/pipeline.h"

#include "common/base/clock.h"
#include "common/base/list.h"

#include <pthread.h>
#include <stdlib.h>

/* While the device is busy, the polling thread sleeps for a share of the time that it has waited
 * so far, within these bounds. */
#define SHORTEST_SLEEP (20 * MICROSECOND)
#define LONGEST_SLEEP MILLISECOND
enum { SLEEP_SHARE = 32 };

/* A fork on the device also holds up the worker's own copies and its stream's jobs, which should
 * overlap the pipeline's work. So after any of those, this many forks wait on the host instead. */
enum { FORKS_AFTER_OTHER_WORK = 16 };

struct pipeline_mark {
    struct list link; /* It links the mark into the list for its state. */
    struct device_event *event;
    struct job *job;
    bool is_recorded; /* Otherwise the job has waited for its work itself. */
};

struct pipeline {
    struct device *device;
    struct device_stream *stream;
    atomic_uint n_waiting_forks;
    atomic_size_t length;

    pthread_mutex_t lock; /* It guards the next three lists. */
    struct list unused;
    struct list held;    /* The jobs of these marks have not been added yet. */
    struct list pending; /* The oldest is first. */

    /* The rest belongs to the polling thread. */
    struct list reached;
    int64_t last_end;
};

static struct pipeline_mark *mark_of(struct list *link)
{
    return CONTAINER_OF(link, struct pipeline_mark, link);
}

cc_status pipeline_create(struct device *device, struct pipeline **pipeline)
{
    struct pipeline *self = calloc(1, sizeof *self);
    if (self == NULL) {
        return status_no_memory();
    }
    self->device = device;
    self->stream = device_default_stream(device);
    pthread_mutex_init(&self->lock, NULL);
    list_init(&self->unused);
    list_init(&self->held);
    list_init(&self->pending);
    list_init(&self->reached);
    *pipeline = self;
    return CC_OK;
}

void pipeline_destroy(struct pipeline *pipeline)
{
    if (pipeline == NULL) {
        return;
    }
    if (!list_is_empty(&pipeline->held) || !list_is_empty(&pipeline->pending)) {
        struct failure kept; /* The worker may be ending because its device has failed. */
        failure_capture(&kept, CC_ERROR_CANCELLED);
        (void)device_stream_wait(pipeline->device, pipeline->stream);
        (void)failure_raise(&kept);
    }
    struct list *lists[] = {&pipeline->unused, &pipeline->held, &pipeline->pending,
                            &pipeline->reached};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        LIST_FOR_EACH (link, lists[i]) {
            device_event_destroy(pipeline->device, mark_of(link)->event);
            free(mark_of(link));
        }
    }
    pthread_mutex_destroy(&pipeline->lock);
    free(pipeline);
}

static void move_mark(struct pipeline *pipeline, struct pipeline_mark *mark, struct list *list)
{
    pthread_mutex_lock(&pipeline->lock);
    list_remove(&mark->link);
    list_append(list, &mark->link);
    pthread_mutex_unlock(&pipeline->lock);
}

/* Leaves `*mark` as it is unless it is NULL. */
static cc_status hold_mark(struct pipeline *pipeline, struct pipeline_mark **mark)
{
    if (*mark != NULL) {
        return CC_OK;
    }
    pthread_mutex_lock(&pipeline->lock);
    struct list *unused = list_pop(&pipeline->unused);
    if (unused != NULL) {
        list_append(&pipeline->held, unused);
    }
    pthread_mutex_unlock(&pipeline->lock);
    if (unused != NULL) {
        *mark = mark_of(unused);
        return CC_OK;
    }
    struct pipeline_mark *created = calloc(1, sizeof *created);
    cc_status status = created != NULL ? device_event_create(pipeline->device, &created->event)
                                       : status_no_memory();
    if (status != CC_OK) {
        free(created);
        return status;
    }
    list_init(&created->link);
    move_mark(pipeline, created, &pipeline->held);
    *mark = created;
    return CC_OK;
}

/* Threads may race to count a fork, which at worst makes one more of them wait. */
static bool follows_other_work(struct pipeline *pipeline)
{
    unsigned n_left = atomic_load_explicit(&pipeline->n_waiting_forks, memory_order_relaxed);
    if (n_left != 0) {
        atomic_store_explicit(&pipeline->n_waiting_forks, n_left - 1, memory_order_relaxed);
    }
    return n_left != 0;
}

static cc_status fork_entered(struct pipeline *pipeline, bool waits)
{
    if (waits) {
        return device_stream_wait(pipeline->device, pipeline->stream);
    }
    struct pipeline_mark *mark = NULL;
    TRY(hold_mark(pipeline, &mark));
    TRY(device_event_record(pipeline->device, mark->event, pipeline->stream));
    TRY(device_order_all_after(pipeline->device, mark->event));
    move_mark(pipeline, mark, &pipeline->unused);
    return CC_OK;
}

/* The function may have made another context current. */
cc_status pipeline_fork(struct pipeline *pipeline, bool has_copied)
{
    bool waits = follows_other_work(pipeline);
    if (!has_copied && pipeline_length(pipeline) == 0) {
        return CC_OK;
    }
    waits = waits || !device_can_order_all(pipeline->device);
    TRY(device_enter(pipeline->device));
    cc_status status = fork_entered(pipeline, waits);
    device_leave(pipeline->device);
    return status;
}

static cc_status join_on_host(struct pipeline *pipeline, struct job *job)
{
    TRY(device_wait_all(pipeline->device));
    TRY(device_enter(pipeline->device));
    cc_status status = hold_mark(pipeline, &job->mark);
    device_leave(pipeline->device);
    return status;
}

static cc_status join_on_device(struct pipeline *pipeline, struct job *job)
{
    TRY(hold_mark(pipeline, &job->mark));
    TRY(device_event_record_all(pipeline->device, job->mark->event));
    return device_stream_order_after(pipeline->device, pipeline->stream, job->mark->event);
}

cc_status pipeline_join(struct pipeline *pipeline, struct job *job)
{
    bool is_on_device = device_can_order_all(pipeline->device);
    TRY(is_on_device ? join_on_device(pipeline, job) : join_on_host(pipeline, job));
    job->mark->is_recorded = is_on_device;
    job->is_marked = true;
    return CC_OK;
}

cc_status pipeline_mark(struct pipeline *pipeline, struct job *job)
{
    TRY(hold_mark(pipeline, &job->mark));
    job->mark->is_recorded = true;
    job->is_marked = true;
    return device_event_record(pipeline->device, job->mark->event, pipeline->stream);
}

void pipeline_add(struct pipeline *pipeline, struct job *job)
{
    struct pipeline_mark *mark = job->mark;
    mark->job = job;
    job->mark = NULL;
    job->is_marked = false;
    atomic_fetch_add(&pipeline->length, 1);
    move_mark(pipeline, mark, &pipeline->pending);
}

static struct pipeline_mark *oldest_pending(struct pipeline *pipeline)
{
    pthread_mutex_lock(&pipeline->lock);
    struct list *link = pipeline->pending.next;
    pthread_mutex_unlock(&pipeline->lock);
    return link != &pipeline->pending ? mark_of(link) : NULL;
}

static int64_t return_time(const struct job *job)
{
    return job->start + job->duration;
}

/* Jobs that are seen to end together share the time for which the device has held them up. Each
 * takes at least as long as its function did. */
static void time_jobs(struct pipeline *pipeline, struct list *first, int64_t n_jobs)
{
    int64_t now = clock_now();
    for (struct list *link = first; n_jobs != 0; link = link->next, n_jobs--) {
        struct job *job = mark_of(link)->job;
        int64_t since = MAX(pipeline->last_end, return_time(job));
        int64_t end = since + (now - since) / n_jobs;
        job->start = MIN(MAX(pipeline->last_end, job->start), end - job->duration);
        job->duration = end - job->start;
        pipeline->last_end = end;
    }
}

cc_status pipeline_poll(struct pipeline *pipeline)
{
    struct list *last_before = pipeline->reached.previous;
    int64_t n_reached = 0;
    cc_status status = CC_OK;
    for (struct pipeline_mark *mark; (mark = oldest_pending(pipeline)) != NULL; n_reached++) {
        bool is_reached = true;
        if (mark->is_recorded) {
            status = device_event_query(pipeline->device, mark->event, &is_reached);
        }
        if (status != CC_OK || !is_reached) {
            break;
        }
        move_mark(pipeline, mark, &pipeline->reached);
    }
    if (n_reached != 0) {
        time_jobs(pipeline, last_before->next, n_reached);
    }
    return status;
}

struct job *pipeline_take(struct pipeline *pipeline)
{
    if (list_is_empty(&pipeline->reached)) {
        return NULL;
    }
    struct pipeline_mark *mark = mark_of(pipeline->reached.next);
    struct job *job = mark->job;
    move_mark(pipeline, mark, &pipeline->unused);
    atomic_fetch_sub(&pipeline->length, 1);
    return job;
}

int64_t pipeline_longest_sleep(struct pipeline *pipeline, int64_t now)
{
    const struct pipeline_mark *mark = oldest_pending(pipeline);
    if (!list_is_empty(&pipeline->reached) || (mark != NULL && !mark->is_recorded)) {
        return 0;
    }
    if (mark == NULL) {
        return CLOCK_NEVER;
    }
    int64_t waited = now - MAX(pipeline->last_end, return_time(mark->job));
    return MIN(MAX(waited / SLEEP_SHARE, SHORTEST_SLEEP), LONGEST_SLEEP);
}

size_t pipeline_length(const struct pipeline *pipeline)
{
    return atomic_load(&pipeline->length);
}

void pipeline_note_other_work(struct pipeline *pipeline)
{
    atomic_store_explicit(&pipeline->n_waiting_forks, FORKS_AFTER_OTHER_WORK, memory_order_relaxed);
}

bool pipeline_is_working(struct pipeline *pipeline)
{
    pthread_mutex_lock(&pipeline->lock);
    bool has_marks = !list_is_empty(&pipeline->held) || !list_is_empty(&pipeline->pending);
    pthread_mutex_unlock(&pipeline->lock);
    if (!has_marks || device_enter(pipeline->device) != CC_OK) {
        return false;
    }
    bool is_idle = true;
    cc_status status = device_stream_query(pipeline->device, pipeline->stream, &is_idle);
    device_leave(pipeline->device);
    return status == CC_OK && !is_idle;
}
