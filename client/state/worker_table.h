/* The running workers, of which the scheduler informs every client. Only the I/O thread changes the
 * table, under the client's lock. Other threads need the lock to read it. */
#pragma once

#include "client/state/state.h"

/* For a worker that is known already, this only replaces its address. */
cc_status worker_table_add(cc_client *client, const struct message_peer *peer);
void worker_table_remove(cc_client *client, uint64_t node);
const struct known_worker *worker_table_find(const cc_client *client, uint64_t node);

/* Fails unless all of these workers are running. */
cc_status worker_table_check(const cc_client *client, const cc_worker_id *workers, size_t count);

/* Lists the workers that have this device, or all if it is zero, in `client->scratch`. */
cc_status worker_table_select(cc_client *client, cc_device device, struct numbers *workers);
