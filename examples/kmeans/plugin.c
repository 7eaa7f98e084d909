/* The k-means plugin, with the host forms of the functions that tasks.h describes. */
#include "cuda_form.h"
#include "tasks.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static void load_row(struct shape shape, const void *tile, size_t row, double *point)
{
    for (size_t column = 0; column < shape.width; column++) {
        size_t index = row * shape.width + column;
        point[column] = shape.item_size == sizeof(float) ? ((const float *)tile)[index]
                                                         : ((const double *)tile)[index];
    }
}

static uint32_t nearest_centre(struct shape shape, const double *point, const double *centres,
                               double *least)
{
    uint32_t nearest = 0;
    *least = INFINITY;
    for (uint32_t centre = 0; centre < shape.k; centre++) {
        double distance = 0;
        for (size_t column = 0; column < shape.width; column++) {
            double difference = point[column] - centres[centre * shape.width + column];
            distance += difference * difference;
        }
        if (distance < *least) {
            *least = distance;
            nearest = centre;
        }
    }
    return nearest;
}

static void add(double *sums, const double *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        sums[i] += values[i];
    }
}

static cc_status partial_host(cc_call *call)
{
    struct shape shape = *(const struct shape *)call->args;
    const double *centres = call->inputs[PARTIAL_IN_CENTRES]->data;
    double *tallies = call->outputs[PARTIAL_OUT_TALLIES]->data;

    size_t stride = shape.width + TALLY_COLUMNS;
    double *point = calloc(stride, sizeof *point);
    if (point == NULL) {
        return cc_fail(call, "no memory for a row of %zu values", shape.width);
    }
    double *extra = point + shape.width;
    memset(tallies, 0, tallies_size(shape));
    for (size_t row = 0; row < shape.rows; row++) {
        load_row(shape, call->inputs[PARTIAL_IN_TILE]->data, row, point);
        uint32_t label = nearest_centre(shape, point, centres, &extra[TALLY_INERTIA]);
        extra[TALLY_MEMBERS] = 1;
        add(tallies + label * stride, point, stride);
    }
    free(point);
    return CC_OK;
}

static cc_status combine_host(cc_call *call)
{
    struct shape shape = *(const struct shape *)call->args;
    double *totals = call->outputs[0]->data;
    memset(totals, 0, tallies_size(shape));
    for (size_t input = 0; input < call->n_inputs; input++) {
        add(totals, call->inputs[input]->data, tallies_count(shape));
    }
    return CC_OK;
}

static const cc_function functions[] = {
    {.name = KMEANS_PARTIAL,
     .host = partial_host,
     .cuda = CUDA_FORM(kmeans_partial_cuda),
     .flags = CC_FUNCTION_CAPTURABLE},
    {.name = KMEANS_COMBINE,
     .host = combine_host,
     .cuda = CUDA_FORM(kmeans_combine_cuda),
     .flags = CC_FUNCTION_CAPTURABLE},
};

CC_PLUGIN(functions)
