/* The state of a worker's core. Every unit may read all of it. From the core's creation to its
 * destruction, each part has one writer, which its comment names.
 *
 * Tasks arrive before their inputs exist. One is launched once each input is here or its producer
 * has been enqueued on the same stream. Only then does it take memory, all of it at once. A task
 * that finds no room, or whose inputs were spilled, joins the memory queue, and only the front of
 * that queue may have others' objects evicted for all it needs. So no two tasks ever wait for each
 * other. */
#pragma once

#include "common/base/estimate.h"
#include "common/base/id_map.h"
#include "common/base/mpool.h"
#include "worker/core/model/local_task.h"

struct known_function {
    char *name; /* It is NULL while the number is free. */
    uint64_t plugin;
    cc_form *form;
    void *state;
    uint64_t flags;
    const cc_value_type *value_type;
    struct estimate estimate;
    size_t scratch_size; /* The function's last run used this much scratch memory. */
};

/* The functions, by number. Only state/known_functions.c writes this part. */
struct core_functions {
    struct known_function *table;
    size_t count;
    size_t capacity;
};

/* The scratch memory that a function keeps. */
struct function_arena {
    struct pool_block *block;
    uint64_t used_in; /* Its latest job was launched in this round of dispatching. */
    uint32_t function;
    uint32_t n_jobs;
};

/* The objects. Only state/store.c writes this part. */
struct core_store {
    struct id_map objects;
    struct list reusable; /* Only jobs in flight still need these objects. The oldest is first. */
    uint64_t reusable_bytes;
    uint64_t value_bytes; /* The objects' `value`s take this much RAM. */
};

/* The blocks in the tiers. Only state/copies.c writes this part. */
struct core_memory {
    struct memory_limits limits;
    uint64_t used[TIER_MAPPING + 1];
    uint64_t leaving[UPPER_TIERS]; /* So many of the used bytes are being spilled or offered. */
    uint64_t spilled_bytes;
    size_t n_host_objects; /* So many objects have TIER_HOST as their home. */
    size_t n_offered;
    size_t n_mappings;
    struct list eviction_lists[UPPER_TIERS][EVICT_LIST_COUNT];
    struct list awaiting_mappings;
    bool may_disk_hold_duplicates; /* The disk may have copies that another tier has too. */
    struct failure disk_failure;   /* While it is set, nothing is written to disk. */
};

/* The tasks in each state. Only state/task_state.c writes this part. */
struct core_queues {
    struct list waiting; /* It holds the waiting and the ready tasks. */
    struct list constrained;
    struct list held_back;
    struct list failing;
    struct list launched;
    struct list memory[JOB_KIND_COUNT]; /* These lists are the memory queue. */
    struct local_task *front;           /* This task of the memory queue is gathering memory. */
    size_t n_constrained;
    size_t n_held_back;
    size_t n_needing_memory;
    size_t n_overtakers; /* So many tasks in a row have jumped the memory queue. */
};

struct local_resource {
    struct bytes name;
    uint64_t total;
    uint64_t free;
    bool is_awaited; /* A constrained task waits for this resource. */
};

/* The named resources. Only state/local_resources.c writes this part. */
struct core_resources {
    struct local_resource *table;
    size_t count;
};

/* The executor of one blocking job at a time. */
struct job_thread {
    struct local_task *task;            /* It is NULL while the thread is free. */
    uint64_t pinned_bytes[UPPER_TIERS]; /* The job had this much memory when it seceded. */
    bool is_seceded;
    bool is_rejoining; /* The job has seceded, and waits for a slot and its resources. */
    bool has_seceded;
};

/* The jobs in flight on each executor. Only state/executor_slots.h writes this part. */
struct core_executors {
    size_t n_stream_jobs;
    int64_t stream_work;        /* This is the sum of those jobs' estimates. */
    struct job_thread *threads; /* There are as many as have been needed at once. */
    size_t n_known;
    size_t capacity;
    size_t n_thread_jobs;
    size_t n_enqueued;       /* So many pipelined jobs have returned, and have not ended. */
    int64_t enqueued_work;   /* This is the sum of their estimates. */
    uint64_t enqueued_bytes; /* This is the sum of what they have written. */
    size_t n_slots; /* So many blocking jobs run at once, besides seceded and immediate ones. */
    size_t n_slots_taken;
    size_t n_seceded;
    size_t n_rejoining;
    uint64_t pinned_bytes[UPPER_TIERS]; /* This is the sum for the seceded jobs. */
    uint64_t n_changes; /* It grows whenever a task that was held back may be able to start. */
    bool is_stalled;    /* The scheduler has said so, and no job has first seceded since. */
};

