/* The function that hello's task runs. A GPU worker takes its CUDA form, from kernels.cu. */
#include "cuda_form.h"

cc_form square_cuda;

static cc_status square_host(cc_call *call)
{
    int number = *(const int *)call->args;
    *(int *)call->outputs[0]->data = number * number;
    return CC_OK;
}

static const cc_function functions[] = {
    {.name = "square", .host = square_host, .cuda = CUDA_FORM(square_cuda)},
};

CC_PLUGIN(functions)
