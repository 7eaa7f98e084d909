/* Stops the work that one client gives up, and leaves running what others still need. */
#pragma once

#include "scheduler/core/model/state.h"

/* Cancels a reference that reference_resolve() has accepted, and the client's references to
 * whatever is still to be made from its object. */
void cancellation_cancel(struct scheduler_core *core, struct client *client, uint64_t id,
                         struct object *object);

/* Works like cancellation_cancel(), but also fails a reference whose object has settled. */
void cancellation_revoke(struct scheduler_core *core, struct client *client, uint64_t id,
                         struct object *object);

/* Cancels the references that a task got by submitting the child with this id. Those of other tasks
 * stay, though they may belong to the same client, and the child runs on while they need it. */
void cancellation_drop_child(struct scheduler_core *core, uint64_t id);

/* Takes away the references of a client that has left. What others need goes to the orphans. */
void cancellation_remove_client(struct scheduler_core *core, struct client *client);

/* Fails all objects that were made by the client, or with `core->orphans` by those that have
 * left. */
void cancellation_fail_all(struct scheduler_core *core, const struct client *client,
                           struct blob *why);
