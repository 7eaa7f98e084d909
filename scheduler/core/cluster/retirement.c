/* Retires workers gracefully. A worker that retires gets no more tasks, hands back those that have
 * not started, and is let go when other workers have every object that only it had. If they cannot
 * take those objects, a worker that a client named stays, and one that asked to retire goes
 * anyway. */
#include "scheduler/core/cluster/retirement.h"

#include "common/base/log.h"
#include "common/base/text.h"
#include "scheduler/core/cluster/leave.h"
#include "scheduler/core/graph/cancellation.h"
#include "scheduler/core/graph/names.h"
#include "scheduler/core/graph/puts.h"
#include "scheduler/core/graph/replicas.h"
#include "scheduler/core/graph/windows.h"
#include "scheduler/core/model/node.h"
#include "scheduler/core/model/object.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/policy/queuing.h"
#include "scheduler/core/policy/stealing.h"
#include "scheduler/core/recovery/gang_runs.h"
#include "scheduler/core/recovery/recovery.h"

#include <stdlib.h>

/* A retiring worker's replicas are gone through again after a pause that grows with their
 * number. */
#define SHORTEST_PAUSE (2 * MILLISECOND)
#define PAUSE_FOR_EACH_REPLICA MICROSECOND

/* Only this many objects move at once, so that the workers that take them have time to make
 * room. */
enum { MAX_MOVES = 1024 };

/* Says a goodbye of this kind. `reason` completes "the worker ...". */
static void let_go(struct scheduler_core *core, struct worker *worker, uint64_t kind,
                   const char *reason)
{
    core_send(core, &worker->node,
              message_outcome(MESSAGE_GOODBYE, kind, CC_OK, bytes_of_text(reason)));
    leave_remove(core, &worker->node, LEAVE_PLANNED, reason);
}

void retirement_begin(struct scheduler_core *core, struct worker *worker,
                      const struct client *client, uint64_t request)
{
    if (worker->state < WORKER_RUNNING) {
        let_go(core, worker, 0, "has retired");
        return;
    }
    if (worker->state == WORKER_RETIRING) {
        worker->retirement.is_final = true;
        return;
    }
    worker->retirement = (struct retirement){.client = client != NULL ? client->node.number : 0,
                                             .request = request,
                                             .is_final = client == NULL,
                                             .n_left = SIZE_MAX};
    node_set_state(core, worker, WORKER_RETIRING);
    queuing_remove_worker(core, worker);
    stealing_request_all(core, worker);
}

static bool must_move(const struct replica *replica)
{
    const struct object *object = replica->object;
    return !replica->is_fetching && object->state == OBJECT_FINISHED && !object->is_last_use_sent &&
           !object->is_actor && !object_has_backup(object) && !object_has_other_source(replica);
}

/* An immovable object can only be made again elsewhere. */
static bool can_be_remade(const struct object *object)
{
    const struct task *task = object->producer;
    return task != NULL && task_is_repeatable(task) && !task_is_pinned(task);
}

/* Gives up the immovable objects that no task on the worker reads. */
static void drop_immovable(struct scheduler_core *core, struct worker *worker)
{
    if (replicas_choose_worker(core, &(struct object){0}) == NULL) {
        return;
    }
    struct worklist ids = {0};
    LIST_FOR_EACH (link, &worker->replicas) {
        const struct object *object = CONTAINER_OF(link, struct replica, link)->object;
        if (object_fixed_holder(object) == worker && object->n_fetching == 0 &&
            can_be_remade(object) && !object_has_reader_at(object, worker)) {
            worklist_add(core, &ids, object->id);
        }
    }
    for (size_t i = 0; i < ids.count; i++) {
        struct object *object = id_table_get(&core->objects.by_id, ids.ids[i]);
        struct blob *why = blob_create(bytes_of_text(blob_text(object->metadata)));
        core_send(core, &worker->node, message_subject(MESSAGE_RELEASE, object->id));
        recovery_lose_replica(core, object_replica(object, worker), why);
        blob_release(why);
    }
    free(ids.ids);
    recovery_settle(core);
}

struct move_counts {
    size_t n_replicas;
    size_t n_left;   /* This many objects must still move. */
    size_t n_moving; /* This many objects are being fetched, perhaps from this worker. */
    bool has_nowhere_to_go;
};

