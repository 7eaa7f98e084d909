/* The simulator's records, and the functions that its files share. A node that has ended keeps its
 * record, so that events which are still due can see that it has ended. */
#pragma once

#include "common/base/id_map.h"
#include "common/protocol/resources.h"
#include "scheduler/core/scheduler_core.h"
#include "tests/simulator/arena.h"
#include "tests/simulator/wire.h"
#include "worker/core/worker_core.h"

#include <inttypes.h>

#define SIM_HEARTBEAT_TIMEOUT (30 * SECOND)

#define ID_FORMAT "%" PRIu32 ".%" PRIu64
#define ID_PARTS(id) (uint32_t)((id) >> ID_COUNT_BITS), (id) & ((UINT64_C(1) << ID_COUNT_BITS) - 1)

struct sim {
    struct timeline timeline;
    struct sim_options options;
    struct sim_totals totals;
    uint32_t allowed_errors;    /* a bit for each cc_status that a fault anywhere explains */
    uint32_t errors_after_loss; /* the same, once something has been lost */
    bool has_losses;
    bool has_secessions;
    bool has_values;
    bool has_gangs;
    bool has_random_deaths;  /* A worker has died at random, and its task may be a suspect. */
    size_t largest_need;     /* of any task or put so far */
    size_t smallest_maximum; /* of any worker so far */

    struct scheduler_core *scheduler;
    size_t n_extents; /* on its disk */
    struct event scheduler_turn;
    int64_t scheduler_alarm; /* the earliest that is set, or CLOCK_NEVER */

    struct list nodes;
    uint32_t n_nodes;
    struct id_map nodes_by_number;
    struct id_map futures;
    struct list detached; /* copies of futures, as they were when they were detached */
    struct list payloads; /* that are in flight between peers */
};

struct sim_node;

struct node_handlers {
    void (*handle_scheduler)(struct sim_node *node, const struct message *message);
    void (*take_turn)(struct sim_node *node);
    /* These three correspond to the handlers of transport.h. */
    void (*handle_peer)(struct sim_node *node, uint32_t peer, const struct message *message,
                        struct transport_payload *offer, size_t offer_size);
    void (*end_transfer)(struct sim_node *node, void *token, cc_status status);
    void (*lose_peer)(struct sim_node *node, uint32_t peer);
    /* These are the two stages of sim_finish(). They and `take_turn` may be NULL. */
    void (*wind_down)(struct sim_node *node);
    void (*check_empty)(struct sim_node *node);
    void (*destroy)(struct sim_node *node);
};

/* What a client and a worker have in common. The scheduler's core knows a node's connection by the
 * address of this record. */
struct sim_node {
    struct list link;
    struct sim *sim;
    const struct node_handlers *handlers;
    enum role role;
    char name[16];
    uint32_t number; /* zero until it is welcome */
    bool has_ended;
    bool is_frozen;
    bool is_hung_up;
    bool is_dismissed;
    int64_t cut_off_until; /* from its peers */
    struct wire up;
    struct wire down;
    struct event turn;
    struct event drop;

    struct id_map peers; /* its connections, by the peer's number */
    size_t n_offers;     /* that it has neither received nor declined */
};

struct sim_reply {
    bool has_come;
    cc_status status;
    uint64_t start; /* the first bytes of its text */
};

struct sim_client {
    struct sim_node node;
    uint64_t next_id;
    struct list futures;
    struct id_map workers; /* that it has heard of */
    bool has_shared;
    struct sim_reply reply;
    struct sim_worker *worker; /* whose tasks share it, or NULL */
};

/* An executor runs jobs one after the other. */
struct sim_executor {
    struct sim_worker *worker;
    struct list runs;
    struct event turn;
    struct event work_end;
    struct event poll;
    bool is_parked; /* Its function waits for something other than the core. */
    bool is_busy;

    struct fiber *fiber;
    struct run *caller;             /* whose function has been called and has not returned */
    struct memory_request *request; /* of `caller`, until it is answered */
    bool is_request_new;            /* The core has not been given `request` yet. */
};

enum block_use { USE_JOB_READS, USE_JOB_WRITES, USE_COPY_FROM, USE_COPY_TO, USE_COUNT };

struct sim_block {
    struct pool_block block;
    struct pool_slab slab; /* Each block has its own, which leads from a view of it back here. */
    struct sim_worker *worker;
    enum tier tier;
    enum block_kind kind;
    struct arena_place place;
    unsigned n_users[USE_COUNT];
    struct sim_block *shown; /* the block on disk that a mapping shows */
    bool is_damaged;
    _Alignas(POOL_ALIGNMENT) char bytes[];
};

