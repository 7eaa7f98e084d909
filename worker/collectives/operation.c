/* Checks a member's call, and words the errors of members that disagree. */
#include "worker/collectives/operation.h"

#include "common/base/id_map.h"
#include "common/base/text.h"
#include "worker/collectives/reduction.h"

#include <inttypes.h>
#include <string.h>

/* No memory is this large. */
#define MAX_BUFFER_SIZE ((size_t)1 << 47)

#define refuse(...) status_set(CC_ERROR_ARGUMENT, __VA_ARGS__)

const char *operation_name(cc_operation operation)
{
    static const char *const names[] = {
        [CC_ALLREDUCE] = "allreduce",
        [CC_BROADCAST] = "broadcast",
        [CC_ALLGATHER] = "allgather",
        [CC_REDUCE_SCATTER] = "reduce_scatter",
        [CC_ALLTOALL] = "alltoall",
        [CC_BARRIER] = "barrier",
        [OPERATION_GET_NCCL] = "cc_gang_nccl",
    };
    return operation != 0 && (size_t)operation < COUNT_OF(names) ? names[operation] : "unknown";
}

cc_status operation_check(const cc_collective *collective, size_t n_ranks)
{
    cc_operation operation = collective->operation;
    if (operation < CC_ALLREDUCE || operation > CC_BARRIER) {
        return refuse("a collective's 'operation' is %d, which is no cc_operation", (int)operation);
    }
    if ((unsigned)collective->dtype >= DTYPE_COUNT) {
        return refuse("a collective's 'dtype' is %d, which is no cc_dtype", (int)collective->dtype);
    }
    if ((unsigned)collective->reduction >= REDUCTION_COUNT) {
        return refuse("a collective's 'reduction' is %d, which is no cc_reduction",
                      (int)collective->reduction);
    }
    if (collective->root >= n_ranks) {
        return refuse("a collective's 'root' is %u, but there are %zu ranks", collective->root,
                      n_ranks);
    }
    size_t n_copies = operation == CC_ALLGATHER ? n_ranks : 1;
    if (collective->count > MAX_BUFFER_SIZE / dtype_size(collective->dtype) / n_copies) {
        return refuse("no memory holds the result of a collective of %zu elements",
                      collective->count);
    }
    if ((operation == CC_REDUCE_SCATTER || operation == CC_ALLTOALL) &&
        collective->count % n_ranks != 0) {
        return refuse("%s cannot divide %zu elements among %zu ranks", operation_name(operation),
                      collective->count, n_ranks);
    }
    return CC_OK;
}

size_t operation_input_size(const cc_collective *collective)
{
    return collective->operation != CC_BARRIER ? collective->count * dtype_size(collective->dtype)
                                               : 0;
}

size_t operation_output_size(const cc_collective *collective, size_t n_ranks)
{
    size_t size = operation_input_size(collective);
    if (collective->operation == CC_ALLGATHER) {
        return size * n_ranks;
    }
    return collective->operation == CC_REDUCE_SCATTER ? size / n_ranks : size;
}

cc_status operation_check_buffers(const cc_collective *collective, size_t rank, size_t n_ranks)
{
    cc_operation operation = collective->operation;
    size_t input_size = operation_input_size(collective);
    size_t output_size = operation_output_size(collective, n_ranks);
    uintptr_t input = (uintptr_t)collective->input;
    uintptr_t output = (uintptr_t)collective->output;
    bool has_input = operation != CC_BROADCAST || rank == collective->root;
    if (input_size != 0 && ((has_input && input == 0) || output == 0)) {
        return refuse("the 'input' or the 'output' of %s is NULL", operation_name(operation));
    }
    bool overlaps = has_input && input < output + output_size && output < input + input_size;
    bool is_in_place = operation == CC_ALLGATHER ? input == output + rank * input_size
                       : operation == CC_REDUCE_SCATTER
                           ? output == input + rank * output_size
                           : input == output && operation != CC_ALLTOALL;
    return overlaps && !is_in_place
               ? refuse("the 'input' and the 'output' of %s overlap", operation_name(operation))
               : CC_OK;
}

struct declaration operation_declare(const cc_collective *collective)
{
    cc_operation operation = collective->operation;
    struct declaration declaration = {
        .operation = operation,
        .dtype = operation < CC_BARRIER ? collective->dtype : 0,
        .reduction = operation_reduces(operation) ? collective->reduction : 0,
        .root = operation == CC_BROADCAST ? collective->root : 0,
        .count = operation < CC_BARRIER ? collective->count : 0,
    };
    size_t length = collective->layout != NULL ? strlen(collective->layout) : 0;
    if (length != 0) {
        declaration.layout_digest = id_of_bytes(collective->layout, length);
        memcpy(declaration.layout, collective->layout, MIN(length, CC_MAX_LAYOUT_SIZE));
    }
    return declaration;
}

struct call_text {
    char text[2 * CC_MAX_LAYOUT_SIZE];
};

static struct call_text describe(const struct declaration *declaration)
{
    struct call_text call = {""};
    cc_operation operation = (cc_operation)declaration->operation;
    text_copy(call.text, sizeof call.text, operation_name(operation));
    if (operation_reduces(operation)) {
        text_append(call.text, sizeof call.text, " (%s)",
                    reduction_name((cc_reduction)(declaration->reduction % REDUCTION_COUNT)));
    }
    if (operation < CC_BARRIER) {
        text_append(call.text, sizeof call.text, " of %" PRIu64 " %s", declaration->count,
                    dtype_name((cc_dtype)(declaration->dtype % DTYPE_COUNT)));
    }
    if (operation == CC_BROADCAST) {
        text_append(call.text, sizeof call.text, " from rank %" PRIu32, declaration->root);
    }
    if (declaration->layout[0] != '\0') {
        text_append(call.text, sizeof call.text, " as %.*s", CC_MAX_LAYOUT_SIZE,
                    declaration->layout);
    }
    return call;
}

cc_status operation_compare(const struct declaration *declarations, size_t n_ranks)
{
    for (size_t rank = 1; rank < n_ranks; rank++) {
        if (memcmp(&declarations[0], &declarations[rank], offsetof(struct declaration, nccl)) !=
            0) {
            return refuse("the members disagree: rank 0 calls %s, but rank %zu calls %s",
                          describe(&declarations[0]).text, rank,
                          describe(&declarations[rank]).text);
        }
    }
    return CC_OK;
}
