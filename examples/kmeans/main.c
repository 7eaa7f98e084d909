/* k-means over the rows of an .npy file, on a running cluster or on one of its own. */
#include "example.h"
#include "lloyd.h"
#include "npy.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

static const char usage[] =
    "Usage: kmeans [--scheduler-file FILE] DATA.npy K\n"
    "\n"
    "Groups the rows of a float32 or float64 matrix into K clusters, starting from its first K\n"
    "rows, and prints the inertia and the size of each cluster.\n"
    "\n"
    "  --scheduler-file FILE  Run on that cluster, as does CUDACLUSTER_SCHEDULER_FILE. By default\n"
    "                         kmeans starts one, which CUDACLUSTER_* variables configure\n";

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

static int run(cc_client *client, struct npy *data, size_t k)
{
    struct clustering result = {0};
    bool ok = example_ok(cc_upload_plugin(client, example_plugin_path())) &&
              lloyd_run(client, data, k, &result) && print_result(&result, k);
    free(result.sizes);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run_on_own_cluster(struct npy *data, size_t k)
{
    cc_cluster *cluster = NULL;
    int exit_code = example_exit_code(cc_cluster_start(NULL, &cluster));
    if (exit_code == EXIT_SUCCESS) {
        exit_code = run(cc_cluster_client(cluster), data, k);
        cc_cluster_stop(cluster);
    }
    return exit_code;
}

static int run_on_given_cluster(const char *scheduler_file, struct npy *data, size_t k)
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
        exit_code = run(client, data, k);
        cc_disconnect(client);
    }
    return exit_code;
}

int main(int argc, char **argv)
{
    /* A cluster of our own would write over the file that the variable names. */
    const char *variable = getenv("CUDACLUSTER_SCHEDULER_FILE");
    struct example_option scheduler_file = {
        .name = "scheduler-file", .value = variable != NULL && *variable != '\0' ? variable : NULL};
    char **operands = example_parse(argc, argv, usage, 2, &scheduler_file);
    const char *path = operands[0];
    size_t k = example_parse_count("K", operands[1]);

    struct npy data;
    if (!npy_open(&data, path)) {
        errx(EXIT_FAILURE, "cannot use %s: %s", path, data.error);
    }
    if (k > data.rows) {
        errx(EXIT_USAGE, "K is %zu, but %s has only %zu rows", k, path, data.rows);
    }

    cc_set_log_handler(CC_LOG_INFO, cc_log_to_stderr, NULL);
    int exit_code = scheduler_file.value != NULL
                        ? run_on_given_cluster(scheduler_file.value, &data, k)
                        : run_on_own_cluster(&data, k);
    npy_close(&data);
    return exit_code;
}
