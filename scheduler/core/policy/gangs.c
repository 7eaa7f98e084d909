/* A gang is sent when its inputs exist and enough workers are in no other gang's run. Its members
 * go past the windows, and then need nothing but what running tasks give up. So a gang that holds
 * a worker waits for no other gang, and for no task that has yet to start.
 *
 * Gangs go in the order in which they became ready. One that waits for other gangs claims all the
 * workers that it could use, so later ones cannot starve it. One that the cluster is too small for
 * claims none. Plain tasks ignore claims, and a worker starts one between any two members.
 *
 * A gang that has seceded may be waiting for more deeply nested ones. Those may share its workers,
 * and pass the claims of the gangs that wait for it. */
#include "scheduler/core/policy/gangs.h"

#include "scheduler/core/graph/readiness.h"
#include "scheduler/core/model/node.h"
#include "scheduler/core/policy/gang_placement.h"
#include "scheduler/core/policy/placement.h"
#include "scheduler/core/policy/queuing.h"
#include "scheduler/core/recovery/gang_runs.h"
#include "scheduler/core/recovery/recovery.h"

/* After this many gangs that have to wait, a pass looks only at those that are nested deeper. */
enum { MAX_BLOCKED = 64 };

enum { NO_LEVEL = UINT16_MAX + 1 };

/* A candidate is a worker that takes work. Only gangs from the level `open_from` on may have it. */
struct candidate {
    struct worker *worker;
    uint32_t open_from;
    /* A gang below this level waits here for one that has seceded, or behind such a wait. */
    uint32_t blocked_below;
};

struct pass {
    struct candidate *candidates;
    struct worker **workers; /* This has room for all candidates. */
    size_t count;
    size_t n_blocked;
    uint16_t deepest_blocked;
    bool awaits_suspect; /* The end of a suspect's isolation asks for no review by itself. */
};

/* A suspect that waits for its inputs may be waiting for a seceded task, and that for the gang. */
static bool is_isolated(const struct scheduler_core *core, const struct worker *worker)
{
    return (worker->suspect != NULL || worker == core->reserved) &&
           !(core->parents.n_seceded != 0 && worker_is_starved(worker));
}

static void add_candidate(const struct scheduler_core *core, struct pass *pass,
                          struct worker *worker)
{
    bool is_taken = is_isolated(core, worker);
    pass->awaits_suspect |= is_taken;
    uint32_t blocked_below = 0;
    LIST_FOR_EACH (link, &worker->members) {
        const struct gang *gang = CONTAINER_OF(link, struct gang_member, link)->gang;
        is_taken |= !gang->run.has_seceded;
        blocked_below = MAX(blocked_below, gang->run.has_seceded ? gang->level + 1U : 0);
    }
    pass->candidates[pass->count++] =
        (struct candidate){worker, is_taken ? NO_LEVEL : blocked_below, blocked_below};
}

static bool has_open_worker(const struct pass *pass)
{
    for (size_t i = 0; i < pass->count; i++) {
        if (pass->candidates[i].open_from != NO_LEVEL) {
            return true;
        }
    }
    return false;
}

/* Workers with a free thread come first. If the gang needs all, the order is always the same, so
 * that the ranks are too. */
static size_t list_open_workers(const struct pass *pass, const struct gang *gang)
{
    size_t count = 0;
    for (int busy = 0; busy <= 1; busy++) {
        for (size_t i = 0; i < pass->count; i++) {
            struct worker *worker = pass->candidates[i].worker;
            const struct window *threads = &worker->windows[EXECUTOR_THREADS];
            bool is_busy = gang->size < pass->count && window_load(threads) >= threads->width;
            if (is_busy == busy && gang->level >= pass->candidates[i].open_from) {
                pass->workers[count++] = worker;
            }
        }
    }
    return count;
}

static bool can_use(struct gang *gang, const struct worker *worker)
{
    GANG_FOR_EACH (member, gang) {
        if (placement_member_cost(member->task, worker) != PLACEMENT_FORBIDDEN) {
            return true;
        }
    }
    return false;
}

static void claim(struct pass *pass, struct gang *gang)
{
    uint32_t level = NO_LEVEL;
    for (size_t i = 0; i < pass->count; i++) {
        const struct candidate *candidate = &pass->candidates[i];
        if (gang->level < candidate->blocked_below && can_use(gang, candidate->worker)) {
            level = gang->level + 1U;
        }
    }
    for (size_t i = 0; i < pass->count; i++) {
        struct candidate *candidate = &pass->candidates[i];
        if (candidate->open_from < level && can_use(gang, candidate->worker)) {
            candidate->open_from = level;
            candidate->blocked_below = level != NO_LEVEL ? level : candidate->blocked_below;
        }
    }
    pass->n_blocked++;
    pass->deepest_blocked = MAX(pass->deepest_blocked, gang->level);
}

