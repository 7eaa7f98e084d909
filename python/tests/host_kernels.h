/* Lets a C++ compiler build fused kernels for the CPU. A block's threads run one after another from
 * the last to the first, which needs no barrier: a thread reads only what later ones wrote. */

#define __device__
#define __global__
#define __shared__ static
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __syncthreads()
#define memcpy __builtin_memcpy
#define isinf __builtin_isinf
#define isfinite __builtin_isfinite
#define signbit __builtin_signbit

#define __fadd_rn(a, b) ((a) + (b))
#define __fsub_rn(a, b) ((a) - (b))
#define __fmul_rn(a, b) ((a) * (b))
#define __dadd_rn __fadd_rn
#define __dsub_rn __fsub_rn
#define __dmul_rn __fmul_rn

#define MATH(name) \
    template <class... Rest> static float name(float first, Rest... rest) \
    { \
        return __builtin_##name##f(first, rest...); \
    } \
    template <class... Rest> static double name(double first, Rest... rest) \
    { \
        return __builtin_##name(first, rest...); \
    }

static struct {
    unsigned x;
} threadIdx, blockIdx;

template <class T> static T __shfl_down_sync(unsigned, T value, unsigned distance)
{
    static T offered[32][1024];
    offered[distance][threadIdx.x] = value;
    return threadIdx.x % 32 + distance < 32 ? offered[distance][threadIdx.x + distance] : value;
}

template <class Parts>
static void run_grid(void (*kernel)(Parts), const void *parts, unsigned blocks, unsigned threads)
{
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
        for (threadIdx.x = threads; threadIdx.x-- != 0;) {
            kernel(*(const Parts *)parts);
        }
    }
}
