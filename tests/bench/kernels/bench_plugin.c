/* The benchmarks' plugin, which offers the kernels as functions for tasks. None is blocking, so one
 * thread of a worker calls them all. */
#include "tests/bench/kernels/bench_plugin.h"

#include "tests/bench/kernels/gpu.h"

#include <cudacluster/function.h>

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static uint64_t n_empty;

static const char *prepare_gpu(void)
{
    static bool is_prepared;
    if (is_prepared) {
        return NULL;
    }
    const char *error = gpu_start();
    error = error != NULL ? error : gpu_load_kernels();
    is_prepared = error == NULL;
    return error;
}

static cc_status status_of(cc_call *call, const char *error)
{
    return error == NULL ? CC_OK : cc_fail(call, "%s", error);
}

static cc_status run(cc_call *call, enum kernel kernel)
{
    struct kernel_job job = {.output = call->outputs[0]->data,
                             .output_size = call->outputs[0]->size,
                             .n_inputs = call->n_inputs};
    if (call->n_inputs > KERNEL_MAX_INPUTS || call->args_size > sizeof job.args) {
        return cc_fail(call, "too many inputs or arguments");
    }
    if (call->args_size > 0) {
        memcpy(job.args, call->args, call->args_size);
    }
    for (size_t i = 0; i < call->n_inputs; i++) {
        job.inputs[i] = call->inputs[i]->data;
        job.input_sizes[i] = call->inputs[i]->size;
    }
    n_empty += kernel == KERNEL_EMPTY;
    if (call->stream == NULL) {
        host_kernels[kernel](&job);
        return CC_OK;
    }
    const char *error = prepare_gpu();
    return status_of(call, error != NULL ? error : gpu_launch(call->stream, kernel, &job));
}

static cc_status describe(cc_call *call)
{
    struct worker_facts facts = {.hardware = "host", .n_empty = n_empty};
    const char *queues = getenv(QUEUES_VARIABLE);
    snprintf(facts.queues, sizeof facts.queues, "%s", queues != NULL ? queues : "");
    void *output = call->outputs[0]->data;
    if (call->stream == NULL) {
        memcpy(output, &facts, sizeof facts);
        return CC_OK;
    }
    const char *error = prepare_gpu();
    error = error != NULL ? error : gpu_name(facts.hardware, sizeof facts.hardware);
    /* The driver has read pageable memory by the time that a copy returns. */
    error = error != NULL ? error : gpu_copy(call->stream, output, &facts, sizeof facts);
    return status_of(call, error);
}

#define FORM(constant, kernel) \
    static cc_status run_##kernel(cc_call *call) \
    { \
        return run(call, constant); \
    }
/* A replay would not count the runs of `empty`. */
#define FUNCTION(constant, kernel) \
    {.name = #kernel, \
     .host = run_##kernel, \
     .cuda = run_##kernel, \
     .flags = (constant) != KERNEL_EMPTY ? CC_FUNCTION_CAPTURABLE : 0},

KERNELS(FORM)

static const cc_function functions[] = {
    {.name = DESCRIBE_FUNCTION, .host = describe, .cuda = describe}, KERNELS(FUNCTION)};

CC_PLUGIN(functions)
