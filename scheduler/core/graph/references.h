/* What keeps an object: clients' references, and the holds of names, tasks and detached work. */
#pragma once

#include "scheduler/core/model/reference.h"

/* Gives the client another reference, under an id that it has claimed, and tells it the outcome if
 * there is one. A released object must not have had its last use. */
void references_add(struct scheduler_core *core, struct client *client, uint64_t id,
                    struct object *object, bool is_insistent);

/* Releases a reference that reference_resolve() has accepted. */
void references_release(struct scheduler_core *core, uint64_t id, struct object *object);

/* Frees a reference of which its client is to hear no more, together with its hold. */
void references_remove(struct scheduler_core *core, struct reference *reference);

/* Fails a reference, and leaves its object to the others. */
void references_cancel(struct scheduler_core *core, struct reference *reference, struct blob *why);

/* These keep an object for something that is no client. Dropping the last hold may free it. */
void references_hold(struct scheduler_core *core, struct object *object);
void references_drop(struct scheduler_core *core, struct object *object);

/* Holds the object until it has finished or failed. */
void references_detach(struct scheduler_core *core, struct object *object);

/* Ends the holds that waited for the object to settle. It may have been freed. */
void references_note_settled(struct scheduler_core *core, uint64_t id);

/* A task holds its referents from its submission to its end, and again while it is rerun. */
void references_link_task(struct scheduler_core *core, struct task *task, struct numbers ids);
void references_hold_for_task(struct scheduler_core *core, const struct task *task);
void references_drop_for_task(struct scheduler_core *core, const struct task *task);

/* The object `id` holds the objects of these references until it is only lineage. Nothing happens
 * if it is that already, or has gone. WORKLIST_EMPTIED leads to the second call. */
void references_add_contents(struct scheduler_core *core, uint64_t id, struct numbers ids);
void references_drop_contents(struct scheduler_core *core, uint64_t id);
