/* A client's or worker's control connection to the scheduler. It never reconnects: once lost, it
 * stays lost. It begins on ZeroMQ, and moves to a channel while it opens if the scheduler is this
 * user's, on this machine.
 *
 * One thread owns a connection. Another may send meanwhile, and must then wake the owner unless the
 * connection has a channel. Only one thread at a time may receive. */
#pragma once

#include "common/protocol/batch.h"
#include "common/zmq/types.h"

enum { CONNECTION_FD_COUNT = 2 };

struct connection;

/* Returns once the scheduler has welcomed us. A refused key is CC_ERROR_ACCESS at once. */
cc_status connection_open(const struct connection_options *options, struct connection **connection);

/* Says goodbye, with this thread's message if `reason` is a failure. */
void connection_end(struct connection *connection, cc_status reason);

/* Ends the connection unless that has been done, and frees it. Accepts NULL. */
void connection_close(struct connection *connection, cc_status reason);

const struct connection_info *connection_info(const struct connection *connection);

/* Returns false over ZeroMQ, and in a forked child. */
bool connection_has_channel(const struct connection *connection);

/* Queues the batch, if it is not empty, and empties it. */
cc_status connection_send(struct connection *connection, struct batch *batch);

/* Takes the next batch, or an empty one if none is waiting. It lasts until the next call. Fails
 * when the scheduler has gone, or its machine has been silent for `heartbeat_timeout`. */
cc_status connection_receive(struct connection *connection, int64_t now, struct bytes *batch);

/* Sends a heartbeat if one is due. Returns when to call again; the owner should also call
 * connection_receive() by then. */
int64_t connection_keep_alive(struct connection *connection, int64_t now);

/* Returns false if something is waiting. Otherwise the owner may now sleep on `fds`. */
bool connection_may_sleep(struct connection *connection, int fds[CONNECTION_FD_COUNT]);

/* With a channel, one other thread at a time may poll in the owner's stead. Until it ends that, or
 * the deadline passes, input wakes nobody. If connection_has_input() is true after the end, the
 * thread must wake the owner. */
void connection_begin_polling(struct connection *connection, int64_t deadline);
void connection_end_polling(struct connection *connection);
bool connection_has_input(const struct connection *connection);

bool connection_is_polled(const struct connection *connection, int64_t now);
