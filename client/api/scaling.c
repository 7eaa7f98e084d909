/* The calls that retire, restart and scale workers. Each asks the scheduler, and then waits until
 * the cluster's status shows the workers that it wants. */
#include "client/api/client.h"
#include "client/state/requests.h"
#include "client/state/watcher.h"
#include "common/base/sized.h"

#include <inttypes.h>

/* The status is also polled, since a worker that leaves before it has run is never announced. */
#define RECOUNT_INTERVAL (250 * MILLISECOND)
#define PLAN_POLL_INTERVAL (10 * MILLISECOND)

struct worker_counts {
    size_t n_running;
    size_t n_starting;
    size_t n_retiring;
};

static bool member_is(const json_t *object, const char *key, const char *value)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text != NULL && (value == NULL || strcmp(text, value) == 0);
}

/* Counts the workers of the scheduler's launcher if `launcher` is "own", or of any if NULL. */
static cc_status count_workers(cc_client *client, const char *launcher, struct worker_counts *count)
{
    json_auto_t *status = NULL;
    TRY(client_read_status(client, &status));
    *count = (struct worker_counts){0};
    const json_t *workers = json_object_get(status, "workers");
    for (size_t i = 0; i < json_array_size(workers); i++) {
        const json_t *worker = json_array_get(workers, i);
        if (member_is(worker, "launcher", launcher)) {
            count->n_running += member_is(worker, "state", "running");
            count->n_starting += member_is(worker, "state", "starting");
            count->n_retiring += member_is(worker, "state", "retiring");
        }
    }
    return CC_OK;
}

/* Returns a number that grows whenever a worker comes or goes. Needs the client's lock. */
static size_t table_version(const cc_client *client)
{
    return 2 * client->n_workers_added - client->n_workers;
}

/* Waits until the worker table differs from `*version`, which it then updates. */
static cc_status await_change(cc_client *client, size_t *version, int64_t longest, int64_t deadline)
{
    int64_t until = clock_now() + longest;
    client_lock(client);
    while (table_version(client) == *version && client_await_change(client, MIN(until, deadline))) {
    }
    *version = table_version(client);
    return client_unlock(client, failure_raise(&client->failure));
}

static cc_status await_count(cc_client *client, bool is_scaling, size_t wanted, int64_t deadline)
{
    for (size_t version = SIZE_MAX;;) {
        TRY(await_change(client, &version, RECOUNT_INTERVAL, deadline));
        struct worker_counts count;
        TRY(count_workers(client, is_scaling ? "own" : NULL, &count));
        if (is_scaling ? count.n_running == wanted && count.n_starting + count.n_retiring == 0
                       : count.n_running >= wanted) {
            return CC_OK;
        }
        if (clock_now() >= deadline) {
            return status_set(CC_ERROR_TIMEOUT, "%zu workers run so far, where %zu are wanted",
                              count.n_running + count.n_retiring, wanted);
        }
    }
}

cc_status cc_retire(cc_client *client, cc_worker_id worker, double timeout)
{
    REQUIRE(client);
    struct message question = {MESSAGE_RETIRE, .question.object = worker};
    cc_status status = requests_ask(client, question, deadline_after(timeout), NULL);
    return status == CC_ERROR_TIMEOUT
               ? status_set(status, "worker %" PRIu64 " has not left after %g s", worker, timeout)
               : status;
}

/* To the scheduler, a worker of zero is the whole cluster. */
static cc_status restart(cc_client *client, const cc_worker_id *workers, size_t count,
                         double timeout)
{
    int64_t deadline = deadline_after(timeout);
    struct worker_counts before;
    TRY(count_workers(client, NULL, &before));
    for (size_t i = 0; i < count; i++) {
        struct message question = {MESSAGE_RESTART, .question.object = workers[i]};
        TRY(requests_ask(client, question, CLOCK_NEVER, NULL));
    }
    return await_count(client, false, before.n_running + before.n_starting, deadline);
}

cc_status cc_restart(cc_client *client, double timeout)
{
    REQUIRE(client);
    return restart(client, &(cc_worker_id){0}, 1, timeout);
}

cc_status cc_restart_workers(cc_client *client, const cc_worker_id *workers, size_t count,
                             double timeout)
{
    REQUIRE(client);
    REQUIRE_ARRAY(workers, count);
    for (size_t i = 0; i < count; i++) {
        if (workers[i] == 0) {
            return status_set(CC_ERROR_ARGUMENT, "worker 0 is not in the cluster");
        }
    }
    return restart(client, workers, count, timeout);
}

cc_status cc_scale(cc_client *client, size_t n_workers, double timeout)
{
    REQUIRE(client);
    int64_t deadline = deadline_after(timeout);
    struct message question = {MESSAGE_SCALE, .question.object = n_workers};
    /* The scheduler answers with a timeout while its launcher is still planning, so ask again. */
    for (size_t version = SIZE_MAX;;) {
        TRY(await_change(client, &version, PLAN_POLL_INTERVAL, deadline));
        cc_status status = requests_ask(client, question, CLOCK_NEVER, NULL);
        if (status != CC_ERROR_TIMEOUT || clock_now() >= deadline) {
            return status == CC_OK ? await_count(client, true, n_workers, deadline) : status;
        }
    }
}
