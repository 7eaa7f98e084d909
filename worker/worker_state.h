/* The records of a worker's core, and what its files offer each other.
 *
 * Tasks arrive before their inputs exist. One is launched once each input is here or its producer
 * has been launched on the same stream; only then does it take memory, all of it at once. */
#ifndef WORKER_STATE_H
#define WORKER_STATE_H

#include "estimate.h"
#include "heap.h"
#include "id_map.h"
#include "recycler.h"
#include "resources.h"
#include "worker_core.h"

enum item_state {
    ITEM_RUMOURED, /* a peer wants it; the scheduler's word of it has yet to arrive */
    ITEM_EXPECTED, /* a task will make it, or it is being fetched, or its task was handed back */
    ITEM_LAUNCHED, /* later jobs on the stream may read it, and nothing else */
    ITEM_PRESENT,
    ITEM_FAILED
};

/* This worker's replica of an object. */
struct item {
    struct job_object object;
    uint64_t id;
    enum item_state state;
    struct pool_block *block;
    cc_status status;
    struct blob *why;

    struct local_task *producer; /* until that is launched */
    struct list readers;         /* the uses of tasks that have not been launched, oldest first */
    struct list wants;
    uint32_t n_jobs; /* in flight on the stream, that read or write it */
    uint32_t n_pins; /* other users of its memory: transfers and blocking jobs */

    struct list link; /* in the core's `fetches`, `offers` or `spare` */
    uint32_t source;  /* the peer that it is fetched from */
    struct transport_payload *offer;
    struct item *next_owned; /* for memory that belongs to a task, and is no object */

    bool is_size_late; /* it is not known until the item is present */
    bool is_actor;
    bool is_value_wanted; /* by its client, through the scheduler */
    bool is_last_use;     /* it gets no more readers */
    bool is_forgotten;    /* it is out of the table, and goes when nothing uses it */
};

/* A peer's request for an item that is not here yet. */
struct want {
    struct list item_link;
    struct list core_link;
    struct item *item;
    uint32_t peer;
};

struct known_function {
    char *name;
    cc_form *form;
    void *state;
    bool is_blocking;
    struct estimate estimate;
    size_t scratch_size; /* what its last run used */
};

/* One of the worker's named resources. */
struct supply {
    struct bytes name;
    uint64_t free;
    bool is_awaited; /* by a task in `held` */
};

struct use {
    struct list link; /* in its item's `readers` */
    struct local_task *task;
    bool is_met;
};

enum local_task_state {
    LOCAL_WAITING, /* for inputs */
    LOCAL_READY,   /* in a heap */
    LOCAL_HELD,    /* for a resource */
    LOCAL_DOOMED,  /* it was cancelled, or an input has failed */
    LOCAL_LAUNCHED,
    LOCAL_GONE /* its record stays until it comes off the heap */
};

struct local_task {
    struct job job;
    struct list link; /* in the core's list for its state */
    uint64_t id;
    uint64_t rank;
    struct bytes resources;
    struct item *owned; /* its scratch memory */
    uint32_t size;      /* of this record */
    uint32_t function;
    uint32_t n_unmet;
    uint32_t lane;
    enum local_task_state state;
    bool is_blocking;
    bool has_supplies;
    bool is_in_heap;
    bool is_returning;
    struct use uses[]; /* one for each input; then objects, arguments, extras and resources */
};

static inline struct item *input_of(const struct local_task *task, size_t index)
{
    return CONTAINER_OF(job_object(&task->job, index), struct item, object);
}

static inline struct item *output_of(const struct local_task *task, size_t index)
{
    return input_of(task, task->job.n_inputs + index);
}

struct worker_core {
    const char *name;
    const struct worker_actions *actions;
    void *context;
    struct recycler records;
    struct failure failure; /* once set, the worker cannot go on */

    struct known_function *functions;
    size_t n_functions;
    size_t functions_capacity;

    struct id_map items;
    struct list spare;    /* items that only jobs in flight still need, oldest first */
    bool is_memory_short; /* an allocation failed, and nothing has ended since */

    struct id_map peer_names; /* blobs */
    struct list wants;
    struct list fetches; /* items whose holder has not answered */
    struct list offers;  /* items whose holder has, and that wait for memory */
    struct list transfers;
    uint64_t given_up[256]; /* the latest objects that we have stopped asking a peer for */

    uint64_t n_arrivals;
    size_t n_tasks;
    struct list waiting;  /* for inputs, or for their turn */
    struct list ready[2]; /* the clients' queues, by whether their tasks block */
    struct list held;
    struct list doomed;
    struct list launched;
    bool has_reported_idle;

    size_t n_stream_jobs;
    int64_t stream_work;
    size_t n_threads;
    size_t n_thread_jobs;
    bool *is_thread_busy;

