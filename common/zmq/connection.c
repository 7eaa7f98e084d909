/* Finds the scheduler, dials it until it answers with a WELCOME, moves to a channel if it can, and
 * then watches for the scheduler's silence. */
#include "common/zmq/connection.h"

#include "common/base/array.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/stopwatch.h"
#include "common/base/text.h"
#include "common/channel/handshake.h"
#include "common/os/close_on_fork.h"
#include "common/os/network.h"
#include "common/zmq/socket.h"

#include <libgen.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>

/* A wait for the scheduler checks this often whether the scheduler file has changed, and whether it
 * is cancelled. */
enum { POLL_INTERVAL_MS = 20, LONGEST_REDIAL_MS = 250 };

#define PROMPT_ANSWER (500 * MILLISECOND)
/* A new scheduler may be about to replace a file that names an unreachable one. */
#define STALE_FILE_TIMEOUT (2 * SECOND)
#define GOODBYE_LINGER (500 * MILLISECOND)
/* While the owner is busy, whoever sends the heartbeats moves the backlog ahead of them. */
#define BACKLOG_INTERVAL (10 * MILLISECOND)

#define HANDSHAKE_EVENTS \
    (ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL | \
     ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH)

struct connection {
    pthread_mutex_t lock; /* guards the socket, and sending on the channel */
    struct socket socket; /* It is closed if there is a channel. */
    struct channel *channel;
    unsigned generation; /* of the process that made the channel */
    _Atomic int64_t polled_until;
    struct connection_info info;
    struct batch early; /* what came by ZeroMQ after the welcome, while the connection opened */
    atomic_bool has_unread_early;
    _Atomic int64_t last_sent;
    enum role role;
    struct stopwatch silence; /* measures the time since the scheduler's last message */
    bool has_logged_silence;
    bool should_check_monitor;
    bool is_broken;
    bool has_ended;
    bool has_logged_wait;
};

static bool is_cancelled(const struct connection_options *options)
{
    return options->is_cancelled != NULL && atomic_load(options->is_cancelled);
}

static bool has_waited(struct stopwatch *wait, int64_t span)
{
    return stopwatch_read(wait, clock_now()) >= span;
}

/* A worker logs its wait visibly, because it waits for long and would otherwise seem to hang. */
static void log_wait(const struct connection_options *options, const char *how, const char *where,
                     const char *advice)
{
    log_write(options->role == ROLE_WORKER ? CC_LOG_INFO : CC_LOG_DEBUG,
              "waiting for the scheduler %s %s%s", how, where, advice);
}

static cc_status find_scheduler(const struct connection_options *options, struct stopwatch *wait,
                                struct contact *contact)
{
    int64_t limit = clock_span(options->timeout);
    for (bool is_first = true;; is_first = false) {
        if (is_cancelled(options)) {
            return status_set(CC_ERROR_CANCELLED, "the wait for the scheduler was given up");
        }
        cc_status status = contact_find(&options->source, contact);
        bool is_out_of_reach = status == CC_OK && options->source.address == NULL &&
                               contact_check_reach(contact) != CC_OK;
        if (is_out_of_reach) {
            status = CC_ERROR_CONNECTION;
            limit = MIN(limit, stopwatch_read(wait, clock_now()) + STALE_FILE_TIMEOUT);
        }
        if (status != CC_ERROR_CONNECTION || has_waited(wait, limit)) {
            return status;
        }
        if (is_first && !is_out_of_reach) {
            log_wait(options, "to write", options->source.scheduler_file, "");
        }
        poll(NULL, 0, POLL_INTERVAL_MS);
    }
}

static cc_status send_frame(struct connection *connection, struct bytes frame)
{
    atomic_store_explicit(&connection->last_sent, clock_now(), memory_order_relaxed);
    if (connection->channel != NULL) {
        channel_send(connection->channel, frame);
    } else if (!socket_send(connection->socket.handle, frame, 0)) {
        status_format_errno("cannot send to %s", connection->info.address);
        return CC_ERROR_CONNECTION;
    }
    return CC_OK;
}

static cc_status send_message(struct connection *connection, struct message message)
{
    struct batch batch = {0};
    TRY(batch_add(&batch, &message));
    cc_status status = send_frame(connection, batch_bytes(&batch));
    batch_clear(&batch);
    return status;
}

