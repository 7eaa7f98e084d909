/* The messages that wait to go to the scheduler, and who sends them. A function here needs the
 * client's lock unless it says otherwise. */
#pragma once

#include "client/state/state.h"

/* Queues a message, which leaves once the lock is free. Fails if the connection has ended. */
cc_status outbox_post(cc_client *client, const struct message *message);

/* Takes the lock itself, and calls outbox_post(). */
cc_status outbox_lock_and_post(cc_client *client, struct message message);

/* Makes the I/O thread run a turn of its loop once the lock is free, and send the outbox. */
void outbox_alert(cc_client *client);

/* Moves the outbox to `sending`. This needs `send_lock` too. */
void outbox_take(cc_client *client);

/* Decides who sends what has been posted. If it returns true, this thread must call
 * outbox_send_claimed() once the lock is free. */
bool outbox_claim(cc_client *client);
void outbox_send_claimed(cc_client *client);
