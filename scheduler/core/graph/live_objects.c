/* The size of a live object is an estimate, which serves for placement. Clients are told that it is
 * unknown, and hear of the object a second time when its holder has serialized it. An object that
 * was made again may differ from what they have heard, so they hear of that too. */
#include "scheduler/core/graph/live_objects.h"

#include "scheduler/core/graph/replicas.h"
#include "scheduler/core/model/object.h"
#include "scheduler/core/model/reference.h"

static void describe(struct scheduler_core *core, struct object *object,
                     const struct message_object *report)
{
    object_set_metadata(core, object, report->metadata);
    object->is_live = report->is_live != 0;
    object->is_immovable = false;
    object->is_size_wanted &= object->is_live;
}

void live_objects_describe(struct scheduler_core *core, struct object *object,
                           const struct message_object *report)
{
    bool is_news = object->is_announced && (object->is_immovable || report->is_live == 0);
    describe(core, object, report);
    if (is_news) {
        reference_tell_again(core, object, reference_outcome(object, 0));
    }
}

void live_objects_note_serialized(struct scheduler_core *core, struct object *object,
                                  const struct message_object *report)
{
    object_set_size(object, report->size);
    describe(core, object, report);
    reference_tell_again(core, object, reference_outcome(object, 0));
    if (object->is_being_located) {
        replicas_answer_client(core, object);
    }
}

/* A live object has no metadata, so that field keeps the reason. */
void live_objects_note_immovable(struct scheduler_core *core, struct object *object,
                                 struct bytes why)
{
    object_set_metadata(core, object, why);
    object->is_immovable = true;
    if (object->state == OBJECT_FINISHED) {
        live_objects_announce_immovable(core, object);
    }
}

void live_objects_announce_immovable(struct scheduler_core *core, struct object *object)
{
    object_forget_requests(object);
    reference_tell_again(
        core, object,
        message_outcome(MESSAGE_IMMOVABLE, 0, CC_ERROR_TASK, blob_bytes(object->metadata)));
}
