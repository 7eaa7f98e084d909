/* A ROUTER socket, bound to a Unix path and perhaps to TCP, the check of each peer's key, and the
 * channels of the peers that have left the socket. */
#include "common/zmq/listener.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/macros.h"
#include "common/base/text.h"
#include "common/channel/channel_set.h"
#include "common/channel/handshake.h"
#include "common/zmq/socket.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

#define LINGER (500 * MILLISECOND)
#define SOCKET_PATH_SIZE sizeof((struct sockaddr_un){0}.sun_path)

/* ZeroMQ names a connection with a zero byte and a 32-bit count. */
enum { ROUTING_ID_SIZE = 5, BACKLOG = 4096 };

struct listener {
    struct socket socket;
    void *authenticator;          /* answers ZeroMQ's authentication protocol, ZAP */
    struct channel_set *channels; /* It is NULL if the listener accepts none. */
    bool is_socket_readable;
    bool is_sockets_turn;
    struct contact contact;
    char folder[SOCKET_PATH_SIZE];
    char socket_path[SOCKET_PATH_SIZE];
};

static cc_status bind_local(struct listener *listener)
{
    static const char name[] = "cudacluster-XXXXXX";
    char host[CONTACT_HOST_SIZE] = "";
    gethostname(host, sizeof host - 1);
    const char *parent = getenv("TMPDIR");
    size_t longest = MAX(strlen(host), strlen(HANDSHAKE_SOCKET_NAME));
    if (parent == NULL || parent[0] != '/' ||
        strlen(parent) + sizeof name + longest + 2 > SOCKET_PATH_SIZE) {
        parent = "/tmp";
    }
    text_append(listener->folder, sizeof listener->folder, "%s/%s", parent, name);
    if (mkdtemp(listener->folder) == NULL) {
        listener->folder[0] = '\0';
        return status_errno("cannot make a folder for the scheduler's socket in %s", parent);
    }
    text_append(listener->socket_path, SOCKET_PATH_SIZE, "%s/%s", listener->folder, host);
    char *address = listener->contact.local_address;
    text_append(address, CONTACT_ADDRESS_SIZE, "ipc://%s", listener->socket_path);
    if (zmq_bind(listener->socket.handle, address) != 0) {
        return status_errno("cannot listen on %s", address);
    }
    return CC_OK;
}

/* A bind copies the socket's options, so CURVE governs this address and not the local one. */
static cc_status bind_tcp(struct listener *listener, const struct listener_options *options)
{
    void *socket = listener->socket.handle;
    struct contact *contact = &listener->contact;
    contact->key = *options->key;
    socket_set(socket, ZMQ_CURVE_SERVER, 1);
    if (zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, contact->key.secret, KEY_LENGTH + 1) != 0) {
        return status_errno("libzmq cannot use CURVE");
    }
    socket_set(socket, ZMQ_IPV6, strchr(options->bind_host, ':') != NULL);
    contact_set_tcp_address(contact, options->bind_host, options->port);
    if (zmq_bind(socket, contact->tcp_address) != 0) {
        return status_errno("cannot listen on %s (see scheduler_port)", contact->tcp_address);
    }
    char bound[CONTACT_ADDRESS_SIZE] = "";
    size_t size = sizeof bound;
    zmq_getsockopt(socket, ZMQ_LAST_ENDPOINT, bound, &size);
    int port = (int)strtol(strrchr(bound, ':') + 1, NULL, 10);
    contact_set_tcp_address(contact, options->public_host, port);
    return CC_OK;
}

static cc_status set_up(struct listener *listener, const struct listener_options *options)
{
    TRY(socket_open(&listener->socket, ZMQ_ROUTER, 0));
    listener->authenticator = zmq_socket(listener->socket.context, ZMQ_REP);
    if (listener->authenticator == NULL ||
        zmq_bind(listener->authenticator, "inproc://zeromq.zap.01") != 0) {
        return status_errno("cannot set up ZeroMQ's authentication");
    }
    socket_set(listener->socket.handle, ZMQ_ROUTER_MANDATORY, 1);
    socket_set(listener->socket.handle, ZMQ_BACKLOG, BACKLOG);
    TRY(bind_local(listener));
    if (options->accepts_channels &&
        channel_set_open(listener->folder, &listener->channels) != CC_OK) {
        log_debug("all messages go by ZeroMQ: %s", cc_last_error());
    }
    return options->bind_host != NULL ? bind_tcp(listener, options) : CC_OK;
}

cc_status listener_open(const struct listener_options *options, struct listener **listener)
{
    struct listener *self = calloc(1, sizeof *self);
    if (self == NULL) {
        return status_no_memory();
    }
    cc_status status = set_up(self, options);
    if (status != CC_OK) {
        listener_close(self);
        return status;
    }
    if (options->has_gateway) {
        contact_announce_gateway(&self->contact);
    }
    *listener = self;
    return CC_OK;
}

void listener_close(struct listener *listener)
{
    if (listener == NULL) {
        return;
    }
    channel_set_close(listener->channels, clock_now() + LINGER);
    zmq_close(listener->authenticator);
    socket_close(&listener->socket, LINGER);
    if (listener->folder[0] != '\0') {
        unlink(listener->socket_path);
        rmdir(listener->folder);
    }
    free(listener);
}

const struct contact *listener_contact(const struct listener *listener)
{
    return &listener->contact;
}

void listener_invite(const struct listener *listener, uint64_t peer,
                     struct message_welcome *welcome)
{
    if (listener->channels != NULL) {
        welcome->local_address = bytes_of_text(listener->contact.local_address);
        welcome->ticket = peer;
    }
}

bool listener_has_channel(const struct listener *listener, uint64_t peer)
{
    return listener->channels != NULL && channel_set_has(listener->channels, peer);
}

