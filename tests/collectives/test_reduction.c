/* Tests of the arithmetic of reductions in host memory. */
#include "common/base/macros.h"
#include "tests/support/support.h"
#include "worker/collectives/reduction.h"

#include <math.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): a type takes none. */
#define REDUCE(type, dtype, reduction, a, b, c) \
    (*(type *)reduce_three(dtype, reduction, (type[]){a, b, c}))
/* NOLINTEND(bugprone-macro-parentheses) */

/* The result replaces the second element. */
static void *reduce_three(cc_dtype dtype, cc_reduction reduction, void *elements)
{
    size_t size = dtype_size(dtype);
    char *second = (char *)elements + size;
    reduction_apply(dtype, reduction, second, (const void *[]){elements, second, second + size}, 3,
                    size);
    return second;
}

START_TEST(integers_wrap_around_and_keep_their_sign)
{
    ck_assert_int_eq(REDUCE(int32_t, CC_INT32, CC_SUM, INT32_MAX, 1, 1), INT32_MIN + 1);
    ck_assert_int_eq(REDUCE(uint16_t, CC_UINT16, CC_PROD, 65535, 65535, 3), 3);
    ck_assert_int_eq(REDUCE(int64_t, CC_INT64, CC_PROD, INT64_MIN, -1, 1), INT64_MIN);
    ck_assert_int_eq(REDUCE(int8_t, CC_INT8, CC_AVG, -5, -1, -1), -2);
    ck_assert_int_eq(REDUCE(int64_t, CC_INT64, CC_AVG, -5, -1, -1), -2);
    ck_assert_int_eq(REDUCE(int16_t, CC_INT16, CC_MIN, 1, -1, 0), -1);
    ck_assert_uint_eq(REDUCE(uint64_t, CC_UINT64, CC_MAX, 1, UINT64_MAX, 0), UINT64_MAX);
}

START_TEST(a_nan_wins_a_minimum_or_a_maximum)
{
    ck_assert_float_nan(REDUCE(float, CC_FLOAT32, CC_MIN, NAN, 1, 0));
    ck_assert_float_nan(REDUCE(float, CC_FLOAT32, CC_MAX, 1, NAN, 2));
    ck_assert_double_nan(REDUCE(double, CC_FLOAT64, CC_MIN, 1, 0, NAN));
}

/* The least of a number and two infinities is that number, after both conversions. */
START_TEST(every_short_float_survives_its_conversions)
{
    static const struct {
        cc_dtype dtype;
        uint16_t infinity;
    } types[] = {{CC_FLOAT16, 0x7c00}, {CC_BFLOAT16, 0x7f80}};
    uint16_t infinity = types[_i].infinity;
    for (unsigned bits = 0; bits <= UINT16_MAX; bits++) {
        unsigned least =
            REDUCE(uint16_t, types[_i].dtype, CC_MIN, (uint16_t)bits, infinity, infinity);
        if ((bits & 0x7fff) > infinity ? (least & 0x7fff) <= infinity : least != bits) {
            ck_abort_msg("%#x has become %#x", bits, least);
        }
    }
}

START_TEST(short_floats_are_rounded_once_and_to_even)
{
    enum { ONE = 0x3c00, HALF_OF_LAST_BIT = 0x1000, LARGEST = 0x7bff, SIXTEEN = 0x4c00 };
    ck_assert_uint_eq(REDUCE(uint16_t, CC_FLOAT16, CC_SUM, ONE, HALF_OF_LAST_BIT, 0), ONE);
    ck_assert_uint_eq(REDUCE(uint16_t, CC_FLOAT16, CC_SUM, ONE + 1, HALF_OF_LAST_BIT, 0), ONE + 2);
    ck_assert_uint_eq(REDUCE(uint16_t, CC_FLOAT16, CC_SUM, ONE, HALF_OF_LAST_BIT, HALF_OF_LAST_BIT),
                      ONE + 1);
    ck_assert_uint_eq(REDUCE(uint16_t, CC_FLOAT16, CC_SUM, LARGEST, SIXTEEN, 0), 0x7c00);
    ck_assert_uint_eq(REDUCE(uint16_t, CC_FLOAT16, CC_AVG, LARGEST, LARGEST, LARGEST), LARGEST);
    ck_assert_uint_eq(REDUCE(uint16_t, CC_FLOAT16, CC_AVG, 1, 1, 0), 1);
    ck_assert_uint_eq(REDUCE(uint16_t, CC_FLOAT16, CC_AVG, 1, 0, 0), 0);
    ck_assert_uint_eq(REDUCE(uint16_t, CC_BFLOAT16, CC_SUM, 0x3f80, 0x3b80, 0), 0x3f80);
    ck_assert_uint_eq(REDUCE(uint16_t, CC_BFLOAT16, CC_SUM, 0x3f81, 0x3b80, 0), 0x3f82);
}

START_TEST(arrays_may_be_long_and_unaligned)
{
    enum { LENGTH = 2500 };
    static char bytes[1 + 3 * sizeof(double[LENGTH])];
    char *arrays[] = {bytes + 1, bytes + 1 + sizeof(double[LENGTH]),
                      bytes + 1 + 2 * sizeof(double[LENGTH])};
    for (size_t i = 0; i < (size_t)3 * LENGTH; i++) {
        memcpy(arrays[0] + i * sizeof(double), &(double){(double)i}, sizeof(double));
    }
    reduction_apply(CC_FLOAT64, CC_AVG, arrays[2],
                    (const void *[]){arrays[0], arrays[1], arrays[2]}, 3, sizeof(double[LENGTH]));
    ck_assert_mem_eq(arrays[2], arrays[1], sizeof(double[LENGTH]));
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("reduction");
    TCase *tests = test_case(suite, "reduction");
    tcase_add_test(tests, integers_wrap_around_and_keep_their_sign);
    tcase_add_test(tests, a_nan_wins_a_minimum_or_a_maximum);
    tcase_add_loop_test(tests, every_short_float_survives_its_conversions, 0, 2);
    tcase_add_test(tests, short_floats_are_rounded_once_and_to_even);
    tcase_add_test(tests, arrays_may_be_long_and_unaligned);
    return suite;
}
