/* Lends memory to threads that run no job. Any job may be waiting for such a thread, so a request
 * waits only for evictions and for jobs that have returned, and then passes the limit. */
#include "worker/core/admission/loan_requests.h"

#include "worker/core/spilling/eviction.h"
#include "worker/core/spilling/reclaim.h"
#include "worker/core/state/copies.h"
#include "worker/core/state/footprint.h"
#include "worker/core/tasks/loans.h"

static void answer(struct worker_core *core, struct loan_request *request, cc_status status)
{
    failure_capture(&request->failure, status);
    list_remove(&request->link);
    core_request_dispatch(core);
    core->actions->answer_loan(core->context, request);
}

static enum room find_room(struct worker_core *core, const struct loan_request *request,
                           struct pool_block **block)
{
    struct demand demand = {FORCE_URGENT, .size = request->size};
    if (core->executors.n_enqueued != 0 && !request->is_immediate) {
        demand.force = FORCE_MODEST;
        return eviction_allocate(core, demand, block) == ROOM_MADE ? ROOM_MADE : ROOM_COMING;
    }
    enum room room = eviction_allocate(core, demand, block);
    if (room == ROOM_MADE || (room == ROOM_COMING && !request->is_immediate)) {
        return room;
    }
    core->actions->trim(core->context);
    if (copies_allocate_exactly(core, request->size, true, block) == CC_OK) {
        return ROOM_MADE;
    }
    return !request->is_immediate && (core->has_pending_frees || reclaim_all(core)) ? ROOM_COMING
                                                                                    : ROOM_NONE;
}

/* Returns whether the request has been answered. */
static bool serve(struct worker_core *core, struct loan_request *request)
{
    if (eviction_check_maximum(core, footprint_add_block(0, request->size)) != CC_OK) {
        answer(core, request, CC_ERROR_MEMORY);
        return true;
    }
    struct pool_block *block = NULL;
    enum room room = find_room(core, request, &block);
    if (room == ROOM_MADE) {
        request->data = block->data;
        answer(core, request, loans_add_block(core, NULL, block) ? CC_OK : CC_ERROR_MEMORY);
    } else if (room == ROOM_NONE) {
        uint64_t need = footprint_add_block(core->memory.used[TIER_DEVICE], request->size);
        answer(core, request, eviction_explain(core, need));
    }
    return room != ROOM_COMING;
}

void loan_requests_add(struct worker_core *core, struct loan_request *request)
{
    list_append(&core->loan_requests, &request->link);
    core_request_dispatch(core);
    if (request->is_immediate) {
        serve(core, request);
    }
}

bool loan_requests_serve(struct worker_core *core)
{
    LIST_FOR_EACH (link, &core->loan_requests) {
        if (!serve(core, CONTAINER_OF(link, struct loan_request, link))) {
            return true;
        }
    }
    return false;
}

void loan_requests_cancel(struct worker_core *core)
{
    LIST_FOR_EACH (link, &core->loan_requests) {
        answer(core, CONTAINER_OF(link, struct loan_request, link),
               status_set(CC_ERROR_CANCELLED, "the worker stops"));
    }
}
