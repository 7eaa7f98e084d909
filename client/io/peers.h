/* Opens and closes the client's UCX network, and dispatches its events. The client is a peer like
 * any other: workers fetch a put from the caller's buffer, and it fetches a get from a worker. */
#pragma once

#include "client/state/state.h"

/* Opens the network unless it is open. The application's threads call this. */
cc_status peers_open_network(cc_client *client);
void peers_close_network(cc_client *client);

/* Closes the network until a caller opens another. */
void peers_give_up_network(cc_client *client);

/* Fails the transfers that need the network, after peers_give_up_network(). */
void peers_fail_transfers(cc_client *client);

/* Handles a message from the scheduler, if it concerns a transfer or a peer. */
cc_status peers_handle(cc_client *client, const struct message *message);
