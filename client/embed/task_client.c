/* The calls of nesting.h and property.h that join the task of a worker's thread to its cluster. */
#include "client/api/client.h"
#include "client/state/state.h"
#include "common/base/sized.h"
#include "config/resolve.h"
#include "worker/executor/running_task.h"
#include "worker/executor/shared_client.h"

#include <cudacluster/nesting.h>

static cc_status find_task(const cc_call *call, const char *name, struct running_call **running)
{
    *running = running_task_get();
    if (*running == NULL || &(*running)->call != call) {
        return status_set(CC_ERROR_ARGUMENT,
                          "%s: it is for the task of a function with CC_FUNCTION_BLOCKING, on the "
                          "thread that runs it",
                          name);
    }
    return CC_OK;
}

/* The scheduler file may by now be that of another cluster. */
static cc_status connect_shared(struct shared_client *shared)
{
    cc_config *config;
    cc_client *client;
    TRY(config_resolve(shared->config, &config));
    TRY(client_open_for_tasks(shared, config, &client));
    if (client->info.cluster_token != shared->cluster_token) {
        client_stop(client);
        client_destroy(client);
        return status_set(CC_ERROR_CONNECTION, "the worker's scheduler has been replaced");
    }
    shared->client = client;
    shared->stop = client_stop;
    shared->destroy = client_destroy;
    return CC_OK;
}

static cc_status get_client(const cc_call *call, cc_client **client)
{
    REQUIRE(client);
    *client = NULL;
    struct running_call *running;
    TRY(find_task(call, "cc_task_client", &running));
    struct shared_client *shared = running->site->shared_client;
    pthread_mutex_lock(&shared->lock);
    cc_status status = shared->is_closed        ? status_set(CC_ERROR_CANCELLED, "the worker stops")
                       : shared->client == NULL ? connect_shared(shared)
                                                : CC_OK;
    *client = status == CC_OK ? shared->client : NULL;
    pthread_mutex_unlock(&shared->lock);
    return status;
}

cc_status cc_task_client(cc_call *call, cc_client **client)
{
    REQUIRE(call);
    return services_forward_error(call, get_client(call, client));
}

static cc_status add_references(const cc_call *call, size_t output, const cc_future *futures,
                                size_t count)
{
    REQUIRE_ARRAY(futures, count);
    struct running_call *running;
    TRY(find_task(call, "cc_add_references", &running));
    if (output >= call->n_outputs) {
        return status_set(CC_ERROR_ARGUMENT, "cc_add_references: there is no output %zu", output);
    }
    cc_client *client;
    TRY(get_client(call, &client));
    return client_give_to_object(client, running->job->task + output, futures, count);
}

cc_status cc_add_references(cc_call *call, size_t output, const cc_future *futures, size_t count)
{
    REQUIRE(call);
    return services_forward_error(call, add_references(call, output, futures, count));
}

static cc_status change_state(const cc_call *call, const char *name,
                              cc_status (*change)(struct running_call *))
{
    struct running_call *running;
    TRY(find_task(call, name, &running));
    return change(running) == CC_OK ? CC_OK : status_set(CC_ERROR_CANCELLED, "the worker stops");
}

cc_status cc_secede(cc_call *call)
{
    REQUIRE(call);
    return services_forward_error(call, change_state(call, __func__, running_task_secede));
}

cc_status cc_rejoin(cc_call *call)
{
    REQUIRE(call);
    return services_forward_error(call, change_state(call, __func__, running_task_rejoin));
}

static cc_status read_property(const cc_call *call, const char *name, void *value, size_t capacity,
                               size_t *size)
{
    REQUIRE(name);
    REQUIRE_ARRAY(value, capacity);
    REQUIRE(size);
    struct running_call *running;
    TRY(find_task(call, "cc_task_property", &running));
    struct shared_client *shared = running->site->shared_client;
    pthread_mutex_lock(&shared->properties_lock);
    cc_status status = property_table_read(&shared->properties, name, value, capacity, size);
    pthread_mutex_unlock(&shared->properties_lock);
    return status;
}

cc_status cc_task_property(cc_call *call, const char *name, void *value, size_t capacity,
                           size_t *size)
{
    REQUIRE(call);
    return services_forward_error(call, read_property(call, name, value, capacity, size));
}

static cc_status describe_worker(const cc_call *call, cc_worker_info *worker, size_t size,
                                 int *socket)
{
    REQUIRE(worker);
    REQUIRE(socket);
    struct running_call *running;
    TRY(find_task(call, "cc_task_worker", &running));
    const struct shared_client *shared = running->site->shared_client;
    memset(worker, 0, size);
    memcpy(worker, &shared->worker, MIN(size, sizeof shared->worker));
    *socket = shared->socket;
    return CC_OK;
}

cc_status cc_task_worker(cc_call *call, cc_worker_info *worker, size_t size, int *socket)
{
    REQUIRE(call);
    return services_forward_error(call, describe_worker(call, worker, size, socket));
}