/* A look at an empty socket costs a system call, so one that nobody is connected to is left to
 * listener_poll_events(). */
static bool receive_from_socket(struct listener *listener, struct listener_peer *from,
                                struct bytes *batch)
{
    struct socket *socket = &listener->socket;
    if (socket->n_connections == 0 && !listener->is_socket_readable) {
        return false;
    }
    struct bytes routing_id;
    while (socket_receive(socket, &routing_id)) {
        bool is_ours = routing_id.size == ROUTING_ID_SIZE;
        *from = (struct listener_peer){0};
        if (is_ours) {
            bytes_copy(&from->id, routing_id);
        }
        size_t n_parts = 0;
        while (zmq_msg_more(&socket->frame) && socket_receive(socket, batch)) {
            n_parts++;
        }
        if (is_ours && n_parts == 1) {
            from->fd = zmq_msg_get(&socket->frame, ZMQ_SRCFD);
            return true;
        }
    }
    listener->is_socket_readable = false;
    return false;
}

static bool receive_from_channels(struct listener *listener, struct listener_peer *from,
                                  struct bytes *batch)
{
    uint64_t id;
    if (listener->channels == NULL || !channel_set_receive(listener->channels, &id, batch)) {
        return false;
    }
    *from = (struct listener_peer){id, .fd = -1, .has_left = batch->size == 0};
    return true;
}

bool listener_receive(struct listener *listener, struct listener_peer *from, struct bytes *batch)
{
    listener->is_sockets_turn = !listener->is_sockets_turn;
    if (listener->is_sockets_turn) {
        return receive_from_socket(listener, from, batch) ||
               receive_from_channels(listener, from, batch);
    }
    return receive_from_channels(listener, from, batch) ||
           receive_from_socket(listener, from, batch);
}

static bool send_by_socket(struct listener *listener, uint64_t peer, struct bytes batch)
{
    /* Without a high-water mark, only a connection that is closing can be full. */
    void *socket = listener->socket.handle;
    return socket_send(socket, (struct bytes){&peer, ROUTING_ID_SIZE}, ZMQ_SNDMORE) &&
           socket_send(socket, batch, 0);
}

bool listener_send(struct listener *listener, uint64_t peer, struct bytes batch)
{
    return (listener->channels != NULL && channel_set_send(listener->channels, peer, batch)) ||
           send_by_socket(listener, peer, batch);
}

/* Sends a peer its last frame by ZeroMQ, which fails if the ticket is nobody's id. */
static bool admit_channel(void *listener, uint64_t ticket)
{
    return ticket >> (ROUTING_ID_SIZE * CHAR_BIT) == 0 &&
           send_by_socket(listener, ticket, bytes_of_text(""));
}

/* CURVE proves that the peer holds the secret half of the key that it presents. It is left to us
 * to check that this is the cluster's key. The frames are those of ZeroMQ's RFC 27. */
static bool authenticate_next(struct listener *listener)
{
    enum { VERSION, REQUEST, DOMAIN, ADDRESS, IDENTITY, MECHANISM, CREDENTIAL, N_PARTS };
    enum { KEY_SIZE = 32, PART_SIZE = 64 };
    char parts[N_PARTS][PART_SIZE];
    struct bytes request[N_PARTS] = {{0}};
    int has_more = 1;
    for (size_t i = 0; has_more; i = MIN(i + 1, CREDENTIAL)) {
        int size = zmq_recv(listener->authenticator, parts[i], PART_SIZE, ZMQ_DONTWAIT);
        if (size < 0) {
            return false;
        }
        request[i] = (struct bytes){parts[i], (size_t)MIN(size, PART_SIZE)};
        zmq_getsockopt(listener->authenticator, ZMQ_RCVMORE, &has_more, &(size_t){sizeof has_more});
    }
    uint8_t expected[KEY_SIZE];
    bool is_admitted = bytes_equal(request[MECHANISM], bytes_of_text("CURVE")) &&
                       zmq_z85_decode(expected, listener->contact.key.public_half) != NULL &&
                       bytes_equal(request[CREDENTIAL], (struct bytes){expected, KEY_SIZE});
    if (!is_admitted) {
        log_warning("refused %.*s, which has another key", BYTES_FORMAT(request[ADDRESS]));
    }
    const struct bytes none = bytes_of_text("");
    const struct bytes reply[] = {request[VERSION],
                                  request[REQUEST],
                                  bytes_of_text(is_admitted ? "200" : "400"),
                                  none,
                                  none,
                                  none};
    for (size_t i = 0; i < COUNT_OF(reply); i++) {
        socket_send(listener->authenticator, reply[i], i + 1 < COUNT_OF(reply) ? ZMQ_SNDMORE : 0);
    }
    return true;
}

bool listener_poll_events(struct listener *listener, int *hung_up_fd)
{
    while (authenticate_next(listener)) {
    }
    if (listener->channels != NULL) {
        channel_set_poll(listener->channels, admit_channel, listener);
    }
    listener->is_socket_readable = socket_is_readable(listener->socket.handle);
    return socket_next_event(&listener->socket, hung_up_fd) != 0;
}

bool listener_may_sleep(struct listener *listener, int fds[LISTENER_FD_COUNT])
{
    void *sockets[] = {listener->socket.handle, listener->socket.monitor, listener->authenticator};
    for (size_t i = 0; i < COUNT_OF(sockets); i++) {
        if (socket_is_readable(sockets[i])) {
            return false;
        }
        fds[i] = socket_fd(sockets[i]);
    }
    int *last = &fds[COUNT_OF(sockets)];
    *last = -1;
    return listener->channels == NULL || channel_set_may_sleep(listener->channels, last);
}
