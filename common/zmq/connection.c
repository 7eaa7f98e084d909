/* Sends and receives over the socket or the channel that the dialer has left, and watches for the
 * scheduler's silence. */
#include "common/zmq/connection.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/stopwatch.h"
#include "common/os/close_on_fork.h"
#include "common/zmq/dialer.h"

#include <pthread.h>
#include <stdlib.h>

#define GOODBYE_LINGER (500 * MILLISECOND)
/* While the owner is busy, whoever sends the heartbeats moves the backlog ahead of them. */
#define BACKLOG_INTERVAL (10 * MILLISECOND)

struct connection {
    pthread_mutex_t lock; /* guards the socket, and sending on the channel */
    struct dialer dialer;
    enum role role;
    unsigned generation; /* of the process that opened the connection */
    atomic_bool has_unread_early;
    _Atomic int64_t polled_until;
    _Atomic int64_t last_sent;
    struct stopwatch silence; /* measures the time since the scheduler's last message */
    bool has_logged_silence;
    bool should_check_monitor;
    bool has_ended;
};

static cc_status send_frame(struct connection *connection, struct bytes frame)
{
    atomic_store_explicit(&connection->last_sent, clock_now(), memory_order_relaxed);
    if (connection->dialer.channel != NULL) {
        channel_send(connection->dialer.channel, frame);
    } else if (!socket_send(connection->dialer.socket.handle, frame, 0)) {
        status_format_errno("cannot send to %s", connection->dialer.info.address);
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

static void end_silence(struct connection *connection, int64_t now)
{
    connection->silence = stopwatch_start(connection->dialer.info.heartbeat_timeout, now);
    connection->has_logged_silence = false;
}

static void destroy(struct connection *connection)
{
    dialer_clear(&connection->dialer);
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
    cc_status status = dialer_connect(&self->dialer, options);
    if (status != CC_OK) {
        destroy(self);
        return status;
    }
    self->generation = close_on_fork_generation();
    self->has_unread_early = self->dialer.early.size != 0;
    self->last_sent = clock_now();
    end_silence(self, self->last_sent);
    *connection = self;
    return CC_OK;
}

static bool check_monitor(struct connection *connection)
{
    connection->should_check_monitor = false;
    connection->dialer.is_broken |= socket_has_hung_up(&connection->dialer.socket);
    return connection->dialer.is_broken;
}

void connection_end(struct connection *connection, cc_status reason)
{
    struct channel *channel = connection->dialer.channel;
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
    socket_close(&connection->dialer.socket, linger);
    pthread_mutex_unlock(&connection->lock);
}

void connection_close(struct connection *connection, cc_status reason)
{
    /* A forked child has neither the socket nor the memory of a channel. */
    if (connection == NULL ||
        (connection->dialer.channel != NULL && !connection_has_channel(connection))) {
        return;
    }
    if (!connection->has_ended) {
        connection_end(connection, reason);
    }
    destroy(connection);
}

bool connection_has_channel(const struct connection *connection)
{
    return connection->dialer.channel != NULL &&
           connection->generation == close_on_fork_generation();
}

const struct connection_info *connection_info(const struct connection *connection)
{
    return &connection->dialer.info;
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
    const struct connection_info *info = &connection->dialer.info;
    double timeout = clock_seconds(info->heartbeat_timeout);
    if (stopwatch_read(&connection->silence, now) <= info->heartbeat_timeout) {
        return CC_OK;
    }
    if (connection->dialer.channel == NULL && socket_is_unanswered(&connection->dialer.socket)) {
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
    if (channel_has_backlog(connection->dialer.channel)) {
        pthread_mutex_lock(&connection->lock);
        channel_flush(connection->dialer.channel);
        pthread_mutex_unlock(&connection->lock);
    }
}

/* This and the next fail with CC_ERROR_CONNECTION once the scheduler has hung up. */
static cc_status receive_from_channel(struct connection *connection, struct bytes *batch)
{
    flush_backlog(connection);
    channel_want_wakeup(connection->dialer.channel, false);
    return channel_receive(connection->dialer.channel, batch);
}

/* The monitor comes first, so that all which preceded a hang-up is read before it counts. */
static cc_status receive_from_socket(struct connection *connection, struct bytes *batch)
{
    pthread_mutex_lock(&connection->lock);
    if (connection->should_check_monitor) {
        check_monitor(connection);
    }
    bool is_received = socket_receive(&connection->dialer.socket, batch);
    pthread_mutex_unlock(&connection->lock);
    return is_received || !connection->dialer.is_broken ? CC_OK : CC_ERROR_CONNECTION;
}

cc_status connection_receive(struct connection *connection, int64_t now, struct bytes *batch)
{
    if (atomic_load(&connection->has_unread_early)) {
        atomic_store(&connection->has_unread_early, false);
        *batch = batch_bytes(&connection->dialer.early);
        return CC_OK;
    }
    *batch = (struct bytes){0};
    cc_status status = connection->dialer.channel != NULL ? receive_from_channel(connection, batch)
                                                          : receive_from_socket(connection, batch);
    if (status == CC_ERROR_CONNECTION) {
        return status_set(status, "the scheduler at %s is gone", connection->dialer.info.address);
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
    int64_t interval = socket_heartbeat_interval(connection->dialer.info.heartbeat_timeout);
    if (now - atomic_load(&connection->last_sent) >= interval) {
        pthread_mutex_lock(&connection->lock);
        send_message(connection, (struct message){.type = MESSAGE_HEARTBEAT});
        pthread_mutex_unlock(&connection->lock);
    }
    if (connection->dialer.channel != NULL && channel_has_backlog(connection->dialer.channel)) {
        flush_backlog(connection);
        return now + BACKLOG_INTERVAL;
    }
    return atomic_load(&connection->last_sent) + interval;
}

/* A thread that polls asks for the wake-up when it stops. The socket is read before that is ruled
 * out, so the wake-up is not taken from it unnoticed. */
static bool channel_may_sleep(struct connection *connection, int fds[CONNECTION_FD_COUNT])
{
    struct channel *channel = connection->dialer.channel;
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
    if (connection->dialer.channel != NULL) {
        return channel_may_sleep(connection, fds);
    }
    struct socket *socket = &connection->dialer.socket;
    pthread_mutex_lock(&connection->lock);
    connection->should_check_monitor = socket_is_readable(socket->monitor);
    bool is_waiting = connection->should_check_monitor || socket_is_readable(socket->handle);
    fds[0] = socket_fd(socket->handle);
    fds[1] = socket_fd(socket->monitor);
    pthread_mutex_unlock(&connection->lock);
    return !is_waiting && !connection->dialer.is_broken &&
           !atomic_load(&connection->has_unread_early);
}

void connection_begin_polling(struct connection *connection, int64_t deadline)
{
    atomic_store(&connection->polled_until, deadline);
    channel_want_wakeup(connection->dialer.channel, false);
}

void connection_end_polling(struct connection *connection)
{
    atomic_store(&connection->polled_until, 0);
    channel_want_wakeup(connection->dialer.channel, true);
}

bool connection_has_input(const struct connection *connection)
{
    return channel_has_input(connection->dialer.channel) ||
           atomic_load(&connection->has_unread_early);
}

bool connection_is_polled(const struct connection *connection, int64_t now)
{
    return now < atomic_load(&connection->polled_until);
}
