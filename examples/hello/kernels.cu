/* A CUDA form launches on the task's stream and returns without waiting. */
#include "cuda_form.h"

static __global__ void square(int number, int *result)
{
    *result = number * number;
}

extern "C" cc_status square_cuda(cc_call *call)
{
    int number = *static_cast<const int *>(call->args);
    square<<<1, 1, 0, stream_of(call)>>>(number, static_cast<int *>(call->outputs[0]->data));
    return check_launches(call);
}
