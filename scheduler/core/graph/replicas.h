/* Gets objects to the workers and clients that need them. */
#pragma once

#include "scheduler/core/model/state.h"

void replicas_drop_all(struct scheduler_core *core, struct object *object);

/* Chooses the emptiest worker for a further replica, if possible on a machine that has none.
 * Returns NULL if every worker has one. */
struct worker *replicas_choose_worker(const struct scheduler_core *core,
                                      const struct object *object);

/* Has a worker with no replica fetch an object that is placed or is being put. Returns NULL
 * without memory. */
struct replica *replicas_fetch(struct scheduler_core *core, struct object *object,
                               struct worker *worker);

/* Call it when the object's task has moved before it started. The workers that were to fetch the
 * object from `from`, and `from` itself if it still has readers, now fetch it from `to`. */
void replicas_redirect(struct scheduler_core *core, struct object *object, struct worker *from,
                       struct worker *to);

/* Moves the first replica to the end, so that the next fetch asks another holder. */
void replicas_rotate(struct object *object);

/* Gives clients the value or the location that they wait for, once there is somebody to ask. The
 * request for a value goes along with its producer, so that it needs no second round trip. */
void replicas_answer_client(struct scheduler_core *core, struct object *object);

void replicas_pass_value(struct scheduler_core *core, const struct message_content *value);
