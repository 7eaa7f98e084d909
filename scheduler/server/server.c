/* Carries messages between the listener and the core. What the core sends collects in a batch for
 * each connection, which leaves when it is full or the server pauses in its reading. */
#include "scheduler/server/server.h"

#include "common/base/clock.h"
#include "common/base/id_map.h"
#include "common/base/list.h"
#include "common/base/log.h"
#include "common/base/macros.h"
#include "common/base/stopwatch.h"
#include "common/os/descriptors.h"
#include "common/os/doorbell.h"
#include "common/os/thread.h"
#include "common/protocol/batch.h"
#include "common/zmq/listener.h"
#include "common/zmq/socket.h"
#include "config/derived.h"
#include "scheduler/core/report_batch.h"
#include "scheduler/core/scheduler_core.h"
#include "scheduler/core/validate.h"
#include "scheduler/server/checkpoint_file.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/random.h>

/* Reading stops after this much, so that a flood from one peer cannot hold up answers. */
#define READ_QUANTUM (64 * KIB)

/* When tasks come to an idle cluster, the first are sent on before the others are read: after this
 * many, and again each time that their number has doubled. A batch is still read whole, so that
 * priorities hold among tasks that were submitted together. */
enum { FIRST_PAUSE = 16 };

#define LOST_CONNECTION "has died or lost its connection"

/* A connection over ZeroMQ whose descriptor hung up is probed at growing intervals, until it fails
 * or proves to be a later connection with the same descriptor. */
#define FIRST_PROBE_INTERVAL (100 * MICROSECOND)

struct peer_connection {
    struct listener_peer peer;
    struct batch batch;
    struct list link; /* It links the connection into the server's `unsent`. */
    uint64_t node;    /* It is zero until the peer is welcomed. */
    bool may_be_closed;
};

struct server {
    struct server_options options;
    struct listener *listener;
    struct scheduler_core *core;
    struct checkpoint_file checkpoints;
    struct report_batch reports;
    struct id_map connections;
    struct list unsent;
    bool is_out_of_memory;
    uint64_t n_submitted; /* Tasks submitted since the cluster last had none. */
    uint64_t next_pause;
    int64_t next_dispatch;
    int64_t next_tick;
    int64_t next_probe;
    int64_t probe_interval;

    pthread_t thread;
    struct doorbell bell;
    pthread_mutex_t lock;
    atomic_bool is_ending;
    struct failure reason; /* It is set before `is_ending`, under the lock. */

    atomic_bool has_inspection; /* This and the next two change under the lock. */
    void (*inspect)(struct scheduler_core *core, void *context);
    void *inspect_context;
    pthread_cond_t inspection_ended;
};

static bool flush_connection(struct server *server, struct peer_connection *connection)
{
    bool is_sent =
        connection->batch.size == 0 ||
        listener_send(server->listener, connection->peer.id, batch_bytes(&connection->batch));
    batch_reset(&connection->batch);
    return is_sent;
}

static cc_status on_scale(void *context, size_t n_workers)
{
    const struct server *server = context;
    return server->options.scale(server->options.context, n_workers);
}

static void on_send(void *context, uint64_t id, const struct message *message)
{
    struct server *server = context;
    struct peer_connection *connection = id_map_get(&server->connections, id);
    struct message welcome;
    if (message->type == MESSAGE_WELCOME) {
        connection->node = message->welcome.node;
        welcome = *message;
        listener_invite(server->listener, id, &welcome.welcome);
        message = &welcome;
    } else if (message->type == MESSAGE_GOODBYE && connection->node != 0 &&
               server->options.on_goodbye != NULL && !atomic_load(&server->is_ending)) {
        server->options.on_goodbye(server->options.context, connection->node, &message->outcome);
    }
    /* If this fails, so does the flush of the message that follows. */
    if (connection->batch.size >= BATCH_FULL_SIZE) {
        flush_connection(server, connection);
    }
    server->is_out_of_memory |= batch_add(&connection->batch, message) != CC_OK;
    if (list_is_empty(&connection->link)) {
        list_append(&server->unsent, &connection->link);
    }
}

static void on_hang_up(void *context, uint64_t id)
{
    struct server *server = context;
    struct peer_connection *connection = id_map_remove(&server->connections, id);
    flush_connection(server, connection);
    list_remove(&connection->link);
    batch_clear(&connection->batch);
    free(connection);
}

