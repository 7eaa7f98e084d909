/* What a member asks of a collective operation: its checks, and the declaration by which the
 * members compare their calls before any of them relies on the others. */
#pragma once

#include "common/base/status.h"

#include <cudacluster/collective.h>

/* cc_gang_nccl() is declared as this operation. */
#define OPERATION_GET_NCCL ((cc_operation)(CC_BARRIER + 1))

/* What a rank has of NCCL. All zero means that it cannot use NCCL for this operation. */
struct nccl_offer {
    uint64_t gpu;          /* NCCL refuses two ranks that have the same number here. */
    uint64_t communicator; /* The run that made the one which it has for this gang, or zero. */
};

/* This goes on the wire as it is. All ranks must have the same bytes before `nccl`. */
struct declaration {
    uint32_t operation;
    uint32_t dtype;
    uint32_t reduction;
    uint32_t root;
    uint64_t count;
    uint64_t layout_digest;
    char layout[CC_MAX_LAYOUT_SIZE + 1];
    struct nccl_offer nccl;
};

const char *operation_name(cc_operation operation);

static inline bool operation_reduces(cc_operation operation)
{
    return operation == CC_ALLREDUCE || operation == CC_REDUCE_SCATTER;
}

/* Checks that the fields from `operation` to `count` are possible among `n_ranks`. */
cc_status operation_check(const cc_collective *collective, size_t n_ranks);

/* These two take a call that has been checked. */
size_t operation_input_size(const cc_collective *collective);
size_t operation_output_size(const cc_collective *collective, size_t n_ranks);

cc_status operation_check_buffers(const cc_collective *collective, size_t rank, size_t n_ranks);

struct declaration operation_declare(const cc_collective *collective);

/* Fails, in the same words on every rank, unless all declarations agree. */
cc_status operation_compare(const struct declaration *declarations, size_t n_ranks);