struct sim_memory {
    struct memory_limits limits;
    struct arena arenas[TIER_DISK];
    struct id_map blocks; /* by the address of their bytes */
    size_t used[TIER_MAPPING + 1];
    int64_t busy_until[TIER_COUNT]; /* the paths to the device and the host, and that of the disk */
    struct message_memory reported;

    size_t occupied; /* on the device, by another process */
    int64_t occupied_until;
    int64_t disk_full_until;
    unsigned damage_percent;
};

enum { SIM_MAX_EXECUTORS = 256 };

enum { SIM_MAX_CACHED = 8 };

struct sim_cache {
    struct loan_request request;
    bool is_borrowing;
    struct sim_cached_block {
        void *data;
        size_t size;
        bool is_plan;
    } blocks[SIM_MAX_CACHED];
    size_t n_blocks;
    cc_reclaim reason;
    struct event reclaim_end;
    struct event idle;
};

struct sim_worker {
    struct sim_node node;
    struct sim_worker_options options;
    char resources[RESOURCES_TEXT_SIZE];
    struct worker_core *core;
    struct sim_memory memory;
    struct sim_cache cache;
    struct sim_executor *executors[SIM_MAX_EXECUTORS];
    size_t n_executors;
    struct sim_client *client;    /* of its tasks, or NULL */
    struct sim_executor pipeline; /* It does the work of the pipelined jobs that have returned. */
    struct list returned_runs;
    struct list ended_runs;
    uint64_t last_run;       /* of a gang, that it has been sent */
    uint64_t last_ready_run; /* the same, when it last said that a member was ready */
    size_t n_licences_held;
    size_t n_actors;
    size_t n_values;
    const void *last_arena;
    enum sim_crash crash;
    struct event death;
};

static inline uint32_t error_bit(cc_status status)
{
    return UINT32_C(1) << status;
}

/* simulator.c: random waits, for a message and for a thread to come round */
int64_t sim_latency(struct sim *sim);
int64_t sim_pause(struct sim *sim);

/* sim_scheduler.c: drives the scheduler's core */
void sim_scheduler_start(struct sim *sim);
void sim_scheduler_receive(struct wire *wire, const struct message *message, void *attachment);
void sim_scheduler_drop(struct event *drop);

/* sim_node.c */
void sim_node_start(struct sim_node *node, struct sim *sim, enum role role,
                    const struct node_handlers *handlers);
void sim_node_post(struct sim_node *node, struct message message);
void sim_node_wake(struct sim_node *node);
void sim_node_end(struct sim_node *node, enum sim_exit exit);
void sim_node_destroy(struct sim_node *node);

/* sim_transport.c: the network between peers */
void sim_transport_add_peer(struct sim_node *node, uint32_t peer);
void sim_transport_remove_peer(struct sim_node *node, uint32_t peer);
cc_status sim_transport_send(struct sim_node *node, uint32_t peer, const struct message *message,
                             struct bytes payload, void *token);
cc_status sim_transport_receive(struct transport_payload *offer, void *buffer, void *token);
void sim_transport_decline(struct transport_payload *offer);
void sim_transport_break_all(struct sim_node *node);
void sim_transport_close(struct sim_node *node);

/* sim_worker.c: fails the test if the core cannot go on */
void sim_worker_check(const struct sim_worker *worker, cc_status status);

/* sim_cache.c: the actions that concern an allocator with a cache */
void sim_cache_take_answer(void *node, struct loan_request *request);
uint64_t sim_cache_size(void *node);
bool sim_cache_reclaim(void *node, cc_reclaim reason);

/* sim_faults.c: how workers end */
void sim_worker_crash(struct sim_worker *worker, enum sim_crash crash);
void sim_worker_handle_goodbye(struct sim_worker *worker, const struct message_outcome *goodbye);

/* sim_memory.c: tiers and their blocks */
extern const char *const tier_names[TIER_MAPPING + 1];

void sim_memory_start(struct sim_worker *worker);
cc_status sim_memory_allocate(struct sim_worker *worker, enum tier tier, size_t size,
                              enum block_kind kind, struct pool_block **block);
struct pool_block *sim_memory_make_loose(struct sim_worker *worker, size_t size);
bool sim_memory_has_free_block(struct sim_worker *worker, enum tier tier, size_t size);
void sim_memory_free(struct sim_worker *worker, enum tier tier, struct pool_block *block);
size_t sim_memory_held(const struct sim_worker *worker);
void sim_memory_report(struct sim_worker *worker);
struct sim_block *sim_block_at(const struct sim_worker *worker, const void *data);
struct sim_block *sim_block_of(const struct sim_worker *worker, enum tier tier,
                               struct pool_block *block);
bool sim_block_is_unused(const struct sim_block *block);
void sim_block_acquire(struct sim_block *block, enum block_use use);
void sim_block_release(struct sim_block *block, enum block_use use);

