/* A test double of NCCL, which lies beside the driver's double and runs on it. Ranks meet through
 * files in FAKE_CUDA_STATE, and each line of `nccl.log` there tells of one call.
 *
 * It is as unforgiving as NCCL over NVLink:
 * - An operation is a kernel that waits for all ranks. It never notices a death or a mismatch, and
 *   ends only at an abort, with garbage in its output.
 * - A non-blocking call does its work only when its state is polled, and no call may come before.
 *   NCCL does that work on a thread of its own, so the per-thread default stream is refused.
 * - Two ranks on one GPU are refused unless their NCCL_HOSTID differs.
 * - Using a communicator after its abort, or from two threads at once, ends the process. */
#include "common/base/macros.h"
#include "common/base/text.h"
#include "common/device/nccl_library.h"
#include "tests/fake_cuda/fake_cuda_twin.h"
#include "worker/collectives/reduction.h"

#include <cuda.h>

#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

enum { MAX_RANKS = 16, IDENTITY_SIZE = 128, GARBAGE = 0xee, POLL_MICROSECONDS = 100 };

/* All ranks must agree on this. */
struct signature {
    uint64_t size; /* of the input */
    cc_operation operation;
    cc_dtype dtype;
    cc_reduction reduction;
    int root;
};

struct operation {
    struct signature signature;
    struct nccl_comm *comm;
    const char *input;
    char *output;
    CUstream stream;
    unsigned number;
};

struct nccl_comm {
    struct nccl_comm *older; /* An aborted communicator stays, so that its use can be caught. */
    struct nccl_id id;
    int rank;
    int n_ranks;
    CUcontext context;
    CUfunction kernel;
    enum nccl_result state;
    struct operation pending; /* Its number is zero for the set-up. */
    atomic_bool is_in_call;
    atomic_bool is_aborted;
    atomic_int n_kernels;
};

static struct nccl_comm *_Atomic newest;

/* The double knows only the group that sends a block to each rank, in order, and receives one. */
static _Thread_local struct {
    bool is_open;
    struct operation operation;
    size_t n_sends;
    size_t n_receives;
} group;

static void require(bool condition, const char *rule)
{
    if (!condition) {
        fprintf(stderr, "the double of NCCL: %s\n", rule);
        abort();
    }
}

struct file_name {
    char text[PATH_MAX];
};

