/* The rows are cut into tiles, which stay on their workers with their labels. In an iteration only
 * the centres and the tallies move, from worker to worker, and the totals come here. */
#include "lloyd.h"

#include "example.h"
#include "tasks.h"

#include <err.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

enum {
    WORKER_WAIT_SECONDS = 60,
    MAX_ITERATIONS = 100000 /* rounding could keep a label moving for ever */
};

struct tile {
    const cc_worker_info *worker;
    size_t rows;
    cc_future values;
    cc_future labels; /* 0 before the first iteration */
};

struct job {
    cc_client *client;
    struct npy *data;
    struct shape shape;
    cc_worker_info *workers;
    size_t n_workers;
    struct tile *tiles;
    size_t n_tiles;
    cc_future centres;
    cc_future *combine_inputs;
    double *totals;
};

static size_t divide_up(size_t a, size_t b)
{
    return (a + b - 1) / b;
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (memory == NULL) {
        warnx("no memory for %zu items of %zu bytes", count, size);
    }
    return memory;
}

static bool find_workers(struct job *job)
{
    const size_t stride = sizeof *job->workers;
    size_t capacity = 0;
    if (!example_ok(cc_wait_for_workers(job->client, 1, WORKER_WAIT_SECONDS)) ||
        !example_ok(cc_list_workers(job->client, NULL, stride, 0, &capacity))) {
        return false;
    }
    size_t count = 0;
    job->workers = allocate(capacity + 1, stride);
    if (job->workers == NULL ||
        !example_ok(cc_list_workers(job->client, job->workers, stride, capacity, &count))) {
        return false;
    }
    job->n_workers = smaller(smaller(count, capacity), job->data->rows);
    if (job->n_workers == 0) {
        warnx("the cluster's last worker has left");
    }
    return job->n_workers > 0;
}

/* Every worker gets as many tiles as the others, and their sizes differ by one row at most. */
static bool plan_tiles(struct job *job, size_t tile_bytes)
{
    const struct npy *data = job->data;
    size_t bytes = data->rows * data->columns * data->item_size;
    size_t per_worker = divide_up(bytes, job->n_workers * tile_bytes);
    job->n_tiles = smaller(job->n_workers * per_worker, data->rows);
    job->tiles = allocate(job->n_tiles, sizeof *job->tiles);
    for (size_t i = 0; job->tiles != NULL && i < job->n_tiles; i++) {
        job->tiles[i].worker = &job->workers[i % job->n_workers];
        job->tiles[i].rows = data->rows / job->n_tiles + (i < data->rows % job->n_tiles);
    }
    return job->tiles != NULL;
}

/* The caller frees the values. */
static void *read_rows(struct npy *data, size_t first, size_t count)
{
    void *values = allocate(count * data->columns, data->item_size);
    if (values != NULL && !npy_read_rows(data, first, count, values)) {
        warnx("cannot use the data: %s", data->error);
        free(values);
        return NULL;
    }
    return values;
}

static bool put_tiles(struct job *job)
{
    bool ok = true;
    for (size_t i = 0, first = 0; ok && i < job->n_tiles; first += job->tiles[i++].rows) {
        struct tile *tile = &job->tiles[i];
        void *values = read_rows(job->data, first, tile->rows);
        cc_buffer buffer =
            cc_host_buffer(values, tile->rows * job->shape.width * job->shape.item_size);
        cc_put_options options = {CC_PUT_OPTIONS_INIT, .workers = &tile->worker->id,
                                  .n_workers = 1};
        ok = values != NULL && example_ok(cc_put(job->client, &buffer, &options, &tile->values));
        free(values);
    }
    return ok;
}

static bool put_first_centres(struct job *job)
{
    size_t count = job->shape.k * job->shape.width;
    void *values = read_rows(job->data, 0, job->shape.k);
    double *centres = allocate(count, sizeof *centres);
    bool ok = values != NULL && centres != NULL;
    for (size_t i = 0; ok && i < count; i++) {
        centres[i] = npy_value(job->data, values, i);
    }
    cc_buffer buffer = cc_host_buffer(centres, centres_size(job->shape));
    ok = ok && example_ok(cc_put(job->client, &buffer, NULL, &job->centres));
    free(centres);
    free(values);
    return ok;
}

/* Tasks that were submitted still get the old object. */
static bool replace(const struct job *job, cc_future *future, cc_future next)
{
    cc_future old = *future;
    *future = next;
    return old == 0 || example_ok(cc_release(job->client, old));
}