    struct supply *supplies;
    size_t n_supplies;
    uint64_t *returned; /* for the ids in a RETURNED */
    size_t returned_capacity;
};

static inline void tell_scheduler(struct worker_core *core, struct message message)
{
    core->actions->tell_scheduler(core->context, &message);
}

/* Keeps the first failure that the worker cannot go on from. Returns whether all went well. */
static inline bool keep_going(struct worker_core *core, cc_status status)
{
    if (status != CC_OK && core->failure.status == CC_OK) {
        failure_capture(&core->failure, status);
    }
    return status == CC_OK;
}

static inline void *take_record(struct worker_core *core, size_t size)
{
    void *record = recycler_take(&core->records, size);
    keep_going(core, record != NULL ? CC_OK : status_no_memory());
    return record;
}

/* store.c: items and their memory */
struct item *store_find_or_add(struct worker_core *core, uint64_t id);
struct item *store_add_owned(struct worker_core *core, struct local_task *task);
cc_status store_allocate(struct worker_core *core, struct item *item, size_t size);
struct item *store_claim_spare(struct worker_core *core, size_t size);
void store_move_block(struct item *to, struct item *from);
bool store_wait_for_memory(struct worker_core *core);
void store_free_block(struct worker_core *core, struct item *item);
void store_settle(struct worker_core *core, struct item *item, cc_status status, struct blob *why);
void store_forget(struct worker_core *core, struct item *item);
void store_tidy(struct worker_core *core, struct item *item);
void store_clear(struct worker_core *core);

/* local_tasks.c: tasks until their launch */
void local_tasks_add(struct worker_core *core, const struct message_run *run);
void local_tasks_wake_readers(struct worker_core *core, struct item *item);
void local_tasks_cancel(struct worker_core *core, uint64_t id);
void local_tasks_fail_doomed(struct worker_core *core);
void local_task_set_state(struct worker_core *core, struct local_task *task,
                          enum local_task_state state);
const struct item *local_task_failed_input(const struct local_task *task);
void local_task_unlink(struct worker_core *core, struct local_task *task);
void local_task_report(struct worker_core *core, const struct local_task *task, cc_status status,
                       struct blob *why);
struct blob *local_task_explain(const struct worker_core *core, const struct local_task *task);
void local_task_destroy(struct worker_core *core, struct local_task *task);
void local_tasks_clear(struct worker_core *core);

/* ready_tasks.c: which task is next */
void ready_tasks_add(struct worker_core *core, struct local_task *task);
struct local_task *ready_tasks_next(struct worker_core *core, bool is_blocking);
void ready_tasks_end_turn(struct worker_core *core, bool is_blocking);
void ready_tasks_clear(struct worker_core *core);

/* jobs.c: tasks from their launch */
void jobs_launch(struct worker_core *core);
void jobs_end(struct worker_core *core, struct job *job);
void jobs_let_go(struct worker_core *core, struct local_task *task);

/* reservation.c: a job's memory */
cc_status reservation_make(struct worker_core *core, struct local_task *task);

/* supplies.c: named resources */
cc_status supplies_create(struct worker_core *core, struct bytes resources);
bool supplies_take(struct worker_core *core, struct local_task *task);
void supplies_give_back(struct worker_core *core, const struct local_task *task);

/* recall.c: handing tasks back */
void recall_task(struct worker_core *core, uint64_t id);

/* inbound.c: objects from peers and from the scheduler */
void inbound_fetch(struct worker_core *core, const struct message_placed *fetch);
void inbound_call_off(struct worker_core *core, struct item *item);
void inbound_value(struct worker_core *core, const struct message_put *value);
void inbound_answer(struct worker_core *core, uint32_t peer, const struct message *answer,
                    struct transport_payload *offer, size_t offer_size);
void inbound_start_receives(struct worker_core *core);
void inbound_end(struct worker_core *core, struct item *item, cc_status status);
void inbound_fail_peer(struct worker_core *core, uint32_t peer, struct bytes why);

/* outbound.c: objects to peers and to the scheduler */
void outbound_want(struct worker_core *core, uint32_t peer, uint64_t id);
void outbound_unwant(struct worker_core *core, uint32_t peer, uint64_t id);
void outbound_serve(struct worker_core *core, struct item *item);
void outbound_refuse(struct worker_core *core, uint32_t peer, uint64_t id, cc_status status,
                     struct bytes why);
void outbound_drop_wants(struct worker_core *core, uint32_t peer, const struct bytes *why);

/* transfer.c: what both directions share */
struct transfer *transfer_create(struct worker_core *core, enum transfer_kind kind,
                                 struct item *item, uint32_t peer);
void transfer_destroy(struct worker_core *core, struct transfer *transfer);
void transfer_report_unreachable(struct worker_core *core, uint32_t peer);

#endif
