/* The collective operations on futures. Each is a gang of the workers' built-in function. */
#include "common/base/sized.h"
#include "worker/collectives/operation.h"
#include "worker/functions/collective_function.h"

#include <cudacluster/gang.h>

#include <stdlib.h>

static cc_status submit(cc_client *client, cc_operation operation, const cc_future *inputs,
                        size_t count, const cc_collective_options *given, cc_future *outputs)
{
    const char *name = operation_name(operation);
    if (client == NULL || inputs == NULL || outputs == NULL) {
        return status_set(CC_ERROR_ARGUMENT, "cc_%s: 'client', 'inputs' or 'outputs' is NULL",
                          name);
    }
    if (count == 0 || count > CC_MAX_GANG_SIZE) {
        return status_set(CC_ERROR_ARGUMENT, "cc_%s: 'count' is %zu, not between 1 and %d", name,
                          count, CC_MAX_GANG_SIZE);
    }
    cc_collective_options options = {0};
    TRY(given != NULL ? sized_read(&options, sizeof options, given, "cc_collective_options")
                      : CC_OK);
    TRY(operation_check(&(cc_collective){.operation = operation,
                                         .dtype = options.dtype,
                                         .reduction = options.reduction},
                        count));
    cc_task *members = calloc(count, sizeof *members);
    if (members == NULL) {
        return status_no_memory();
    }
    struct collective_arguments arguments = {operation, options.dtype, options.reduction};
    for (size_t rank = 0; rank < count; rank++) {
        bool has_input = operation != CC_BROADCAST || rank == 0;
        members[rank] =
            (cc_task){CC_TASK_INIT,
                      .function = COLLECTIVE_FUNCTION_NAME,
                      .args = &arguments,
                      .args_size = sizeof arguments,
                      .inputs = has_input ? &inputs[rank] : NULL,
                      .n_inputs = has_input,
                      .output_size = CC_SIZE_LATER,
                      .workers = options.workers != NULL ? &options.workers[rank] : NULL,
                      .n_workers = options.workers != NULL,
                      .device = options.device,
                      .priority = options.priority,
                      .label = name};
    }
    cc_status status = cc_submit_gang(client, members, sizeof *members, count, outputs);
    free(members);
    return status;
}

cc_status cc_allreduce(cc_client *client, const cc_future *inputs, size_t count,
                       const cc_collective_options *options, cc_future *outputs)
{
    return submit(client, CC_ALLREDUCE, inputs, count, options, outputs);
}

cc_status cc_broadcast(cc_client *client, cc_future input, size_t count,
                       const cc_collective_options *options, cc_future *outputs)
{
    return submit(client, CC_BROADCAST, &input, count, options, outputs);
}

cc_status cc_allgather(cc_client *client, const cc_future *inputs, size_t count,
                       const cc_collective_options *options, cc_future *outputs)
{
    return submit(client, CC_ALLGATHER, inputs, count, options, outputs);
}

cc_status cc_reduce_scatter(cc_client *client, const cc_future *inputs, size_t count,
                            const cc_collective_options *options, cc_future *outputs)
{
    return submit(client, CC_REDUCE_SCATTER, inputs, count, options, outputs);
}

cc_status cc_alltoall(cc_client *client, const cc_future *inputs, size_t count,
                      const cc_collective_options *options, cc_future *outputs)
{
    return submit(client, CC_ALLTOALL, inputs, count, options, outputs);
}
