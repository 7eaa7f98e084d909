/* Marks an object as present, failed or forgotten, and notifies what waits for it. */
#pragma once

#include "worker/core/model/core.h"

/* Makes the object present, or with a `status` other than CC_OK, failed. */
void outcome_set(struct worker_core *core, struct local_object *object, cc_status status,
                 struct blob *why);

/* Releases the object, which may free it. Its readers go on if it is here or is being received, and
 * otherwise fail as for a lost input. */
void outcome_forget(struct worker_core *core, struct local_object *object);
