/* Objects that their worker holds as a live value, and so have no bytes yet. */
#pragma once

#include "scheduler/core/model/state.h"

/* Takes the OUTPUT of a task whose function has live values. */
void live_objects_describe(struct scheduler_core *core, struct object *object,
                           const struct message_object *report);

/* Take the holder's SERIALIZED and its IMMOVABLE. */
void live_objects_note_serialized(struct scheduler_core *core, struct object *object,
                                  const struct message_object *report);
void live_objects_note_immovable(struct scheduler_core *core, struct object *object,
                                 struct bytes why);

/* Tells the clients, if the object has only finished after it was found to be immovable. */
void live_objects_announce_immovable(struct scheduler_core *core, struct object *object);
