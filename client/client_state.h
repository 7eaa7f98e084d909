/* What the files of a client share.
 *
 * Callers' threads only append to the outbox and read records, under one lock. The client's own
 * thread does all I/O: it sends whatever has collected each time it comes round, so batches grow by
 * themselves under load and a lone message leaves at once. */
#ifndef CLIENT_STATE_H
#define CLIENT_STATE_H

#include "connection.h"
#include "doorbell.h"
#include "id_map.h"
#include "list.h"
#include "peer_network.h"
#include "recycler.h"

#include <cudacluster/cudacluster.h>

#include <pthread.h>

/* What the client knows of one future. A released one stays until it has settled. */
struct record {
    uint64_t id;
    uint64_t size;
    size_t cost; /* the credit that it holds until it has settled */
    cc_status status;
    struct blob *content; /* why it failed; else the value, between its arrival and cc_get() */
    struct list waiters;
    bool is_settled;
    bool is_released;
    bool is_value_asked;
};

struct known_worker {
    cc_worker_info info;
    struct blob *address;
    bool is_local;
};

struct cc_client {
    cc_config *config;
    struct device *device; /* cc_initialize()'s, or NULL */
    struct connection *connection;
    pthread_t thread;
    struct doorbell bell;
    atomic_bool has_outgoing;
    atomic_bool is_closing;

    pthread_mutex_t lock;   /* guards this paragraph */
    pthread_cond_t changed; /* credit, the roster, a reply or a direct transfer */
    struct failure failure; /* why the connection has ended */
    struct batch outbox;
    bool should_ring; /* the outbox has begun to fill, and the client's thread may not know */
    uint64_t next_id;
    struct id_map records;
    struct recycler record_memory;
    size_t credit_used;
    int64_t spin_span;
    bool has_spinner;
    struct known_worker *workers; /* only the client's thread changes them */
    size_t n_workers;
    size_t workers_capacity;
    size_t n_peers_heard;
    struct list requests;
    uint64_t last_request;
    struct list new_directs;

    pthread_mutex_t network_lock; /* held by the caller that opens it */
    atomic_bool has_network;      /* from then on it is the client's thread's */
    struct peer_network network;

    /* The client's thread's own */
    struct batch sending;
    struct batch_reader *reader;
    struct list directs;
    bool uses_network;
};

/* client.c. Connects with a resolved configuration, which it takes. */
cc_status client_open(const char *address, cc_config *config, cc_client **client);

/* client_thread.c */
void *client_thread_run(void *client);

/* With the lock held: queues a message, unless the connection has ended. */
cc_status client_post(cc_client *client, struct message message);

/* Both wake the client's thread for what was posted: the first before a wait under the lock, the
 * second after letting go of the lock. That one returns `status`. */
void client_flush(cc_client *client);
cc_status client_unlock(cc_client *client, cc_status status);

/* records.c: all with the lock held */
cc_status records_await_credit(cc_client *client);
cc_status records_add(cc_client *client, struct numbers sizes, struct message message);
cc_status records_find(cc_client *client, cc_future future, struct record **record);
cc_status records_wait(cc_client *client, cc_future future, double timeout, struct record **record);
cc_status records_wait_for_value(cc_client *client, cc_future future, struct blob **value);
cc_status records_ask_value(cc_client *client, struct record *record);
cc_status records_release(cc_client *client, cc_future future);
cc_status records_hear(cc_client *client, const struct message *message);
void records_wake_all(cc_client *client);
void records_clear(cc_client *client);

/* roster.c: all with the lock held */
cc_status roster_add(cc_client *client, const struct message_peer *peer);
void roster_remove(cc_client *client, uint64_t node);
const struct known_worker *roster_find(const cc_client *client, uint64_t node);
cc_status roster_check(const cc_client *client, const cc_worker_id *workers, size_t count);
cc_status roster_wait(cc_client *client, size_t count, double timeout);

/* requests.c: with the lock held */
void requests_hear(cc_client *client, const struct message_outcome *reply);

/* direct.c: large objects, which go by UCX. The first two are called with the lock held. */
cc_status direct_put(cc_client *client, const cc_buffer *buffer, struct numbers workers,
                     cc_future *future);
cc_status direct_get(cc_client *client, cc_future future, const cc_buffer *buffer);
cc_status direct_open_network(cc_client *client);
void direct_hear(cc_client *client, const struct message *message);

#endif