static void send(struct scheduler_core *core, struct gang *gang, struct worker *const *workers)
{
    bool is_unrepeatable = false;
    GANG_FOR_EACH (member, gang) {
        member->worker = workers[member - gang->members];
        is_unrepeatable |= member->task->definition->is_unrepeatable;
    }
    gang_begin_run(core, gang);
    GANG_FOR_EACH (member, gang) {
        GANG_FOR_EACH (other, gang) {
            if (other != member) {
                node_introduce(core, member->worker, &other->worker->node);
            }
        }
        member->task->is_in_unrepeatable_gang = is_unrepeatable;
        member->task->is_started = true;
        queuing_assign(core, member->task, &member->worker->windows[EXECUTOR_THREADS]);
    }
}

static void start(struct scheduler_core *core, struct gang *gang, struct worker *const *workers)
{
    GANG_FOR_EACH (member, gang) {
        const struct definition *definition = member->task->definition;
        if (definition->executor != EXECUTOR_THREADS) {
            status_format("a member of a gang needs a blocking function, and '%s' is not one",
                          definition->function->name);
            queuing_refuse(core, member->task, CC_ERROR_ARGUMENT);
            return;
        }
    }
    if (gang_runs_drop_survivors(core, gang)) {
        recovery_settle(core);
    } else {
        send(core, gang, workers);
    }
}

/* Finds out why the open workers will not do. Returns whether it has refused the gang. */
static bool examine(struct scheduler_core *core, struct pass *pass, struct gang *gang)
{
    GANG_FOR_EACH (member, gang) {
        cc_status status = placement_choose(core, member->task, &(struct window *){NULL});
        if (status != CC_OK) {
            queuing_refuse(core, member->task, status);
            return true;
        }
    }
    for (size_t i = 0; i < pass->count; i++) {
        pass->workers[i] = pass->candidates[i].worker;
    }
    enum gang_fit fit = gang_placement_choose(core, gang, pass->workers, pass->count);
    if (fit == GANG_FITS) {
        claim(pass, gang);
    } else if (fit == GANG_LACKS_WORKERS) {
        gang->unplaceable_in = core->gangs.cluster_version;
    } else {
        status_format("the members of the gang of '%s' need a worker each, but their 'workers' or "
                      "their immovable inputs leave them too few",
                      gang->members->task->function->name);
        queuing_refuse(core, gang->members->task, CC_ERROR_FUNCTION);
    }
    return fit == GANG_NEVER_FITS;
}

/* Returns whether it has changed the graph, after which the list of ready gangs is another. */
static bool offer(struct scheduler_core *core, struct pass *pass, struct gang *gang)
{
    bool is_deferred = false;
    GANG_FOR_EACH (member, gang) {
        is_deferred |= readiness_defer(core, member->task);
    }
    if (is_deferred) {
        return false;
    }
    size_t n_open = list_open_workers(pass, gang);
    if (n_open < gang->size ||
        gang_placement_choose(core, gang, pass->workers, n_open) != GANG_FITS) {
        return examine(core, pass, gang);
    }
    start(core, gang, pass->workers);
    return true;
}

static bool offer_in_order(struct scheduler_core *core, struct pass *pass)
{
    LIST_FOR_EACH (link, &core->cluster.workers) {
        struct worker *worker = CONTAINER_OF(link, struct worker, node.link);
        if (worker_takes_work(worker)) {
            add_candidate(core, pass, worker);
        }
    }
    LIST_FOR_EACH (link, &core->gangs.ready) {
        struct gang *gang = CONTAINER_OF(link, struct gang, link);
        bool is_long = pass->n_blocked >= MAX_BLOCKED;
        if ((is_long && core->parents.n_seceded == 0) || !has_open_worker(pass)) {
            break;
        }
        if ((!is_long || gang->level > pass->deepest_blocked) && gang->phase == GANG_IDLE &&
            !gang_is_unplaceable(core, gang) && offer(core, pass, gang)) {
            return true;
        }
    }
    gang_set_review_due(core, pass->awaits_suspect);
    return false;
}

static bool run_pass(struct scheduler_core *core)
{
    size_t most = core->cluster.n_running_workers;
    if (most == 0 || list_is_empty(&core->gangs.ready)) {
        gang_set_review_due(core, false);
        return false;
    }
    struct pass pass = {calloc(most, sizeof *pass.candidates), calloc(most, sizeof *pass.workers)};
    bool has_changed = core_check(core, pass.candidates != NULL && pass.workers != NULL) &&
                       offer_in_order(core, &pass);
    free(pass.candidates);
    free(pass.workers);
    return has_changed;
}

bool gangs_dispatch(struct scheduler_core *core)
{
    return core->gangs.is_review_due && !core->is_out_of_memory &&
           (gang_runs_settle(core) || run_pass(core));
}
