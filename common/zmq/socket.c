/* Wraps libzmq's calls so that none waits or fails on a signal, and reads the monitor's events. */
#include "common/zmq/socket.h"

#include "common/base/clock.h"
#include "common/base/pages.h"
#include "common/os/close_on_fork.h"
#include "common/os/descriptors.h"
#include "common/protocol/batch.h"
#include "common/protocol/message.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#define MONITOR_ADDRESS "inproc://monitor"

/* A context, its two threads, its sockets and their connection or listeners take at most this many
 * descriptors. */
enum { SOCKET_DESCRIPTORS = 16 };

/* Each of these events comes with a new descriptor. */
#define OPENING_EVENTS (ZMQ_EVENT_CONNECTED | ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_LISTENING)

void socket_set(void *handle, int option, int value)
{
    zmq_setsockopt(handle, option, &value, sizeof value);
}

/* A signal on the caller's thread interrupts even the calls that do not wait. */
static int socket_get(void *handle, int option)
{
    int value = 0;
    size_t size = sizeof value;
    while (zmq_getsockopt(handle, option, &value, &size) != 0 && errno == EINTR) {
    }
    return value;
}

int socket_fd(void *handle)
{
    return socket_get(handle, ZMQ_FD);
}

bool socket_is_readable(void *handle)
{
    return (socket_get(handle, ZMQ_EVENTS) & ZMQ_POLLIN) != 0;
}

bool socket_send(void *handle, struct bytes frame, int flags)
{
    int result;
    do {
        result = zmq_send(handle, frame.data, frame.size, flags | ZMQ_DONTWAIT);
    } while (result < 0 && errno == EINTR);
    return result >= 0;
}

cc_status socket_open(struct socket *socket, int type, int events)
{
    int monitored = events | OPENING_EVENTS | ZMQ_EVENT_DISCONNECTED;
    *socket = (struct socket){.fd = -1};
    TRY(descriptors_require(SOCKET_DESCRIPTORS, "ZeroMQ"));
    socket->context = zmq_ctx_new();
    if (socket->context == NULL) {
        return status_errno("cannot start ZeroMQ");
    }
    zmq_msg_init(&socket->frame);
    zmq_ctx_set(socket->context, ZMQ_BLOCKY, 0);
    socket->handle = zmq_socket(socket->context, type);
    socket->monitor = zmq_socket(socket->context, ZMQ_PAIR);
    if (socket->monitor != NULL) {
        socket_set(socket->monitor, ZMQ_RCVHWM, 0);
    }
    if (socket->handle == NULL || socket->monitor == NULL ||
        zmq_socket_monitor(socket->handle, MONITOR_ADDRESS, monitored) != 0 ||
        zmq_connect(socket->monitor, MONITOR_ADDRESS) != 0) {
        status_format_errno("cannot open a ZeroMQ socket");
        socket_close(socket, 0);
        return CC_ERROR_SYSTEM;
    }
    int64_t max_size = MAX_FRAME_SIZE;
    zmq_setsockopt(socket->handle, ZMQ_MAXMSGSIZE, &max_size, sizeof max_size);
    socket_set(socket->handle, ZMQ_SNDHWM, 0);
    socket_set(socket->handle, ZMQ_RCVHWM, 0);
    return CC_OK;
}

void socket_close(struct socket *socket, int64_t linger)
{
    if (socket->context == NULL) {
        return;
    }
    zmq_msg_close(&socket->frame);
    /* ZeroMQ's thread would block on an event that has no reader. These calls refuse a socket that
     * is NULL, as after a failed open. */
    zmq_socket_monitor(socket->handle, NULL, 0);
    socket_set(socket->handle, ZMQ_LINGER, (int)(linger / MILLISECOND));
    zmq_close(socket->handle);
    zmq_close(socket->monitor);
    while (zmq_ctx_term(socket->context) != 0 && errno == EINTR) {
    }
    close_on_fork_remove_all(socket);
    socket->context = NULL;
}

bool socket_receive(struct socket *socket, struct bytes *frame)
{
    if (zmq_msg_size(&socket->frame) > LARGE_BATCH_SIZE) {
        pages_discard(zmq_msg_data(&socket->frame), zmq_msg_size(&socket->frame));
    }
    if (zmq_msg_recv(&socket->frame, socket->handle, ZMQ_DONTWAIT) < 0) {
        return false;
    }
    *frame = (struct bytes){zmq_msg_data(&socket->frame), zmq_msg_size(&socket->frame)};
    return true;
}

static int read_event(struct socket *socket, int *value)
{
    /* Two frames: a 16-bit event with a 32-bit value, then the address. */
    uint16_t event;
    char record[sizeof event + sizeof *value];
    if (zmq_recv(socket->monitor, record, sizeof record, ZMQ_DONTWAIT) < 0) {
        return 0;
    }
    memcpy(&event, record, sizeof event);
    memcpy(value, record + sizeof event, sizeof *value);
    while (zmq_recv(socket->monitor, record, 0, 0) < 0 && errno == EINTR) {
    }
    return event;
}

int socket_next_event(struct socket *socket, int *value)
{
    int event;
    while (((event = read_event(socket, value)) & OPENING_EVENTS) != 0) {
        socket->fd = *value;
        socket->n_connections += event != ZMQ_EVENT_LISTENING;
        close_on_fork_add(socket, *value);
    }
    if (event == ZMQ_EVENT_DISCONNECTED) {
        socket->n_connections--;
        close_on_fork_remove(socket, *value);
    }
    return event;
}

bool socket_has_hung_up(struct socket *socket)
{
    bool has_hung_up = false;
    for (int event; (event = socket_next_event(socket, &(int){0})) != 0;) {
        has_hung_up |= event == ZMQ_EVENT_DISCONNECTED;
    }
    return has_hung_up;
}

/* A peer that is stopped for long fills its window. The kernel then sends probes in place of data,
 * which that machine answers too. */
bool socket_is_unanswered(const struct socket *socket)
{
    enum { MAX_UNANSWERED_TRIES = 3 };
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    return getsockopt(socket->fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
           MAX(info.tcpi_retransmits, info.tcpi_probes) >= MAX_UNANSWERED_TRIES;
}

int64_t socket_heartbeat_interval(int64_t heartbeat_timeout)
{
    return MIN(heartbeat_timeout / 4, SECOND);
}
