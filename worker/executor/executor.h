/* A thread that drives the device. It runs jobs in order on one stream, and hands them back in
 * that order once their work has ended. All calls are for the thread that created it. */
#pragma once

#include "common/device/device.h"
#include "common/os/doorbell.h"
#include "worker/executor/watchdog.h"
#include "worker/interface/job.h"

struct executor;

/* `owner` is rung when a job ends, asks for memory or fails the device. The executor spins for
 * `spin_span` before it sleeps. The watchdog times the jobs with a deadline, and outlives the
 * executor, as does the place of the jobs' client. */
cc_status executor_create(struct device *device, struct doorbell *owner, struct watchdog *watchdog,
                          struct shared_client *shared_client, int64_t spin_span,
                          struct executor **executor);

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

/* Returns whether executor_take() or executor_take_request() would return something. */
bool executor_has_events(const struct executor *executor);

/* Returns whether a job is under way that has not seceded, nor waits for the owner. Any thread may
 * call this while the owner makes no other call. */
bool executor_is_working(const struct executor *executor);

struct device_stream *executor_stream(const struct executor *executor);
