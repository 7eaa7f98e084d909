/* k-means over the rows of an .npy file, on a running cluster or on one of its own. */
#include "example.h"
#include "lloyd.h"
#include "npy.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

static const char usage[] =
    "Usage: kmeans [--scheduler-file FILE] [--tile-bytes N] DATA.npy K\n"
    "\n"
    "Groups the rows of a float32 or float64 matrix into K clusters, starting from its first K\n"
    "rows, and prints the inertia and the size of each cluster.\n"
    "\n"
    "  --scheduler-file FILE  Run on that cluster, as does CUDACLUSTER_SCHEDULER_FILE. By default\n"
    "                         kmeans starts one, which CUDACLUSTER_* variables configure\n"
    "  --tile-bytes N         The size of the pieces that tasks work on (32 MiB). The data may be\n"
    "                         larger than a worker's memory, but a few of these must fit there\n";

enum { DEFAULT_TILE_BYTES = 32 << 20 };

struct request {
    struct npy data;
    size_t k;
    size_t tile_bytes;
};

static bool print_result(const struct clustering *result, size_t k)
{
    warnx("iterations: %zu, workers: %zu", result->iterations, result->n_workers);
    printf("inertia %.12g\nsizes", result->inertia);
    for (size_t cluster = 0; cluster < k; cluster++) {
        printf(" %zu", result->sizes[cluster]);
    }
    if (putchar('\n') == EOF || fflush(stdout) != 0) {
        warn("cannot print the result");
        return false;
    }
    return true;
}

static int run(cc_client *client, struct request *request)
{
    struct clustering result = {0};
    bool ok = example_ok(cc_upload_plugin(client, example_plugin_path())) &&
              lloyd_run(client, &request->data, request->k, request->tile_bytes, &result) &&
              print_result(&result, request->k);
    free(result.sizes);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run_on_own_cluster(struct request *request)
{
    cc_cluster *cluster = NULL;
    int exit_code = example_exit_code(cc_cluster_start(NULL, &cluster));
    if (exit_code == EXIT_SUCCESS) {
        exit_code = run(cc_cluster_client(cluster), request);
        cc_cluster_stop(cluster);
    }
    return exit_code;
}

static int run_on_given_cluster(const char *scheduler_file, struct request *request)
{
    cc_config *config = NULL;
    if (!example_ok(cc_config_create(&config))) {
        return EXIT_FAILURE;
    }
    cc_client *client = NULL;
    cc_status status = cc_config_set(config, "scheduler_file", scheduler_file);
    int exit_code = example_exit_code(status == CC_OK ? cc_connect(NULL, config, &client) : status);
    cc_config_destroy(config);
    if (exit_code == EXIT_SUCCESS) {
        exit_code = run(client, request);
        cc_disconnect(client);
    }
    return exit_code;
}

int main(int argc, char **argv)
{
    /* A cluster of our own would write over the file that the variable names. */
    const char *variable = getenv("CUDACLUSTER_SCHEDULER_FILE");
    enum { SCHEDULER_FILE, TILE_BYTES };
    struct example_option options[EXAMPLE_MAX_OPTIONS] = {
        [SCHEDULER_FILE] = {"scheduler-file",
                            variable != NULL && *variable != '\0' ? variable : NULL},
        [TILE_BYTES] = {"tile-bytes", NULL},
    };
    char **operands = example_parse(argc, argv, usage, 2, options);
    const char *scheduler_file = options[SCHEDULER_FILE].value;
    const char *path = operands[0];
    struct request request = {.k = example_parse_count("K", operands[1]),
                              .tile_bytes = DEFAULT_TILE_BYTES};
    if (options[TILE_BYTES].value != NULL) {
        request.tile_bytes = example_parse_count("--tile-bytes", options[TILE_BYTES].value);
    }

    if (!npy_open(&request.data, path)) {
        errx(EXIT_FAILURE, "cannot use %s: %s", path, request.data.error);
    }
    if (request.k > request.data.rows) {
        errx(EXIT_USAGE, "K is %zu, but %s has only %zu rows", request.k, path, request.data.rows);
    }

    cc_set_log_handler(CC_LOG_INFO, cc_log_to_stderr, NULL);
    int exit_code = scheduler_file != NULL ? run_on_given_cluster(scheduler_file, &request)
                                           : run_on_own_cluster(&request);
    npy_close(&request.data);
    return exit_code;
}
