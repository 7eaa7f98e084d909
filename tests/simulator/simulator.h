/* A deterministic simulation of a cluster in virtual time. The real cores of the scheduler and the
 * workers run among simulated clients, connections, devices and memory.
 *
 * Every object holds bytes that follow from its id, and whatever reads one compares them at the
 * time when it reads. When a check fails, so does the test, with the seed. */
#pragma once

#include "common/protocol/message.h"
#include "scheduler/core/scheduler_core.h"
#include "tests/simulator/timeline.h"
#include "worker/interface/tier.h"

#include <cudacluster/function.h>

enum { SIM_MAX_INPUTS = 8, SIM_MAX_OUTPUTS = 4, SIM_MAX_CHOSEN_WORKERS = 3, SIM_MAX_MEMBERS = 4 };

struct job;
struct sim;
struct sim_client;
struct sim_worker;

struct sim_options {
    uint64_t seed;
    int64_t latency;        /* of a message, on average; by default 30 us */
    unsigned stall_percent; /* of the waits that are up to 100 times as long, and of cut batches */
    uint64_t lineage_limit; /* by default none */
    struct checkpoint_policy checkpoints; /* by default none */
    unsigned failed_write_percent;        /* of the chunks that the scheduler writes to its disk */
    unsigned allowed_failures;            /* by default any number */
    bool is_validated; /* The cores are validated after each event, which is slow. */
};

struct sim *sim_create(struct sim_options options);

/* Destroys the cores as they are. It may be called at any time. */
void sim_destroy(struct sim *sim);

struct timeline *sim_timeline(struct sim *sim);

/* Runs until nothing more happens. */
void sim_run(struct sim *sim);
void sim_run_for(struct sim *sim, int64_t span);

/* Runs for `span`, or until the moment when a node sends a message of this type. */
void sim_run_until_sent(struct sim *sim, enum message_type type, int64_t span);

/* Runs to the end and checks that every future and get has ended. It then releases all, checks
 * that nothing is left anywhere, and destroys the simulation. */
void sim_finish(struct sim *sim);

struct sim_totals {
    size_t n_messages[MESSAGE_TYPE_COUNT];
    size_t n_tasks_stolen;
    size_t bytes_moved; /* between peers */
    size_t bytes_held;  /* on all devices */
    size_t peak_bytes_held;
    size_t peak_window;                  /* the most tasks that one worker has had at once */
    size_t bytes_into[TIER_MAPPING + 1]; /* by moves from other tiers */
    size_t peak_threads;    /* the most blocking jobs that one worker has had at once */
    size_t n_writes_failed; /* on a full disk */
    size_t n_blocks_past_limit;
    size_t n_host_blocks_past_limit;
    size_t n_inputs_read_on_host;
    size_t n_views_shared;
    size_t n_values_read;
    size_t n_inputs_taken;
    size_t n_jobs_rolled_back;
    size_t n_jobs_overlapped; /* pipelined ones, called before an earlier one's work had ended */
    size_t n_jobs_aborted;
    size_t n_arenas_kept; /* launches of a segment whose arena lay where it had before */
    size_t n_arenas_moved;
    size_t n_reruns; /* calls of a function that had succeeded or been cut off */
    size_t n_deaths;
    size_t n_chunks_saved;    /* on the scheduler's disk */
    size_t n_chunks_restored; /* from there */
    size_t n_aliases;
    size_t n_known_keys; /* tasks that were not to run */
};

const struct sim_totals *sim_totals(const struct sim *sim);

struct scheduler_counts sim_counts(const struct sim *sim);

/* Workers and clients have joined once the simulation has run for a while. */

struct sim_worker_options {
    cc_device device;      /* By default CUDA, whose functions return before their work is done. */
    size_t memory_size;    /* the device's maximum; by default 1 GiB */
    size_t memory_limit;   /* by default the same */
    size_t slab_size;      /* by default all that a limit allows */
    size_t host_limit;     /* by default there is no host tier */
    size_t disk_limit;     /* by default none */
    int64_t mebibyte_time; /* over the bus; by default 20 us. The disk takes ten times as long. */
    bool is_just_in_time;
    bool is_pipelined; /* Its blocking functions have CC_FUNCTION_PIPELINED. */
    bool blocks_once;  /* Its SIM_UNREPEATABLE is blocking. */
    size_t n_threads;  /* by default 1 */
    size_t n_licences; /* a named resource */
    unsigned failed_allocation_percent;
    bool is_remote;
};