static void flush(struct server *server)
{
    for (struct list *link; (link = list_pop(&server->unsent)) != NULL;) {
        struct peer_connection *connection = CONTAINER_OF(link, struct peer_connection, link);
        if (!flush_connection(server, connection)) {
            scheduler_core_drop(server->core, connection->peer.id, LOST_CONNECTION);
            server->next_dispatch = 0;
        }
    }
}

static void dispatch(struct server *server, int64_t now)
{
    server->next_dispatch = scheduler_core_dispatch(server->core, now);
    flush(server);
}

static bool add_connection(struct server *server, struct listener_peer peer)
{
    struct peer_connection *connection = calloc(1, sizeof *connection);
    if (connection == NULL || id_map_put(&server->connections, peer.id, connection) != CC_OK) {
        free(connection);
        server->is_out_of_memory = true;
        return false;
    }
    connection->peer = peer;
    list_init(&connection->link);
    return true;
}

/* Clients are refused sooner than workers, and so cannot take the place of one that is replaced. */
static bool admit(struct server *server, uint64_t id, const struct message_hello *hello)
{
    size_t margin = hello->role == ROLE_WORKER ? 0 : SCHEDULER_SPARE_DESCRIPTORS / 2;
    cc_status status = descriptors_require(SCHEDULER_SPARE_DESCRIPTORS + margin, "the scheduler");
    if (status == CC_OK) {
        return true;
    }
    struct failure why;
    failure_capture(&why, status);
    log_warning("refused a connection: %s", why.message);
    struct message goodbye = message_outcome(MESSAGE_GOODBYE, 0, CC_OK, bytes_of_text(why.message));
    on_send(server, id, &goodbye);
    on_hang_up(server, id);
    return false;
}

/* The reports that wait may have the peer dropped for another reason. */
static void drop(struct server *server, uint64_t id, const char *reason, int64_t now)
{
    report_batch_flush(&server->reports, now);
    if (id_map_get(&server->connections, id) != NULL) {
        scheduler_core_drop(server->core, id, reason);
    }
}

static void read_batch(struct server *server, struct listener_peer from, struct bytes batch,
                       int64_t now)
{
    if (from.has_left) {
        drop(server, from.id, LOST_CONNECTION, now);
        return;
    }
    bool is_new = id_map_get(&server->connections, from.id) == NULL;
    if (batch.size == 0 || (is_new && !add_connection(server, from))) {
        return;
    }
    do {
        struct message message;
        if (batch_read(&batch, &message) != CC_OK) {
            drop(server, from.id, "sent a malformed message", now);
            return;
        }
        if (is_new && message.type == MESSAGE_HELLO && !admit(server, from.id, &message.hello)) {
            return;
        }
        is_new = false;
        report_batch_receive(&server->reports, from.id, &message, now);
        server->n_submitted += message.type == MESSAGE_SUBMIT;
    } while (batch.size != 0 && id_map_get(&server->connections, from.id) != NULL);
}

/* Returns the number of bytes read. */
static size_t read_batches(struct server *server, int64_t now)
{
    size_t total = 0;
    struct listener_peer from;
    struct bytes batch;
    while (total < READ_QUANTUM && listener_receive(server->listener, &from, &batch)) {
        total += batch.size;
        read_batch(server, from, batch, now);
        if (server->n_submitted >= server->next_pause) {
            server->next_pause = 2 * server->n_submitted;
            report_batch_flush(&server->reports, now);
            dispatch(server, now);
        }
    }
    report_batch_flush(&server->reports, now);
    return total;
}

static void probe_connections(struct server *server, int64_t now)
{
    struct peer_connection *connection;
    for (int fd; listener_poll_events(server->listener, &fd);) {
        ID_MAP_FOR_EACH (connection, &server->connections) {
            connection->may_be_closed |=
                connection->peer.fd == fd &&
                !listener_has_channel(server->listener, connection->peer.id);
        }
        server->next_probe = now;
        server->probe_interval = FIRST_PROBE_INTERVAL;
    }
    if (now < server->next_probe) {
        return;
    }
    bool is_last = server->probe_interval > SECOND;
    server->next_probe = CLOCK_NEVER;
    ID_MAP_FOR_EACH (connection, &server->connections) {
        if (connection->may_be_closed && !is_last) {
            on_send(server, connection->peer.id, &(struct message){.type = MESSAGE_HEARTBEAT});
            server->next_probe = now + server->probe_interval;
        }
        connection->may_be_closed &= !is_last;
    }
    server->probe_interval *= 2;
}

