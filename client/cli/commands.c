/* The commands of `cudacluster`. Each checks its arguments before it connects to a scheduler. */
#include "client/cli/commands.h"

#include "client/api/client.h"
#include "client/cli/doctor/checkup_report.h"
#include "client/cli/output/status_table.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/protocol/message.h"
#include "common/zmq/key.h"
#include "config/quantity.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* The scheduler should already be running, so by default the user learns soon if it is not. */
#define BRIEF_CONNECT_TIMEOUT 3.0

/* Starts the timeout, and connects. A scheduler that may be late is waited for within that time. */
static cc_status connect_to(struct invocation *run, const char *address, bool may_be_late)
{
    double timeout = CC_FOREVER;
    if (run->timeout != NULL && quantity_parse_duration(run->timeout, &timeout) != CC_OK) {
        return status_wrap(CC_ERROR_CONFIG, "--timeout");
    }
    run->deadline = clock_now() + clock_span(timeout);
    double limit = may_be_late ? timeout : BRIEF_CONNECT_TIMEOUT;
    cc_config *config;
    TRY(config_copy(run->config, &config));
    if (limit >= 0 && !config_is_set(config, "connect_timeout")) {
        config->connect_timeout = limit;
    }
    return client_open(address, config, &run->client);
}

static double seconds_left(const struct invocation *run)
{
    int64_t left = (run->deadline - clock_now()) / MILLISECOND * MILLISECOND;
    return clock_seconds(MAX(left, 0));
}

cc_status command_status(struct invocation *run)
{
    TRY(connect_to(run, run->operands[0], false));
    json_auto_t *status = NULL;
    TRY(client_read_status(run->client, &status));
    if (run->json != NULL) {
        json_dumpf(status, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12));
        putchar('\n');
    } else {
        status_table_print(status);
    }
    return CC_OK;
}

cc_status command_trace(struct invocation *run)
{
    const char *address = run->operands[1] != NULL ? *run->operands++ : NULL;
    const char *path = run->operands[0];
    if (path == NULL) {
        return status_set(CC_ERROR_CONFIG, "give the FILE to write");
    }
    TRY(connect_to(run, address, false));
    uint64_t n_dropped;
    TRY(cc_write_trace(run->client, path, &n_dropped));
    if (n_dropped != 0) {
        log_info("%s has the latest events: %" PRIu64 " earlier ones were dropped", path,
                 n_dropped);
    }
    return CC_OK;
}

cc_status command_wait(struct invocation *run)
{
    int count = 1;
    if (run->workers != NULL &&
        quantity_parse_integer(run->workers, 0, MAX_NODE, &count) != CC_OK) {
        return status_wrap(CC_ERROR_CONFIG, "--workers");
    }
    TRY(connect_to(run, run->operands[0], true));
    return cc_wait_for_workers(run->client, (size_t)count, seconds_left(run));
}

/* A name is preferred to an id, because the scheduler's own workers have numbers as names. */
static cc_status find_worker(const cc_worker_info *workers, size_t count, const char *word,
                             cc_worker_id *id)
{
    size_t n_named = 0;
    *id = 0;
    for (size_t i = 0; i < count; i++) {
        char number[24] = "";
        text_append(number, sizeof number, "%" PRIu64, workers[i].id);
        bool is_named = strcmp(workers[i].name, word) == 0;
        const char *digits = text_starts_with(word, "id:") ? word + strlen("id:") : word;
        if (is_named || (n_named == 0 && strcmp(number, digits) == 0)) {
            *id = workers[i].id;
        }
        n_named += is_named;
    }
    if (n_named > 1) {
        return status_set(CC_ERROR_CONFIG, "%zu workers are named '%s': give one's ID, as id:ID",
                          n_named, word);
    }
    return *id != 0
               ? CC_OK
               : status_set(CC_ERROR_CONFIG, "no running worker has the name or id '%s'", word);
}

static cc_status find_workers(cc_client *client, const char **names, cc_worker_id *ids)
{
    size_t capacity;
    TRY(cc_list_workers(client, NULL, sizeof(cc_worker_info), 0, &capacity));
    cc_worker_info *workers = calloc(capacity + 1, sizeof *workers);
    size_t count = 0;
    cc_status status = workers != NULL
                           ? cc_list_workers(client, workers, sizeof *workers, capacity, &count)
                           : status_no_memory();
    for (size_t i = 0; status == CC_OK && names[i] != NULL; i++) {
        status = find_worker(workers, MIN(count, capacity), names[i], &ids[i]);
    }
    free(workers);
    return status;
}

/* All names are looked up before any worker retires, and one that is named twice retires once. */
cc_status command_retire(struct invocation *run)
{
    const char **names = run->operands;
    const char *address = *names != NULL && strstr(*names, "://") != NULL ? *names++ : NULL;
    size_t count = 0;
    while (names[count] != NULL) {
        count++;
    }
    if (count == 0) {
        return status_set(CC_ERROR_CONFIG, "give the NAME or ID of a worker to retire");
    }
    TRY(connect_to(run, address, false));
    cc_worker_id *ids = calloc(count, sizeof *ids);
    cc_status status = ids != NULL ? find_workers(run->client, names, ids) : status_no_memory();
    for (size_t i = 0; status == CC_OK && i < count; i++) {
        size_t first = 0;
        while (ids[first] != ids[i]) {
            first++;
        }
        status = first == i ? cc_retire(run->client, ids[i], seconds_left(run)) : CC_OK;
    }
    free(ids);
    return status;
}

cc_status command_restart(struct invocation *run)
{
    TRY(connect_to(run, run->operands[0], false));
    return cc_restart(run->client, seconds_left(run));
}

cc_status command_scale(struct invocation *run)
{
    const char *address = run->operands[1] != NULL ? *run->operands++ : NULL;
    if (run->operands[0] == NULL) {
        return status_set(CC_ERROR_CONFIG, "give the number of workers to scale to");
    }
    int count;
    if (quantity_parse_integer(run->operands[0], 0, MAX_NODE, &count) != CC_OK) {
        return status_wrap(CC_ERROR_CONFIG, "the number of workers");
    }
    TRY(connect_to(run, address, false));
    return cc_scale(run->client, (size_t)count, seconds_left(run));
}

cc_status command_shutdown(struct invocation *run)
{
    TRY(connect_to(run, run->operands[0], false));
    return cc_shutdown(run->client);
}

cc_status command_keygen(struct invocation *run)
{
    const char *path = run->operands[0] != NULL ? run->operands[0] : run->config->key_file;
    char own_path[PATH_MAX];
    if (path == NULL) {
        TRY(key_find_own_file(own_path));
        path = own_path;
    }
    if (run->force == NULL && lstat(path, &(struct stat){0}) == 0) {
        return status_set(CC_ERROR_SYSTEM, "%s exists: --force replaces it", path);
    }
    TRY(key_create_file(path, run->force != NULL ? FILE_REPLACE : FILE_KEEP));
    printf("A new key is in %s\n", path);
    return CC_OK;
}

cc_status command_doctor(struct invocation *run)
{
    static struct checkup checkup;
    static struct diagnosis diagnosis;
    checkup_take(run->config, &checkup);
    diagnosis_make(&checkup, &diagnosis);
    checkup_report_print(&checkup, &diagnosis);
    checkup_clear(&checkup);
    if (fflush(stdout) != 0) {
        return status_errno("cannot print");
    }
    if (checkup.trial.failure.status != CC_OK) {
        return status_set(CC_ERROR_SYSTEM, "a cluster cannot start here with these options");
    }
    return CC_OK;
}
