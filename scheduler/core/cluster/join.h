/* Clients and workers that join the cluster. */
#pragma once

#include "scheduler/core/model/state.h"

/* Sets up the record of a client that has its number. */
void join_init_client(struct scheduler_core *core, struct client *client);

/* Handles the first message of a connection, and hangs up unless it is a valid HELLO. */
void join_admit(struct scheduler_core *core, uint64_t connection, const struct message *hello,
                int64_t now);

cc_status join_register(struct scheduler_core *core, struct worker *worker,
                        const struct message_registration *registration);

/* Lets a worker that has tried every plugin run tasks. */
void join_start_worker(struct scheduler_core *core, struct worker *worker);
