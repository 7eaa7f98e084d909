/* A process may exit with clients still connected. UCX's destructors would then free what its
 * thread and ours still use, so each client's thread closes its network first.
 *
 * That comes after the application's exit handlers, which may still use a client. Their state is
 * gone by then, so the thread fails nothing, and only pauses. If the process outlasts the pause,
 * some other library's destructor may be waiting for the client, so it opens the network again. */
#ifndef CLIENT_PROCESS_EXIT_H
#define CLIENT_PROCESS_EXIT_H

#include <cudacluster/client.h>

/* The exit sets the client's `is_process_exiting`, and waits a while for it to be removed. */
void process_exit_add(cc_client *client);

/* Does nothing to one that was not added. */
void process_exit_remove(cc_client *client);

#endif
