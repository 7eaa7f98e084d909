/* The state of a worker outside its core. The control thread owns all of it, except that job_flow.c
 * lends it to the threads of blocking jobs. Beside the control thread run the executors, and a
 * thread that only sends heartbeats, since the control thread can be held up in the driver behind a
 * long kernel. */
#pragma once

#include "common/base/id_map.h"
#include "common/device/copier.h"
#include "common/peer/peer_network.h"
#include "common/protocol/resources.h"
#include "common/protocol/span.h"
#include "common/zmq/connection.h"
#include "worker/collectives/collectives.h"
#include "worker/core/worker_core.h"
#include "worker/executor/executor.h"
#include "worker/executor/shared_client.h"
#include "worker/functions/plugin_set.h"
#include "worker/memory/tiers.h"
#include "worker/memory/work_queue.h"
#include "worker/runtime/gpu_monitor.h"
#include "worker/runtime/options.h"

/* Only memory_monitor.c writes this. All zero is a monitor that is off. */
struct memory_monitor {
    bool is_on;
    bool is_over_limit;
    bool has_warned;
    int64_t next_reading;
    int64_t next_release;
    uint64_t at_start;    /* What the process held before the worker's first task. */
    uint64_t room;        /* What objects may take of the RAM. */
    uint64_t unmanaged;   /* The last reading. */
    uint64_t after_trim;  /* The least reading since malloc() last gave memory back. */
    uint64_t lone_task;   /* The only task that ran at the last reading, or zero. */
    uint64_t before_lone; /* The last reading before that task was the only one. */
};

/* The GPU memory that other allocators hold. Only outside_memory.c writes this. */
struct outside_memory {
    uint64_t bytes;
    uint64_t undeclared;
    /* What was in the pool or declared has stayed between these since NVML's last reading. */
    uint64_t least_known;
    uint64_t most_known;
};

enum spare_queue { SPARE_DESTRUCTORS, SPARE_SERIALIZERS, SPARE_RECLAIMS, SPARE_QUEUE_COUNT };

/* Only spare_work.c writes this. */
struct spare_queues {
    bool is_open;
    struct work_queue queues[SPARE_QUEUE_COUNT];
    size_t n_pending[SPARE_QUEUE_COUNT]; /* So much work has been added, and has not ended. */
};

/* Only job_flow.c writes this. */
struct job_flow {
    pthread_mutex_t lock;
    bool is_open;
    bool has_served;     /* A thread has handed in its own job since the control thread looked. */
    bool has_fed_itself; /* The last that did so also took its next job. */
    atomic_bool is_paused;
};

struct worker_runtime {
    struct worker_options options;
    struct worker_core *core;
    struct plugin_set plugins;
    struct doorbell bell;
    atomic_bool is_dismissed;
    atomic_bool should_retire; /* It is set until the worker has asked the scheduler. */
    bool is_to_restart;
    bool has_worked;
    bool has_had_member;
    struct watchdog watchdog;
    struct failure overrun; /* Only the watchdog touches this until it has been stopped. */
    struct failure failure; /* Once this is set, the worker cannot go on. */
    int64_t spin_span;
    char resources[RESOURCES_TEXT_SIZE];

    struct connection *connection;
    struct periodic_thread heartbeat;
    struct batch outbox;
    struct batch sending; /* The control thread sends this without the lock. */
    bool is_registered;

    struct peer_network network;
    struct id_map routed_peers; /* For each peer, a hash of the route that was last reported. */
    struct collectives collectives;

    struct device *device;
    bool has_entered_device;
    struct memory_plan plan;
    struct tiers *tiers;
    struct memory_monitor monitor;
    struct outside_memory outside;
    struct pool *staging; /* Pinned memory for the values that travel in messages. */
    struct copier *copier;
    /* The stream's executor comes first, and then those that blocking jobs have needed. */
    struct executor **executors;
    size_t n_executors; /* It is zero until the device is prepared. */
    size_t executors_capacity;
    bool has_used_stream;
    struct job_flow flow;
    struct pipeline *pipeline; /* It is NULL until a GPU is prepared. */
    int64_t next_pipeline_poll;
    struct spare_executors {
        size_t n_needed; /* So many executors have been needed at once since the last review. */
        int64_t next_review;
        struct executor **stopped; /* The threads of these have yet to end. */
        size_t n_stopped;
        size_t capacity;
    } spare_executors;
    struct spare_queues spare;
    struct device_stream *value_streams[SPARE_QUEUE_COUNT]; /* Each is its spare thread's. */
    int64_t value_retry_pause; /* It is zero unless a serializer has lacked memory. */
    int64_t next_value_retry;
    struct id_map unloading; /* These uploads wait for their live values to go. */
    struct shared_client shared_client;

    struct gpu_monitor gpu_monitor; /* It is off on a host worker. */
    struct message_memory reported_memory;
    struct message_constrained reported_constrained;
    struct span spans[64]; /* These spans have yet to be reported. */
    size_t n_spans;
};

/* Keeps the first failure, which ends the worker at the next turn of its loop. */
static inline void runtime_check(struct worker_runtime *worker, cc_status status)
{
    if (status != CC_OK && worker->failure.status == CC_OK) {
        failure_capture(&worker->failure, status);
    }
}

static inline void runtime_send_to_scheduler(struct worker_runtime *worker, struct message message)
{
    runtime_check(worker, batch_add(&worker->outbox, &message));
}

/* Call it before a client's code runs. */
static inline void runtime_note_work(struct worker_runtime *worker)
{
    if (!worker->has_worked) {
        worker->has_worked = true;
        if (worker->options.on_first_work != NULL) {
            worker->options.on_first_work(worker->options.context);
        }
    }
}

static inline bool runtime_is_busy(const struct worker_runtime *worker)
{
    return worker_core_counts(worker->core).n_jobs != 0;
}
