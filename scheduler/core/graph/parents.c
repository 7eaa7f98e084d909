/* Keeps a record for each sent task that has children or has seceded. A seceded task stays in its
 * window, but does not count against it. */
#include "scheduler/core/graph/parents.h"

#include "scheduler/core/graph/pacing.h"
#include "scheduler/core/graph/windows.h"
#include "scheduler/core/model/gang.h"
#include "scheduler/core/model/reference.h"
#include "scheduler/core/model/task.h"

#include <inttypes.h>

/* A task that has seceded counts as running at least this long, however soon it gave up its slot.
 * Few such tasks then fit in a window, where children could not pass them. */
#define SHORTEST_RUN (2 * MILLISECOND)

/* The cluster has stalled if no task ends or secedes for this long, and no worker has one to run.
 */
#define STALL_SPAN (3 * SECOND)

enum { LEAST_PRUNED = 64 };

static struct parent *find_or_add(struct scheduler_core *core, const struct task *task)
{
    struct parent *parent = parents_find(core, task);
    return parent != NULL ? parent
                          : core_add_record(core, &core->parents.by_id, task->id, sizeof *parent);
}

static bool is_unfinished(const struct scheduler_core *core, uint64_t child)
{
    const struct task *task = task_find(core, child);
    const struct reference *reference = reference_find(core, child);
    return task != NULL ? task->state < TASK_KEPT : reference != NULL && !reference->is_settled;
}

static void prune(const struct scheduler_core *core, struct parent *parent)
{
    struct worklist *children = &parent->children;
    parent->n_kept = 0;
    for (size_t i = 0; i < children->count; i++) {
        if (is_unfinished(core, children->ids[i])) {
            children->ids[parent->n_kept++] = children->ids[i];
        }
    }
    children->count = parent->n_kept;
}

static bool is_aborted_member(const struct scheduler_core *core, const struct task *task)
{
    const struct gang_member *member = task->is_member ? gang_member_of(core, task) : NULL;
    return member != NULL && member->gang->phase == GANG_ABORTING && !member->is_awaited;
}

/* A child comes by another connection than its parent's reports, and so may come after them. */
void parents_add_child(struct scheduler_core *core, uint64_t id, uint64_t child)
{
    const struct task *task = task_find(core, id);
    if (task == NULL || task->state >= TASK_KEPT || id == child) {
        return;
    }
    if (task->state != TASK_SENT || task->is_cancelled || is_aborted_member(core, task)) {
        core_defer(core, WORKLIST_CHILDREN, child);
        return;
    }
    struct parent *parent = find_or_add(core, task);
    if (parent != NULL) {
        if (parent->children.count >= 2 * parent->n_kept + LEAST_PRUNED) {
            prune(core, parent);
        }
        worklist_add(core, &parent->children, child);
    }
}

/* Each child is one level below its parent, so the search stops at the task's own level. */
bool parents_descends_from(struct scheduler_core *core, uint64_t id, const struct task *ancestor)
{
    const struct task *sought = task_find(core, id);
    struct worklist unvisited = {0};
    const struct task *task = sought != NULL ? ancestor : NULL;
    while (task != NULL && task != sought) {
        const struct parent *parent =
            task_extras(task)->level < task_extras(sought)->level ? parents_find(core, task) : NULL;
        for (size_t i = 0; parent != NULL && i < parent->children.count; i++) {
            const struct task *child = task_find(core, parent->children.ids[i]);
            if (child != NULL && child->state == TASK_SENT &&
                task_extras(child)->level > task_extras(task)->level) {
                worklist_add(core, &unvisited, child->id);
            }
        }
        task = unvisited.count != 0 ? task_find(core, unvisited.ids[--unvisited.count]) : NULL;
    }
    free(unvisited.ids);
    return task != NULL;
}

static void set_seceded(struct scheduler_core *core, struct task *task, struct parent *parent,
                        bool is_seceded)
{
    parent->is_seceded = is_seceded;
    parent->seceded_time += is_seceded ? 0 : core->now - parent->seceded_at;
    parent->seceded_at = core->now;
    core->parents.n_seceded += is_seceded ? 1 : SIZE_MAX;
    windows_set_seceded(core, task, is_seceded);
}

cc_status parents_set_seceded(struct scheduler_core *core, struct task *task, bool is_seceded)
{
    struct parent *parent = find_or_add(core, task);
    if (parent == NULL) {
        return CC_OK;
    }
    if (parent->is_seceded == is_seceded) {
        return status_set(CC_ERROR_PROTOCOL, "task %" PRIu64 " %s twice", task->id,
                          is_seceded ? "secedes" : "rejoins");
    }
    if (parent->generation == NULL) {
        parent->generation = pacing_add_parent(core, task);
        core->parents.n_first_secessions++;
        windows_end_isolation(core, task);
    }
    set_seceded(core, task, parent, is_seceded);
    return CC_OK;
}

int64_t parents_run_time(const struct scheduler_core *core, const struct task *task,
                         int64_t duration)
{
    const struct parent *parent = parents_find(core, task);
    if (parent == NULL || parent->generation == NULL) {
        return duration;
    }
    int64_t seceded =
        parent->seceded_time + (parent->is_seceded ? core->now - parent->seceded_at : 0);
    return MAX(duration, seceded + SHORTEST_RUN) - seceded;
}

/* The worklist yields the latest child first, so readers go before the tasks that they need. */
void parents_drop_children(struct scheduler_core *core, const struct task *task)
{
    struct parent *parent = parents_find(core, task);
    if (parent == NULL) {
        return;
    }
    for (size_t i = 0; i < parent->children.count; i++) {
        core_defer(core, WORKLIST_CHILDREN, parent->children.ids[i]);
    }
    parent->children.count = 0;
}

void parents_remove(struct scheduler_core *core, struct task *task, bool has_succeeded)
{
    struct parent *parent = parents_find(core, task);
    if (parent == NULL) {
        return;
    }
    if (!has_succeeded) {
        parents_drop_children(core, task);
    }
    if (parent->is_seceded) {
        set_seceded(core, task, parent, false);
    }
    if (parent->generation != NULL) {
        pacing_remove_parent(core, parent->generation);
    }
    id_map_remove(&core->parents.by_id, task->id);
    free(parent->children.ids);
    free(parent);
}

static bool do_all_workers_wait(const struct scheduler_core *core)
{
    LIST_FOR_EACH (link, &core->cluster.workers) {
        const struct worker *worker = CONTAINER_OF(link, struct worker, node.link);
        if (worker_active_count(worker) != 0 && !worker_is_starved(worker)) {
            return false;
        }
    }
    return true;
}

int64_t parents_watch(struct scheduler_core *core)
{
    if (core->parents.n_seceded == 0) {
        return CLOCK_NEVER;
    }
    if (core->now < core->parents.next_look) {
        return core->parents.next_look;
    }
    uint64_t progress = core->counters[COUNTER_DONE] + core->counters[COUNTER_FAILED] +
                        core->parents.n_first_secessions;
    if (progress == core->parents.progress && do_all_workers_wait(core)) {
        LIST_FOR_EACH (link, &core->cluster.workers) {
            const struct worker *worker = CONTAINER_OF(link, struct worker, node.link);
            if (worker->n_seceded != 0 && worker_active_count(worker) != 0) {
                core_send(core, &worker->node, (struct message){.type = MESSAGE_STALLED});
            }
        }
    }
    core->parents.progress = progress;
    core->parents.next_look = core->now + STALL_SPAN;
    return core->parents.next_look;
}
