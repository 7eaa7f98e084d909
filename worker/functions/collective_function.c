/* Gives a member its output, at the home of its input, and runs the operation into that. */
#include "worker/functions/collective_function.h"

#include "worker/collectives/participant.h"
#include "worker/collectives/reduction.h"
#include "worker/executor/services.h"

struct input_description {
    uint64_t size;
    uint64_t is_on_host;
    uint64_t metadata_size;
    unsigned char metadata[CC_MAX_METADATA_SIZE];
};

static struct input_description describe_input(const cc_call *call)
{
    if (call->n_inputs == 0) {
        return (struct input_description){0};
    }
    const cc_object *input = call->inputs[0];
    bool is_on_host = job_object(services_running_call(call)->job, 0)->belongs_on_host ||
                      (input->size != 0 && input->device != call->device);
    struct input_description description = {input->size, is_on_host, input->metadata_size};
    bytes_copy(description.metadata, (struct bytes){input->metadata, input->metadata_size});
    return description;
}

/* Only the root knows what a broadcast's output is to be. */
static cc_status share_description(struct participant *participant,
                                   struct input_description *description)
{
    cc_collective broadcast = {.operation = CC_BROADCAST,
                               .count = sizeof *description,
                               .input = description,
                               .output = description,
                               .device = CC_DEVICE_HOST};
    return participant_run(participant, &broadcast, NULL);
}

static cc_status count_elements(cc_collective *collective, size_t size, size_t n_ranks)
{
    TRY(operation_check(collective, n_ranks));
    if (size % dtype_size(collective->dtype) != 0) {
        return status_set(CC_ERROR_ARGUMENT, "an input of %zu bytes is no array of %s", size,
                          dtype_name(collective->dtype));
    }
    collective->count = size / dtype_size(collective->dtype);
    return operation_check(collective, n_ranks);
}

cc_status collective_function_run(cc_call *call)
{
    const struct member *member = services_running_call(call)->job->member;
    const struct collective_arguments *arguments = call->args;
    if (member == NULL || call->args_size != sizeof *arguments || call->n_outputs != 1) {
        return cc_fail(call, "it is only for cc_allreduce() and the like");
    }
    cc_collective collective = {.operation = arguments->operation,
                                .dtype = arguments->dtype,
                                .reduction = arguments->reduction,
                                .input = call->n_inputs != 0 ? call->inputs[0]->data : NULL};
    struct input_description input = describe_input(call);
    if (collective.operation == CC_BROADCAST) {
        TRY(services_forward_error(call, share_description(member->participant, &input)));
    }
    TRY(services_forward_error(call, count_elements(&collective, input.size, member->size)));
    size_t size = operation_output_size(&collective, member->size);
    TRY(input.is_on_host ? cc_allocate_on_host(call, 0, size) : cc_allocate(call, 0, size));
    if (collective.operation == CC_ALLREDUCE || collective.operation == CC_BROADCAST) {
        TRY(cc_set_metadata(call, 0, input.metadata, input.metadata_size));
    }
    collective.output = call->outputs[0]->data;
    collective.device = input.is_on_host ? CC_DEVICE_HOST : call->device;
    return services_forward_error(call,
                                  participant_run(member->participant, &collective, call->stream));
}
