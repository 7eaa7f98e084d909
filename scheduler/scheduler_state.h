/* The records of the scheduler's core, and what its files offer each other.
 *
 * A task waits until the producers of its inputs have been sent to workers, not until they have
 * finished. It then queues, and is sent when its worker's window has room:
 *
 *     WAITING --> QUEUED: its client's ready heap [--> a worker's backlog] --> SENT --> gone
 *
 * It goes back to WAITING, until its inputs exist, if its worker has nothing but waiting tasks.
 * A sent task that has not started may be taken back, and is then sent elsewhere at once.
 * A worker answers every RUN and every FETCH once, unless it leaves. An object goes once it
 * is released and no task or fetch refers to it. */
#ifndef SCHEDULER_STATE_H
#define SCHEDULER_STATE_H

#include "estimate.h"
#include "heap.h"
#include "id_map.h"
#include "list.h"
#include "recycler.h"
#include "scheduler_core.h"

#include <cudacluster/function.h>

#include <jansson.h>

struct node {
    struct list link; /* in the core's clients or workers */
    uint64_t line;
    uint32_t number;
    enum role role;
    int64_t last_heard;
    struct blob *address; /* for UCX; NULL if it has none */
};

/* A worker's stream and its threads for blocking functions run side by side, so tasks queue for
 * each apart. */
enum lane { LANE_STREAM, LANE_THREADS, LANE_COUNT };

/* One client's tasks that wait to be placed, or wait for room in one window. */
struct queue {
    struct heap tasks;
    struct list turn; /* among the queues that have tasks */
};

struct client {
    struct node node;
    uint64_t next_id; /* the least id that it has not used */
    struct list objects;
    struct queue ready[LANE_COUNT];
};

/* The tasks that were sent to one lane of a worker and have not ended, and those that are bound to
 * it and wait. Work is the estimated time for which they keep the lane busy. */
struct window {
    struct worker *worker;
    enum lane lane;
    size_t width; /* how many run at once */
    struct list sent;
    size_t n_sent;
    int64_t sent_work;
    int64_t ended_work; /* only grows, and so serves as the lane's clock */
    bool is_starved;    /* all that was sent waits for inputs */
    size_t n_extra;     /* tasks sent for that reason alone, since it was last below its limits */

    struct id_map backlogs; /* queues, by client */
    struct list turns;
    int64_t backlog_work;

    struct list links[4]; /* in the lane's lists, by window_list */
    int64_t listed_since; /* as idle, or as crowded */
    size_t n_awaited;     /* tasks that are being recalled for it */
};

enum window_list {
    WINDOWS_OPEN,     /* with room */
    WINDOWS_DRAINING, /* with room and a backlog */
    WINDOWS_IDLE,     /* that could start a task now */
    WINDOWS_CROWDED   /* with more tasks than run at once */
};

static inline struct window *window_of_link(struct list *link, enum window_list list)
{
    return CONTAINER_OF(link - list, struct window, links);
}

static inline bool window_has_room(const struct window *window)
{
    return !list_is_empty(&window->links[WINDOWS_OPEN]);
}

enum worker_state { WORKER_JOINING, WORKER_LOADING, WORKER_RUNNING };

struct worker {
    struct node node;
    enum worker_state state;
    struct blob *name;
    struct blob *host;
    uint64_t host_id;
    cc_device device;
    uint64_t memory_size;
    uint64_t memory_limit;
    struct message_memory memory; /* as last reported */
    struct blob *resources;
    json_t *details;
    json_t *routes;           /* transports, by the peer's name */
    struct id_map functions;  /* from our number for a function to the worker's, plus one */
    struct id_map introduced; /* the nodes whose address it has */
    uint64_t plugins_sent;    /* the id of the last plugin sent, and of the last one answered */
    uint64_t plugins_loaded;

    struct list replicas;
    uint64_t replica_bytes;

    struct window windows[LANE_COUNT];
    uint64_t sent_bytes;  /* the outputs of the tasks in both */
    uint64_t dying_bytes; /* the replicas that go with those tasks */
    bool is_reloading;    /* it has brought objects back since its windows were last empty */
    uint64_t n_runs;
    uint64_t n_done;
    size_t n_recalls; /* that it has not answered */
};

struct function {
    struct function *next; /* with the same hash */
    uint64_t number;
    enum lane lane;
    struct estimate estimates[CC_DEVICE_CUDA + 1]; /* of one run, by device */
    size_t name_size;
    char name[];
};

/* A copy of an object that a worker has, or is going to have. */
struct replica {
    struct replica *next;
    struct list link; /* in the worker's */
    struct object *object;
    struct worker *worker;
    bool is_fetching;
    bool is_dying;   /* its worker has been sent LAST_USE */
    bool is_chosen;  /* it is where the client's put went */
    bool is_located; /* the client was sent here, and does not say when it has what it came for */
};

enum object_state { OBJECT_PENDING, OBJECT_FINISHED, OBJECT_FAILED };

