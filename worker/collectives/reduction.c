/* Reduces arrays a tile at a time, so that partial results stay in the first-level cache. The loops
 * are written for the compiler to vectorize. */
#include "worker/collectives/reduction.h"

#include "common/base/macros.h"

#include <math.h>
#include <stdalign.h>
#include <string.h>

enum { TILE_LENGTH = 1024 };

#define FOR_EACH_ELEMENT(expression) \
    for (size_t i = 0; i < length; i++) { \
        element a = ((const element *)left)[i]; \
        element b = ((const element *)right)[i]; \
        ((element *)to)[i] = (element)(expression); \
    }

/* Sums and products are taken in `arithmetic`, which for integers is unsigned so that it wraps. */
#define DEFINE_LOOPS(name, type, arithmetic, quotient, is_nan) \
    static void combine_##name(cc_reduction reduction, void *to, const void *left, \
                               const void *right, size_t length) \
    { \
        typedef type element __attribute__((aligned(1), may_alias)); \
        if (reduction == CC_PROD) { \
            FOR_EACH_ELEMENT((arithmetic)(a) * (arithmetic)(b)) \
        } else if (reduction == CC_MIN) { \
            FOR_EACH_ELEMENT(a < b || is_nan(a) ? a : b) \
        } else if (reduction == CC_MAX) { \
            FOR_EACH_ELEMENT(a > b || is_nan(a) ? a : b) \
        } else { \
            FOR_EACH_ELEMENT((arithmetic)(a) + (arithmetic)(b)) \
        } \
    } \
    static void divide_##name(void *values, size_t divisor, size_t length) \
    { \
        typedef type element __attribute__((aligned(1), may_alias)); \
        for (size_t i = 0; i < length; i++) { \
            ((element *)values)[i] = (element)(((element *)values)[i] / (quotient)divisor); \
        } \
    }

#define NEVER(value) false

DEFINE_LOOPS(uint8, uint8_t, uint32_t, uint32_t, NEVER)
DEFINE_LOOPS(int8, int8_t, uint32_t, int32_t, NEVER)
DEFINE_LOOPS(uint16, uint16_t, uint32_t, uint32_t, NEVER)
DEFINE_LOOPS(int16, int16_t, uint32_t, int32_t, NEVER)
DEFINE_LOOPS(uint32, uint32_t, uint32_t, uint32_t, NEVER)
DEFINE_LOOPS(int32, int32_t, uint32_t, int32_t, NEVER)
DEFINE_LOOPS(uint64, uint64_t, uint64_t, uint64_t, NEVER)
DEFINE_LOOPS(int64, int64_t, uint64_t, int64_t, NEVER)
DEFINE_LOOPS(float32, float, float, float, isnan)
DEFINE_LOOPS(float64, double, double, double, isnan)

typedef uint16_t short_float __attribute__((aligned(1), may_alias));

union float_bits {
    uint32_t bits;
    float value;
};

#define FLOAT_SIGN 0x80000000U
#define FLOAT_INFINITY 0x7f800000U
#define HALF_INFINITY 0x7c00U
#define HALF_NAN 0x7e00U
#define HALF_LEAST_NORMAL 0x0400U
#define BFLOAT_NAN 0x7fc0U

/* A float has this many more bits of fraction than a half, and this much more bias. */
#define EXTRA_FRACTION 13
#define EXTRA_BIAS ((127U - 15U) << 23)

/* Shifts to the right, and rounds to the nearest, with ties to even. */
static uint32_t round_off(uint32_t bits, int n_bits)
{
    return (bits + (1U << (n_bits - 1)) - 1 + ((bits >> n_bits) & 1)) >> n_bits;
}

static void widen_float16(float *to, const short_float *from, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        uint32_t magnitude = from[i] & 0x7fffU;
        union float_bits wide = {(magnitude << EXTRA_FRACTION) + EXTRA_BIAS};
        if (magnitude >= HALF_INFINITY) {
            wide.bits |= FLOAT_INFINITY;
        } else if (magnitude < HALF_LEAST_NORMAL) {
            wide.value = (float)magnitude * 0x1p-24F;
        }
        wide.bits |= ((uint32_t)from[i] << 16) & FLOAT_SIGN;
        to[i] = wide.value;
    }
}

