/* The life of an object: it finishes or fails, is released, and is dropped. */
#pragma once

#include "scheduler/core/model/state.h"

void objects_finish(struct scheduler_core *core, struct object *object);

/* Clients are told, except those that have had the object's result and released it. */
void objects_fail(struct scheduler_core *core, struct object *object, cc_status status,
                  struct blob *why);

void objects_set_last_use(struct scheduler_core *core, struct object *object, bool is_sent);

/* Call it when the last reference to the object has gone. */
void objects_release(struct scheduler_core *core, struct object *object);

/* Drops the object, or announces its last use, if it can. Call it whenever something stops
 * referring to the object. It may free an object that has no producer and no edges. */
void objects_review(struct scheduler_core *core, struct object *object);