struct object {
    uint64_t id;
    uint64_t size;         /* zero while it is unknown */
    struct list link;      /* in its client's */
    struct list readers;   /* the edges of tasks that have not ended, oldest first */
    struct task *producer; /* until that has ended */
    struct replica *replicas;
    struct blob *content; /* why it failed; else the value, if that was put through us */
    struct blob *metadata;
    uint32_t n_unsent_readers;
    uint32_t n_fetching;
    uint8_t state;  /* an object_state */
    uint8_t status; /* a cc_status */
    bool is_size_unknown;
    bool is_actor;
    bool is_released;
    bool is_consumed;
    bool is_last_use_sent;
    bool has_deferred_readers;
    bool is_being_read; /* the client waits for its VALUE */
};

/* It is on its way from its client to workers. */
static inline bool object_is_being_put(const struct object *object)
{
    return object->state == OBJECT_PENDING && object->producer == NULL;
}

struct edge {
    struct list link;
    struct task *task;
    struct object *object;
};

/* An ended task stays until it comes off the heap that it is in. */
enum task_state { TASK_WAITING, TASK_QUEUED, TASK_SENT, TASK_ENDED };

struct task {
    struct list link; /* in its window's `sent` */
    struct list doom; /* in the core's `doomed` */
    uint64_t id;
    struct function *function;
    struct window *window;
    int64_t work;
    int64_t finish_time; /* expected, on its window's `ended_work` */
    uint32_t n_unplaced; /* inputs that have no place yet, and an earlier method that has none */
    uint32_t n_inputs;
    uint32_t n_outputs;
    uint32_t n_workers;
    uint32_t args_size;
    uint32_t thief; /* the worker for which it is being recalled */
    uint16_t resources_size;
    uint16_t depth; /* the longest path from a root */
    uint8_t state;  /* a task_state */
    bool has_extras;
    bool is_deferred;  /* `n_unplaced` counts the inputs that have not finished */
    bool is_cancelled; /* it was sent, and its outputs have failed without waiting for the report */
    bool is_started;   /* a recall has shown that */
    struct edge inputs[]; /* then outputs, allowed workers, extras, arguments and resources */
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

/* The edge to the actor that the task is a method of, or NULL. */
static inline const struct edge *task_actor(const struct task *task)
{
    return (task_extras(task)->flags & TASK_IS_METHOD) != 0 ? &task->inputs[task->n_inputs - 1]
                                                            : NULL;
}

struct scheduler_core {
    struct scheduler_core_options options;
    struct recycler records;
    bool is_told_to_stop;
    bool is_out_of_memory;

    struct id_map lines; /* the nodes, by line and by number */
    struct id_map nodes;
    uint32_t last_node;
    struct list clients;
    struct list workers;
    size_t n_running_workers;

    struct id_map functions; /* by the hash of the name */
    uint64_t last_function;
    struct list plugins;
    uint64_t last_plugin;

    struct id_map objects;
    bool has_homeless_puts; /* that wait for a first worker */
    struct list doomed;     /* tasks with an input that has failed */
    size_t n_tasks[TASK_ENDED];
    uint64_t n_done;
    uint64_t n_failed;
    uint64_t n_enqueued;
    uint64_t n_taken_back;

