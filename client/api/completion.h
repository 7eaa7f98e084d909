/* Completion queues, which yield futures in the order in which they settle. Callbacks use such a
 * queue, with a thread that empties it, so that the application's code never holds up the client's
 * I/O. The functions here take the client's lock themselves. */
#pragma once

#include <cudacluster/client.h>

#include <stdbool.h>

/* Waits for the remaining callbacks and ends their thread, once the connection has ended. */
void completion_await_callbacks(cc_client *client);

/* Returns true, and logs an error, if a callback has made `call`, which would free its client. */
bool completion_refuse_in_callback(cc_client *client, const char *call);
