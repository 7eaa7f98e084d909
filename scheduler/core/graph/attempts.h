/* Gives up an attempt at an object, so that the next can begin at once. */
#pragma once

#include "scheduler/core/model/state.h"

/* Has all workers forget the object, whether they have it or wait for it. Its task must not be in a
 * window. Review the object afterwards. */
void attempts_begin_next(struct scheduler_core *core, struct object *object);

/* Call it when a method has failed for lack of an input, before it leaves its window. */
void attempts_interrupt_actor(struct scheduler_core *core, struct task *method);

void attempts_set_missing(struct scheduler_core *core, struct object *object, struct blob *why);

/* Lists an object without a place as missing if it is needed. Call it when something has stopped
 * using the object or has come to need it. */
void attempts_review(struct scheduler_core *core, struct object *object);
