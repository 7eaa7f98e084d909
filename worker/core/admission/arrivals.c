/* Admits arriving objects in order. While tasks can run, an arrival displaces only what is needed
 * later than it is. */
#include "worker/core/admission/arrivals.h"

#include "worker/core/spilling/eviction.h"
#include "worker/core/state/footprint.h"
#include "worker/core/transfers/fetch.h"

/* Returns whether the object has left the queue, with its memory or with a failure. */
static bool admit(struct worker_core *core, struct local_object *object)
{
    size_t size = object->content.view.size;
    bool is_for_host = object->home == TIER_HOST;
    if (!is_for_host && eviction_check_maximum(core, footprint_add_block(0, size)) != CC_OK) {
        fetch_end(core, object, CC_ERROR_MEMORY);
        return true;
    }
    bool is_next = core->executors.n_stream_jobs == 0 && core->queues.front == NULL;
    uint64_t horizon = is_next                           ? 0
                       : list_is_empty(&object->readers) ? HORIZON_NONE
                                                         : local_task_next_rank(object) + 1;
    core->arrival.horizon = horizon;
    struct pool_block *block = NULL;
    enum room room = eviction_allocate(
        core, (struct demand){FORCE_USUAL, horizon, size, .tier = object->home}, &block);
    core->arrival.is_awaiting_room = room == ROOM_COMING;
    if (room == ROOM_COMING || (room == ROOM_NONE && !(is_next && core_is_quiet(core)))) {
        return false;
    }
    if (room == ROOM_NONE && !is_for_host) {
        enum force force =
            eviction_last_resort(core, footprint_add_block(core_unspillable_bytes(core), size));
        core->actions->trim(core->context);
        room = eviction_allocate(core, (struct demand){force, 0, size}, &block);
    }
    if (room == ROOM_MADE) {
        fetch_accept(core, object, block);
    } else if (room == ROOM_COMING || core->has_pending_frees) {
        return false;
    } else {
        fetch_end(core, object,
                  is_for_host ? eviction_explain_host(core, size) : eviction_explain(core, size));
    }
    return true;
}

bool arrivals_admit(struct worker_core *core)
{
    core->arrival.is_awaiting_room = false;
    while (!list_is_empty(&core->fetches.arrivals) &&
           admit(core, CONTAINER_OF(core->fetches.arrivals.next, struct local_object, link))) {
        core_request_dispatch(core);
    }
    return core->arrival.is_awaiting_room;
}
