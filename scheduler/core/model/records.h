/* The records of the scheduler's core: nodes, windows, functions, objects and tasks.
 *
 * A task waits until the producers of its inputs have been sent to workers, not until they have
 * finished. It then queues, and is sent when its worker's window has room:
 *
 *     WAITING --> QUEUED: its client's ready heap [--> a worker's backlog] --> SENT --> KEPT
 *
 * A task goes back to WAITING if its worker or an input is lost, and also, until its inputs
 * exist, if its worker has nothing but waiting tasks. A sent task that has not started may be
 * stolen, and is then sent elsewhere at once. A finished task is KEPT as lineage, in case its
 * outputs are lost. A worker answers every RUN and every FETCH once, unless it leaves. An
 * object's bytes go once nothing refers to it and no task or fetch needs them. */
#pragma once

#include "common/base/estimate.h"
#include "common/base/heap.h"
#include "common/base/id_map.h"
#include "common/base/list.h"
#include "scheduler/core/model/telemetry.h"

#include <cudacluster/function.h>

#include <jansson.h>

/* A node is the first member of its client or worker. */
struct node {
    struct list link; /* This links the cluster's `clients` or `workers`. */
    uint64_t connection;
    uint32_t number;
    enum role role;
    int64_t last_heard;
    bool is_silent; /* The client had missed heartbeats at the last tick, as a stopped one does. */
    struct blob *address; /* This is the node's UCX address, or NULL. */
};

/* A worker's stream and its threads for blocking functions run side by side, so tasks queue
 * separately for each of these executors. */
enum executor_kind { EXECUTOR_STREAM, EXECUTOR_THREADS, EXECUTOR_COUNT };

/* A queue holds one client's tasks that wait to be placed, or wait for room in one window. */
struct queue {
    struct heap tasks;
    struct list turn; /* This links `turns`, while the queue has tasks. */
    struct list *turns;
    struct window *window; /* This is NULL unless the queue is a backlog. */
};

static inline struct queue *queue_in_turn(const struct list *turns)
{
    return CONTAINER_OF(turns->next, struct queue, turn);
}

/* A worklist holds ids to come back to. What they name may have gone by then. */
struct worklist {
    uint64_t *ids;
    size_t count;
    size_t capacity;
};

/* What a client's long chains have added to the lineage since its last checkpoint. */
struct growth {
    struct worklist objects; /* Those chains have made these objects. */
    uint64_t next_review;    /* The list is not gone through again before so many tasks. */
    uint16_t longest_chain;
    uint64_t n_tasks;
    int64_t work;
    int64_t since;
    uint64_t least_bytes; /* The cluster's lineage has been this small since then. */
    size_t n_large_saves; /* So many large objects of the last checkpoint are still to come. */
    int64_t save_time;    /* The others took this long. */
};

struct client {
    struct node node;
    uint64_t next_id;       /* The client has not used this id or any higher one. */
    struct list objects;    /* The client has made these objects, which are listed oldest first. */
    struct list references; /* The client's references to shared objects. */
    struct queue ready[EXECUTOR_COUNT];
    struct list uploads; /* These backups have chunks that are still to be asked for. */
    size_t n_pulls;      /* The client has not answered this many requests for chunks. */

    struct list plugins;       /* New tasks may run these plugins, which are listed oldest first. */
    struct id_map definitions; /* This caches what each function's id means for the client. */

    struct list open_gangs; /* Some members of these gangs have yet to come. */

    struct growth growth;
};

enum window_list {
    WINDOWS_OPEN,     /* These windows have room. */
    WINDOWS_DRAINING, /* These windows have room and a backlog. */
    WINDOWS_IDLE,     /* These windows could start a task now. */
    WINDOWS_CROWDED   /* These windows have more tasks than run at once. */
};

/* A window holds the tasks that were sent to one executor of a worker and have not ended, and
 * the backlog of those that wait for room there. Work is the estimated time for which tasks keep
 * the executor busy. */
struct window {
    struct worker *worker;
    enum executor_kind executor;
    size_t width; /* This many tasks run at once. */
    struct list sent;
    size_t n_sent;
    size_t n_slotless; /* So many of those tasks have seceded or are immediate. */
    int64_t sent_work;
    int64_t ended_work; /* This only grows, and so serves as the executor's clock. */
    bool is_starved;    /* Every task that was sent waits for inputs. */
    size_t n_extra;     /* Starvation has drawn this many tasks beyond the window's limits. */