static bool submit_partial(const struct job *job, struct tile *tile, cc_future *tallies)
{
    struct shape shape = job->shape;
    shape.rows = tile->rows;
    const cc_future inputs[PARTIAL_INPUTS] = {
        [PARTIAL_IN_TILE] = tile->values,
        [PARTIAL_IN_CENTRES] = job->centres,
        [PARTIAL_IN_LABELS] = tile->labels,
    };
    const size_t sizes[PARTIAL_OUTPUTS] = {
        [PARTIAL_OUT_LABELS] = tile->rows * sizeof(uint32_t),
        [PARTIAL_OUT_TALLIES] = tallies_size(shape),
        [PARTIAL_OUT_WORKSPACE] =
            tile->worker->device == CC_DEVICE_CUDA ? workspace_size(shape) : 0,
    };
    const cc_task task = {
        CC_TASK_INIT,
        .function = KMEANS_PARTIAL,
        .args = &shape,
        .args_size = sizeof shape,
        .inputs = inputs,
        .n_inputs = tile->labels != 0 ? PARTIAL_INPUTS : PARTIAL_IN_LABELS,
        .output_sizes = sizes,
        .n_outputs = PARTIAL_OUTPUTS,
        .workers = &tile->worker->id,
        .n_workers = 1,
    };
    cc_future outputs[PARTIAL_OUTPUTS];
    return example_ok(cc_submit(job->client, &task, outputs)) &&
           example_ok(cc_release(job->client, outputs[PARTIAL_OUT_WORKSPACE])) &&
           replace(job, &tile->labels, outputs[PARTIAL_OUT_LABELS]) &&
           replace(job, tallies, outputs[PARTIAL_OUT_TALLIES]);
}

static bool combine(struct job *job)
{
    job->combine_inputs[COMBINE_IN_CENTRES] = job->centres;
    const size_t sizes[COMBINE_OUTPUTS] = {
        [COMBINE_OUT_CENTRES] = centres_size(job->shape),
        [COMBINE_OUT_TALLIES] = tallies_size(job->shape),
    };
    const cc_task task = {
        CC_TASK_INIT,
        .function = KMEANS_COMBINE,
        .args = &job->shape,
        .args_size = sizeof job->shape,
        .inputs = job->combine_inputs,
        .n_inputs = COMBINE_IN_TALLIES + job->n_tiles,
        .output_sizes = sizes,
        .n_outputs = COMBINE_OUTPUTS,
    };
    cc_future outputs[COMBINE_OUTPUTS];
    cc_buffer totals = cc_host_buffer(job->totals, tallies_size(job->shape));
    return example_ok(cc_submit(job->client, &task, outputs)) &&
           replace(job, &job->centres, outputs[COMBINE_OUT_CENTRES]) &&
           example_ok(cc_get(job->client, outputs[COMBINE_OUT_TALLIES], &totals, CC_FOREVER)) &&
           example_ok(cc_release(job->client, outputs[COMBINE_OUT_TALLIES]));
}

static bool iterate(struct job *job)
{
    for (size_t i = 0; i < job->n_tiles; i++) {
        if (!submit_partial(job, &job->tiles[i], &job->combine_inputs[COMBINE_IN_TALLIES + i])) {
            return false;
        }
    }
    return combine(job);
}

/* Returns how many labels changed. */
static size_t read_totals(const struct job *job, struct clustering *result)
{
    size_t changes = 0;
    result->inertia = 0;
    for (size_t cluster = 0; cluster < job->shape.k; cluster++) {
        size_t width = job->shape.width;
        const double *tally = job->totals + cluster * (width + TALLY_COLUMNS) + width;
        result->sizes[cluster] = (size_t)tally[TALLY_MEMBERS];
        result->inertia += tally[TALLY_INERTIA];
        changes += (size_t)tally[TALLY_CHANGES];
    }
    return changes;
}

static bool converge(struct job *job, struct clustering *result)
{
    job->combine_inputs = allocate(COMBINE_IN_TALLIES + job->n_tiles, sizeof(cc_future));
    job->totals = allocate(tallies_count(job->shape), sizeof *job->totals);
    result->sizes = allocate(job->shape.k, sizeof *result->sizes);
    bool has_memory = job->combine_inputs != NULL && job->totals != NULL && result->sizes != NULL;
    while (has_memory && iterate(job)) {
        size_t changes = read_totals(job, result);
        result->iterations++;
        if (!isfinite(result->inertia)) {
            warnx("cannot use the data: its squared distances overflow a float64");
            break;
        }
        if (changes == 0) {
            return true;
        }
        if (result->iterations == MAX_ITERATIONS) {
            warnx("%zu labels still change after %d iterations", changes, MAX_ITERATIONS);
            break;
        }
    }
    return false;
}

bool lloyd_run(cc_client *client, struct npy *data, size_t k, size_t tile_bytes,
               struct clustering *result)
{
    struct job job = {
        .client = client,
        .data = data,
        .shape = {.width = data->columns, .item_size = data->item_size, .k = k},
    };
    *result = (struct clustering){0};
    bool ok = find_workers(&job) && plan_tiles(&job, tile_bytes) && put_tiles(&job) &&
              put_first_centres(&job) && converge(&job, result);
    result->n_workers = job.n_workers;
    free(job.totals);
    free(job.combine_inputs);
    free(job.tiles);
    free(job.workers);
    return ok;
}
