/* Puts the tiles and submits the tasks of one iteration.
 *
 * No task names a worker: the scheduler sends it to where its tile is. A task reads only what this
 * program has put, so a dead worker costs its own tiles and their part of one iteration, however
 * long the job has run.
 *
 * Once an iteration has shown where the tiles lie, its tasks are recorded, and each later iteration
 * is one launch. When the workers change or an object is lost, an iteration is tasks again. */
#include "tiles.h"

#include "example.h"
#include "tasks.h"

#include <err.h>
#include <stdlib.h>

struct tiles {
    cc_client *client;
    struct npy *data;
    struct shape shape; /* Each task sets `rows` for its own tile. */
    size_t count;
    void *rows; /* room for one tile */

    /* A future is 0 while there is no such object. */
    cc_future *values;  /* the rows of each tile */
    cc_future *tallies; /* the tallies of each tile, in this iteration */
    cc_future centres;
    cc_future totals;

    cc_future *placeholders; /* the tallies of each tile, in the recording */
    cc_recording *recording; /* It is NULL until an iteration has succeeded on these workers. */
    uint64_t workers;        /* This is the sum of their ids, which tells of a change. */
    cc_device device;
};

static size_t divide_up(size_t a, size_t b)
{
    return (a + b - 1) / b;
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* The sizes of tiles differ by one row at most. */
static size_t first_row(const struct tiles *tiles, size_t tile)
{
    size_t rows = tiles->data->rows;
    return tile * (rows / tiles->count) + smaller(tile, rows % tiles->count);
}

static struct shape shape_of(const struct tiles *tiles, size_t tile)
{
    struct shape shape = tiles->shape;
    shape.rows = first_row(tiles, tile + 1) - first_row(tiles, tile);
    return shape;
}

struct tiles *tiles_create(cc_client *client, struct npy *data, size_t k, size_t n_workers,
                           size_t tile_bytes)
{
    size_t bytes = data->rows * data->columns * data->item_size;
    size_t count = smaller(n_workers * divide_up(bytes, n_workers * tile_bytes), data->rows);
    struct tiles *tiles = malloc(sizeof *tiles);
    if (tiles == NULL) {
        return NULL;
    }
    *tiles = (struct tiles){
        .client = client,
        .data = data,
        .shape = {.width = data->columns, .item_size = data->item_size, .k = k},
        .count = count,
        .rows = calloc(divide_up(data->rows, count) * data->columns, data->item_size),
        .values = calloc(count, sizeof(cc_future)),
        .tallies = calloc(count, sizeof(cc_future)),
        .placeholders = calloc(count, sizeof(cc_future)),
    };
    if (tiles->rows == NULL || tiles->values == NULL || tiles->tallies == NULL ||
        tiles->placeholders == NULL) {
        tiles_destroy(tiles);
        return NULL;
    }
    return tiles;
}

void tiles_destroy(struct tiles *tiles)
{
    if (tiles != NULL) {
        cc_recording_destroy(tiles->recording);
        free(tiles->rows);
        free(tiles->values);
        free(tiles->tallies);
        free(tiles->placeholders);
        free(tiles);
    }
}

/* Returns whether the object has yet to be made, or made again. It releases one that was lost. */
static bool is_missing(cc_client *client, cc_future *future)
{
    if (*future != 0 && cc_wait(client, *future, 0) == CC_ERROR_LOST) {
        example_release(client, future, 1);
    }
    return *future == 0;
}

/* This program can put the same bytes again, so the scheduler need keep no backup of them. */
static cc_status put(cc_client *client, const void *data, size_t size, cc_future *future)
{
    cc_buffer buffer = cc_host_buffer(data, size);
    cc_put_options options = {CC_PUT_OPTIONS_INIT, .flags = CC_PUT_NO_COPY};
    return cc_put(client, &buffer, &options, future);
}

/* If the file is at fault, its `error` has the cause. */
static cc_status put_tile(struct tiles *tiles, size_t tile)
{
    struct shape shape = shape_of(tiles, tile);
    if (!npy_read_rows(tiles->data, first_row(tiles, tile), shape.rows, tiles->rows)) {
        return CC_ERROR_ARGUMENT;
    }
    return put(tiles->client, tiles->rows, shape.rows * shape.width * shape.item_size,
               &tiles->values[tile]);
}

static void drop_recording(struct tiles *tiles)
{
    cc_recording_destroy(tiles->recording);
    tiles->recording = NULL;
}

/* A GPU and a CPU round differently, and the centres come to rest only if the same rows give the
 * same bits. So a cluster that has both kinds of workers uses its GPUs. */
static cc_status note_workers(struct tiles *tiles)
{
    enum { MAX_LISTED = 1024 };
    static cc_worker_info workers[MAX_LISTED];
    size_t count = 0;
    while (count == 0) {
        EXAMPLE_TRY(cc_wait_for_workers(tiles->client, 1, CC_FOREVER));
        EXAMPLE_TRY(cc_list_workers(tiles->client, workers, sizeof *workers, MAX_LISTED, &count));
    }
    uint64_t sum = 0;
    cc_device device = CC_DEVICE_HOST;
    for (size_t i = 0; i < smaller(count, MAX_LISTED); i++) {
        sum += workers[i].id;
        device = workers[i].device == CC_DEVICE_CUDA ? CC_DEVICE_CUDA : device;
    }
    if (sum != tiles->workers || device != tiles->device) {
        drop_recording(tiles);
    }
    tiles->workers = sum;
    tiles->device = device;
    return CC_OK;
}

/* Records the task while there is a recording, and else submits it. The steps that prefer one
 * worker become one task there. */
static cc_status add_task(struct tiles *tiles, cc_task task, size_t near_tile, cc_future *outputs)
{
    if (tiles->recording == NULL) {
        return cc_submit(tiles->client, &task, outputs);
    }
    cc_worker_id holder;
    size_t n_holders;
    EXAMPLE_TRY(cc_who_has(tiles->client, tiles->values[near_tile], &holder, 1, &n_holders));
    task.workers = &holder;
    task.n_workers = smaller(n_holders, 1);
    task.flags = CC_TASK_PREFER_WORKERS;
    return cc_record_step(tiles->recording, &task, outputs);
}

static cc_status add_partial(struct tiles *tiles, size_t tile, cc_future centres,
                             cc_future outputs[PARTIAL_OUTPUTS])
{
    struct shape shape = shape_of(tiles, tile);
    const cc_future inputs[PARTIAL_INPUTS] = {
        [PARTIAL_IN_TILE] = tiles->values[tile],
        [PARTIAL_IN_CENTRES] = centres,
    };
    const size_t sizes[PARTIAL_OUTPUTS] = {
        [PARTIAL_OUT_TALLIES] = tallies_size(shape),
        [PARTIAL_OUT_WORKSPACE] = tiles->device == CC_DEVICE_CUDA ? workspace_size(shape) : 0,
    };
    const cc_task task = {
        CC_TASK_INIT,
        .function = KMEANS_PARTIAL,
        .args = &shape,
        .args_size = sizeof shape,
        .inputs = inputs,
        .n_inputs = PARTIAL_INPUTS,
        .output_sizes = sizes,
        .n_outputs = PARTIAL_OUTPUTS,
        .device = tiles->device,
    };
    return add_task(tiles, task, tile, outputs);
}

static cc_status add_combine(struct tiles *tiles, const cc_future *tallies, cc_future *totals)
{
    const cc_task task = {
        CC_TASK_INIT,
        .function = KMEANS_COMBINE,
        .args = &tiles->shape,
        .args_size = sizeof tiles->shape,
        .inputs = tallies,
        .n_inputs = tiles->count,
        .output_size = tallies_size(tiles->shape),
        .device = tiles->device,
    };
    return add_task(tiles, task, 0, totals);
}

/* Makes whichever of the iteration's objects are missing. Workers begin on a tile while the next
 * one is read. */
static cc_status submit_iteration(struct tiles *tiles)
{
    for (size_t tile = 0; tile < tiles->count; tile++) {
        if (!is_missing(tiles->client, &tiles->tallies[tile])) {
            continue;
        }
        if (is_missing(tiles->client, &tiles->values[tile])) {
            EXAMPLE_TRY(put_tile(tiles, tile));
        }
        cc_future outputs[PARTIAL_OUTPUTS];
        EXAMPLE_TRY(add_partial(tiles, tile, tiles->centres, outputs));
        tiles->tallies[tile] = outputs[PARTIAL_OUT_TALLIES];
        EXAMPLE_TRY(cc_release(tiles->client, outputs[PARTIAL_OUT_WORKSPACE]));
    }
    return add_combine(tiles, tiles->tallies, &tiles->totals);
}

/* The recording takes the centres, and gives the totals. */
static cc_status record_iteration(struct tiles *tiles)
{
    cc_future centres;
    cc_future totals;
    EXAMPLE_TRY(cc_recording_create(tiles->client, &tiles->recording));
    EXAMPLE_TRY(cc_record_input(tiles->recording, centres_size(tiles->shape), &centres));
    for (size_t tile = 0; tile < tiles->count; tile++) {
        cc_future outputs[PARTIAL_OUTPUTS];
        EXAMPLE_TRY(add_partial(tiles, tile, centres, outputs));
        tiles->placeholders[tile] = outputs[PARTIAL_OUT_TALLIES];
    }
    EXAMPLE_TRY(add_combine(tiles, tiles->placeholders, &totals));
    return cc_recording_finish(tiles->recording, &totals, 1);
}

static cc_status try_to_tally(struct tiles *tiles, const double *centres, double *totals)
{
    cc_client *client = tiles->client;
    EXAMPLE_TRY(note_workers(tiles));
    if (is_missing(client, &tiles->centres)) {
        EXAMPLE_TRY(put(client, centres, centres_size(tiles->shape), &tiles->centres));
    }
    example_release(client, &tiles->totals, 1);
    const cc_launch_options launch = {CC_LAUNCH_OPTIONS_INIT, .inputs = &tiles->centres,
                                      .n_inputs = 1};
    EXAMPLE_TRY(tiles->recording != NULL ? cc_launch(tiles->recording, &launch, &tiles->totals)
                                         : submit_iteration(tiles));
    cc_buffer buffer = cc_host_buffer(totals, tallies_size(tiles->shape));
    EXAMPLE_TRY(cc_get(client, tiles->totals, &buffer, CC_FOREVER));
    return tiles->recording != NULL ? CC_OK : record_iteration(tiles);
}

bool tiles_tally(struct tiles *tiles, const double *centres, double *totals)
{
    example_release(tiles->client, &tiles->centres, 1);
    example_release(tiles->client, tiles->tallies, tiles->count);
    cc_status status;
    unsigned n_losses = 0;
    do {
        status = try_to_tally(tiles, centres, totals);
        if (status != CC_OK) {
            drop_recording(tiles);
        }
    } while (example_should_retry(status, &n_losses));
    if (tiles->data->error[0] != '\0') {
        warnx("cannot use the data: %s", tiles->data->error);
        return false;
    }
    return example_ok(status);
}
