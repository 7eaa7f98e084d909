/* Properties: a few small named values that every client and worker of a cluster knows.
 *
 * They tell the cluster's processes how to reach a service beside it, as the Python package does
 * for its gateway. Only those who may join the cluster get them, and neither the status nor the
 * dashboard shows them. A property lasts as long as the scheduler, through restarts too. */
#ifndef CUDACLUSTER_PROPERTY_H
#define CUDACLUSTER_PROPERTY_H

#include <cudacluster/client.h>
#include <cudacluster/function.h>

#define CC_MAX_PROPERTIES 32
#define CC_MAX_PROPERTY_NAME_SIZE 63
#define CC_MAX_PROPERTY_SIZE 16384

/* Sets a property, or replaces its value. When this returns, the client can read the value, and so
 * can every task that is submitted from then on, on any worker. */
CC_API cc_status cc_set_property(cc_client *client, const char *name, const void *value,
                                 size_t size);

/* Waits until the property is set, and stores its size and its value. If the size is more than
 * `capacity`, it stores only that, and returns CC_ERROR_BUFFER. It asks nothing of the scheduler.
 */
CC_API cc_status cc_get_property(cc_client *client, const char *name, void *value, size_t capacity,
                                 size_t *size, double timeout);

typedef void cc_property_callback(void *user);

/* Has the callback called whenever properties have been set from now on, until the client is
 * disconnected. A client has at most one. It runs on the client's I/O thread, so it must be brief,
 * and must not use the client. */
CC_API cc_status cc_watch_properties(cc_client *client, cc_property_callback *callback, void *user);

/* The remaining calls are for a blocking function, as those of nesting.h are. */

/* Works like cc_get_property(), but needs no client and does not wait. A property that has not
 * been set is CC_ERROR_NAME. */
CC_API cc_status cc_task_property(cc_call *call, const char *name, void *value, size_t capacity,
                                  size_t *size);

/* Stores who the task's worker is, as cc_list_workers() does. `size` is sizeof(cc_worker_info).
 * `socket` gets the descriptor that is bound to the worker's address, or -1 if it has none. The
 * worker never listens on it, and closes it when it ends. */
CC_API cc_status cc_task_worker(cc_call *call, cc_worker_info *worker, size_t size, int *socket);

#endif
