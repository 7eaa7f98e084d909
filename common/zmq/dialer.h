/* Opens a connection to the scheduler, up to the point where messages can flow. */
#pragma once

#include "common/channel/channel.h"
#include "common/protocol/batch.h"
#include "common/zmq/socket.h"
#include "common/zmq/types.h"

/* All zero is a dialer that has not begun. It must not move once it has. */
struct dialer {
    struct socket socket; /* It is closed if the connection has moved to a channel. */
    struct channel *channel;
    struct connection_info info;
    struct batch early; /* These messages came by ZeroMQ after the welcome. */
    bool is_broken;     /* The socket has hung up. */
    bool has_logged_wait;
};

/* Returns once the scheduler has welcomed us, and has accepted or refused any channel. */
cc_status dialer_connect(struct dialer *dialer, const struct connection_options *options);

void dialer_clear(struct dialer *dialer);