static void run_inspection(struct server *server)
{
    pthread_mutex_lock(&server->lock);
    if (atomic_load(&server->has_inspection)) {
        server->inspect(server->core, server->inspect_context);
        atomic_store(&server->has_inspection, false);
        pthread_cond_signal(&server->inspection_ended);
    }
    pthread_mutex_unlock(&server->lock);
}

static void sleep_until_event(struct server *server)
{
    int fds[LISTENER_FD_COUNT];
    doorbell_arm(&server->bell);
    if (!atomic_load(&server->is_ending) && !atomic_load(&server->has_inspection) &&
        listener_may_sleep(server->listener, fds)) {
        int64_t deadline = MIN(server->next_tick, server->next_probe);
        doorbell_sleep(&server->bell, fds, LISTENER_FD_COUNT, MIN(deadline, server->next_dispatch));
    }
    doorbell_disarm(&server->bell);
}

static void end_from_within(struct server *server, cc_status status)
{
    struct failure reason;
    failure_capture(&reason, status);
    server_end(server, &reason);
    if (server->options.on_end != NULL) {
        server->options.on_end(server->options.context);
    }
}

static void validate(const struct server *server)
{
    cc_status status = scheduler_core_validate(server->core);
    if (status != CC_OK) {
        log_error("the scheduler's state is corrupt: %s", cc_last_error());
    }
    assert(status == CC_OK);
}

static void serve(struct server *server)
{
    int64_t timeout = clock_span(server->options.config->heartbeat_timeout);
    int64_t interval = socket_heartbeat_interval(timeout);
    struct stopwatch stopwatch = stopwatch_start(timeout, clock_now());
    int64_t spin_span = 0;
    int64_t spin_until = 0;
    int64_t next_watch = 0;
    int64_t next_validation = 0;
    size_t n_workers = 0;
    while (!atomic_load(&server->is_ending)) {
        int64_t now = clock_now();
        if (stopwatch_advance(&stopwatch, now) != 0) {
            scheduler_core_resume(server->core, now);
        }
        size_t amount = read_batches(server, now);
        /* Silence counts only against peers whose messages we have had time to read. */
        if (now >= server->next_tick) {
            scheduler_core_tick(server->core, amount < READ_QUANTUM ? now : 0);
            server->next_tick = now + interval;
        }
        dispatch(server, now);
        if (now >= next_watch) {
            probe_connections(server, now);
            flush(server);
            next_watch = now + MILLISECOND;
        }
        if (HAS_ASSERTS && now >= next_validation) {
            int64_t start = clock_now();
            validate(server);
            next_validation = clock_next_chore(start);
        }
        if (atomic_load(&server->has_inspection)) {
            run_inspection(server);
        }

        struct scheduler_counts counts = scheduler_core_counts(server->core);
        if (counts.is_out_of_memory || server->is_out_of_memory) {
            end_from_within(server, status_set(CC_ERROR_MEMORY, "the scheduler has no memory"));
        } else if (counts.is_told_to_stop) {
            end_from_within(server, CC_OK);
        } else if (counts.n_workers != n_workers) {
            n_workers = counts.n_workers;
            spin_span = thread_spin_span(n_workers);
        }
        if (counts.n_tasks == 0) {
            server->n_submitted = 0;
            server->next_pause = FIRST_PAUSE;
        }
        if (amount != 0) {
            spin_until = now + spin_span;
        }
        if (amount < READ_QUANTUM && now >= spin_until) {
            sleep_until_event(server);
            next_watch = 0;
        } else if (amount == 0) {
            thread_relax();
        }
    }
}

static void close_down(struct server *server, cc_status reason)
{
    const char *scheduler_file = server->options.config->scheduler_file;
    if (scheduler_file != NULL) {
        contact_remove_file(server_contact(server), scheduler_file);
    }
    scheduler_core_destroy(server->core, reason);
}

static void *run(void *argument)
{
    struct server *server = argument;
    serve(server);
    close_down(server, failure_raise(&server->reason));
    return NULL;
}

