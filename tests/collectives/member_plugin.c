/* The function that member_plugin.h describes. */
#include "tests/collectives/member_plugin.h"

#include "common/base/status.h"
#include "common/device/nccl_library.h"
#include "tests/fake_cuda/test_gate.h"

#include <cudacluster/cudacluster.h>

#include <dlfcn.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

static void pass_gate(const struct member_args *args, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "%s%s", args->gate_prefix, name);
    if (args->passes_gates) {
        gate_pass(path);
    }
}

static void post(void *semaphore)
{
    sem_post(semaphore);
}

static cc_status await_abort(cc_call *call)
{
    static sem_t aborted;
    sem_init(&aborted, 0, 0);
    TRY(cc_gang_on_abort(call, post, &aborted));
    sem_wait(&aborted);
    cc_gang_info gang = {CC_GANG_INFO_INIT};
    TRY(cc_gang_describe(call, &gang));
    if (gang.is_aborted && strcmp(gang.interface, "lo") == 0) {
        gate_open(ABORT_GATE);
    }
    return CC_OK;
}

static cc_status hide_failure(cc_call *call, const cc_collective *collective, size_t rank)
{
    char path[32];
    snprintf(path, sizeof path, "rank-%zu", rank);
    FILE *file = fopen(path, "w");
    for (int i = 0; i < 2; i++) {
        cc_status status = cc_gang_collective(call, collective);
        fprintf(file, "%s: %s\n", cc_status_name(status), call->error);
    }
    fclose(file);
    pass_gate(call->args, END_GATE);
    return CC_OK;
}

static cc_status call_nccl(cc_call *call, const cc_collective *collective)
{
    void *comm;
    cc_status status = cc_gang_nccl(call, &comm);
    if (status != CC_OK) {
        TRY(cc_set_metadata(call, 0, call->error, strlen(call->error) + 1));
        return status == CC_ERROR_DEVICE ? cc_gang_collective(call, collective) : status;
    }
    struct nccl nccl;
    void *library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_NOLOAD);
    void *symbols[] = {dlsym(library, "ncclAllReduce"), dlsym(library, "ncclCommGetAsyncError")};
    memcpy((void *)&nccl.allreduce, (void *)&symbols[0], sizeof *symbols);
    memcpy((void *)&nccl.state, (void *)&symbols[1], sizeof *symbols);
    enum nccl_result state =
        nccl.allreduce(collective->input, collective->output, collective->count, NCCL_UINT32,
                       NCCL_SUM, comm, call->stream);
    cc_gang_info gang = {CC_GANG_INFO_INIT};
    while (state == NCCL_IN_PROGRESS && cc_gang_describe(call, &gang) == CC_OK &&
           !gang.is_aborted) {
        nccl.state(comm, &state);
    }
    return state == NCCL_SUCCESS ? CC_OK : cc_fail(call, "NCCL's state is %d", state);
}

static cc_status nest_gang(cc_call *call, size_t size)
{
    cc_client *client;
    cc_future futures[8];
    cc_buffer buffer = cc_host_buffer("nested", sizeof "nested");
    TRY(cc_task_client(call, &client));
    TRY(cc_put(client, &buffer, NULL, &futures[size]));
    TRY(cc_broadcast(client, futures[size], size, NULL, futures));
    TRY(cc_wait_all(client, futures, size, CC_FOREVER));
    return cc_release_many(client, futures, size + 1);
}

/* The smaller buffer becomes this rank's block of the larger, which is scratch memory. */
static cc_status run_in_place(cc_call *call, cc_collective collective, size_t rank)
{
    size_t input_size = call->inputs[0]->size;
    size_t output_size = call->outputs[0]->size;
    void *scratch;
    TRY(cc_scratch(call, MAX(input_size, output_size), &scratch));
    char *input = (char *)scratch + (input_size < output_size ? rank * input_size : 0);
    collective.output = (char *)scratch + (output_size < input_size ? rank * output_size : 0);
    TRY(cc_copy(call, input, collective.input, input_size));
    collective.input = input;
    TRY(cc_gang_collective(call, &collective));
    return cc_copy(call, call->outputs[0]->data, collective.output, output_size);
}

static cc_status take_part(cc_call *call, cc_collective collective, const cc_gang_info *gang)
{
    const struct member_args *args = call->args;
    pass_gate(args, BEGIN_GATE);
    for (unsigned round = 0; round <= args->n_more_rounds; round++) {
        TRY(args->conduct == MEMBER_CALLS_NCCL ? call_nccl(call, &collective)
            : args->is_in_place                ? run_in_place(call, collective, gang->rank)
                                               : cc_gang_collective(call, &collective));
        TRY(args->synchronizes ? cc_synchronize(call) : CC_OK);
        if (gang->rank == 0) {
            collective.input = collective.output;
            TRY(args->conduct == MEMBER_NESTS_GANG && round == 0 ? nest_gang(call, gang->size)
                                                                 : CC_OK);
        }
    }
    pass_gate(args, END_GATE);
    return CC_OK;
}

static cc_status member(cc_call *call)
{
    const struct member_args *args = call->args;
    cc_gang_info gang = {CC_GANG_INFO_INIT};
    TRY(cc_gang_describe(call, &gang));
    cc_collective collective = args->collective;
    collective.layout = args->layout;
    collective.input = call->n_inputs != 0 ? call->inputs[0]->data : NULL;
    collective.output = call->outputs[0]->data;
    switch (args->conduct) {
    case MEMBER_RETURNS_AT_ONCE:
        return CC_OK;
    case MEMBER_FAILS_AT_ONCE:
        pass_gate(args, BEGIN_GATE);
        return cc_fail(call, "rank %zu gives up", gang.rank);
    case MEMBER_AWAITS_ABORT:
        pass_gate(args, BEGIN_GATE);
        return await_abort(call);
    case MEMBER_HIDES_FAILURE:
        return hide_failure(call, &collective, gang.rank);
    default:
        return take_part(call, collective, &gang);
    }
}

static cc_status check_no_nccl_settings(cc_call *call)
{
    return getenv("NCCL_SOCKET_IFNAME") != NULL || getenv("NCCL_HOSTID") != NULL
               ? cc_fail(call, "a variable of NCCL is set")
               : CC_OK;
}

static const cc_function functions[] = {
    {.name = "member", .host = member, .cuda = member, .flags = CC_FUNCTION_BLOCKING},
    {.name = "check_no_nccl_settings",
     .cuda = check_no_nccl_settings,
     .flags = CC_FUNCTION_BLOCKING}};

CC_PLUGIN(functions)
