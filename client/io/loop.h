/* The loop of the client's I/O thread. Each turn sends the outbox, drives the transfers, and
 * handles the scheduler's messages. An idle loop spins briefly and then sleeps. */
#pragma once

#include "client/state/state.h"

/* The thread's start routine, whose argument is the cc_client. */
void *io_loop_run(void *argument);

/* The client's `take_results`. */
bool io_loop_take_results(cc_client *client, int64_t now);
