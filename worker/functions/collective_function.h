/* The built-in function whose gangs carry out the collective operations on futures. */
#pragma once

#include <cudacluster/collective.h>

#define COLLECTIVE_FUNCTION_NAME "cudacluster.collective"

enum { COLLECTIVE_FUNCTION_FLAGS = CC_FUNCTION_BLOCKING | CC_FUNCTION_AT_HOME };

/* A member has one CC_SIZE_LATER output. It has one input, unless it is in a broadcast and its rank
 * is not zero. */
struct collective_arguments {
    cc_operation operation;
    cc_dtype dtype;
    cc_reduction reduction;
};

cc_status collective_function_run(cc_call *call);
