/* The cluster's properties, of which every node has a copy. */
#pragma once

#include "scheduler/core/model/state.h"

/* Stores a client's property and sends it to every node, so it precedes any later task. */
cc_status properties_set(struct scheduler_core *core, const struct message_property *property);

/* Sends all properties to a node that has just been welcomed. */
void properties_send_all(struct scheduler_core *core, const struct node *node);

void properties_clear(struct scheduler_core *core);
