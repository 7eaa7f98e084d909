/* The four tasks of a tiled Cholesky factorisation. A tile is a square of doubles in column-major
 * order, whose side is the task's argument, an int. Each task updates its first input, C, in place.
 *
 *   potrf(C)        C = L, where L Lᵀ = C, in the lower triangle. Its second output is an int:
 * zero, or the order of the first minor that is not positive definite trsm(C, L)      C = C L⁻ᵀ
 *   syrk(C, A)      C = C - A Aᵀ, in the lower triangle
 *   gemm(C, A, B)   C = C - A Bᵀ */
#ifndef EXAMPLES_TILES_H
#define EXAMPLES_TILES_H

#include <cudacluster/function.h>

static inline int side_of(const cc_call *call)
{
    return *(const int *)call->args;
}

cc_form potrf_cuda, trsm_cuda, syrk_cuda, gemm_cuda;

/* On a GPU, each function keeps a library's handle as its state. */
cc_form create_blas, create_solver;
cc_destructor destroy_blas, destroy_solver;

#endif