static cc_status open_listener(struct server *server)
{
    const cc_config *config = server->options.config;
    struct network_interface interface;
    TRY(config_find_interface(config, NULL, &interface));
    struct key key;
    struct listener_options options = {.public_host = interface.address,
                                       .port = config->scheduler_port,
                                       .key = &key,
                                       .has_gateway = config->serves_distributed,
                                       .accepts_channels = config->shared_memory_messages};
    if (server->options.listens_on_tcp) {
        TRY(key_load(config->key_file, true, &key));
        const char *host = config->host != NULL ? config->host : "";
        const char *wildcard = strchr(host, ':') != NULL ? "::" : "0.0.0.0";
        options.bind_host = network_is_wildcard(host) ? wildcard : interface.address;
    }
    return listener_open(&options, &server->listener);
}

static cc_status set_up(struct server *server)
{
    const cc_config *config = server->options.config;
    TRY(doorbell_open(&server->bell));
    TRY(open_listener(server));
    const struct contact *contact = server_contact(server);
    uint64_t lineage_limit = config_size_bytes(config->lineage_limit, 0);
    struct scheduler_core_options options = {
        .address = contact_address(contact),
        .host = contact->host,
        .uses_tcp = config_asks_for_tcp(config),
        .heartbeat_timeout = clock_span(config->heartbeat_timeout),
        .lineage_limit = lineage_limit,
        .checkpoints = checkpoint_policy_default(config_size_bytes(config->checkpoint_limit, 0),
                                                 lineage_limit),
        .disk = checkpoint_file_init(&server->checkpoints, config->local_directory),
        .allowed_failures = (unsigned)config->allowed_failures,
        .started_at = clock_now(),
        .clock = clock_identity(),
        .dashboard = server->options.dashboard_link,
        .send = on_send,
        .hang_up = on_hang_up,
        .scale = server->options.scale != NULL ? on_scale : NULL,
        .context = server,
    };
    if (getrandom(&options.cluster_token, sizeof options.cluster_token, 0) < 0) {
        return status_errno("getrandom");
    }
    TRY(scheduler_core_create(&options, &server->core));
    server->reports.core = server->core;
    cc_status status = CC_OK;
    if (config->scheduler_file != NULL) {
        status = contact_write_file(contact, config->scheduler_file);
    }
    if (status == CC_OK) {
        status = thread_start(&server->thread, "cc-scheduler", run, server);
    }
    if (status != CC_OK) {
        struct failure failure;
        failure_capture(&failure, status);
        close_down(server, status);
        failure_raise(&failure);
    }
    return status;
}

void server_destroy(struct server *server)
{
    listener_close(server->listener);
    checkpoint_file_clear(&server->checkpoints);
    id_map_clear(&server->connections);
    doorbell_close(&server->bell);
    pthread_cond_destroy(&server->inspection_ended);
    pthread_mutex_destroy(&server->lock);
    free(server);
}

cc_status server_start(const struct server_options *options, struct server **server)
{
    struct server *self = calloc(1, sizeof *self);
    if (self == NULL) {
        return status_no_memory();
    }
    self->options = *options;
    self->next_pause = FIRST_PAUSE;
    self->next_probe = CLOCK_NEVER;
    list_init(&self->unsent);
    pthread_mutex_init(&self->lock, NULL);
    condition_init(&self->inspection_ended);
    cc_status status = set_up(self);
    if (status != CC_OK) {
        server_destroy(self);
        return status;
    }
    *server = self;
    return CC_OK;
}

const struct contact *server_contact(const struct server *server)
{
    return listener_contact(server->listener);
}

bool server_inspect(struct server *server,
                    void (*inspect)(struct scheduler_core *core, void *context), void *context,
                    int64_t deadline)
{
    pthread_mutex_lock(&server->lock);
    server->inspect = inspect;
    server->inspect_context = context;
    atomic_store(&server->has_inspection, true);
    doorbell_ring(&server->bell);
    while (atomic_load(&server->has_inspection) && !atomic_load(&server->is_ending) &&
           condition_wait(&server->inspection_ended, &server->lock, deadline)) {
    }
    bool has_run = !atomic_exchange(&server->has_inspection, false);
    pthread_mutex_unlock(&server->lock);
    return has_run;
}

void server_end(struct server *server, const struct failure *reason)
{
    pthread_mutex_lock(&server->lock);
    if (!atomic_load(&server->is_ending)) {
        server->reason = *reason;
        atomic_store(&server->is_ending, true);
        pthread_cond_signal(&server->inspection_ended);
    }
    pthread_mutex_unlock(&server->lock);
    doorbell_ring(&server->bell);
}

cc_status server_stop(struct server *server)
{
    server_end(server, &(struct failure){.status = CC_OK});
    pthread_join(server->thread, NULL);
    return failure_raise(&server->reason);
}
