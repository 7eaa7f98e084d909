/* The state of a client, which the application's threads share with its I/O thread.
 *
 * Callers append to the outbox and read records, under one lock. Each turn the I/O thread sends
 * whatever has collected, so batches grow under load. Over a channel, a caller sends a lone message
 * itself, and one that spins in a wait takes results itself. Neither UCX nor the CUDA driver is
 * called under the lock. */
#pragma once

#include "common/base/id_table.h"
#include "common/base/list.h"
#include "common/base/mpool.h"
#include "common/base/stopwatch.h"
#include "common/device/copier.h"
#include "common/os/doorbell.h"
#include "common/peer/peer_network.h"
#include "common/protocol/property_table.h"
#include "common/zmq/connection.h"
#include "worker/executor/running_task.h"

#include <cudacluster/cudacluster.h>

#include <pthread.h>

/* Works like REQUIRE, for an array that may be NULL if it is empty. */
#define REQUIRE_ARRAY(array, count) \
    do { \
        if ((count) != 0) { \
            REQUIRE(array); \
        } \
    } while (0)

struct credit {
    size_t used;
    bool is_throttled;
};

struct property_watch {
    cc_property_callback *callback;
    void *user;
};

struct known_worker {
    cc_worker_info info;
    struct blob *address;
    bool is_local;
};

/* The stages of a put or get that the I/O thread drives. */
enum transfer_stage {
    STAGE_STREAM,    /* It waits for the work on the caller's stream. */
    STAGE_OFFERED,   /* A put waits for the scheduler to report its outcome. */
    STAGE_COPYING,   /* A get's small value is being copied to the device. */
    STAGE_LOCATING,  /* A get waits for the scheduler to name a holder. */
    STAGE_ASKING,    /* A get waits for the holder to offer the object. */
    STAGE_RECEIVING, /* A get's bytes are arriving. */
    STAGE_BACKOFF,   /* A get waits between a failed attempt and the next. */
    STAGE_COUNT
};

/* The I/O thread's state for the puts and gets that callers have handed to it. */
struct progress_engine {
    struct list stages[STAGE_COUNT]; /* Each is oldest first, as answers mostly arrive. */
    struct id_map puts;
    int64_t next_due; /* No get's backoff ends before this time. */
    struct copier *copier;
    struct batch chunk; /* This message carries a chunk of a put to the scheduler. */
    /* Chunks of a put in device memory are copied on this stream, into `chunk_memory`. */
    struct device_stream *chunk_stream;
    void *chunk_memory;
    uint32_t n_past_addresses; /* The networks that were given up have had this many. */
    /* A caller opens the network, and then sets the client's `has_network`. */
    struct peer_network network;
    bool uses_network;
    bool has_entered_device;
};

struct cc_client {
    cc_config *config;
    struct device *device; /* This is the GPU of cc_initialize() or of the worker, or NULL. */
    const struct shared_client *shared_by; /* It is NULL unless this is a worker's client. */
    struct connection_info info;
    uint64_t cluster_tag; /* This tells the cluster's handles and futures from those of others. */
    uint64_t first_id;
    pthread_t thread;
    struct connection *connection;
    /* A caller that polls calls this without the lock, when input has come. It returns false if
     * the I/O thread must take over. */
    bool (*take_results)(cc_client *client, int64_t now);
    struct doorbell bell;
    atomic_bool has_outgoing; /* The I/O thread is to take the outbox and `handed_over`. */
    atomic_bool has_unread;   /* A caller has left `unread` to the I/O thread. */
    atomic_bool is_closing;
    atomic_bool is_process_exiting;
    atomic_bool has_cancelled_gets; /* The I/O thread has yet to end a cancelled get. */

    pthread_mutex_t lock;   /* The lock guards the fields from here to `callback_thread`. */
    struct failure failure; /* This tells why the connection has ended. */
    struct batch outbox;
    struct list handed_over; /* The I/O thread has yet to take these transfers. */
    size_t n_handed_over;    /* So many transfers have been handed over, and have not ended. */
    unsigned n_direct_sends; /* Callers have sent so many batches since the last wait or pause. */
    int64_t last_taken;      /* A run of messages last had its outbox taken at this time. */
    bool should_send;        /* The outbox is to be sent once the lock is free. */
    bool should_ring;        /* The doorbell is to be rung once the lock is free. */
    struct list woken;       /* These threads are to be woken once the lock is free. */
    struct list
        changes; /* These watch the credit, workers, properties, replies and the connection. */
    uint64_t next_id;
    struct id_table records;
    struct mpool memory;
    struct credit *credits; /* There is one for each level of nesting that has been used. */
    size_t n_credits;
    size_t credits_capacity;
    double submit_timeout; /* A call waits this long while the client is throttled. */
    bool has_spinner;
    size_t n_seceded; /* So many tasks have seceded to wait, and are to rejoin as they unlock. */
    int64_t spin_span;

    struct known_worker *workers; /* Only the I/O thread changes the workers. */
    size_t n_workers;
    size_t workers_capacity;
    size_t n_workers_added;
    struct property_table properties; /* Only the I/O thread changes the properties. */
    struct property_watch property_watch;
    uint64_t *scratch; /* This is room for the ids of one message. */
    size_t scratch_capacity;
    struct list spare_marks;
    struct list requests;
    uint64_t last_request;
    cc_queue *callbacks; /* The first callback creates this queue and its thread. */
    pthread_t callback_thread;

    pthread_mutex_t network_lock; /* A caller holds this while it opens the network. */
    atomic_bool has_network;
    struct list exit_link; /* process_exit.c lists the client while its network is open. */

    /* These two locks come before the client's. Callers only try them. */
    pthread_mutex_t send_lock; /* It guards `sending`, and keeps batches in their order. */
    struct batch sending;
    pthread_mutex_t receive_lock; /* It guards `unread`, and receiving on the connection. */
    struct bytes unread;

    /* Only the I/O thread uses the remaining fields. */
    struct progress_engine engine;
    struct stopwatch stopwatch; /* The stopwatch times the attempts of gets. */
};

/* Returns the job that the calling thread runs, if this is the client of that job's worker. */
static inline const struct job *client_calling_job(const cc_client *client)
{
    const struct running_call *running = client->shared_by != NULL ? running_task_get() : NULL;
    return running != NULL && running->site->shared_client == client->shared_by ? running->job
                                                                                : NULL;
}
