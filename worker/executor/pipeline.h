/* The pipelined jobs that have returned while their work is still on the GPU. All of them share
 * CUDA's default stream, and each has an event, its mark, that is reached when its work has ended.
 * Any thread that has entered the device may make these calls, except where one says otherwise. */
#pragma once

#include "common/device/device.h"
#include "worker/interface/job.h"

struct pipeline;

cc_status pipeline_create(struct device *device, struct pipeline **pipeline);

/* Waits for the work that is left. It does nothing if `pipeline` is NULL. */
void pipeline_destroy(struct pipeline *pipeline);

/* These two carry out cc_fork_streams() and cc_join_streams(), on the thread of a running job. */
cc_status pipeline_fork(struct pipeline *pipeline, bool has_copied);
cc_status pipeline_join(struct pipeline *pipeline, struct job *job);

/* Sets a job's mark behind the work that is on the default stream, on that job's thread. */
cc_status pipeline_mark(struct pipeline *pipeline, struct job *job);

/* Appends a job that has its mark. Its `start` and `duration` are those of its function. */
void pipeline_add(struct pipeline *pipeline, struct job *job);

/* Asks the device how far it has come, and never waits. Only one thread may call this and the next
 * two. It fails once the device has failed. */
cc_status pipeline_poll(struct pipeline *pipeline);

/* Returns the oldest job if a poll has seen it end, else NULL. Its times now cover its work. */
struct job *pipeline_take(struct pipeline *pipeline);

/* Returns how long the polling thread may sleep. */
int64_t pipeline_longest_sleep(struct pipeline *pipeline, int64_t now);

/* Returns how many jobs have been added and not taken. */
size_t pipeline_length(const struct pipeline *pipeline);

/* Says that the worker has begun a copy or a job on another stream of its own. */
void pipeline_note_other_work(struct pipeline *pipeline);

/* Returns whether the work of any job is unfinished. The caller need not have entered the device.
 */
bool pipeline_is_working(struct pipeline *pipeline);