static void narrow_float16(short_float *to, const float *from, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        union float_bits wide = {.value = from[i]};
        uint32_t sign = (wide.bits & FLOAT_SIGN) >> 16;
        wide.bits &= ~FLOAT_SIGN;
        uint32_t magnitude = HALF_NAN;
        if (wide.value < 0x1p-14F) {
            /* The last bit of a float near one half has the weight of a subnormal half's. */
            magnitude = (union float_bits){.value = wide.value + 0.5F}.bits & 0x7ffU;
        } else if (wide.bits <= FLOAT_INFINITY) {
            magnitude = MIN(round_off(wide.bits - EXTRA_BIAS, EXTRA_FRACTION), HALF_INFINITY);
        }
        to[i] = (uint16_t)(sign | magnitude);
    }
}

static void widen_bfloat16(float *to, const short_float *from, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        to[i] = (union float_bits){(uint32_t)from[i] << 16}.value;
    }
}

static void narrow_bfloat16(short_float *to, const float *from, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        uint32_t bits = (union float_bits){.value = from[i]}.bits;
        to[i] = (uint16_t)(isnan(from[i]) ? BFLOAT_NAN : round_off(bits, 16));
    }
}

#define NATIVE(type, bytes) .name = #type, bytes, combine_##type, divide_##type
#define WIDENED(type) .name = #type, 2, combine_float32, divide_float32, widen_##type, narrow_##type

static const struct dtype {
    const char *name;
    size_t size;
    void (*combine)(cc_reduction reduction, void *to, const void *left, const void *right,
                    size_t length);
    void (*divide)(void *values, size_t divisor, size_t length);
    void (*widen)(float *to, const short_float *from, size_t length);
    void (*narrow)(short_float *to, const float *from, size_t length);
} dtypes[DTYPE_COUNT] = {
    [CC_UINT8] = {NATIVE(uint8, 1)},     [CC_INT8] = {NATIVE(int8, 1)},
    [CC_UINT16] = {NATIVE(uint16, 2)},   [CC_INT16] = {NATIVE(int16, 2)},
    [CC_UINT32] = {NATIVE(uint32, 4)},   [CC_INT32] = {NATIVE(int32, 4)},
    [CC_UINT64] = {NATIVE(uint64, 8)},   [CC_INT64] = {NATIVE(int64, 8)},
    [CC_FLOAT16] = {WIDENED(float16)},   [CC_BFLOAT16] = {WIDENED(bfloat16)},
    [CC_FLOAT32] = {NATIVE(float32, 4)}, [CC_FLOAT64] = {NATIVE(float64, 8)},
};

size_t dtype_size(cc_dtype dtype)
{
    return dtypes[dtype].size;
}

const char *dtype_name(cc_dtype dtype)
{
    return dtypes[dtype].name;
}

const char *reduction_name(cc_reduction reduction)
{
    static const char *const names[REDUCTION_COUNT] = {
        [CC_SUM] = "sum", [CC_PROD] = "prod", [CC_MIN] = "min", [CC_MAX] = "max", [CC_AVG] = "avg"};
    return names[reduction];
}

static const void *read_tile(const struct dtype *type, const void *source, size_t offset,
                             size_t length, float *widened)
{
    const void *tile = (const char *)source + offset;
    if (type->widen == NULL) {
        return tile;
    }
    type->widen(widened, tile, length);
    return widened;
}

void reduction_apply(cc_dtype dtype, cc_reduction reduction, void *output,
                     const void *const *sources, size_t n_sources, size_t size)
{
    const struct dtype *type = &dtypes[dtype];
    alignas(CACHE_LINE) float partial[2 * TILE_LENGTH]; /* It has room for doubles too. */
    alignas(CACHE_LINE) float widened[TILE_LENGTH];
    for (size_t offset = 0; offset < size; offset += TILE_LENGTH * type->size) {
        size_t length = MIN((size - offset) / type->size, TILE_LENGTH);
        void *tile = (char *)output + offset;
        void *result = type->narrow != NULL ? partial : tile;
        const void *left = read_tile(type, sources[0], offset, length, partial);
        for (size_t i = 1; i < n_sources; i++) {
            const void *right = read_tile(type, sources[i], offset, length, widened);
            type->combine(reduction, i + 1 < n_sources ? partial : result, left, right, length);
            left = partial;
        }
        if (reduction == CC_AVG) {
            type->divide(result, n_sources, length);
        }
        if (type->narrow != NULL) {
            type->narrow(tile, partial, length);
        }
    }
}