    struct id_map backlogs; /* The queues of parked tasks, by client. */
    struct list turns;
    int64_t backlog_work;

    struct list links[WINDOWS_CROWDED + 1]; /* These link the lists that window_list names. */
    int64_t listed_since;                   /* The window became idle or crowded at this time. */
    size_t n_awaited; /* This many steal requests are under way for the window. */
};

static inline struct window *window_of_link(struct list *link, enum window_list list)
{
    return CONTAINER_OF(link - list, struct window, links);
}

/* Returns the number of tasks that hold a slot or wait for one. */
static inline size_t window_load(const struct window *window)
{
    return window->n_sent - window->n_slotless;
}

static inline bool window_has_room(const struct window *window)
{
    return !list_is_empty(&window->links[WINDOWS_OPEN]);
}

enum worker_state { WORKER_JOINING, WORKER_LOADING, WORKER_RUNNING, WORKER_RETIRING };

enum leave_reason { LEAVE_PLANNED, LEAVE_FAILED, LEAVE_UNEXPLAINED };

struct retirement {
    uint32_t client; /* This client asked for the retirement. It is zero if none did. */
    uint64_t request;
    bool is_final; /* The worker has asked to retire, so it goes in any case. */
    int64_t due;
    size_t n_left;       /* This many objects must still move. */
    int64_t progress_at; /* At this time the worker last had tasks, or `n_left` fell. */
};

/* The fields that every task touches come first, to share cache lines. */
struct worker {
    struct node node;
    enum worker_state state;
    cc_device device;
    uint64_t host_id;
    uint64_t memory_size;
    uint64_t memory_limit;
    struct id_map functions; /* This maps a definition's number to the worker's, plus one. */
    uint64_t *introduced;    /* The worker has the addresses of the nodes in this bit set. */
    size_t n_introduced_words;

    struct list replicas;
    uint64_t replica_bytes;

    uint64_t sent_bytes;     /* The size of the outputs of the tasks in its windows. */
    uint64_t expiring_bytes; /* The size of the replicas that go when their sent readers end. */
    bool is_reloading; /* The worker has reloaded objects since its windows were last empty. */
    const struct task *suspect; /* This task has the worker to itself, unless it is NULL. */
    uint64_t n_runs;
    uint64_t n_done;
    size_t n_steal_requests; /* The worker has not answered this many steal requests. */
    uint64_t n_rescheduled;  /* The worker has failed this many tasks for lack of an input. */
    struct window windows[EXECUTOR_COUNT];

    struct list members; /* These members of gangs have the worker for their run. */
    size_t n_seceded;
    size_t n_faulted;
    bool is_exhausted; /* The worker is leaving because its tasks took too much host memory. */
    struct blob *name;
    struct blob *host;
    struct blob *public_address; /* Dask's clients reach the worker here. It may be empty. */
    /* A worker and its replacements share a slot. Workers without a launcher may come back under
     * any name, so those with the same host and device all share one. */
    uint64_t slot;
    enum predecessor predecessor;
    struct message_memory memory; /* The worker's last report of its memory. */
    struct blob *resources;
    json_t *details;
    json_t *routes;        /* The transport to each peer, by the peer's name. */
    struct id_map plugins; /* The worker was sent, or goes without, the plugins with these ids. */
    uint64_t loading;      /* The id of the plugin that the worker is loading, or zero. */
    struct retirement retirement;
    struct worker_telemetry telemetry;
};

/* A task in TASK_ENDED is freed when it comes off the heap that it is in. */
enum task_state { TASK_WAITING, TASK_QUEUED, TASK_SENT, TASK_KEPT, TASK_ENDED };

/* A function record stands for a function's name or a task's label. */
struct function {
    struct function *next; /* The next record whose name has the same hash. */
    struct function *base; /* For a label, this is the function that runs. */
    struct estimate estimates[CC_DEVICE_CUDA + 1]; /* The time of one run, by device. */
    uint32_t id;                                   /* The record's index in the function table. */
    size_t n_tasks[TASK_ENDED];
    uint64_t n_done;
    uint64_t n_failed;
    uint64_t run_time;
    uint64_t output_size; /* The size that a task last gave one of its outputs. */
    size_t name_size;
    char name[];
};