static cc_status dial(struct connection *connection, const struct contact *contact)
{
    TRY(socket_open(&connection->socket, ZMQ_DEALER, HANDSHAKE_EVENTS));
    void *socket = connection->socket.handle;
    const char *address = contact_best_address(contact);
    text_copy(connection->info.address, sizeof connection->info.address, contact_address(contact));
    text_copy(connection->info.host, sizeof connection->info.host, contact->host);
    if (address == contact->tcp_address) {
        const struct key *key = &contact->key;
        zmq_setsockopt(socket, ZMQ_CURVE_SERVERKEY, key->public_half, sizeof key->public_half);
        zmq_setsockopt(socket, ZMQ_CURVE_PUBLICKEY, key->public_half, sizeof key->public_half);
        if (zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, key->secret, sizeof key->secret) != 0) {
            return status_errno("libzmq cannot use CURVE");
        }
        socket_set(socket, ZMQ_IPV6, network_family(contact->host) == AF_INET6);
    }
    /* A scheduler that is stopped takes up the handshake when it goes on. */
    socket_set(socket, ZMQ_HANDSHAKE_IVL, 0);
    socket_set(socket, ZMQ_RECONNECT_IVL, POLL_INTERVAL_MS);
    socket_set(socket, ZMQ_RECONNECT_IVL_MAX, LONGEST_REDIAL_MS);
    if (zmq_connect(socket, address) != 0) {
        status_format_errno("cannot connect to %s", address);
        return CC_ERROR_CONFIG;
    }
    return CC_OK;
}

static void end_silence(struct connection *connection, int64_t now)
{
    connection->silence = stopwatch_start(connection->info.heartbeat_timeout, now);
    connection->has_logged_silence = false;
}

static cc_status keep_early(struct connection *connection, struct bytes batch)
{
    struct batch *early = &connection->early;
    TRY(array_reserve(&early->data, &early->capacity, early->size + batch.size + 1));
    bytes_copy(early->data + early->size, batch);
    early->size += batch.size;
    connection->has_unread_early = early->size != 0;
    return CC_OK;
}

/* Returns NULL if the scheduler is out of reach, or the offer cannot be made. */
static struct channel *offer_channel(const struct message_welcome *welcome)
{
    char address[CONTACT_ADDRESS_SIZE] = "";
    text_append(address, sizeof address, "%.*s", BYTES_FORMAT(welcome->local_address));
    const char *path = contact_local_path(address);
    struct channel *channel = NULL;
    if (path != NULL &&
        handshake_offer(dirname(address + (path - address)), welcome->ticket, &channel) != CC_OK) {
        log_debug("messages go by ZeroMQ: %s", cc_last_error());
    }
    return channel;
}

/* Sets `info.node` if the batch is the scheduler's welcome, and then offers a channel. */
static cc_status read_welcome(struct connection *connection, struct bytes batch)
{
    struct message message;
    cc_status status = batch_read(&batch, &message);
    struct connection_info *info = &connection->info;
    if (status == CC_OK && message.type == MESSAGE_GOODBYE) {
        status = message.outcome.status != CC_OK ? CC_ERROR_PROTOCOL : CC_ERROR_CONNECTION;
        return status_set(status, "the scheduler at %s refused us: %.*s", info->address,
                          BYTES_FORMAT(message.outcome.text));
    }
    if (status != CC_OK || message.type != MESSAGE_WELCOME) {
        return status_set(CC_ERROR_PROTOCOL, "%s is not a cudacluster scheduler", info->address);
    }
    info->node = (uint32_t)message.welcome.node;
    info->cluster_token = message.welcome.cluster_token;
    info->heartbeat_timeout = (int64_t)message.welcome.heartbeat_timeout;
    info->n_peers = message.welcome.n_peers;
    info->n_properties = message.welcome.n_properties;
    info->uses_tcp = message.welcome.uses_tcp != 0;
    char advertised[CONTACT_HOST_SIZE] = "";
    text_append(advertised, sizeof advertised, "%.*s", BYTES_FORMAT(message.welcome.host));
    if (contact_prefers_advertised(info->host, advertised)) {
        text_copy(info->host, sizeof info->host, advertised);
    }
    end_silence(connection, clock_now());
    connection->early.size = 0;
    TRY(keep_early(connection, batch));
    connection->channel = offer_channel(&message.welcome);
    connection->generation = close_on_fork_generation();
    return CC_OK;
}

