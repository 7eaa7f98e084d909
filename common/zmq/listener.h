/* The scheduler's end of every connection. Only one thread may use it at a time.
 *
 * It always has a Unix socket, in a folder that only its user can enter. On TCP it uses CURVE, and
 * admits only peers that hold the cluster's key.
 *
 * A peer that can enter the folder may move to a channel, by offering one with its id as the
 * ticket. An empty frame is then the last that ZeroMQ brings it, and it keeps its id. */
#pragma once

#include "common/base/bytes.h"
#include "common/protocol/message.h"
#include "common/zmq/contact.h"

#include <stdbool.h>
#include <stdint.h>

enum { LISTENER_FD_COUNT = 4 };

struct listener;

struct listener_options {
    const char *bind_host;   /* an IP address, or NULL for no TCP */
    const char *public_host; /* the host that peers are given */
    int port;                /* 0 for any free one */
    const struct key *key;
    bool has_gateway; /* gives peers an address with GATEWAY_SCHEME */
    bool accepts_channels;
};

/* One connection. A peer that connects again has another `id`. */
struct listener_peer {
    uint64_t id;
    int fd;        /* its descriptor, which only serves to match it with a hang-up */
    bool has_left; /* Its channel has ended, and this comes in place of a batch. */
};

cc_status listener_open(const struct listener_options *options, struct listener **listener);

/* Gives what is queued a moment to leave, and removes the Unix socket. */
void listener_close(struct listener *listener);

const struct contact *listener_contact(const struct listener *listener);

/* Adds to a peer's WELCOME what it needs to offer a channel, if the listener accepts those. */
void listener_invite(const struct listener *listener, uint64_t peer,
                     struct message_welcome *welcome);

bool listener_has_channel(const struct listener *listener, uint64_t peer);

/* Takes the next batch, if one is waiting. It lasts until the next call. */
bool listener_receive(struct listener *listener, struct listener_peer *from, struct bytes *batch);

/* Queues a batch. Returns false if that connection is gone, and all that came on it has been
 * read. */
bool listener_send(struct listener *listener, uint64_t peer, struct bytes batch);

/* Answers the handshakes and offers that wait. Then, if a connection over ZeroMQ has hung up,
 * stores its descriptor and returns true. listener_send() to it begins to fail soon after, unless
 * it has moved to a channel. Call this after each sleep, and often while awake. */
bool listener_poll_events(struct listener *listener, int *hung_up_fd);

/* Returns false if something is waiting. Otherwise the caller may now sleep on `fds`. */
bool listener_may_sleep(struct listener *listener, int fds[LISTENER_FD_COUNT]);