struct sim_worker *sim_add_worker(struct sim *sim, struct sim_worker_options options);
struct sim_client *sim_add_client(struct sim *sim);
bool sim_client_is_connected(const struct sim_client *client);
bool sim_client_knows(const struct sim_client *client, const struct sim_worker *worker);

enum sim_exit {
    SIM_LEAVE, /* The node says goodbye. */
    SIM_DIE,   /* The node's connections break. */
    SIM_FREEZE /* Only the scheduler notices, and late. */
};

void sim_end_worker(struct sim_worker *worker, enum sim_exit exit);
void sim_end_client(struct sim_client *client, enum sim_exit exit);

/* Retires the worker at the client's request, or at its own if `client` is NULL. */
void sim_retire(struct sim_worker *worker, struct sim_client *client);
bool sim_worker_has_ended(const struct sim_worker *worker);

/* Workers that are told to restart, or that a task kills, are replaced. */
void sim_restart(struct sim_client *client);
void sim_restart_worker(struct sim_worker *worker, struct sim_client *client);

/* For `span`, no message gets through between the worker and its peers. */
void sim_partition(struct sim_worker *worker, int64_t span);

/* The worker hears nothing new from the scheduler for `span`, or the scheduler nothing from it. */
void sim_delay_worker(struct sim_worker *worker, bool is_to_worker, int64_t span);

/* Breaks a random connection between peers, and loses what is in flight on it. */
void sim_break_connection(struct sim *sim);

/* Another process takes up to `size` bytes of the device, of those that are free or become so. */
void sim_occupy_device(struct sim_worker *worker, size_t size, int64_t span);

/* For `span`, writes to the worker's disk fail, whatever its limit allows. */
void sim_fill_disk(struct sim_worker *worker, int64_t span);

/* Unmanaged memory leaves only `size` bytes of this tier to the worker's objects. */
void sim_leave_room(struct sim_worker *worker, enum tier tier, size_t size);

/* A thread that runs no task borrows `size` bytes, and leaves them in its allocator's cache. */
void sim_borrow_for_cache(struct sim_worker *worker, size_t size);

/* From now on, this share of the reads from disk finds its block damaged. */
void sim_damage_disk(struct sim_worker *worker, unsigned percent);

/* Workers offer all of these functions but SIM_UNKNOWN. */
enum sim_function {
    SIM_MAP,
    SIM_SEGMENT, /* It stands for a segment of a recording, whose arena is its scratch memory. */
    SIM_REDUCE,
    SIM_BLOCKING,
    SIM_UNREPEATABLE,
    SIM_AT_HOME,
    SIM_VALUES,
    SIM_UNKNOWN
};

/* Whether a task crashes its worker: by abort(), or by a fault of the device. */
enum sim_crash { SIM_NO_CRASH, SIM_ABORTS, SIM_FAULTS };

struct sim_shape {
    size_t size;
    size_t metadata_size;
    bool is_sized_later;
    bool is_on_host;   /* for a put, or an output that a blocking function sizes */
    bool is_live;      /* for an output of SIM_VALUES that is sized later, on the host */
    bool is_immovable; /* The live value cannot be serialized. */
    /* An output that is sized later may be a view: of the input with this index plus one. */
    size_t viewed_input;
    size_t offset;
    /* The simulator sets these for a view: it has the bytes of that id, from that place on. */
    uint64_t original;
    size_t original_offset;
};

/* A blocking task with a depth submits `width` children of one less depth, and waits for them. */
struct sim_tree {
    unsigned depth;
    unsigned width;
    struct sim_shape shape; /* of each descendant's output */
    enum sim_function leaf;
    int64_t leaf_duration;
    enum sim_crash leaf_crash;
    bool has_gangs; /* Siblings are one gang, so the leaves must be blocking. */
};

/* The arrays of pointers end at their first NULL. */
struct sim_task_options {
    enum sim_function function;
    int64_t duration;
    struct sim_future *inputs[SIM_MAX_INPUTS];
    struct sim_shape outputs[SIM_MAX_OUTPUTS];
    size_t n_outputs; /* by default 1 */
    size_t scratch_size;
    unsigned n_failures; /* how many of its first calls fail */
    enum sim_crash crash;

    struct sim_worker *workers[SIM_MAX_CHOSEN_WORKERS];
    cc_device device;
    size_t n_licences;
    int priority;
    unsigned retries;
    bool consumes;
    bool cancels_if_unused;
    bool stays_with_inputs;
    bool is_in_order;
    bool makes_actor;
    struct sim_future *actor;
    struct sim_future *reference;
    const char *key;
    bool trusts_key;

