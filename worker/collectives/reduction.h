/* The types of elements, and their reduction in host memory. */
#pragma once

#include <cudacluster/collective.h>

enum { DTYPE_COUNT = CC_FLOAT64 + 1, REDUCTION_COUNT = CC_AVG + 1 };

size_t dtype_size(cc_dtype dtype);
const char *dtype_name(cc_dtype dtype);
const char *reduction_name(cc_reduction reduction);

/* Combines two or more arrays of `size` bytes, from the first to the last. The 16-bit floats are
 * combined as 32-bit ones and rounded once, and a NaN wins any minimum or maximum. `output` may be
 * one of the sources, and nothing need be aligned. */
void reduction_apply(cc_dtype dtype, cc_reduction reduction, void *output,
                     const void *const *sources, size_t n_sources, size_t size);
