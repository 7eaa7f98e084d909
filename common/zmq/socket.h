/* A ZeroMQ socket with a context of its own, and the monitor that tells of its connections: what
 * a listener and a connection have in common.
 *
 * Its queues have no high-water mark, at which ZeroMQ would block or drop. The client's credit and
 * the workers' windows bound them instead. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/status.h"

#include <stdbool.h>
#include <stdint.h>
#include <zmq.h>

struct socket {
    void *context;
    void *handle;
    void *monitor;
    int fd;            /* ZeroMQ's descriptor for the latest connection, or -1 */
    int n_connections; /* as far as the monitor has been read */
    zmq_msg_t frame;   /* the last one received */
};

/* `events` are the ZMQ_EVENT_* to monitor, and ZMQ_EVENT_DISCONNECTED always is. After a failure
 * the socket is closed. It must not move while it is open. */
cc_status socket_open(struct socket *socket, int type, int events);

/* Waits up to `linger` nanoseconds for what is queued to leave. Does nothing if it is closed. */
void socket_close(struct socket *socket, int64_t linger);

/* Takes the next frame into `socket->frame`, if there is one. Never waits. */
bool socket_receive(struct socket *socket, struct bytes *frame);

/* Returns the monitor's next ZMQ_EVENT_* and its value, or 0. Never waits. */
int socket_next_event(struct socket *socket, int *value);

/* Reads all the monitor's events, and returns whether one was a hang-up. */
bool socket_has_hung_up(struct socket *socket);

/* Returns whether the machine at the other end of the latest connection has ceased to acknowledge
 * what we send. Its kernel does that also for a process that is stopped. The result is false for a
 * Unix socket. */
bool socket_is_unanswered(const struct socket *socket);

/* Sends a frame, and never waits. After a failure errno tells why. */
bool socket_send(void *handle, struct bytes frame, int flags);

void socket_set(void *handle, int option, int value);

/* The descriptor signals only changes, so sleep on it only after socket_is_readable() has said no,
 * with no other use of the socket in between. */
int socket_fd(void *handle);
bool socket_is_readable(void *handle);

/* Returns how often to send a heartbeat, so that several would have to be missed. */
int64_t socket_heartbeat_interval(int64_t heartbeat_timeout);