    bool is_immediate;
    struct sim_tree tree;
    struct sim_task *const *awaited; /* The task secedes until this names a task that has ended. */
    const struct job *parent;        /* It is valid only during the submit. */
    struct sim_gang *gang;           /* sim_submit_gang() sets it. */
};

struct sim_future {
    struct list link; /* in its client's `futures` */
    struct sim_client *client;
    struct sim_task *task; /* NULL if it was put */
    uint64_t id;
    uint64_t value_id; /* from which its bytes follow */
    struct sim_shape shape;
    bool is_alias;     /* It names an object that another future has made. */
    bool may_be_older; /* Its object may come from an earlier task with the same key. */
    bool rests_on_put; /* It needs a large put, which ends with its client. */
    bool rests_on_gang;
    uint32_t allowed_errors;    /* a bit for each cc_status that its history explains */
    uint32_t errors_after_loss; /* the same, once something has been lost */
    bool must_fail;

    bool is_settled;
    cc_status status;
    bool is_released;
    bool is_size_known;
    bool is_size_awaited;
    bool is_release_deferred; /* until its put has ended */
    enum { GET_NONE, GET_WAITING, GET_READING, GET_LOCATING, GET_ASKING, GET_RECEIVING } get;
    uint32_t holder;
    uint64_t id_at_holder;
    size_t n_gets_done; /* with the right bytes */
};

struct sim_task {
    struct sim_task_options options;
    size_t n_inputs;
    struct sim_future outputs[SIM_MAX_OUTPUTS];

    unsigned n_calls;
    bool must_not_run;
    bool has_succeeded;
    struct sim_worker *worker; /* of the last call */
    int64_t arrived_at;        /* on a worker, for the first time; each is zero until then */
    int64_t started_at;
    int64_t ended_at;

    const struct sim_task *last_method; /* that was called, if it makes an actor */
    bool is_actor_alive;
    bool is_actor_busy;
};

/* A member that fails or waits for tasks does so before it meets the others. One with more
 * failures than retries always fails. */
struct sim_gang {
    struct sim_task *members[SIM_MAX_MEMBERS];
    size_t size;
    unsigned n_runs; /* in which a function was called */
    struct sim_gang_run *last_run;
};

/* Returns the most device memory that such a task can need at once. */
size_t sim_need(const struct sim_task_options *options);

/* Tasks and futures last until the simulation is destroyed. */
struct sim_task *sim_submit(struct sim_client *client, struct sim_task_options options);
struct sim_gang *sim_submit_gang(struct sim_client *client, const struct sim_task_options *members,
                                 size_t size);
struct sim_future *sim_put(struct sim_client *client, struct sim_shape shape,
                           struct sim_worker *const workers[SIM_MAX_CHOSEN_WORKERS]);

/* Puts an object that the scheduler places, and of which it may keep a backup. */
struct sim_future *sim_put_safely(struct sim_client *client, struct sim_shape shape,
                                  size_t n_replicas, bool has_copy);

void sim_get(struct sim_future *future);
void sim_stat(struct sim_future *future);
void sim_cancel(struct sim_future *future);
void sim_revoke(struct sim_future *future);
void sim_release(struct sim_future *future);

/* The calls below run the simulation until the scheduler has answered. */

/* These start as zeros and a text. The simulator notes in them what they stand for. */
struct sim_name {
    char text[16];
    struct sim_future model; /* Its id is zero unless the name is published. */
};

struct sim_key {
    char text[16];
    struct sim_task *last; /* NULL until a task has had the key */
    struct sim_future models[SIM_MAX_OUTPUTS];
};

/* Exports the future, and has the client import it. */
struct sim_future *sim_hand_over(struct sim_future *future, struct sim_client *client);
void sim_detach(struct sim_future *future);
/* Makes the output `holder`, which is not an alias, keep the object of `future`. */
void sim_add_reference(struct sim_future *holder, struct sim_future *future);
void sim_publish(struct sim_future *future, struct sim_name *name);
void sim_unpublish(struct sim_client *client, struct sim_name *name);

/* These return NULL if there is no such object. */
struct sim_future *sim_recall_input(struct sim_future *future);
struct sim_future *sim_lookup(struct sim_client *client, const struct sim_name *name);
struct sim_future *sim_find_key(struct sim_client *client, const struct sim_key *key);

/* Every task is a different call, and so takes the key over, unless it trusts the key. */
struct sim_task *sim_submit_with_key(struct sim_client *client, struct sim_task_options options,
                                     struct sim_key *key);

/* Returns a task that trusts the key, and makes the same bytes as the last one that had it. */
struct sim_task_options sim_key_options(const struct sim_key *key);
