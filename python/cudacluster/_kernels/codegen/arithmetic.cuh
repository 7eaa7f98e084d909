/* The types and the arithmetic of generated kernels. No header is included, since the headers would
 * take far longer to compile than a kernel does. */

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
struct u128 {
    u64 low, high;
};

#define INLINE static __device__ __forceinline__

/* Integers wrap around, also where C++ leaves that undefined. */
template <class T> INLINE T add(T a, T b)
{
    return (T)((u64)a + (u64)b);
}
template <class T> INLINE T subtract(T a, T b)
{
    return (T)((u64)a - (u64)b);
}
template <class T> INLINE T multiply(T a, T b)
{
    return (T)((u64)a * (u64)b);
}

/* The compiler never contracts these intrinsics, so each operation rounds as it does alone. */
INLINE float add(float a, float b)
{
    return __fadd_rn(a, b);
}
INLINE float subtract(float a, float b)
{
    return __fsub_rn(a, b);
}
INLINE float multiply(float a, float b)
{
    return __fmul_rn(a, b);
}
INLINE double add(double a, double b)
{
    return __dadd_rn(a, b);
}
INLINE double subtract(double a, double b)
{
    return __dsub_rn(a, b);
}
INLINE double multiply(double a, double b)
{
    return __dmul_rn(a, b);
}

/* A NaN in either operand is the result. */
template <class T> INLINE T larger(T a, T b)
{
    return a > b || a != a ? a : b;
}
template <class T> INLINE T smaller(T a, T b)
{
    return a < b || a != a ? a : b;
}

template <class T> INLINE T floor_quotient(T a, T b)
{
    if (b == 0 || (b < 0 && b == (T)-1)) {
        return multiply(a, b);
    }
    return (T)(a / b - (a % b != 0 && (a < 0) != (b < 0)));
}

template <class T> INLINE T floor_remainder(T a, T b)
{
    return b == 0 ? b : subtract(a, multiply(floor_quotient(a, b), b));
}

/* A negative exponent gives the whole part of the fraction, as in CuPy. */
template <class T> INLINE T integer_power(T base, T exponent)
{
    if (exponent < 0 && base != 1 && base != (T)-1) {
        return 0;
    }
    T result = 1;
    for (u64 bits = exponent < 0 ? exponent & 1 : exponent; bits != 0; bits >>= 1) {
        result = bits & 1 ? multiply(result, base) : result;
        base = multiply(base, base);
    }
    return result;
}
