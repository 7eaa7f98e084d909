/* The records of a worker's core, and what its files offer each other.
 *
 * Tasks arrive before their inputs exist. One is launched once each input is here or its producer
 * has been launched, since jobs run in order; only then does it take memory, all of it at once. */
#ifndef WORKER_STATE_H
#define WORKER_STATE_H

#include "heap.h"
#include "id_map.h"
#include "recycler.h"
#include "worker_core.h"

enum item_state {
    ITEM_RUMOURED, /* a peer wants it; the scheduler's word of it has yet to arrive */
    ITEM_EXPECTED, /* a task will make it, or it is being fetched */
    ITEM_LAUNCHED, /* later jobs may read it, and nothing else */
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

    struct list readers; /* the uses of tasks that have not been launched */
    struct list wants;
    uint32_t n_jobs; /* in flight, that read or write it */
    uint32_t n_transfers;

    struct list link; /* in the core's `fetches`, `offers` or `spare` */
    uint32_t source;  /* the peer that it is fetched from */
    struct transport_payload *offer;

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
    int64_t estimate; /* zero until it has run */
};

struct use {
    struct list link; /* in its item's `readers` */
    struct local_task *task;
};

struct local_task {
    struct job job;
    struct list link; /* in the core's `unlaunched` or `launched` */
    uint64_t id;
    uint64_t arrival;
    uint32_t function;
    uint32_t n_missing; /* inputs that it waits for; zero once it is in the core's `ready` */
    struct use uses[];  /* one for each input; then the job's objects and arguments */
};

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

    uint64_t n_arrivals;
    size_t n_tasks;
    struct list unlaunched;
    struct heap ready;
    struct list launched;
    size_t n_launched;
    int64_t launched_work;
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
struct item *store_expect(struct worker_core *core, uint64_t id, uint64_t size);
cc_status store_allocate(struct worker_core *core, struct item *item);
bool store_take_spare(struct worker_core *core, struct item *item);
bool store_wait_for_memory(struct worker_core *core);
void store_free_block(struct worker_core *core, struct item *item);
void store_settle(struct worker_core *core, struct item *item, cc_status status, struct blob *why);
void store_forget(struct worker_core *core, struct item *item);
void store_tidy(struct worker_core *core, struct item *item);
void store_clear(struct worker_core *core);

/* local_tasks.c: from RUN to DONE */
void local_tasks_add(struct worker_core *core, const struct message_run *run);
void local_tasks_wake_readers(struct worker_core *core, struct item *item);
void local_tasks_launch(struct worker_core *core);
void local_tasks_end_job(struct worker_core *core, struct job *job);
void local_tasks_clear(struct worker_core *core);

/* inbound.c: objects from peers and from the scheduler */
void inbound_fetch(struct worker_core *core, const struct message_placed *fetch);
void inbound_value(struct worker_core *core, const struct message_put *value);
void inbound_answer(struct worker_core *core, uint32_t peer, const struct message *answer,
                    struct transport_payload *offer, size_t offer_size);
void inbound_start_receives(struct worker_core *core);
void inbound_end(struct worker_core *core, struct item *item, cc_status status);
void inbound_fail_peer(struct worker_core *core, uint32_t peer, struct bytes why);

/* outbound.c: objects to peers and to the scheduler */
void outbound_want(struct worker_core *core, uint32_t peer, uint64_t id);
void outbound_serve(struct worker_core *core, struct item *item);
void outbound_refuse(struct worker_core *core, uint32_t peer, uint64_t id, cc_status status,
                     struct bytes why);
void outbound_drop_wants(struct worker_core *core, uint32_t peer);

/* transfer.c: what both directions share */
struct transfer *transfer_create(struct worker_core *core, enum transfer_kind kind,
                                 struct item *item, uint32_t peer);
void transfer_destroy(struct worker_core *core, struct transfer *transfer);
void transfer_report_unreachable(struct worker_core *core, uint32_t peer);

#endif
