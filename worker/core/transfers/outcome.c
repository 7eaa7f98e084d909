/* Tells an object's readers and requesters of its outcome. */
#include "worker/core/transfers/outcome.h"

#include "worker/core/state/copies.h"
#include "worker/core/state/store.h"
#include "worker/core/state/task_state.h"
#include "worker/core/transfers/chunks.h"
#include "worker/core/transfers/send.h"

void outcome_set(struct worker_core *core, struct local_object *object, cc_status status,
                 struct blob *why)
{
    object->state = status == CC_OK ? LOCAL_OBJECT_PRESENT : LOCAL_OBJECT_FAILED;
    object->status = status;
    object->why = blob_retain(why);
    object->is_size_late = false;
    object->is_live_only &= status == CC_OK;
    task_state_wake_readers(core, object);
    send_to_requesters(core, object);
}

void outcome_forget(struct worker_core *core, struct local_object *object)
{
    chunks_stop(core, object);
    store_remove(core, object);
    object->is_value_wanted = false;
    send_keep_requests(core, object);
    if (object->state == LOCAL_OBJECT_EXPECTED && object->n_pins == 0) {
        struct blob *why = list_is_empty(&object->readers)
                               ? NULL
                               : blob_create(bytes_of_text("an input is being made again"));
        outcome_set(core, object, CC_ERROR_LOST, why);
        blob_release(why);
    } else {
        send_to_requesters(core, object);
    }
    copies_end_offer(core, object);
    store_reclaim(core, object);
}
