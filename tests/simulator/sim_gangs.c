/* What a simulated member of a gang does. Like a collective, it keeps its thread until all others
 * have come as far, unless it is aborted. It may notice a death before the scheduler does. */
#include "tests/simulator/sim_state.h"

#include "worker/executor/services.h"

struct sim_gang_run {
    struct sim_gang_run *earlier;
    uint64_t number;
    bool is_called[SIM_MAX_MEMBERS];
    size_t n_met;
};

static const struct member *member_of(cc_call *call)
{
    return services_running_call(call)->job->member;
}

static struct sim_worker *worker_at(struct sim *sim, const struct member *member, size_t rank)
{
    return CONTAINER_OF(id_map_get(&sim->nodes_by_number, member->workers[rank]), struct sim_worker,
                        node);
}

static struct sim_gang_run *find_run(struct sim *sim, struct sim_gang *gang,
                                     const struct member *member)
{
    struct sim_gang_run *run = gang->last_run;
    while (run != NULL && run->number != member->run) {
        run = run->earlier;
    }
    if (run == NULL) {
        run = timeline_allocate(&sim->timeline, sizeof *run);
        *run = (struct sim_gang_run){gang->last_run, member->run};
        gang->last_run = run;
        gang->n_runs++;
    }
    return run;
}

void sim_gangs_note_call(struct work *work, cc_call *call)
{
    struct sim *sim = work->worker->node.sim;
    struct sim_gang *gang = work->task->options.gang;
    const struct member *member = member_of(call);
    EXPECT(&sim->timeline,
           member != NULL && member->size == gang->size &&
               gang->members[member->rank] == work->task &&
               worker_at(sim, member, member->rank) == work->worker,
           "a member on %s does not know its place", work->worker->node.name);
    struct sim_gang_run *run = find_run(sim, gang, member);
    EXPECT(&sim->timeline, !run->is_called[member->rank], "a member on %s is called twice in a run",
           work->worker->node.name);
    run->is_called[member->rank] = true;
    EXPECT(&sim->timeline, sim->has_losses || gang->n_runs <= 1 + gang->members[0]->options.retries,
           "the gang on %s runs again without cause", work->worker->node.name);
    for (size_t rank = 0; rank < gang->size; rank++) {
        const struct sim_worker *other = worker_at(sim, member, rank);
        EXPECT(&sim->timeline,
               (other == work->worker) == (rank == member->rank) &&
                   other->last_ready_run >= member->run,
               "a member on %s starts before %s is ready", work->worker->node.name,
               other->node.name);
    }
}

static bool has_dead_member(struct sim *sim, const struct member *member)
{
    for (size_t rank = 0; rank < member->size; rank++) {
        if (worker_at(sim, member, rank)->node.has_ended) {
            return true;
        }
    }
    return false;
}

cc_status sim_gangs_meet(struct work *work, cc_call *call)
{
    struct sim *sim = work->worker->node.sim;
    const struct member *member = member_of(call);
    struct sim_gang_run *run = find_run(sim, work->task->options.gang, member);
    run->n_met++;
    sim_gangs_wake(sim);
    while (run->n_met != member->size) {
        if (work->worker->node.has_ended || atomic_load(&member->is_aborted)) {
            return cc_fail(call, "it was aborted");
        }
        if (has_dead_member(sim, member) && random_chance(&sim->timeline, 50)) {
            return cc_fail(call, "a connection was reset");
        }
        sim_executor_park(work, CLOCK_NEVER);
    }
    return CC_OK;
}

void sim_gangs_wake(struct sim *sim)
{
    LIST_FOR_EACH (link, &sim->nodes) {
        struct sim_node *node = CONTAINER_OF(link, struct sim_node, link);
        if (sim->has_gangs && node->role == ROLE_WORKER) {
            sim_executors_wake_parked(CONTAINER_OF(node, struct sim_worker, node));
        }
    }
}