    struct {
        struct list turns; /* the clients' `ready` */
        struct list windows[WINDOWS_CROWDED + 1];
    } lanes[LANE_COUNT];
    int64_t now;
    int64_t next_balance;
    int64_t balance_interval;
    uint64_t *scratch; /* for the numbers in a RUN */
    size_t scratch_capacity;
};

static inline void core_send(struct scheduler_core *core, const struct node *node,
                             struct message message)
{
    core->options.send(core->options.context, node->line, &message);
}

/* Notes a failed allocation, which ends the scheduler. Returns whether all went well. */
static inline bool core_check(struct scheduler_core *core, bool is_allocated)
{
    core->is_out_of_memory |= !is_allocated;
    return is_allocated;
}

/* Where a function below returns a status, a failure is the fault of the node that sent the
 * message. */

/* nodes.c: who is in the cluster */
void nodes_admit(struct scheduler_core *core, uint64_t line, const struct message *hello,
                 int64_t now);
cc_status nodes_register(struct scheduler_core *core, struct worker *worker,
                         const struct message_enrolment *enrolment);
void nodes_start_worker(struct scheduler_core *core, struct worker *worker);
void nodes_introduce(struct scheduler_core *core, struct worker *worker, const struct node *peer);
void nodes_dismiss(struct scheduler_core *core, struct node *node, cc_status status,
                   const char *reason);
void nodes_remove(struct scheduler_core *core, struct node *node, const char *reason);
struct client *nodes_find_client(const struct scheduler_core *core, uint64_t number);
struct worker *nodes_find_worker(const struct scheduler_core *core, uint64_t number);

/* functions.c: what workers can run */
struct function *functions_intern(struct scheduler_core *core, struct bytes name);
void functions_add(struct scheduler_core *core, struct worker *worker,
                   const struct message_function *function);
int64_t function_estimate(const struct function *function, const struct worker *worker);
void functions_clear(struct scheduler_core *core);

/* plugins.c: code that clients upload */
void plugins_upload(struct scheduler_core *core, struct client *client,
                    const struct message_plugin *upload);
void plugins_send_all(struct scheduler_core *core, struct worker *worker);
void plugins_note_reply(struct scheduler_core *core, struct worker *worker,
                        const struct message_outcome *reply);
void plugins_answer_uploads(struct scheduler_core *core);
void plugins_clear(struct scheduler_core *core);

/* objects.c: where objects are, and when they go */
cc_status objects_claim_ids(struct client *client, uint64_t first, size_t count);
cc_status objects_find(struct scheduler_core *core, struct client *client, uint64_t id,
                       struct object **object);
struct object *object_create(struct scheduler_core *core, struct client *client, uint64_t id,
                             uint64_t size);
void object_finish(struct scheduler_core *core, struct object *object);
void object_fail(struct scheduler_core *core, struct object *object, cc_status status,
                 struct blob *why);
void object_cancel(struct scheduler_core *core, struct object *object);
void object_set_size(struct object *object, uint64_t size);
void object_set_last_use(struct object *object, bool is_sent);
void object_release(struct scheduler_core *core, struct object *object);
void object_tidy(struct scheduler_core *core, struct object *object);
struct replica *object_replica(const struct object *object, const struct worker *worker);
struct replica *object_add_replica(struct scheduler_core *core, struct object *object,
                                   struct worker *worker);
void object_remove_replica(struct scheduler_core *core, struct replica *replica);

/* movement.c: getting objects to workers and clients */
cc_status movement_put(struct scheduler_core *core, struct client *client,
                       const struct message_put *put);
void movement_deliver(struct scheduler_core *core, struct object *object, struct worker *worker);
void movement_resume_puts(struct scheduler_core *core);
void movement_redirect(struct scheduler_core *core, struct object *object, struct worker *from,
                       struct worker *to);
cc_status movement_fetched(struct scheduler_core *core, struct worker *worker,
                           const struct message_outcome *outcome);
void movement_read(struct scheduler_core *core, struct object *object);
void movement_pass_value(struct scheduler_core *core, const struct message_content *value);
cc_status movement_locate(struct scheduler_core *core, struct client *client,
                          struct object *object);
void movement_lose_replica(struct scheduler_core *core, struct worker *worker,
                           const struct message_outcome *outcome);
void movement_weigh_surplus(struct scheduler_core *core, struct worker *worker, uint64_t id);
void movement_lose_worker(struct scheduler_core *core, struct worker *worker, struct blob *why);

/* tasks.c: the graph */
cc_status tasks_submit(struct scheduler_core *core, struct client *client,
                       const struct message_submit *submit);
void tasks_note_placed(struct scheduler_core *core, struct object *object);
bool task_defer(struct scheduler_core *core, struct task *task);
void task_send(struct scheduler_core *core, struct task *task, struct window *window);
cc_status tasks_report(struct scheduler_core *core, struct worker *worker,
                       const struct message *report);
void task_fail(struct scheduler_core *core, struct task *task, cc_status status, struct blob *why);
void task_cancel(struct scheduler_core *core, struct task *task, cc_status status,
                 struct blob *why);
void task_free(struct scheduler_core *core, struct task *task);
void tasks_fail_doomed(struct scheduler_core *core);

/* windows.c: what each worker has been sent */
void window_init(struct window *window, struct worker *worker, enum lane lane);
bool window_needs_runnable(const struct window *window);
void window_review(struct scheduler_core *core, struct window *window);
void window_add(struct scheduler_core *core, struct window *window, struct task *task);
void window_remove(struct scheduler_core *core, struct task *task);
void windows_note_memory(struct scheduler_core *core, struct worker *worker,
                         const struct message_memory *memory);
void windows_note_idle(struct scheduler_core *core, struct worker *worker, uint64_t n_runs);

/* queues.c: when tasks go */
void queues_add(struct scheduler_core *core, struct task *task);
void queues_dispatch(struct scheduler_core *core, enum lane lane);
bool queues_steal_parked(struct scheduler_core *core, struct window *victim, struct window *thief,
                         int64_t waited);
void queues_remove_window(struct scheduler_core *core, struct window *window);
void queues_remove_client(struct scheduler_core *core, struct client *client);

/* placement.c: where tasks go */
cc_status placement_choose(struct scheduler_core *core, const struct task *task, enum lane lane,
                           struct window **window);
int64_t placement_start_delay(const struct task *task, const struct window *window);
bool placement_is_worth_moving(const struct task *task, const struct worker *worker,
                               int64_t waited);

/* balance.c: taking tasks back for idle workers */
bool balance_is_uneven(const struct scheduler_core *core, enum lane lane);
void balance_soon(struct scheduler_core *core);
int64_t balance_run(struct scheduler_core *core);
cc_status balance_note_returned(struct scheduler_core *core, struct worker *worker,
                                const struct message_returned *returned);

/* report.c: the status, as JSON that the caller frees; NULL without memory */
char *report_status(const struct scheduler_core *core);

#endif
