/* Sharing objects and actors between clients: by handle, by name and by key.
 *
 * Objects belong to the cluster. A future is one client's reference to one, and the object stays
 * for as long as any future, name or task refers to it. Each call here returns when the scheduler
 * has done what it asks. Every future that a call stores is new, and must be released. */
#ifndef CUDACLUSTER_SHARE_H
#define CUDACLUSTER_SHARE_H

#include <cudacluster/client.h>

/* A key or a name is a string of at least 1 and at most this many bytes. */
#define CC_MAX_KEY_SIZE 4096

/* A handle identifies an object to every client of its cluster. It is plain bytes, which may go
 * into a file, a message or a task's arguments. Handles of one object are equal. A handle does not
 * keep its object, and is stale once nothing else does. */
typedef struct cc_handle {
    unsigned char bytes[16];
} cc_handle;

/* Stores a handle for each future. The objects need not exist yet. */
CC_API cc_status cc_export(cc_client *client, const cc_future *futures, size_t count,
                           cc_handle *handles);

/* Stores a future for each handle, or for none: a stale handle, or one of another cluster, is
 * CC_ERROR_FUTURE. */
CC_API cc_status cc_import(cc_client *client, const cc_handle *handles, size_t count,
                           cc_future *futures);

/* Lets the futures' tasks, and all that they depend on, run to their end even if the futures are
 * released or cancelled, or the client leaves. The futures stay valid. */
CC_API cc_status cc_detach(cc_client *client, const cc_future *futures, size_t count);

enum cc_publish_flags {
    CC_PUBLISH_REPLACE = 1 /* Without it, a name that is taken is CC_ERROR_NAME. */
};

/* Gives a name to a list of objects, which it keeps until it is unpublished or the cluster is
 * restarted. `flags` are cc_publish_flags. */
CC_API cc_status cc_publish(cc_client *client, const char *name, const cc_future *futures,
                            size_t count, unsigned flags);

/* Stores how many objects the name has, and a future for each. If there are more than `capacity`,
 * it stores no future and returns CC_ERROR_BUFFER. An unknown name is CC_ERROR_NAME. */
CC_API cc_status cc_lookup(cc_client *client, const char *name, cc_future *futures, size_t capacity,
                           size_t *count);

/* Removes the name. Futures of its objects stay valid. An unknown name is CC_ERROR_NAME. */
CC_API cc_status cc_unpublish(cc_client *client, const char *name);

/* Stores an array of all names, oldest first, and their number. One call of free() on the array
 * frees the strings too. */
CC_API cc_status cc_list_names(cc_client *client, char ***names, size_t *count);

/* Stores a future for each key that the cluster knows (see cc_task), and 0 for each other key. The
 * key of a task with several outputs is not found. */
CC_API cc_status cc_find_keys(cc_client *client, const char *const *keys, size_t count,
                              cc_future *futures);

#endif