static bool check_monitor(struct connection *connection)
{
    int event;
    int value;
    while ((event = socket_next_event(&connection->socket, &value)) != 0) {
        connection->is_broken |= event == ZMQ_EVENT_DISCONNECTED;
    }
    connection->should_check_monitor = false;
    return connection->is_broken;
}

/* Returns whether the socket or its monitor has something, after a short wait at most. */
static bool await_socket(const struct socket *socket)
{
    zmq_pollitem_t items[] = {{.socket = socket->handle, .events = ZMQ_POLLIN},
                              {.socket = socket->monitor, .events = ZMQ_POLLIN}};
    return zmq_poll(items, COUNT_OF(items), POLL_INTERVAL_MS) > 0;
}

static void drop_channel(struct connection *connection)
{
    channel_destroy(connection->channel);
    connection->channel = NULL;
}

/* Reads what the scheduler sent by ZeroMQ before it accepted the channel. An empty frame ends that,
 * and the socket is then closed. If the socket breaks first, the connection stays on it. */
static cc_status read_up_to_switch(struct connection *connection)
{
    bool is_broken = check_monitor(connection);
    for (struct bytes batch; socket_receive(&connection->socket, &batch);) {
        if (batch.size == 0) {
            socket_close(&connection->socket, 0);
            return CC_OK;
        }
        TRY(keep_early(connection, batch));
    }
    if (is_broken) {
        drop_channel(connection);
    }
    return CC_OK;
}

/* Waits until the connection has only its channel or only its socket. Makes `info.node` zero if
 * the wait is given up. */
static cc_status settle_offer(struct connection *connection,
                              const struct connection_options *options, struct stopwatch *wait,
                              int64_t timeout)
{
    enum handshake_answer answer = HANDSHAKE_PENDING;
    while (connection->channel != NULL && connection->socket.context != NULL) {
        bool has_news;
        if (answer == HANDSHAKE_PENDING) {
            answer = handshake_await_answer(connection->channel, POLL_INTERVAL_MS);
            has_news = answer != HANDSHAKE_PENDING;
        } else {
            has_news = await_socket(&connection->socket);
            TRY(has_news ? read_up_to_switch(connection) : CC_OK);
        }
        if (!has_news && (has_waited(wait, timeout) || is_cancelled(options))) {
            connection->info.node = 0;
            drop_channel(connection);
        } else if (answer == HANDSHAKE_REFUSED) {
            drop_channel(connection);
        }
    }
    return CC_OK;
}

/* A scheduler with another key cannot read our greeting, and just hangs up. So would one that is
 * exiting, but not several times in a row. */
static cc_status follow_handshake(struct connection *connection, int *hang_ups)
{
    enum { HANG_UPS_OF_A_REFUSAL = 3 };
    int event;
    int value;
    while ((event = socket_next_event(&connection->socket, &value)) != 0) {
        if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
            struct message hello = {MESSAGE_HELLO, .hello = {PROTOCOL_VERSION, connection->role}};
            *hang_ups = 0;
            TRY(send_message(connection, hello));
        } else if (event == ZMQ_EVENT_DISCONNECTED
                       ? ++*hang_ups == HANG_UPS_OF_A_REFUSAL
                       : event != ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL) {
            return status_set(CC_ERROR_ACCESS,
                              "%s refused our key, or is no cudacluster scheduler: use its "
                              "scheduler file, or a copy of its key_file",
                              connection->info.address);
        }
    }
    return CC_OK;
}

static bool has_moved(const struct connection_options *options, const struct contact *contact)
{
    struct contact present;
    return options->source.scheduler_file != NULL &&
           contact_find(&options->source, &present) == CC_OK &&
           memcmp(&present, contact, sizeof present) != 0;
}

/* Leaves `info.node` zero if the attempt came to nothing, and another is worth making. */
static cc_status attempt(struct connection *connection, const struct connection_options *options,
                         const struct contact *contact, struct stopwatch *wait)
{
    TRY(dial(connection, contact));
    struct socket *socket = &connection->socket;
    int hang_ups = 0;
    int64_t overdue = clock_now() + PROMPT_ANSWER;
    int64_t timeout =
        MIN(wait->elapsed + clock_span(options->attempt_timeout), clock_span(options->timeout));
    do {
        if (!await_socket(socket) && (has_waited(wait, timeout) || has_moved(options, contact))) {
            return CC_OK;
        }
        struct bytes batch;
        if (socket_receive(socket, &batch)) {
            TRY(read_welcome(connection, batch));
            return settle_offer(connection, options, wait, timeout);
        }
        TRY(follow_handshake(connection, &hang_ups));
        if (!connection->has_logged_wait && clock_now() >= overdue) {
            connection->has_logged_wait = true;
            log_wait(options, "at", connection->info.address,
                     contact_explain_silence(&options->source, contact));
        }
    } while (!is_cancelled(options));
    return CC_OK;
}