/* The objects that are on their way here. Only transfers/fetch.c writes this part. */
struct core_fetches {
    struct id_map peer_names; /* The values are blobs. */
    struct list unrequested;  /* These objects exist, and their holders are yet to be asked. */
    struct id_map active;     /* These have left `unrequested`, and their fetches have not ended. */
    struct list requested;    /* The holders of these objects have not answered yet. */
    struct list arrivals;     /* These objects wait for memory. */
    size_t n_open_offers;     /* For so many of the arrivals, the holder waits too. */
    size_t n_reserved;        /* So many of the fetches have their memory. */
    uint64_t abandoned[256];  /* These are the latest objects whose fetch we have given up. */
};

/* The moves between tiers. Only spilling/spill.c writes this part. */
struct core_spilling {
    uint64_t loading_bytes;
    size_t n_loads;
    size_t n_disk_writes;
    bool has_write_failed;  /* The latest write failed, so the disk gets one at a time. */
    uint64_t bytes_to_host; /* These three are totals since the worker started. */
    uint64_t bytes_to_disk;
    uint64_t bytes_reloaded;
};

/* What unmanaged memory leaves for objects. Only spilling/eviction.c writes this part. */
struct core_ram {
    uint64_t room[UPPER_TIERS]; /* It is UINT64_MAX where none has been measured. */
    bool has_changed;           /* Some `room` has been set since the last round. */
};

/* The memory that functions hold beyond their call. Only tasks/loans.c writes this part. */
struct core_loans {
    struct id_map by_address; /* The keys are the addresses of the objects' blocks. */
    uint64_t bytes;           /* Only the loans on the device count here. */
    uint64_t n_lent;          /* So many blocks have been lent in all. */
    uint32_t n_lent_outside;  /* So many of them went to threads that run no job. It may wrap. */
};

/* What is taken back from an allocator's cache. Only spilling/reclaim.c writes this part. */
struct core_reclaim {
    bool is_running;
    cc_reclaim reason;
    uint64_t coming_bytes;
    uint64_t n_events_at_last; /* There had been so many loans and tasks at the last full one. */
    uint64_t left_by_last;     /* So many bytes were on loan after it. */
};

/* The live values. Only state/live_values.c writes this part. */
struct core_values {
    struct list all;
    struct id_map counts; /* It has the number of values of each uploaded plugin that has any. */
    struct list eviction_lists[UPPER_TIERS][2]; /* The second index is `is_live_only`. */
    uint64_t bytes[UPPER_TIERS];                /* So many of the tiers' used bytes are theirs. */
};

/* The callbacks of live values. Only state/value_queue.c writes this part. */
struct core_value_jobs {
    struct list due; /* The jobs of these values have yet to be started. */
    size_t count;    /* This counts the running ones too. */
};

/* The tasks as a whole. Only tasks/local_tasks.c writes this part. */
struct core_tasks {
    size_t count;
    uint64_t n_received;
    struct list members; /* These tasks are in gangs. */
    bool has_reported_idle;
};

/* How far the front of the memory queue has gone to find room. */
enum stage {
    STAGE_SHARING,  /* As few objects as will do are evicted, none of them the task's. */
    STAGE_EMPTYING, /* The free memory is fragmented, so every object is evicted. */
    STAGE_PACKED    /* The task's blocks are laid out anew, with nothing between them. */
};

/* The first of the objects that wait for memory. Only admission/arrivals.c writes this part. */
struct core_arrival {
    bool is_awaiting_room; /* Room is being made for it. */
    uint64_t horizon;      /* It evicts the inputs of tasks from this rank on. */
};

/* What running jobs ask for. Only admission/memory_requests.c writes this part. */
struct core_requests {
    struct memory_request **by_executor;
    size_t capacity;
    size_t count;
};

