/* The functions that nesting_plugin.h describes. */
#include "tests/system/nesting_plugin.h"

#include "common/base/macros.h"
#include "tests/fake_cuda/test_gate.h"

#include <cudacluster/cudacluster.h>

#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static atomic_int n_actors;
static _Atomic uint64_t n_begun, n_running, n_at_barrier;

static cc_status store(cc_call *call, const struct tree_result *result)
{
    return cc_set_metadata(call, 0, result, sizeof *result);
}

static cc_status leaf(cc_call *call)
{
    const struct tree_args *args = call->args;
    if (args->leaf == LEAF_WAITS) {
        gate_pass(LEAF_GATE);
    } else if (args->leaf == LEAF_CRASHES) {
        abort();
    }
    return args->leaf == LEAF_FAILS ? cc_fail(call, "a leaf has failed")
                                    : store(call, &(struct tree_result){1});
}

static void note_running(struct tree_result *result)
{
    uint64_t count = ++n_running;
    result->most_running = MAX(result->most_running, count);
    poll(NULL, 0, 0);
    n_running--;
}

/* The get goes to the function's own output, which is device memory on a CUDA worker. */
static cc_status add_child(cc_call *call, cc_client *client, cc_future child,
                           struct tree_result *sum)
{
    cc_object_info info = {CC_OBJECT_INFO_INIT};
    cc_status status = cc_stat(client, child, &info, CC_FOREVER);
    if (status != CC_OK) {
        return status;
    }
    struct tree_result part;
    memcpy(&part, info.metadata, sizeof part);
    sum->n_tasks += part.n_tasks;
    sum->most_begun = MAX(sum->most_begun, part.most_begun);
    sum->most_running = MAX(sum->most_running, part.most_running);
    note_running(sum);
    cc_buffer buffer = {CC_BUFFER_INIT, call->outputs[0]->data, call->outputs[0]->size,
                        call->device == CC_DEVICE_CUDA ? CC_MEMORY_DEVICE : CC_MEMORY_HOST,
                        call->stream};
    return cc_get(client, child, &buffer, CC_FOREVER);
}

static cc_status run_children(cc_call *call, cc_client *client, struct tree_result *sum)
{
    const struct tree_args *args = call->args;
    struct tree_args *below = calloc(1, sizeof *below + args->n_padding);
    cc_future *children = calloc(args->width, sizeof *children);
    if (below == NULL || children == NULL) {
        abort();
    }
    *below = *args;
    below->depth--;
    below->width = args->n_grandchildren != 0 ? args->n_grandchildren : args->width;
    cc_task task = TREE_TASK(below);
    task.args_size += args->n_padding;
    if (below->depth == 0 && args->has_leaves_on_stream) {
        task.function = "leaf";
    }
    cc_status status = CC_OK;
    size_t count = 0;
    while (status == CC_OK && count < args->width) {
        status = cc_submit(client, &task, &children[count]);
        count += status == CC_OK;
    }
    for (size_t i = 0; status == CC_OK && i < count; i++) {
        status = add_child(call, client, children[i], sum);
    }
    if (status != CC_OK) {
        status = cc_fail(call, "%s", cc_last_error());
    }
    cc_release_many(client, children, count);
    free(children);
    free(below);
    return status;
}

static cc_status tree(cc_call *call)
{
    const struct tree_args *args = call->args;
    cc_status status = args->is_sized_later ? cc_allocate(call, 0, tree_size(args)) : CC_OK;
    if (status != CC_OK || args->depth == 0) {
        return status != CC_OK ? status : leaf(call);
    }
    struct tree_result sum = {1, ++n_begun};
    note_running(&sum);
    cc_client *client;
    status = cc_task_client(call, &client);
    status = status == CC_OK ? run_children(call, client, &sum) : status;
    n_begun--;
    return status == CC_OK ? store(call, &sum) : status;
}

static cc_status barrier(cc_call *call)
{
    const struct tree_args *args = call->args;
    cc_status status = cc_secede(call);
    status = status == CC_OK ? cc_secede(call) : status;
    n_at_barrier++;
    while (status == CC_OK && n_at_barrier % args->width != 0) {
        poll(NULL, 0, 1);
    }
    status = status == CC_OK ? cc_rejoin(call) : status;
    struct tree_result result = {1};
    note_running(&result);
    return status == CC_OK ? store(call, &result) : status;
}

static cc_status keyed_pair(cc_call *call)
{
    struct tree_args args = {.leaf = LEAF_WAITS};
    cc_task task = TREE_TASK(&args);
    task.key = "first";
    task.flags = CC_TASK_TRUST_KEY;
    cc_client *client;
    cc_future first, second;
    if (cc_task_client(call, &client) != CC_OK || cc_submit(client, &task, &first) != CC_OK) {
        abort();
    }
    task.key = "second";
    task.inputs = &first;
    task.n_inputs = 1;
    /* The scheduler has handled all of this when it answers the export. */
    if (cc_submit(client, &task, &second) != CC_OK || cc_release(client, first) != CC_OK ||
        cc_export(client, &second, 1, &(cc_handle){0}) != CC_OK) {
        abort();
    }
    gate_pass(SUBMITTED_GATE);
    cc_status status = cc_wait(client, second, CC_FOREVER);
    status = status == CC_OK ? CC_OK : cc_fail(call, "%s", cc_last_error());
    cc_release(client, second);
    return status;
}

/* The output is the handle of a child, which nothing else keeps. */
static cc_status hand_on(cc_call *call)
{
    cc_client *client;
    cc_future child;
    if (cc_task_client(call, &client) != CC_OK ||
        cc_submit(client, &TREE_TASK(&((struct tree_args){0})), &child) != CC_OK ||
        cc_export(client, &child, 1, call->outputs[0]->data) != CC_OK ||
        cc_add_references(call, 1, &child, 1) != CC_ERROR_ARGUMENT) {
        abort();
    }
    cc_status status = cc_add_references(call, 0, &child, 1);
    cc_release(client, child);
    return status == CC_OK ? cc_export(client, NULL, 0, NULL) : status;
}

static cc_status not_blocking(cc_call *call)
{
    return cc_task_client(call, &(cc_client *){NULL});
}

static void end_slowly(void *state)
{
    (void)state;
    gate_pass(DESTRUCTOR_GATE);
    n_actors--;
}

static cc_status slow_to_end(cc_call *call)
{
    n_actors++;
    return cc_set_actor(call, NULL, end_slowly);
}

static void tear_down(void *state)
{
    (void)state;
    if (n_actors != 0) {
        abort();
    }
    gate_open(TEAR_DOWN_GATE);
}

static const cc_function functions[] = {
    {"tree", tree, tree, .flags = CC_FUNCTION_BLOCKING},
    {"barrier", barrier, barrier, .flags = CC_FUNCTION_BLOCKING},
    {"keyed_pair", keyed_pair, keyed_pair, .flags = CC_FUNCTION_BLOCKING},
    {"hand_on", hand_on, .flags = CC_FUNCTION_BLOCKING},
    {"leaf", leaf, leaf},
    {"not_blocking", not_blocking, not_blocking},
    {"slow_to_end", slow_to_end, slow_to_end, .tear_down = tear_down},
};
CC_PLUGIN(functions)
