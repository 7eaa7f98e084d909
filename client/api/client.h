/* Connects and disconnects a client, and implements the calls about the cluster as a whole. */
#pragma once

#include <cudacluster/client.h>

#include <jansson.h>

/* Connects with a resolved configuration, which it owns from then on, even if it fails. */
cc_status client_open(const char *address, cc_config *config, cc_client **client);

struct shared_client;

/* Works like client_open(), for the client that a worker's tasks share. */
cc_status client_open_for_tasks(const struct shared_client *shared, cc_config *config,
                                cc_client **client);

/* These are the two halves of cc_disconnect(). Between them, calls of the client fail. */
void client_stop(cc_client *client);
void client_destroy(cc_client *client);

/* Parses what cc_describe() gives. The caller releases `*status`. */
cc_status client_read_status(cc_client *client, json_t **status);

/* Stores `count` new futures, for the inputs and then the references of the future's task. */
cc_status client_take_needs(cc_client *client, cc_future future, cc_future *needs, size_t count);

/* Makes the object whose own id is `holder` keep the futures' objects while it is in use. */
cc_status client_give_to_object(cc_client *client, uint64_t holder, const cc_future *futures,
                                size_t count);
