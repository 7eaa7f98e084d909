/* A tiled Cholesky factorisation, A = L Lᵀ. The loops below are the textbook's, and only submit:
 * the cluster finds what can run at once, and moves the tiles. tiles.h describes the tasks. */
#include "example.h"

#include <err.h>
#include <math.h>
#include <stdlib.h>

static const char usage[] =
    "Usage: cholesky TILES SIDE\n"
    "\n"
    "Factorises a matrix of TILES x TILES tiles, each SIDE x SIDE doubles, on a cluster of its "
    "own.\n"
    "It prints the time and the residual |A x - L L' x| / |A x|. On a GPU, try 8 1024.\n";

struct matrix {
    cc_client *client;
    size_t n_tiles;
    size_t side;
    cc_future *tiles;      /* the lower triangle of n_tiles x n_tiles */
    cc_future *bad_minors; /* one for each tile on the diagonal */
    double *values;        /* room for one tile */
    double *vectors;       /* room for three, for the residual */
};

/* Symmetric, and positive definite, as a sum of two matrices that are. */
static double element(size_t row, size_t column)
{
    return 1 / (1 + fabs((double)row - (double)column)) + (row == column ? (double)(row % 3) : 0);
}

static cc_future *tile(const struct matrix *matrix, size_t i, size_t j)
{
    return &matrix->tiles[i * matrix->n_tiles + j];
}

static cc_buffer tile_buffer(const struct matrix *matrix)
{
    return cc_host_buffer(matrix->values, matrix->side * matrix->side * sizeof(double));
}

static bool put_tiles(const struct matrix *matrix)
{
    size_t side = matrix->side;
    cc_buffer buffer = tile_buffer(matrix);
    bool ok = true;
    for (size_t i = 0; i < matrix->n_tiles; i++) {
        for (size_t j = 0; ok && j <= i; j++) {
            for (size_t at = 0; at < side * side; at++) {
                matrix->values[at] = element(i * side + at % side, j * side + at / side);
            }
            ok = example_ok(cc_put(matrix->client, &buffer, NULL, tile(matrix, i, j)));
        }
    }
    return ok;
}

/* Replaces tile (i, j) by the result of a task that updates it. `a` and `b` may be zero. Columns
 * that are needed sooner get a higher priority. */
static bool update(const struct matrix *matrix, const char *function, size_t i, size_t j,
                   cc_future a, cc_future b)
{
    int side = (int)matrix->side;
    cc_future inputs[] = {*tile(matrix, i, j), a, b};
    size_t output_sizes[] = {0, sizeof(int)};
    cc_future outputs[2] = {0};
    cc_task task = {CC_TASK_INIT,
                    .function = function,
                    .args = &side,
                    .args_size = sizeof side,
                    .inputs = inputs,
                    .n_inputs = 1U + (a != 0) + (b != 0),
                    .output_sizes = output_sizes,
                    .n_outputs = a == 0 ? 2 : 1,
                    .priority = -(int)j,
                    .flags = CC_TASK_CONSUME};
    bool ok = example_ok(cc_submit(matrix->client, &task, outputs));
    *tile(matrix, i, j) = outputs[0];
    if (a == 0) {
        matrix->bad_minors[j] = outputs[1];
    }
    return ok;
}

static bool submit_factorisation(const struct matrix *m)
{
    bool ok = true;
    for (size_t k = 0; ok && k < m->n_tiles; k++) {
        ok = update(m, "potrf", k, k, 0, 0);
        for (size_t i = k + 1; ok && i < m->n_tiles; i++) {
            ok = update(m, "trsm", i, k, *tile(m, k, k), 0) &&
                 update(m, "syrk", i, i, *tile(m, i, k), 0);
            for (size_t j = k + 1; ok && j < i; j++) {
                ok = update(m, "gemm", i, j, *tile(m, i, k), *tile(m, j, k));
            }
        }
    }
    return ok;
}

/* The last tile depends on all others. */
static bool await_factorisation(const struct matrix *matrix)
{
    for (size_t k = 0; k < matrix->n_tiles; k++) {
        int bad_minor = 0;
        cc_buffer buffer = cc_host_buffer(&bad_minor, sizeof bad_minor);
        if (!example_ok(cc_get(matrix->client, matrix->bad_minors[k], &buffer, CC_FOREVER))) {
            return false;
        }
        if (bad_minor != 0) {
            warnx("the matrix is not positive definite");
            return false;
        }
    }
    return true;
}

/* Adds L x, or Lᵀ x, to y. */
static bool multiply(const struct matrix *matrix, bool is_transposed, const double *x, double *y)
{
    size_t side = matrix->side;
    cc_buffer buffer = tile_buffer(matrix);
    for (size_t i = 0; i < matrix->n_tiles; i++) {
        for (size_t j = 0; j <= i; j++) {
            if (!example_ok(cc_get(matrix->client, *tile(matrix, i, j), &buffer, CC_FOREVER))) {
                return false;
            }
            for (size_t at = 0; at < side * side; at++) {
                size_t row = i * side + at % side;
                size_t column = j * side + at / side;
                double l = row >= column ? matrix->values[at] : 0;
                y[is_transposed ? column : row] += l * x[is_transposed ? row : column];
            }
        }
    }
    return true;
}

static bool check_residual(const struct matrix *matrix)
{
    size_t order = matrix->n_tiles * matrix->side;
    double *x = matrix->vectors;
    double *half_way = x + order;
    double *product = half_way + order;
    for (size_t i = 0; i < order; i++) {
        x[i] = sin((double)(i * i + 1));
    }
    if (!multiply(matrix, true, x, half_way) || !multiply(matrix, false, half_way, product)) {
        return false;
    }
    double error = 0;
    double norm = 0;
    for (size_t row = 0; row < order; row++) {
        double exact = 0;
        for (size_t column = 0; column < order; column++) {
            exact += element(row, column) * x[column];
        }
        error = hypot(error, exact - product[row]);
        norm = hypot(norm, exact);
    }
    printf("residual %.3g\n", error / norm);
    return error / norm < 1e-12;
}

static bool run(cc_client *client, void *argument)
{
    struct matrix *matrix = argument;
    matrix->client = client;
    if (!put_tiles(matrix)) {
        return false;
    }
    double start = example_seconds();
    if (!submit_factorisation(matrix) || !await_factorisation(matrix)) {
        return false;
    }
    printf("order %zu\nseconds %.4f\n", matrix->n_tiles * matrix->side, example_seconds() - start);
    return check_residual(matrix);
}

int main(int argc, char **argv)
{
    char **operands = example_parse(argc, argv, usage, 2, NULL);
    size_t n_tiles = example_parse_count("TILES", operands[0]);
    size_t side = example_parse_count("SIDE", operands[1]);
    struct matrix matrix = {.n_tiles = n_tiles,
                            .side = side,
                            .tiles = calloc(n_tiles * n_tiles, sizeof(cc_future)),
                            .bad_minors = calloc(n_tiles, sizeof(cc_future)),
                            .values = calloc(side * side, sizeof(double)),
                            .vectors = calloc(3 * n_tiles * side, sizeof(double))};
    int exit_code = EXIT_FAILURE;
    if (matrix.tiles && matrix.bad_minors && matrix.values && matrix.vectors) {
        exit_code = example_run(run, &matrix);
    } else {
        warnx("no memory for a matrix of that size");
    }
    free(matrix.tiles);
    free(matrix.bad_minors);
    free(matrix.values);
    free(matrix.vectors);
    return exit_code;
}