static struct move_counts move_objects(struct scheduler_core *core, const struct worker *worker)
{
    struct move_counts counts = {0};
    LIST_FOR_EACH (link, &worker->replicas) {
        const struct replica *replica = CONTAINER_OF(link, struct replica, link);
        struct object *object = replica->object;
        bool is_left = must_move(replica);
        if (is_left && object->n_fetching == 0 && counts.n_moving < MAX_MOVES) {
            struct worker *home =
                object->is_immovable ? NULL : replicas_choose_worker(core, object);
            if (home != NULL && home->memory_size >= object_device_bytes(object, home)) {
                replicas_fetch(core, object, home);
            } else {
                counts.has_nowhere_to_go = true;
            }
        }
        counts.n_replicas++;
        counts.n_left += is_left;
        counts.n_moving += object->n_fetching != 0 && !replica->is_fetching;
    }
    return counts;
}

static void give_up_for(struct scheduler_core *core, struct worker *worker, const char *what)
{
    char why[STATUS_MESSAGE_SIZE] = "";
    if (worker->retirement.is_final) {
        text_append(why, sizeof why, "has retired, though no other could take %s", what);
        let_go(core, worker, 0, why);
        return;
    }
    text_append(why, sizeof why, "worker %s stays, since no other can take %s",
                blob_text(worker->name), what);
    leave_answer_retirement(core, worker, CC_ERROR_LOST, why);
    node_set_state(core, worker, WORKER_RUNNING);
    windows_review_worker(core, worker);
    puts_note_worker(core);
    recovery_settle(core);
}

static void give_up(struct scheduler_core *core, struct worker *worker, size_t n_left)
{
    char what[64] = "";
    text_append(what, sizeof what, "%zu of its objects", n_left);
    give_up_for(core, worker, what);
}

/* Returns when to look at this worker again. */
static int64_t advance(struct scheduler_core *core, struct worker *worker)
{
    struct retirement *retirement = &worker->retirement;
    if (core->now < retirement->due) {
        return retirement->due;
    }
    drop_immovable(core, worker);
    struct move_counts counts = move_objects(core, worker);
    bool has_tasks = worker_task_count(worker) != 0;
    if (counts.n_left < retirement->n_left || has_tasks) {
        retirement->progress_at = core->now;
    }
    retirement->n_left = counts.n_left;
    int64_t stalled = core_time_since(core, retirement->progress_at);
    bool is_busy = has_tasks || counts.n_moving != 0;
    if (!is_busy && counts.n_left == 0) {
        let_go(core, worker, 0, "has retired");
    } else if (worker->n_seceded != 0 && core->tasks.counts[TASK_QUEUED] != 0 &&
               core->cluster.n_running_workers == core->cluster.n_retiring) {
        give_up_for(core, worker, "the tasks that its own wait for");
    } else if ((!is_busy && counts.has_nowhere_to_go) ||
               (counts.n_left != 0 && stalled > core_retry_timeout(core))) {
        give_up(core, worker, counts.n_left);
    } else {
        retirement->due = core->now + SHORTEST_PAUSE + MIN(stalled / 8, SECOND) +
                          (int64_t)counts.n_replicas * PAUSE_FOR_EACH_REPLICA;
        return retirement->due;
    }
    return CLOCK_NEVER;
}

int64_t retirement_advance(struct scheduler_core *core)
{
    int64_t next = CLOCK_NEVER;
    LIST_FOR_EACH (link, &core->cluster.workers) {
        struct worker *worker = CONTAINER_OF(link, struct worker, node.link);
        int64_t due = worker->state == WORKER_RETIRING ? advance(core, worker) : CLOCK_NEVER;
        next = MIN(next, due);
    }
    return next;
}

void retirement_restart(struct scheduler_core *core, struct worker *worker)
{
    node_await_replacement(core, worker);
    let_go(core, worker, GOODBYE_RESTART, "restarts");
}

void retirement_restart_stragglers(struct scheduler_core *core)
{
    for (struct worker *worker; (worker = gang_runs_take_straggler(core)) != NULL;) {
        log_warning("worker %s is replaced, since a member of an aborted gang does not return",
                    blob_text(worker->name));
        retirement_restart(core, worker);
    }
}

void retirement_restart_all(struct scheduler_core *core)
{
    struct blob *why = blob_create(bytes_of_text("the cluster was restarted"));
    names_clear(core);
    LIST_FOR_EACH (link, &core->cluster.clients) {
        cancellation_fail_all(core, CONTAINER_OF(link, struct client, node.link), why);
    }
    cancellation_fail_all(core, core->orphans, why);
    blob_release(why);
    recovery_settle(core);
    LIST_FOR_EACH (link, &core->cluster.workers) {
        retirement_restart(core, CONTAINER_OF(link, struct worker, node.link));
    }
}