struct worker_core {
    /* Only worker_core.c writes this part. */
    const char *name;
    const struct worker_actions *actions;
    void *context;
    bool is_just_in_time;
    bool logs_spilling;
    bool has_pending_frees; /* The device is about to get slabs back. */

    /* Only model/core.h writes this part. */
    bool needs_dispatch;
    struct mpool records;
    struct failure failure;

    /* The ready tasks, by their kind. Only state/ready_queue.c writes this part. */
    struct list ready[JOB_KIND_COUNT];
    /* The objects' shares of blocks. Only state/shared_blocks.c writes this part. */
    struct id_map shares;
    /* The arenas, by the numbers of their functions. Only state/arenas.c writes this part. */
    struct id_map arenas;
    /* The transfers in flight. Only transfers/transfer.c writes this part. */
    struct list transfers;
    /* The requests that are not answered yet. Only transfers/send.c writes this part. */
    struct list peer_requests;
    /* The loans that threads wait for. Only admission/loan_requests.c writes this part. */
    struct list loan_requests;
    /* The task whose job is aborting, or runs alone. Only tasks/jobs.c writes this part. */
    struct local_task *exclusive;
    /* How many tasks have failed for a lost input. Only tasks/task_end.c writes this part. */
    uint64_t n_reschedules;
    /* Only admission/memory_queue.c writes this part. */
    enum stage stage;
    /* The number of the round of dispatching. Only admission/dispatch.c writes this part. */
    uint64_t round;
    /* The executors' `n_changes` at the last look. Only admission/secession.c writes this part. */
    uint64_t n_changes_seen;

    struct core_functions functions;
    struct core_store store;
    struct core_memory memory;
    struct core_queues queues;
    struct core_resources resources;
    struct core_executors executors;
    struct core_fetches fetches;
    struct core_spilling spilling;
    struct core_ram ram;
    struct core_loans loans;
    struct core_reclaim reclaim;
    struct core_values values;
    struct core_value_jobs value_jobs;
    struct core_tasks tasks;
    struct core_arrival arrival;
    struct core_requests requests;
};

static inline void core_request_dispatch(struct worker_core *core)
{
    core->needs_dispatch = true;
}

static inline void core_note_dispatch(struct worker_core *core)
{
    core->needs_dispatch = false;
}

static inline void core_send(struct worker_core *core, struct message message)
{
    core->actions->send_to_scheduler(core->context, &message);
}

/* Returns whether `status` is CC_OK. The first failure is kept, and the worker cannot go on from
 * it. */
static inline bool core_check(struct worker_core *core, cc_status status)
{
    if (status != CC_OK && core->failure.status == CC_OK) {
        failure_capture(&core->failure, status);
    }
    return status == CC_OK;
}

static inline void *core_allocate(struct worker_core *core, size_t size)
{
    void *record = mpool_get(&core->records, size);
    core_check(core, record != NULL ? CC_OK : status_no_memory());
    return record;
}

static inline void core_free(struct worker_core *core, void *record, size_t size)
{
    mpool_put(&core->records, record, size);
}

/* Returns false if every object that is present is on the device. */
static inline bool core_may_need_loads(const struct worker_core *core)
{
    return core->memory.spilled_bytes != 0 || core->memory.n_host_objects != 0;
}

/* Returns what the device holds besides the blocks of objects, once all that can go has gone. */
static inline uint64_t core_unspillable_bytes(const struct worker_core *core)
{
    return core->loans.bytes + core->values.bytes[TIER_DEVICE];
}

/* Returns whether all that is in flight besides jobs has ended. */
static inline bool core_has_no_moves(const struct worker_core *core)
{
    return list_is_empty(&core->transfers) && core->memory.n_offered == 0 &&
           core->fetches.n_reserved == 0 && core->value_jobs.count == 0 &&
           !core->has_pending_frees && !core->reclaim.is_running;
}

/* Returns whether nothing is in flight, so that waiting would bring no memory. Seceded jobs do not
 * count, since they may be waiting for the very task that wants it. */
static inline bool core_is_quiet(const struct worker_core *core)
{
    return core->executors.n_stream_jobs == 0 && core->executors.n_enqueued == 0 &&
           core->executors.n_thread_jobs == core->executors.n_seceded && core_has_no_moves(core);
}