static cc_status establish(struct connection *connection, const struct connection_options *options)
{
    struct stopwatch wait = stopwatch_start(clock_span(options->timeout), clock_now());
    struct contact contact;
    do {
        socket_close(&connection->socket, 0);
        TRY(find_scheduler(options, &wait, &contact));
        TRY(attempt(connection, options, &contact, &wait));
        if (connection->info.node != 0) {
            return CC_OK;
        }
    } while (!has_waited(&wait, clock_span(options->timeout)));
    return status_set(CC_ERROR_CONNECTION, "no scheduler answered at %s within %g s%s",
                      connection->info.address, options->timeout,
                      contact_explain_silence(&options->source, &contact));
}

static void destroy(struct connection *connection)
{
    socket_close(&connection->socket, 0);
    channel_destroy(connection->channel);
    batch_clear(&connection->early);
    pthread_mutex_destroy(&connection->lock);
    free(connection);
}

cc_status connection_open(const struct connection_options *options, struct connection **connection)
{
    struct connection *self = calloc(1, sizeof *self);
    if (self == NULL) {
        return status_no_memory();
    }
    pthread_mutex_init(&self->lock, NULL);
    self->role = options->role;
    cc_status status = establish(self, options);
    if (status != CC_OK) {
        destroy(self);
        return status;
    }
    *connection = self;
    return CC_OK;
}

void connection_end(struct connection *connection, cc_status reason)
{
    struct channel *channel = connection->channel;
    pthread_mutex_lock(&connection->lock);
    connection->has_ended = true;
    /* Nobody is there to read a goodbye that follows the scheduler's. */
    bool can_say_goodbye =
        reason != CC_ERROR_CONNECTION && (channel != NULL || !check_monitor(connection));
    if (can_say_goodbye) {
        struct bytes text = bytes_of_text(reason == CC_OK ? "" : cc_last_error());
        send_message(connection, message_outcome(MESSAGE_GOODBYE, 0, reason, text));
    }
    int64_t linger = can_say_goodbye ? GOODBYE_LINGER : 0;
    if (channel != NULL) {
        channel_linger(channel, clock_now() + linger);
        channel_hang_up(channel);
    }
    socket_close(&connection->socket, linger);
    pthread_mutex_unlock(&connection->lock);
}

void connection_close(struct connection *connection, cc_status reason)
{
    /* A forked child has neither the socket nor the memory of a channel. */
    if (connection == NULL ||
        (connection->channel != NULL && !connection_has_channel(connection))) {
        return;
    }
    if (!connection->has_ended) {
        connection_end(connection, reason);
    }
    destroy(connection);
}

bool connection_has_channel(const struct connection *connection)
{
    return connection->channel != NULL && connection->generation == close_on_fork_generation();
}

const struct connection_info *connection_info(const struct connection *connection)
{
    return &connection->info;
}

cc_status connection_send(struct connection *connection, struct batch *batch)
{
    if (batch->size == 0) {
        return CC_OK;
    }
    pthread_mutex_lock(&connection->lock);
    cc_status status = send_frame(connection, batch_bytes(batch));
    pthread_mutex_unlock(&connection->lock);
    batch_reset(batch);
    return status;
}

/* A scheduler that is stopped has lost nothing, and is waited for however long that lasts. */
static cc_status check_silence(struct connection *connection, int64_t now)
{
    const struct connection_info *info = &connection->info;
    double timeout = clock_seconds(info->heartbeat_timeout);
    if (stopwatch_read(&connection->silence, now) <= info->heartbeat_timeout) {
        return CC_OK;
    }
    if (connection->channel == NULL && socket_is_unanswered(&connection->socket)) {
        return status_set(CC_ERROR_CONNECTION,
                          "the machine of the scheduler at %s has been silent for %g s",
                          info->address, timeout);
    }
    if (connection->role == ROLE_CLIENT && !connection->has_logged_silence) {
        connection->has_logged_silence = true;
        log_warning("the scheduler at %s has been silent for %g s, and is probably stopped. "
                    "Calls wait until it goes on or ends",
                    info->address, timeout);
    }
    return CC_OK;
}

