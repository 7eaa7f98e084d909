/* Handles the requests by which clients share objects: by handle, by name and by key. */
#pragma once

#include "scheduler/core/model/state.h"

/* Answers EXPORT, DETACH, PUBLISH, UNPUBLISH, LIST_NAMES, IMPORT, LOOKUP, FIND_KEYS or TAKE_NEEDS.
 * Fails only if the message is invalid. */
cc_status share_requests_handle(struct scheduler_core *core, struct client *client,
                                const struct message *message);
