/* What a simulated task does as a client: it submits children through its worker's client, secedes
 * until they have settled, and rejoins. */
#include "tests/simulator/sim_state.h"

#include "worker/executor/running_task.h"

enum { MAX_CHILDREN = 64 };

/* A task may poll this often for another one that is no child of its own. */
#define POLL_INTERVAL (10 * MILLISECOND)

static struct sim_task_options options_of_child(const struct sim_task *task, const struct job *job)
{
    const struct sim_task_options *above = &task->options;
    struct sim_task_options options = {.function = SIM_BLOCKING,
                                       .duration = above->duration,
                                       .outputs = {above->tree.shape},
                                       .n_licences = above->n_licences,
                                       .priority = job->extras->priority + 1,
                                       .tree = above->tree,
                                       .parent = job};
    if (--options.tree.depth == 0) {
        options.function = above->tree.leaf;
        options.duration = above->tree.leaf_duration;
        options.crash = above->tree.leaf_crash;
    }
    return options;
}

static cc_status check_worker(const struct sim_worker *worker)
{
    return worker->node.has_ended ? CC_ERROR_CANCELLED : CC_OK;
}

static cc_status secede(struct sim_worker *worker, struct running_call *running)
{
    struct sim *sim = worker->node.sim;
    sim->has_secessions = true;
    sim->allowed_errors |= worker->options.memory_size < GIB ? error_bit(CC_ERROR_MEMORY) : 0;
    return running_task_secede(running);
}

/* Only a fault may fail a child, and the oracle has judged that. A child is cancelled only with its
 * parent, whose failure then reaches nobody. */
static cc_status await_child(struct work *work, const struct sim_future *child)
{
    while (!child->is_settled) {
        TRY(check_worker(work->worker));
        sim_executor_park(work, CLOCK_NEVER);
    }
    if (child->status != CC_OK && child->status != CC_ERROR_CANCELLED) {
        work->worker->node.sim->allowed_errors |= error_bit(CC_ERROR_TASK);
    }
    return child->status;
}

static cc_status run_children(struct work *work, struct running_call *running)
{
    struct sim_worker *worker = work->worker;
    if (worker->client == NULL) {
        worker->client = sim_add_client(worker->node.sim);
        worker->client->worker = worker;
    }
    while (!sim_client_is_connected(worker->client)) {
        TRY(check_worker(worker));
        sim_executor_park(work, CLOCK_NEVER);
    }
    size_t width = MIN(work->task->options.tree.width, MAX_CHILDREN);
    struct sim_future *children[MAX_CHILDREN];
    struct sim_task_options child = options_of_child(work->task, running->job);
    const struct sim_gang *gang =
        child.tree.has_gangs
            ? sim_submit_gang(
                  worker->client,
                  (struct sim_task_options[SIM_MAX_MEMBERS]){child, child, child, child}, width)
            : NULL;
    for (size_t i = 0; i < width; i++) {
        children[i] =
            (gang != NULL ? gang->members[i] : sim_submit(worker->client, child))->outputs;
        children[i]->allowed_errors |= error_bit(CC_ERROR_CANCELLED);
    }
    cc_status status = secede(worker, running);
    for (size_t i = 0; i < width; i++) {
        status = status == CC_OK ? await_child(work, children[i]) : status;
        sim_release(children[i]);
    }
    return status;
}

static cc_status await_other(struct work *work, struct running_call *running)
{
    TRY(secede(work->worker, running));
    while (*work->task->options.awaited == NULL || (*work->task->options.awaited)->ended_at == 0) {
        TRY(check_worker(work->worker));
        sim_executor_park(work, POLL_INTERVAL);
    }
    return CC_OK;
}

cc_status sim_nesting_run(struct work *work, cc_call *call)
{
    struct running_call *running = services_running_call(call);
    TRY(check_worker(work->worker));
    cc_status status = work->task->options.awaited != NULL ? await_other(work, running)
                                                           : run_children(work, running);
    TRY(running_task_rejoin(running));
    return status == CC_OK ? CC_OK : cc_fail(call, "a child has failed");
}
