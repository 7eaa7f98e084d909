/* Waiting for futures. A future has settled when its object exists or its task has failed, or
 * when the connection has ended before that. */
#ifndef CUDACLUSTER_WAIT_H
#define CUDACLUSTER_WAIT_H

#include <cudacluster/client.h>

/* Waits until the future has settled. If its task failed, or one that it depends on, returns that
 * task's status and message. */
CC_API cc_status cc_wait(cc_client *client, cc_future future, double timeout);

/* Stores what cc_set_error_detail() gave the future's failure: its size, which is zero if there is
 * none, and as many of its bytes as `capacity` allows. It does not wait. */
CC_API cc_status cc_error_detail(cc_client *client, cc_future future, void *detail, size_t capacity,
                                 size_t *size);

/* Waits until all have settled, and returns the failure of the first in the array that failed. It
 * may notice that another thread has released one only when those after it have settled. */
CC_API cc_status cc_wait_all(cc_client *client, const cc_future *futures, size_t count,
                             double timeout);

/* Waits until one has settled, well or not, and stores its index. cc_wait() tells which. */
CC_API cc_status cc_wait_any(cc_client *client, const cc_future *futures, size_t count,
                             double timeout, size_t *index);

/* Yields futures in the order in which they settle. Destroy it before its client. */
typedef struct cc_queue cc_queue;

CC_API cc_status cc_queue_create(cc_client *client, cc_queue **queue);
CC_API void cc_queue_destroy(cc_queue *queue);

/* The future comes out once: when it settles, is released, or the connection ends. */
CC_API cc_status cc_queue_add(cc_queue *queue, cc_future future, void *user);

/* Takes the next future, and what was added with it unless `user` is NULL. Once the connection has
 * ended and the queue is empty, returns why it ended. */
CC_API cc_status cc_queue_next(cc_queue *queue, double timeout, cc_future *future, void **user);

/* For the application's own event loop: readable while cc_queue_next() would not wait. The queue
 * owns it; only poll it. */
CC_API int cc_queue_fd(cc_queue *queue);

/* Gets what cc_wait() would return, with its message in cc_last_error(). Callbacks run one at a
 * time on a thread of the client's, and may call anything but cc_disconnect() and
 * cc_cluster_stop(), which then only log an error. */
typedef void cc_callback(void *user, cc_future future, cc_status status);

/* Has the callback called once: when the future settles, is released, or the connection ends. */
CC_API cc_status cc_on_settled(cc_client *client, cc_future future, cc_callback *callback,
                               void *user);

#endif