/* A definition is the code behind a function's name: that of one upload, or that which workers
 * start with. */
struct definition {
    const struct function *function;
    struct plugin *plugin; /* The plugin is NULL if all clients share the definition. */
    uint64_t number;
    enum executor_kind executor;
    bool is_unrepeatable;
    bool is_at_home;  /* The function reads host objects in RAM. */
    bool has_values;  /* The function may leave live values. */
    bool is_declared; /* A worker has found the name in the code, which was presumed before. */
    bool is_built_in;
};

/* A replica is a copy of an object that a worker has, or is going to have. */
struct replica {
    struct replica *next;
    struct worker *worker;
    struct list link; /* This links the worker's `replicas`. */
    struct object *object;
    bool is_fetching;
    bool is_expiring; /* The worker has been sent LAST_USE. */
    bool is_chosen;   /* The scheduler chose this worker to hold a put. */
    bool is_located;  /* The client was sent here, and does not say when it has finished reading. */
};

enum object_state {
    OBJECT_PENDING,
    OBJECT_FINISHED,
    OBJECT_MISSING, /* The object existed, but no copy is left. */
    OBJECT_FAILED
};

/* An object's origin explains why it cannot be made again, once it has no producer. */
enum origin { ORIGIN_TASK, ORIGIN_PUT, ORIGIN_UNREPEATABLE, ORIGIN_ACTOR };

/* There may be millions of objects and of tasks, so both records are kept small. */
struct object {
    uint64_t id;
    uint64_t size;         /* The size is zero while it is unknown. */
    struct list link;      /* This links the owner's `objects`. */
    struct list readers;   /* The edges of the tasks that read it and have not ended. */
    struct task *producer; /* This is NULL for a put, and once lineage forgets the task. */
    struct replica *replicas;
    struct blob *content; /* Why the object failed or is missing, or else a put's backup. */
    struct blob *metadata;
    uint32_t
        n_edges; /* This counts the edges of kept tasks too, and tasks that only refer to it. */
    uint32_t n_unsent_readers;
    uint32_t n_fetching : 24;
    uint32_t n_wanted_replicas : 8; /* Only a put that names no workers sets this. */
    uint8_t status;                 /* This is a cc_status. */
    /* The next eight bits are written and tested together, so they share a byte. A load that is
     * wider than a recent store waits for all earlier stores, and for their cache misses. */
    uint32_t state : 2; /* This is an object_state. */
    uint32_t origin : 2;
    bool is_placed : 1;       /* A task that reads the object can be sent. */
    bool is_being_made : 1;   /* The producer has not ended, and is to make the object. */
    bool is_released : 1;     /* No client, name or task refers to the object. */
    bool is_lineage_only : 1; /* Nothing needs the bytes, and only lineage keeps the record. */
    bool is_size_late : 1;
    bool is_actor : 1;
    bool is_on_host : 1;     /* A CUDA worker keeps the object in RAM. */
    bool is_unreachable : 1; /* No future or kept task can need this object again. */
    bool is_consumed : 1;
    bool is_last_use_sent : 1;
    bool is_announced : 1; /* The object has finished once, and clients were told. */
    bool has_deferred_readers : 1;
    bool is_being_read : 1;    /* A client waits for the object's VALUE. */
    bool is_being_located : 1; /* A client waits for the object's LOCATION. */
    bool is_size_wanted : 1;   /* A client waits for the true size of a live value. */
    bool is_live : 1;          /* The object has no bytes yet, and `size` is an estimate. */
    bool is_immovable : 1;     /* It never will have, and `metadata` says why. */
    bool has_key : 1;
    bool has_failed_gang : 1; /* The object's task was forgotten for that reason. */
    uint32_t owner : 24;      /* The client that made the object, or zero once that has left. */
    bool is_being_saved : 1;
    bool is_too_large_to_copy : 1; /* While it is being saved, a task that consumes it waits. */
    bool has_finished_reader : 1;  /* A task has read the object, and has succeeded. */
    bool is_saved : 1;             /* A checkpoint has its bytes, so it needs no lineage. */
    uint16_t attempt;              /* See graph/attempts.c. */
    uint16_t chain;          /* The longest chain of tasks behind it: see recovery/checkpoints.c. */
    struct sharing *sharing; /* This is NULL while only the owner has referred to the object. */
};