static struct file_name in_state_folder(const char *name)
{
    struct file_name path = {""};
    const char *folder = getenv("FAKE_CUDA_STATE");
    require(folder != NULL, "FAKE_CUDA_STATE is not set");
    text_append(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}

static void note_call(const char *call, const char *detail)
{
    int fd = open(in_state_folder("nccl.log").text, O_WRONLY | O_APPEND | O_CREAT, 0600);
    dprintf(fd, "%s %s\n", call, detail != NULL ? detail : "");
    close(fd);
}

static struct file_name file_of(const struct nccl_comm *comm, unsigned number, int rank)
{
    struct file_name path = in_state_folder(comm->id.bytes);
    text_append(path.text, sizeof path.text, "-%u-%d", number, rank);
    return path;
}

static void publish(const struct operation *operation, const void *data)
{
    struct file_name draft = file_of(operation->comm, UINT_MAX, operation->comm->rank);
    FILE *file = fopen(draft.text, "w");
    require(file != NULL, "cannot write to FAKE_CUDA_STATE");
    fwrite(&operation->signature, sizeof operation->signature, 1, file);
    if (data != NULL) {
        fwrite(data, operation->signature.size, 1, file);
    }
    require(fclose(file) == 0 &&
                rename(draft.text,
                       file_of(operation->comm, operation->number, operation->comm->rank).text) ==
                    0,
            "cannot write to FAKE_CUDA_STATE");
}

/* Returns whether the rank has made the same call. If so, `data` gets its input. */
static bool collect(const struct operation *operation, int rank, void *data)
{
    FILE *file = fopen(file_of(operation->comm, operation->number, rank).text, "r");
    if (file == NULL) {
        return false;
    }
    struct signature theirs;
    bool agrees = fread(&theirs, sizeof theirs, 1, file) == 1 &&
                  memcmp(&theirs, &operation->signature, sizeof theirs) == 0;
    bool has_input = agrees && (theirs.operation != CC_BROADCAST || rank == theirs.root);
    agrees = agrees && (!has_input || fread(data, theirs.size, 1, file) == 1);
    fclose(file);
    return agrees;
}

static size_t output_size_of(const struct operation *operation)
{
    size_t size = operation->signature.size;
    size_t n_ranks = (size_t)operation->comm->n_ranks;
    cc_operation kind = operation->signature.operation;
    return kind == CC_ALLGATHER        ? size * n_ranks
           : kind == CC_REDUCE_SCATTER ? size / n_ranks
                                       : size;
}

static void compute(const struct operation *operation, const char *inputs, char *output)
{
    const struct signature *call = &operation->signature;
    size_t n_ranks = (size_t)operation->comm->n_ranks;
    size_t block = call->size / n_ranks;
    bool scatters = call->operation == CC_REDUCE_SCATTER || call->operation == CC_ALLTOALL;
    const void *sources[MAX_RANKS];
    for (size_t i = 0; i < n_ranks; i++) {
        sources[i] =
            inputs + i * call->size + (scatters ? (size_t)operation->comm->rank * block : 0);
    }
    if (call->operation == CC_ALLTOALL) {
        for (size_t i = 0; i < n_ranks; i++) {
            memcpy(output + i * block, sources[i], block);
        }
    } else if (call->operation == CC_BROADCAST || call->operation == CC_ALLGATHER || n_ranks == 1) {
        memcpy(output, inputs + (size_t)call->root * call->size, output_size_of(operation));
    } else {
        reduction_apply(call->dtype, call->reduction, output, sources, n_ranks,
                        output_size_of(operation));
    }
}

static void run_operation(const struct fake_cuda_launch *launch)
{
    const struct operation *operation = launch->parameters[0];
    struct nccl_comm *comm = operation->comm;
    const struct signature *call = &operation->signature;
    bool has_input = call->operation != CC_BROADCAST || comm->rank == call->root;
    char *output = launch->access(launch, operation->output, output_size_of(operation));
    char *inputs = malloc(call->size * (size_t)comm->n_ranks);
    require(output != NULL && inputs != NULL, "an output is not in the GPU's memory");
    publish(operation, has_input ? launch->access(launch, operation->input, call->size) : NULL);
    int rank = 0;
    while (rank < comm->n_ranks && !comm->is_aborted) {
        if (collect(operation, rank, inputs + (size_t)rank * call->size)) {
            rank++;
        } else {
            usleep(POLL_MICROSECONDS);
        }
    }
    if (rank == comm->n_ranks) {
        compute(operation, inputs, output);
        unlink(file_of(comm, operation->number - 1, comm->rank).text);
    } else {
        memset(output, GARBAGE, output_size_of(operation));
    }
    free(inputs);
    comm->n_kernels--;
}

FAKE_CUDA_TWIN(nccl_kernel, run_operation, sizeof(struct operation));

static void enter(struct nccl_comm *comm)
{
    require(!comm->is_aborted, "a communicator is used after its abort");
    require(!atomic_exchange(&comm->is_in_call, true), "two threads use a communicator at once");
}

static enum nccl_result leave(struct nccl_comm *comm, enum nccl_result result)
{
    comm->is_in_call = false;
    return result;
}

EXPORTED enum nccl_result ncclGetVersion(int *version)
{
    *version = 22809;
    return NCCL_SUCCESS;
}

EXPORTED const char *ncclGetErrorString(enum nccl_result result)
{
    return result == NCCL_INVALID_USAGE ? "invalid usage" : "another error";
}

EXPORTED const char *ncclGetLastError(struct nccl_comm *comm)
{
    (void)comm;
    return "";
}

EXPORTED enum nccl_result ncclGetUniqueId(struct nccl_id *id)
{
    unsigned long long number = 0;
    require(getrandom(&number, sizeof number, 0) == sizeof number, "there is no random number");
    *id = (struct nccl_id){""};
    text_append(id->bytes, sizeof id->bytes, "nccl-%llx", number);
    return NCCL_SUCCESS;
}

EXPORTED enum nccl_result ncclCommInitRankConfig(struct nccl_comm **made, int n_ranks,
                                                 struct nccl_id id, int rank,
                                                 struct nccl_config *config)
{
    static const uint32_t image[] = {0xba55ed50};
    if (config->magic != 0xcafebeef || n_ranks > MAX_RANKS || rank < 0 || rank >= n_ranks) {
        return NCCL_INVALID_ARGUMENT;
    }
    require(config->is_blocking == 0, "only non-blocking communicators are known");
    note_call("init", getenv("NCCL_SOCKET_IFNAME"));
    struct nccl_comm *comm = malloc(sizeof *comm);
    require(comm != NULL, "out of host memory");
    *comm =
        (struct nccl_comm){.id = id, .rank = rank, .n_ranks = n_ranks, .state = NCCL_IN_PROGRESS};
    comm->older = atomic_exchange(&newest, comm);
    comm->pending = (struct operation){{IDENTITY_SIZE}, comm};
    CUmodule module;
    CUdevice device;
    char identity[IDENTITY_SIZE] = "";
    if (cuCtxGetCurrent(&comm->context) != CUDA_SUCCESS ||
        cuModuleLoadData(&module, image) != CUDA_SUCCESS ||
        cuModuleGetFunction(&comm->kernel, module, "nccl_kernel") != CUDA_SUCCESS ||
        cuCtxGetDevice(&device) != CUDA_SUCCESS ||
        cuDeviceGetPCIBusId(identity, sizeof identity, device) != CUDA_SUCCESS) {
        return NCCL_CUDA_ERROR;
    }
    const char *host = getenv("NCCL_HOSTID");
    text_append(identity, sizeof identity, " %s", host != NULL ? host : "");
    publish(&comm->pending, identity);
    *made = comm;
    return NCCL_IN_PROGRESS;
}

static enum nccl_result poll_set_up(const struct nccl_comm *comm)
{
    char identities[MAX_RANKS][IDENTITY_SIZE];
    for (int rank = 0; rank < comm->n_ranks; rank++) {
        if (!collect(&comm->pending, rank, identities[rank])) {
            return NCCL_IN_PROGRESS;
        }
        for (int other = 0; other < rank; other++) {
            if (strcmp(identities[other], identities[rank]) == 0) {
                return NCCL_INVALID_USAGE;
            }
        }
    }
    return NCCL_SUCCESS;
}

static enum nccl_result launch_pending(struct nccl_comm *comm)
{
    cuCtxPushCurrent(comm->context);
    comm->n_kernels++;
    CUresult result = cuLaunchKernel(comm->kernel, 1, 1, 1, 1, 1, 1, 0, comm->pending.stream,
                                     (void *[]){&comm->pending}, NULL);
    comm->n_kernels -= result != CUDA_SUCCESS;
    cuCtxPopCurrent(&(CUcontext){NULL});
    return result == CUDA_SUCCESS ? NCCL_SUCCESS : NCCL_CUDA_ERROR;
}

EXPORTED enum nccl_result ncclCommGetAsyncError(struct nccl_comm *comm, enum nccl_result *state)
{
    enter(comm);
    *state = comm->state;
    if (comm->state == NCCL_IN_PROGRESS) {
        comm->state = comm->pending.number == 0 ? poll_set_up(comm) : launch_pending(comm);
    }
    return leave(comm, NCCL_SUCCESS);
}

EXPORTED enum nccl_result ncclCommAbort(struct nccl_comm *comm)
{
    enter(comm);
    note_call("abort", NULL);
    comm->is_aborted = true;
    while (comm->n_kernels != 0) {
        usleep(POLL_MICROSECONDS);
    }
    return leave(comm, NCCL_SUCCESS);
}

static enum nccl_result enqueue(struct operation operation)
{
    struct nccl_comm *comm = operation.comm;
    enter(comm);
    if (comm->state != NCCL_SUCCESS) {
        return leave(comm, comm->state == NCCL_IN_PROGRESS ? NCCL_INVALID_ARGUMENT : comm->state);
    }
    require(operation.stream != CU_STREAM_PER_THREAD, "another thread's stream would be used");
    note_call("operation", NULL);
    operation.number = comm->pending.number + 1;
    comm->pending = operation;
    comm->state = NCCL_IN_PROGRESS;
    return leave(comm, NCCL_IN_PROGRESS);
}

/* The types and the reductions are in the order of their numbers in nccl.h. */
static struct signature sign(cc_operation operation, size_t count, unsigned type,
                             unsigned reduction, int root)
{
    static const cc_dtype dtypes[] = {CC_INT8,   CC_UINT8,   CC_INT32,   CC_UINT32,  CC_INT64,
                                      CC_UINT64, CC_FLOAT16, CC_FLOAT32, CC_FLOAT64, CC_BFLOAT16};
    static const cc_reduction reductions[] = {CC_SUM, CC_PROD, CC_MAX, CC_MIN, CC_AVG};
    require(type < COUNT_OF(dtypes) && reduction < COUNT_OF(reductions), "a number is unknown");
    return (struct signature){count * dtype_size(dtypes[type]), operation, dtypes[type],
                              reductions[reduction], root};
}

EXPORTED enum nccl_result ncclAllReduce(const void *input, void *output, size_t count,
                                        unsigned type, unsigned reduction, struct nccl_comm *comm,
                                        CUstream stream)
{
    struct signature signature = sign(CC_ALLREDUCE, count, type, reduction, 0);
    return enqueue((struct operation){signature, comm, input, output, stream});
}

EXPORTED enum nccl_result ncclReduceScatter(const void *input, void *output, size_t count,
                                            unsigned type, unsigned reduction,
                                            struct nccl_comm *comm, CUstream stream)
{
    struct signature signature =
        sign(CC_REDUCE_SCATTER, count * (size_t)comm->n_ranks, type, reduction, 0);
    return enqueue((struct operation){signature, comm, input, output, stream});
}

EXPORTED enum nccl_result ncclBroadcast(const void *input, void *output, size_t count,
                                        unsigned type, int root, struct nccl_comm *comm,
                                        CUstream stream)
{
    struct signature signature = sign(CC_BROADCAST, count, type, 0, root);
    return enqueue((struct operation){signature, comm, input, output, stream});
}

EXPORTED enum nccl_result ncclAllGather(const void *input, void *output, size_t count,
                                        unsigned type, struct nccl_comm *comm, CUstream stream)
{
    struct signature signature = sign(CC_ALLGATHER, count, type, 0, 0);
    return enqueue((struct operation){signature, comm, input, output, stream});
}

EXPORTED enum nccl_result ncclGroupStart(void)
{
    group.is_open = true;
    group.n_sends = group.n_receives = 0;
    return NCCL_SUCCESS;
}

EXPORTED enum nccl_result ncclSend(const void *data, size_t count, unsigned type, int peer,
                                   struct nccl_comm *comm, CUstream stream)
{
    struct signature signature = sign(CC_ALLTOALL, count * (size_t)comm->n_ranks, type, 0, 0);
    if (peer == 0) {
        group.operation = (struct operation){signature, comm, data, NULL, stream};
    }
    size_t offset = (size_t)peer * signature.size / (size_t)comm->n_ranks;
    require(group.is_open && (size_t)peer == group.n_sends++ &&
                data == group.operation.input + offset,
            "a send is no part of an alltoall");
    return NCCL_SUCCESS;
}

EXPORTED enum nccl_result ncclRecv(void *data, size_t count, unsigned type, int peer,
                                   struct nccl_comm *comm, CUstream stream)
{
    if (peer == 0) {
        group.operation.output = data;
    }
    size_t offset = (size_t)peer * sign(CC_ALLTOALL, count, type, 0, 0).size;
    require(group.is_open && (size_t)peer == group.n_receives++ && comm == group.operation.comm &&
                stream == group.operation.stream && data == group.operation.output + offset,
            "a receive is no part of an alltoall");
    return NCCL_SUCCESS;
}

EXPORTED enum nccl_result ncclGroupEnd(void)
{
    require(group.is_open && group.n_sends == group.n_receives &&
                group.n_sends == (size_t)group.operation.comm->n_ranks,
            "a group is no alltoall");
    group.is_open = false;
    return enqueue(group.operation);
}
