/* A thread that drives the device. It runs jobs in order on one stream, and hands them back in
 * that order once their work has ended. A pipelined job comes back as soon as it has returned. All
 * calls are for its owner, one at a time. */
#pragma once

#include "common/device/device.h"
#include "common/os/doorbell.h"
#include "worker/executor/pipeline.h"
#include "worker/executor/watchdog.h"
#include "worker/interface/job.h"

struct executor;

/* All that this points to outlives the executor. */
struct executor_owner {
    struct doorbell *bell; /* It is rung when a job ends, asks for memory or fails the device. */
    /* The executor's thread calls these two for a blocking job, unless they are NULL. The first may
     * take the ended job and add the next, and returns whether the bell need not be rung. The
     * second returns whether it has answered the request. */
    bool (*serve)(void *context, struct executor *executor, int64_t now);
    bool (*try_request)(void *context, struct memory_request *request);
    void *context;
    struct watchdog *watchdog; /* It times the jobs that have a deadline. */
    struct pipeline *pipeline; /* It is NULL on the host. */
    struct shared_client *shared_client;
};

/* The executor spins for `spin_span` before it sleeps. */
cc_status executor_create(struct device *device, const struct executor_owner *owner,
                          int64_t spin_span, struct executor **executor);

void executor_stop_spinning(struct executor *executor);

/* Waits for the function that is running, and for the stream. Other jobs are not run. */
void executor_destroy(struct executor *executor);

/* These two destroy an executor without waiting: stop it, and then try until that succeeds. A
 * thread that ends runs the destructors of the functions' thread-local data, which may be slow. */
void executor_stop(struct executor *executor);
bool executor_try_destroy(struct executor *executor);

/* At most MAX_JOBS_IN_FLIGHT jobs may be added and not yet taken. They start at
 * executor_flush(). */
void executor_add(struct executor *executor, struct job *job);
void executor_flush(struct executor *executor);

/* Stores the oldest job if it has ended, else NULL. It fails once the device has failed. */
cc_status executor_take(struct executor *executor, struct job **job);

/* Returns the running job's request for memory, once, or else NULL. Fill it in, and then call
 * executor_answer(). Until then, executor_roll_back() may drop the jobs behind that one. */
struct memory_request *executor_take_request(struct executor *executor);
void executor_answer(struct executor *executor);
void executor_roll_back(struct executor *executor);

/* Returns whether a job has been flushed and not taken. */
bool executor_has_jobs(const struct executor *executor);

/* Returns whether executor_take() or executor_take_request() would return something. */
bool executor_has_events(const struct executor *executor);

/* Returns whether a job is under way that has not seceded, nor waits for the owner. Any thread may
 * call this while the owner makes no other call. */
bool executor_is_working(const struct executor *executor);

struct device_stream *executor_stream(const struct executor *executor);