/* Returns whether clients have an outcome, even if the object is being made again. */
static inline bool object_has_settled(const struct object *object)
{
    return object->is_announced || object->state == OBJECT_FAILED;
}

/* Returns whether the object is on its way from its client to workers. */
static inline bool object_is_being_put(const struct object *object)
{
    return object->state == OBJECT_PENDING && object->origin == ORIGIN_PUT;
}

/* Returns whether the scheduler itself has the object's value. */
static inline bool object_has_backup(const struct object *object)
{
    return object->state == OBJECT_FINISHED && (object->content != NULL || object->is_saved);
}

/* Returns whether the scheduler has the value, and it is small enough to travel in a message. */
static inline bool object_is_inline(const struct object *object)
{
    return (object->content != NULL || object->is_saved) && object->size <= MAX_INLINE_SIZE &&
           object->state < OBJECT_MISSING;
}

static inline bool object_is_needed_again(const struct object *object)
{
    return object->state == OBJECT_MISSING &&
           (!object->is_released || object->n_unsent_readers != 0);
}

struct edge {
    struct list link;
    struct task *task;
    struct object *object;
};

struct task {
    /* This links a window's `sent`, the graph's `waiting` or a list of lineage. */
    struct list link;
    uint64_t id;
    uint64_t order : 40; /* Tasks are counted as they come, so a reader follows its producers. */
    uint64_t owner : 24; /* The client in whose turn the task goes, or zero for the orphans. */
    struct function *function;
    struct definition *definition;
    struct window *window;
    int64_t work;
    int64_t finish_time; /* The task should end when its window's `ended_work` reaches this. */
    uint32_t n_awaited;  /* The task waits for this many things: see graph/readiness.c. */
    uint32_t n_inputs;
    uint32_t n_outputs;
    uint32_t n_spared_outputs; /* So many outputs are unreachable or saved. */
    uint32_t args_size;
    uint32_t thief : 24;     /* A steal request is under way for this worker, unless it is zero. */
    uint32_t state : 3;      /* This is a task_state. */
    bool has_old_input : 1;  /* An input has begun another attempt since the task was sent. */
    bool is_out_of_turn : 1; /* The task is a method that was sent, and its worker will fail it. */
    bool is_member : 1;      /* The task is in a gang: see model/gang.h. */
    bool is_in_unrepeatable_gang : 1;
    uint16_t n_workers;
    uint16_t resources_size;
    uint16_t depth; /* The length of the longest path from a root. */
    bool has_extras : 1;
    bool has_referents : 1;
    bool is_optional : 1; /* The task is cancelled once nothing needs its outputs. */
    bool is_in_heap : 1;
    bool is_misplaced : 1; /* The task has waited since it was pushed, so inputs may have moved. */
    bool is_deferred : 1;  /* The task waits until its inputs have finished. */
    bool is_cancelled : 1; /* The task was sent, and its outputs have failed ahead of its report. */
    bool is_started : 1;   /* The worker has refused a steal request for the task. */
    bool has_finished : 1; /* The task has finished at least once. */
    bool has_retry_state : 1; /* Without it, the task's end needs no lookup. */
    bool is_backing_off : 1;  /* The task waits until its retry state is due. */
    bool awaits_worker : 1;   /* The task backs off because no worker can run it yet. */
    bool avoids_fetches : 1;  /* Fetches keep failing, so the task goes to its inputs. */
    bool is_suspect : 1;      /* The task may have killed a worker, so it runs alone. */
    bool has_faulted : 1;     /* The task was in flight when its worker's device failed. */
    struct edge inputs[]; /* Outputs, allowed workers, extras, arguments and resources follow. */
};

static inline struct object **task_outputs(const struct task *task)
{
    return (struct object **)(void *)(task->inputs + task->n_inputs);
}

static inline uint64_t *task_workers(const struct task *task)
{
    return (uint64_t *)(void *)(task_outputs(task) + task->n_outputs);
}

static inline struct bytes task_extra_bytes(const struct task *task)
{
    return (struct bytes){task_workers(task) + task->n_workers,
                          task->has_extras ? sizeof(struct task_extras) : 0};
}

