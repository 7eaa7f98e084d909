/* What the k-means program and its plugin agree on. An iteration runs two functions:
 *
 *     kmeans_partial   a tile, the centres, its last labels  ->  its labels, its tallies
 *     kmeans_combine   the centres, every tile's tallies     ->  new centres, the total tallies
 *
 * A tile is rows of floats or doubles, labels are a uint32_t for each row, and the centres are k
 * rows of doubles. Tallies have a row of doubles for each cluster: the sum of its members, and then
 * the TALLY_* columns. Every sum has a fixed order, so the same workers give the same bits. */
#ifndef KMEANS_TASKS_H
#define KMEANS_TASKS_H

#include <cudacluster/function.h>

#include <stddef.h>

#define KMEANS_PARTIAL "kmeans_partial"
#define KMEANS_COMBINE "kmeans_combine"

/* The first iteration has no last labels. */
enum { PARTIAL_IN_TILE, PARTIAL_IN_CENTRES, PARTIAL_IN_LABELS, PARTIAL_INPUTS };
enum { PARTIAL_OUT_LABELS, PARTIAL_OUT_TALLIES, PARTIAL_OUT_WORKSPACE, PARTIAL_OUTPUTS };
enum { COMBINE_IN_CENTRES, COMBINE_IN_TALLIES };
enum { COMBINE_OUT_CENTRES, COMBINE_OUT_TALLIES, COMBINE_OUTPUTS };

enum {
    TALLY_MEMBERS,
    TALLY_INERTIA, /* the members' squared distances from the centre */
    TALLY_CHANGES, /* the members that had another label before */
    TALLY_COLUMNS
};

/* The arguments of both functions. */
struct shape {
    size_t rows; /* of the tile */
    size_t width;
    size_t item_size; /* of the tile's values */
    size_t k;
};

static inline size_t centres_size(struct shape shape)
{
    return shape.k * shape.width * sizeof(double);
}

static inline size_t tallies_count(struct shape shape)
{
    return shape.k * (shape.width + TALLY_COLUMNS);
}

static inline size_t tallies_size(struct shape shape)
{
    return tallies_count(shape) * sizeof(double);
}

/* A GPU tallies slices of a tile apart, as atomic additions would come in a different order each
 * time. A slice has enough rows to keep all slices' tallies in proportion to the tile. */
static inline size_t slice_count(struct shape shape)
{
    const size_t most = 8192;
    size_t count = 1 + shape.rows / (2 * shape.k + 32);
    return count < most ? count : most;
}

/* The CUDA form's: a distance for each row, and tallies for each slice. */
static inline size_t workspace_size(struct shape shape)
{
    return shape.rows * sizeof(double) + slice_count(shape) * tallies_size(shape);
}

#ifdef __cplusplus
extern "C" {
#endif
cc_form kmeans_partial_cuda;
cc_form kmeans_combine_cuda;
#ifdef __cplusplus
}
#endif

#endif
