/* Copies the objects of a checkpoint from their workers to the scheduler. */
#pragma once

#include "scheduler/core/model/state.h"

/* Starts to save an object that exists or whose task has been sent, and keeps it from being dropped
 * meanwhile. `size` is a guess, unless the object has its bytes. */
void saves_begin(struct scheduler_core *core, struct client *client, struct object *object,
                 uint64_t size);

/* Asks for the next chunk of an object that is being saved, or gives the save up. Call it whenever
 * the object or its replicas have changed. */
void saves_review(struct scheduler_core *core, struct object *object);

/* Returns the object if its save has ended, and it is to be reviewed. */
struct object *saves_add_chunk(struct scheduler_core *core, struct worker *worker,
                               const struct message_chunk *chunk);
