/* The CUDA forms are calls of cuBLAS and cuSOLVER. A function that does not block always runs on
 * the stream that its set-up was given, so a handle is bound to that once. */
#include "tiles.h"

#include <cublas_v2.h>
#include <cusolverDn.h>

static const double one = 1;
static const double minus_one = -1;

static cc_status check_blas(cc_call *call, cublasStatus_t status)
{
    return status == CUBLAS_STATUS_SUCCESS
               ? CC_OK
               : cc_fail(call, "cuBLAS: %s", cublasGetStatusString(status));
}

static cc_status check_solver(cc_call *call, cusolverStatus_t status)
{
    return status == CUSOLVER_STATUS_SUCCESS ? CC_OK : cc_fail(call, "cuSOLVER error %d", status);
}

cc_status create_blas(cc_call *call)
{
    cublasHandle_t handle;
    if (call->device != CC_DEVICE_CUDA) {
        return CC_OK;
    }
    cc_status status = check_blas(call, cublasCreate(&handle));
    if (status == CC_OK) {
        cublasSetStream(handle, call->stream);
        call->state = handle;
    }
    return status;
}

cc_status create_solver(cc_call *call)
{
    cusolverDnHandle_t handle;
    if (call->device != CC_DEVICE_CUDA) {
        return CC_OK;
    }
    cc_status status = check_solver(call, cusolverDnCreate(&handle));
    if (status == CC_OK) {
        cusolverDnSetStream(handle, call->stream);
        call->state = handle;
    }
    return status;
}

void destroy_blas(void *state)
{
    if (state != NULL) {
        cublasDestroy(state);
    }
}

void destroy_solver(void *state)
{
    if (state != NULL) {
        cusolverDnDestroy(state);
    }
}

cc_status potrf_cuda(cc_call *call)
{
    int n = side_of(call);
    double *c = call->outputs[0]->data;
    int length = 0;
    void *workspace = NULL;
    cc_status status = check_solver(
        call, cusolverDnDpotrf_bufferSize(call->state, CUBLAS_FILL_MODE_LOWER, n, c, n, &length));
    if (status == CC_OK) {
        status = cc_scratch(call, (size_t)length * sizeof *c, &workspace);
    }
    if (status == CC_OK) {
        status = check_solver(call, cusolverDnDpotrf(call->state, CUBLAS_FILL_MODE_LOWER, n, c, n,
                                                     workspace, length, call->outputs[1]->data));
    }
    return status;
}

cc_status trsm_cuda(cc_call *call)
{
    int n = side_of(call);
    return check_blas(call, cublasDtrsm(call->state, CUBLAS_SIDE_RIGHT, CUBLAS_FILL_MODE_LOWER,
                                        CUBLAS_OP_T, CUBLAS_DIAG_NON_UNIT, n, n, &one,
                                        call->inputs[1]->data, n, call->outputs[0]->data, n));
}

cc_status syrk_cuda(cc_call *call)
{
    int n = side_of(call);
    return check_blas(call, cublasDsyrk(call->state, CUBLAS_FILL_MODE_LOWER, CUBLAS_OP_N, n, n,
                                        &minus_one, call->inputs[1]->data, n, &one,
                                        call->outputs[0]->data, n));
}

cc_status gemm_cuda(cc_call *call)
{
    int n = side_of(call);
    return check_blas(call, cublasDgemm(call->state, CUBLAS_OP_N, CUBLAS_OP_T, n, n, n, &minus_one,
                                        call->inputs[1]->data, n, call->inputs[2]->data, n, &one,
                                        call->outputs[0]->data, n));
}
