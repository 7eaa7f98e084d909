/* Counts the holds on shared objects. An object is released with its last hold, and comes back into
 * use if it gets another while its record lasts. */
#include "scheduler/core/graph/references.h"

#include "scheduler/core/graph/objects.h"
#include "scheduler/core/model/object.h"

#include <assert.h>
#include <stdlib.h>

/* An object that was lineage only is made again, as a lost one is. */
static void revive(struct scheduler_core *core, struct object *object)
{
    assert(!object->is_last_use_sent);
    object->is_released = false;
    if (object->is_unreachable && !object->is_saved && object->producer != NULL) {
        object->producer->n_spared_outputs--;
    }
    object->is_unreachable = false;
    object_set_lineage_only(core, object, false);
    objects_review(core, object);
}

void references_hold(struct scheduler_core *core, struct object *object)
{
    struct sharing *sharing = reference_share(core, object);
    if (sharing != NULL && sharing->n_holds++ == 0) {
        revive(core, object);
    }
}

static void drop_some(struct scheduler_core *core, struct object *object, size_t count)
{
    /* Only a lack of memory leaves an object without the sharing that its hold should have made. */
    if (object->sharing == NULL || count == 0) {
        return;
    }
    assert(object->sharing->n_holds >= count);
    object->sharing->n_holds -= count;
    if (object->sharing->n_holds == 0) {
        objects_release(core, object);
    }
}

void references_drop(struct scheduler_core *core, struct object *object)
{
    drop_some(core, object, 1);
}

void references_add(struct scheduler_core *core, struct client *client, uint64_t id,
                    struct object *object, bool is_insistent)
{
    references_hold(core, object);
    struct reference *reference =
        object->sharing != NULL ? reference_create(core, client, id, object) : NULL;
    if (reference != NULL && object_has_settled(object)) {
        reference_tell(core, reference);
    } else if (reference != NULL) {
        reference->is_insistent = is_insistent;
    }
}

void references_remove(struct scheduler_core *core, struct reference *reference)
{
    struct object *object = reference->object;
    bool holds = reference_holds(reference);
    reference_free(core, reference);
    drop_some(core, object, holds);
}

void references_release(struct scheduler_core *core, uint64_t id, struct object *object)
{
    struct reference *reference = reference_find(core, id);
    if (reference == NULL) {
        objects_release(core, object);
    } else if (reference->is_settled) {
        references_remove(core, reference);
    } else {
        reference->is_released = true;
        reference->is_being_read = reference->is_being_located = false;
        drop_some(core, object, !reference->is_insistent);
    }
}

/* The client may go on to name the reference, so it now leads to an object that has failed. */
void references_cancel(struct scheduler_core *core, struct reference *reference, struct blob *why)
{
    struct reference old = *reference;
    bool is_actor = old.object->is_actor;
    references_remove(core, reference);
    if (old.is_released) {
        core_send(core, &old.client->node,
                  message_outcome(MESSAGE_FAILED, old.id, CC_ERROR_CANCELLED, blob_bytes(why)));
        return;
    }
    struct object *failed = object_create_unowned(core);
    if (failed != NULL) {
        failed->is_actor = is_actor;
        objects_fail(core, failed, CC_ERROR_CANCELLED, why);
        references_add(core, old.client, old.id, failed, false);
    }
}

void references_detach(struct scheduler_core *core, struct object *object)
{
    if (!object_has_settled(object) && reference_share(core, object) != NULL) {
        references_hold(core, object);
        object->sharing->n_until_settled++;
    }
}

void references_note_settled(struct scheduler_core *core, uint64_t id)
{
    struct object *object = id_table_get(&core->objects.by_id, id);
    if (object != NULL) {
        size_t count = object->sharing->n_until_settled;
        object->sharing->n_until_settled = 0;
        drop_some(core, object, count);
    }
}

void references_link_task(struct scheduler_core *core, struct task *task, struct numbers ids)
{
    struct referents *referents = reference_add_referents(core, task, ids.count);
    for (size_t i = 0; referents != NULL && i < ids.count; i++) {
        struct object *object = reference_object(core, numbers_get(ids, i));
        if (reference_share(core, object) != NULL) {
            object->sharing->may_be_held_again = true;
            object->n_edges++;
            referents->objects[referents->count++] = object;
        }
    }
    references_hold_for_task(core, task);
}

void references_hold_for_task(struct scheduler_core *core, const struct task *task)
{
    const struct referents *referents = reference_referents(core, task);
    for (size_t i = 0; i < referents->count; i++) {
        references_hold(core, referents->objects[i]);
    }
}

void references_drop_for_task(struct scheduler_core *core, const struct task *task)
{
    const struct referents *referents = reference_referents(core, task);
    for (size_t i = 0; i < referents->count; i++) {
        references_drop(core, referents->objects[i]);
    }
}

/* An object that has been made again keeps its earlier contents too, since a reader may still have
 * the earlier bytes. */
void references_add_contents(struct scheduler_core *core, uint64_t id, struct numbers ids)
{
    const struct object *holder = id_table_get(&core->objects.by_id, id);
    if (holder == NULL || holder->is_lineage_only) {
        return;
    }
    struct referents *contents = reference_grow_contents(core, id, ids.count);
    for (size_t i = 0; contents != NULL && i < ids.count; i++) {
        struct object *object = reference_object(core, numbers_get(ids, i));
        if (object != holder) {
            references_hold(core, object);
            contents->objects[contents->count++] = object;
        }
    }
}

void references_drop_contents(struct scheduler_core *core, uint64_t id)
{
    struct referents *contents = reference_take_contents(core, id);
    for (size_t i = 0; contents != NULL && i < contents->count; i++) {
        references_drop(core, contents->objects[i]);
    }
    free(contents);
}