static inline const struct task_extras *task_extras(const struct task *task)
{
    static const struct task_extras none;
    return task->has_extras ? task_extra_bytes(task).data : &none;
}

static inline struct bytes task_args(const struct task *task)
{
    struct bytes extras = task_extra_bytes(task);
    return (struct bytes){(const char *)extras.data + extras.size, task->args_size};
}

static inline struct bytes task_resources(const struct task *task)
{
    return (struct bytes){(const char *)task_args(task).data + task->args_size,
                          task->resources_size};
}

static inline bool task_has_flag(const struct task *task, unsigned flags)
{
    return (task_extras(task)->flags & flags) != 0;
}

static inline bool task_has_unrepeatable_function(const struct task *task)
{
    return task->definition->is_unrepeatable || task->is_in_unrepeatable_gang;
}

/* Returns whether only the task's own workers may ever run it. */
static inline bool task_is_pinned(const struct task *task)
{
    return task->n_workers != 0 && !task_has_flag(task, TASK_PREFERS_WORKERS);
}

/* Returns the edge to the actor that the task is a method of, or NULL. */
static inline const struct edge *task_actor(const struct task *task)
{
    return task_has_flag(task, TASK_IS_METHOD) ? &task->inputs[task->n_inputs - 1] : NULL;
}

static inline size_t task_size(const struct task *task)
{
    return sizeof *task + task->n_inputs * sizeof(struct edge) +
           task->n_outputs * sizeof(struct object *) + task->n_workers * sizeof(uint64_t) +
           (task->has_extras ? sizeof(struct task_extras) : 0) + task->args_size +
           task->resources_size;
}

static inline bool task_is_unsent(const struct task *task)
{
    return task->state < TASK_SENT;
}

/* Returns whether the next method of the task's actor must wait before it is sent. */
static inline bool task_holds_next_method(const struct task *task)
{
    return task->state != TASK_SENT || task->is_out_of_turn;
}

/* Returns how much of the worker's device the object takes at its home. */
static inline uint64_t object_device_bytes(const struct object *object, const struct worker *worker)
{
    return object->is_on_host && worker->device == CC_DEVICE_CUDA ? 0 : object->size;
}

static inline uint64_t task_output_bytes(const struct task *task, const struct worker *worker)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < task->n_outputs; i++) {
        bytes += object_device_bytes(task_outputs(task)[i], worker);
    }
    return bytes;
}

/* Returns whether the object is a live value, or is being made and may become one. */
static inline bool object_may_be_live(const struct object *object)
{
    return object->is_live || (object->is_being_made && object->producer->definition->has_values);
}

/* Returns the worker that an immovable object lies on, and NULL for any other object. */
static inline struct worker *object_fixed_holder(const struct object *object)
{
    const struct replica *replica =
        object->is_immovable && object->state == OBJECT_FINISHED ? object->replicas : NULL;
    while (replica != NULL && replica->is_fetching) {
        replica = replica->next;
    }
    return replica != NULL ? replica->worker : NULL;
}

/* Only a task or a put that has met a failure has a retry state. */
struct retry_state {
    struct list link; /* This links the retry table's `backing_off`. */
    uint64_t id;
    int64_t since; /* The present run of unexplained failures began at this time. */
    int64_t due;
    unsigned n_tries;
    unsigned n_deaths; /* This many workers have died while they had the task. */
    struct blob *fault;
    struct worklist workers; /* These workers, which a put names, are to fetch it again. */
};

static inline bool worker_takes_work(const struct worker *worker)
{
    return worker->state == WORKER_RUNNING;
}

static inline size_t worker_task_count(const struct worker *worker)
{
    return worker->windows[EXECUTOR_STREAM].n_sent + worker->windows[EXECUTOR_THREADS].n_sent;
}

static inline size_t worker_active_count(const struct worker *worker)
{
    return worker_task_count(worker) - worker->n_seceded;
}

/* Returns whether the worker has said that all its tasks wait, and none has come or gone since. */
static inline bool worker_is_starved(const struct worker *worker)
{
    return worker->windows[EXECUTOR_STREAM].is_starved &&
           worker->windows[EXECUTOR_THREADS].is_starved;
}