/* sim_spill.c: copies between tiers */
cc_status sim_spill_start_move(struct sim_worker *worker, const struct tier_move *order,
                               struct transfer *transfer);

/* sim_executor.c: the stream and the blocking threads */
void sim_executors_start(struct sim_worker *worker);
void sim_executors_stop(struct sim_worker *worker);
cc_status sim_executor_add(struct sim_worker *worker, size_t index);
void sim_executors_wake_parked(struct sim_worker *worker);
void sim_executor_launch(struct sim_worker *worker, size_t index, struct job *job);
void sim_executor_answer(struct sim_worker *worker, size_t index);
void sim_executor_roll_back(struct sim_worker *worker);
void sim_executors_report(struct sim_worker *worker);

/* work.c: the function that every task runs, and the work that it leaves on its stream */
struct work {
    struct sim_worker *worker;
    struct sim_task *task; /* NULL if there is nothing to do */
    const void *inputs[SIM_MAX_INPUTS];
    void *outputs[SIM_MAX_OUTPUTS];
    struct sim_value *values[SIM_MAX_INPUTS]; /* that it shares with other readers */
    bool has_value[SIM_MAX_INPUTS];           /* It does not read that input's bytes. */
    bool is_taken[SIM_MAX_INPUTS];
    void *scratch;
    struct {
        struct bytes source;
        void *target;
    } copies[4 * (SIM_MAX_INPUTS + SIM_MAX_OUTPUTS)]; /* that precede the work on its stream */
    size_t n_copies;
    unsigned n_tries;
};

extern const char *const work_names[SIM_UNKNOWN + 1];

struct bytes work_licences(size_t count, char text[RESOURCES_TEXT_SIZE]);
bool work_may_request(const struct job *job);
bool work_can_abort(const struct job *job);

/* A job that is aborted after its function was called starts again with all its retries. */
void work_note_abort(const struct job *job);
cc_status work_enqueue(cc_call *call);
int64_t work_begin(const struct work *work);
void work_end(const struct work *work);

/* sim_executor.c: stops the work's function until its worker's client has news, or for `span` */
void sim_executor_park(struct work *work, int64_t span);

/* sim_values.c: live values */
extern const cc_value_type sim_value_type;
cc_status sim_values_read_input(struct work *work, cc_call *call, size_t index);
void sim_values_end_reading(struct work *work);
bool sim_values_leave_output(struct work *work, cc_call *call, size_t index);
cc_status sim_values_start_job(void *node, struct live_value *record);
void sim_values_destroy_now(void *node, struct live_value *record);

/* sim_nesting.c: tasks that wait for tasks */
cc_status sim_nesting_run(struct work *work, cc_call *call);

static inline bool sim_waits_for_tasks(const struct sim_task_options *options)
{
    return options->tree.depth != 0 || options->awaited != NULL;
}

/* sim_gangs.c: members that wait for each other */
void sim_gangs_note_call(struct work *work, cc_call *call);
cc_status sim_gangs_meet(struct work *work, cc_call *call);
void sim_gangs_wake(struct sim *sim);

/* sim_client_transfers.c: a client's large objects */
void sim_client_transfers_handle_scheduler(struct sim_client *client,
                                           const struct message *message);
void sim_client_transfers_handle_peer(struct sim_node *node, uint32_t peer,
                                      const struct message *message,
                                      struct transport_payload *offer, size_t offer_size);
void sim_client_transfers_end_transfer(struct sim_node *node, void *token, cc_status status);
void sim_client_transfers_lose_peer(struct sim_node *node, uint32_t peer);

/* sim_sharing.c: handles, names and keys */
void sim_sharing_handle_reply(struct sim_client *client, const struct message_outcome *reply);

/* oracle.c: the expected outcome of each future */
void oracle_fill(void *data, size_t size, uint64_t id);
void oracle_poison(void *data, size_t size);
struct bytes oracle_metadata(const struct sim_future *future, char buffer[CC_MAX_METADATA_SIZE]);
void oracle_check_value(const struct sim_future *future, struct bytes value, const char *reader);
void oracle_check_metadata(const struct sim_future *future, struct bytes metadata);
void oracle_check_outcome(const struct sim_future *future, cc_status status, struct bytes text);
void oracle_predict_task(struct sim_task *task);
void oracle_predict_gang(const struct sim_gang *gang);
void oracle_predict_put(struct sim_future *future, bool is_safe);
void oracle_note_worker(const struct sim_worker *worker);
void oracle_note_cancel(struct sim_future *future);
void oracle_share_errors(struct sim_future *future, const struct sim_future *model);
void oracle_check_detached(const struct sim_future *future);
