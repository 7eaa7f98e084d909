/* Answers a client's questions about one of its objects. */
#pragma once

#include "scheduler/core/model/state.h"

/* Answers WHO_HAS, INQUIRE or RECALL. Fails only if the message is invalid. */
cc_status inquiries_answer(struct scheduler_core *core, struct client *client,
                           const struct message *message);

cc_status inquiries_find_functions(struct scheduler_core *core, struct client *client,
                                   const struct message_content *request);
