/* Recording a graph of tasks once, and launching it many times. Steps that run on one worker cost
 * the scheduler one task together, and a CUDA worker replays those whose functions are
 * CC_FUNCTION_CAPTURABLE as a CUDA graph. docs/recording.md has an example.
 *
 * A placeholder stands for an object of each launch. It has the type of a future, but only its own
 * recording knows it, and it is never released. */
#ifndef CUDACLUSTER_RECORDING_H
#define CUDACLUSTER_RECORDING_H

#include <cudacluster/task.h>

/* One thread at a time may record. Once it is finished, any number may launch it. */
typedef struct cc_recording cc_recording;

#define CC_MAX_PLACEHOLDERS 1048576

CC_API cc_status cc_recording_create(cc_client *client, cc_recording **recording);

/* Frees the recording, which may be NULL. Its launches go on. Call it before cc_disconnect(). */
CC_API void cc_recording_destroy(cc_recording *recording);

/* Adds an input of `size` bytes, or of any size with CC_SIZE_LATER. A launch gives its inputs in
 * the order of these calls. */
CC_API cc_status cc_record_input(cc_recording *recording, size_t size, cc_future *placeholder);

/* Adds a task as the next step, and stores a placeholder for each output. Its inputs are
 * placeholders, or futures that every launch reads and that must not be released before the last.
 * A step has no key, and consumes only the output of another step. */
CC_API cc_status cc_record_step(cc_recording *recording, const cc_task *task,
                                cc_future *placeholders);

/* Ends the recording, and returns when the running workers have it. `outputs` are different outputs
 * of steps, for which each launch gives futures. Upload the steps' functions and let the workers
 * join first: a step whose function no worker has now remains a task of its own. */
CC_API cc_status cc_recording_finish(cc_recording *recording, const cc_future *outputs,
                                     size_t n_outputs);

/* Arguments that a step gets in one launch, in place of those that were recorded. */
typedef struct cc_step_args {
    cc_future step; /* This is the placeholder of any of the step's outputs. */
    const void *args;
    size_t args_size; /* It is the size that was recorded. */
} cc_step_args;

typedef struct cc_launch_options {
    size_t struct_size;
    const cc_future *inputs;
    size_t n_inputs;
    const cc_step_args *args; /* They are copied by the launch. A step is named at most once. */
    size_t n_args;
} cc_launch_options;

#define CC_LAUNCH_OPTIONS_INIT .struct_size = sizeof(cc_launch_options)

/* Queues the steps as cc_submit() would, and stores a future for each of the recording's outputs.
 * `options` may be NULL. Steps that share a task fail, are cancelled and are run again together. */
CC_API cc_status cc_launch(const cc_recording *recording, const cc_launch_options *options,
                           cc_future *outputs);

#endif
