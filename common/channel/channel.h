/* Carries frames both ways between two processes of one machine, through a pair of rings.
 *
 * A Unix socket beside the rings carries no frames. A byte on it wakes an end that has asked for
 * that, and its hang-up tells of the other end's death. A forked child inherits neither the socket
 * nor the memory.
 *
 * A sender never waits: what the ring has no room for stays in a private backlog. The client's
 * credit and the workers' windows bound that.
 *
 * One thread at a time may send or flush, and one at a time may receive. Any thread may call the
 * other functions while the channel exists. */
#pragma once

#include "common/base/status.h"
#include "common/channel/ring.h"

enum channel_end { CHANNEL_CONNECTING, CHANNEL_ACCEPTING };

/* Each end writes to the ring that it indexes. A frame is a 64-bit size, and then its bytes. */
struct channel_memory {
    struct ring rings[2];
};

struct channel;

/* Maps `memory`, a file that holds a channel_memory and is sealed against shrinking. The channel
 * owns `socket` if this succeeds. */
cc_status channel_create(int socket, int memory, enum channel_end end, struct channel **channel);

/* Accepts NULL. */
void channel_destroy(struct channel *channel);

/* Tells the other end that nothing more comes. It can still read what is in the ring. */
void channel_hang_up(struct channel *channel);

/* Queues a frame, or drops it if the channel has ended. A lack of memory ends the channel. */
void channel_send(struct channel *channel, struct bytes frame);

/* Moves the backlog into the ring. If some stays, room for more will make the socket readable. */
void channel_flush(struct channel *channel);

bool channel_has_backlog(const struct channel *channel);

/* Flushes until there is no backlog, the other end has gone, or the deadline has come. */
void channel_linger(struct channel *channel, int64_t deadline);

/* Takes the next frame, or an empty one if none is whole. It lasts until the next call. Fails with
 * CC_ERROR_CONNECTION once the channel has ended and all its frames have been taken. */
cc_status channel_receive(struct channel *channel, struct bytes *frame);

/* Returns whether channel_receive() has something to do. */
bool channel_has_input(const struct channel *channel);

/* Asks that the next input make the socket readable, or withdraws the request. The caller may sleep
 * if channel_has_input() is false after it has asked. */
void channel_want_wakeup(struct channel *channel, bool is_wanted);

/* Makes the other end's socket readable. */
void channel_wake(const struct channel *channel);

/* Takes the wake-ups from the socket, and notices a hang-up. It must come before the calls of
 * channel_flush() and channel_want_wakeup() that precede a sleep. */
void channel_read_socket(struct channel *channel);

int channel_socket(const struct channel *channel);