static void flush_backlog(struct connection *connection)
{
    if (channel_has_backlog(connection->channel)) {
        pthread_mutex_lock(&connection->lock);
        channel_flush(connection->channel);
        pthread_mutex_unlock(&connection->lock);
    }
}

/* This and the next fail with CC_ERROR_CONNECTION once the scheduler has hung up. */
static cc_status receive_from_channel(struct connection *connection, struct bytes *batch)
{
    flush_backlog(connection);
    channel_want_wakeup(connection->channel, false);
    return channel_receive(connection->channel, batch);
}

/* The monitor comes first, so that all which preceded a hang-up is read before it counts. */
static cc_status receive_from_socket(struct connection *connection, struct bytes *batch)
{
    pthread_mutex_lock(&connection->lock);
    if (connection->should_check_monitor) {
        check_monitor(connection);
    }
    bool is_received = socket_receive(&connection->socket, batch);
    pthread_mutex_unlock(&connection->lock);
    return is_received || !connection->is_broken ? CC_OK : CC_ERROR_CONNECTION;
}

cc_status connection_receive(struct connection *connection, int64_t now, struct bytes *batch)
{
    if (atomic_load(&connection->has_unread_early)) {
        atomic_store(&connection->has_unread_early, false);
        *batch = batch_bytes(&connection->early);
        return CC_OK;
    }
    *batch = (struct bytes){0};
    cc_status status = connection->channel != NULL ? receive_from_channel(connection, batch)
                                                   : receive_from_socket(connection, batch);
    if (status == CC_ERROR_CONNECTION) {
        return status_set(status, "the scheduler at %s is gone", connection->info.address);
    }
    TRY(status);
    if (batch->size == 0) {
        return check_silence(connection, now);
    }
    end_silence(connection, now);
    return CC_OK;
}

int64_t connection_keep_alive(struct connection *connection, int64_t now)
{
    int64_t interval = socket_heartbeat_interval(connection->info.heartbeat_timeout);
    if (now - atomic_load(&connection->last_sent) >= interval) {
        pthread_mutex_lock(&connection->lock);
        send_message(connection, (struct message){.type = MESSAGE_HEARTBEAT});
        pthread_mutex_unlock(&connection->lock);
    }
    if (connection->channel != NULL && channel_has_backlog(connection->channel)) {
        flush_backlog(connection);
        return now + BACKLOG_INTERVAL;
    }
    return atomic_load(&connection->last_sent) + interval;
}

/* A thread that polls asks for the wake-up when it stops. The socket is read before that is ruled
 * out, so the wake-up is not taken from it unnoticed. */
static bool channel_may_sleep(struct connection *connection, int fds[CONNECTION_FD_COUNT])
{
    struct channel *channel = connection->channel;
    fds[0] = channel_socket(channel);
    fds[1] = -1;
    channel_read_socket(channel);
    flush_backlog(connection);
    if (connection_is_polled(connection, clock_now())) {
        return true;
    }
    channel_want_wakeup(channel, true);
    return !connection_has_input(connection);
}

bool connection_may_sleep(struct connection *connection, int fds[CONNECTION_FD_COUNT])
{
    if (connection->channel != NULL) {
        return channel_may_sleep(connection, fds);
    }
    struct socket *socket = &connection->socket;
    pthread_mutex_lock(&connection->lock);
    connection->should_check_monitor = socket_is_readable(socket->monitor);
    bool is_waiting = connection->should_check_monitor || socket_is_readable(socket->handle);
    fds[0] = socket_fd(socket->handle);
    fds[1] = socket_fd(socket->monitor);
    pthread_mutex_unlock(&connection->lock);
    return !is_waiting && !connection->is_broken && !atomic_load(&connection->has_unread_early);
}

void connection_begin_polling(struct connection *connection, int64_t deadline)
{
    atomic_store(&connection->polled_until, deadline);
    channel_want_wakeup(connection->channel, false);
}

void connection_end_polling(struct connection *connection)
{
    atomic_store(&connection->polled_until, 0);
    channel_want_wakeup(connection->channel, true);
}

bool connection_has_input(const struct connection *connection)
{
    return channel_has_input(connection->channel) || atomic_load(&connection->has_unread_early);
}

bool connection_is_polled(const struct connection *connection, int64_t now)
{
    return now < atomic_load(&connection->polled_until);
}
