/* Answers the memory requests of running jobs. The job waits while objects are evicted, and the
 * jobs behind it on the stream are rolled back if they hold the memory. If running jobs themselves
 * hold the memory that is needed, one aborts and later runs alone. Nothing is spilled for a request
 * until the pipeline is empty, since its jobs are about to free their inputs. */
#include "worker/core/admission/memory_requests.h"

#include "common/base/array.h"
#include "worker/core/spilling/eviction.h"
#include "worker/core/state/copies.h"
#include "worker/core/state/executor_slots.h"
#include "worker/core/state/footprint.h"
#include "worker/core/state/store.h"
#include "worker/core/tasks/jobs.h"
#include "worker/core/tasks/loans.h"

#include <assert.h>

enum { MAX_ABORTS = 4 };

static struct local_task *requester_of(const struct memory_request *request)
{
    return CONTAINER_OF(request->job, struct local_task, job);
}

static enum tier tier_of(const struct worker_core *core, const struct memory_request *request)
{
    return copies_home_for(core, request->is_for_host, request->size);
}

cc_status memory_requests_reserve(struct worker_core *core, size_t executor)
{
    TRY(array_reserve(&core->requests.by_executor, &core->requests.capacity, executor + 1));
    core->requests.by_executor[executor] = NULL;
    return CC_OK;
}

void memory_requests_add(struct worker_core *core, struct memory_request *request)
{
    loans_apply_notes(core, requester_of(request), LOAN_KEEP_INPUT | LOAN_GIVE_BACK);
    assert(core->requests.by_executor[requester_of(request)->executor] == NULL);
    core->requests.by_executor[requester_of(request)->executor] = request;
    core->requests.count++;
    core_request_dispatch(core);
}

static void answer(struct worker_core *core, struct memory_request *request, cc_status status)
{
    size_t executor = requester_of(request)->executor;
    failure_capture(&request->failure, status);
    core->requests.by_executor[executor] = NULL;
    core->requests.count--;
    core_request_dispatch(core);
    core->actions->answer(core->context, executor);
}

/* Takes the block over even if it fails. Work on the stream may still write to an output's earlier
 * block, so the job keeps that one too. */
static cc_status grant(struct worker_core *core, struct memory_request *request,
                       struct pool_block *block)
{
    struct local_task *task = requester_of(request);
    request->data = block->data;
    if (request->output == MEMORY_ON_LOAN) {
        return loans_add_block(core, task, block) ? CC_OK : CC_ERROR_MEMORY;
    }
    struct local_object *object =
        request->output != MEMORY_FOR_SCRATCH ? local_task_output(task, request->output) : NULL;
    enum tier tier = tier_of(core, request);
    enum tier earlier =
        object != NULL && object->copies[TIER_HOST] != NULL ? TIER_HOST : TIER_DEVICE;
    if (object == NULL || object->copies[earlier] != NULL) {
        struct local_object *owned = store_add_owned(core, task);
        if (owned == NULL) {
            copies_free_block(core, tier, block);
            return CC_ERROR_MEMORY;
        }
        if (object != NULL) {
            store_unmark_reusable(core, object);
            copies_move_block(owned, object, earlier);
        } else {
            object = owned;
        }
    }
    object->copies[tier] = block;
    return CC_OK;
}

bool memory_requests_try(struct worker_core *core, struct memory_request *request)
{
    struct local_task *task = requester_of(request);
    loans_apply_notes(core, task, LOAN_KEEP_INPUT);
    if (request->output == MEMORY_NONE) {
        return true;
    }
    struct pool_block *block = NULL;
    if (core->requests.count != 0 || task->mode == RUN_MODE_ABORTING ||
        !copies_take_free_block(core, tier_of(core, request), request->size, &block)) {
        return false;
    }
    failure_capture(&request->failure, grant(core, request, block));
    return true;
}

static void abort_job(struct worker_core *core, struct memory_request *request)
{
    jobs_abort(core, requester_of(request));
    request->must_abort = true;
    answer(core, request, status_set(CC_ERROR_MEMORY, "the task will be run again with more room"));
}

static bool can_abort(const struct local_task *task)
{
    return task->mode == RUN_MODE_SHARED && local_task_is_undoable(task);
}

/* Returns what the job needs in all, with the request. A job that can abort would not get its guess
 * of scratch memory again. */
static uint64_t need_of(const struct worker_core *core, const struct memory_request *request)
{
    const struct local_task *task = requester_of(request);
    uint64_t need = footprint_add_block(
        footprint_total(task, task->is_in_place) + core_unspillable_bytes(core), request->size);
    if (can_abort(task)) {
        return footprint_add_block(need, task->job.scratch_used);
    }
    for (const struct local_object *owned = task->owned; owned != NULL; owned = owned->next_owned) {
        const struct pool_block *block = owned->copies[TIER_DEVICE];
        need = footprint_add_block(need, block != NULL ? block->size : 0);
    }
    return need;
}

static enum room try_to_grant(struct worker_core *core, struct memory_request *request,
                              enum force force)
{
    struct pool_block *block = NULL;
    enum room room = eviction_allocate(
        core, (struct demand){force, 0, request->size, .tier = tier_of(core, request)}, &block);
    if (room == ROOM_MADE) {
        answer(core, request, grant(core, request, block));
    }
    return room;
}

/* The request passes the host's limit rather than wait for other jobs. So it finds no room only
 * with a full disk or machine, and running alone would not help. */
static enum room serve_on_host(struct worker_core *core, struct memory_request *request)
{
    enum room room = try_to_grant(core, request, FORCE_URGENT);
    if (room == ROOM_NONE) {
        answer(core, request, eviction_explain_host(core, request->size));
    }
    return room == ROOM_COMING ? ROOM_COMING : ROOM_MADE;
}

static enum room serve_one(struct worker_core *core, struct memory_request *request)
{
    struct local_task *task = requester_of(request);
    if (request->output == MEMORY_NONE) {
        answer(core, request, CC_OK);
        return ROOM_MADE;
    }
    if (task->mode == RUN_MODE_ABORTING) {
        abort_job(core, request);
        return ROOM_MADE;
    }
    if (tier_of(core, request) == TIER_HOST) {
        return serve_on_host(core, request);
    }
    if (eviction_check_maximum(core, footprint_add_block(0, request->size)) != CC_OK) {
        answer(core, request, CC_ERROR_MEMORY);
        return ROOM_MADE;
    }
    if (core->executors.n_enqueued != 0) {
        return try_to_grant(core, request, FORCE_MODEST) == ROOM_MADE ? ROOM_MADE : ROOM_COMING;
    }
    bool is_exclusive = task->mode == RUN_MODE_EXCLUSIVE;
    enum room room = try_to_grant(core, request,
                                  is_exclusive ? eviction_last_resort(core, need_of(core, request))
                                               : FORCE_URGENT);
    if (room == ROOM_NONE && !task->is_blocking) {
        jobs_roll_back_behind(core, task);
    }
    return room;
}

/* A block that another thread borrowed while the job's own were laid out may have left a gap
 * between them. */
static bool deserves_new_layout(const struct worker_core *core, const struct local_task *task)
{
    return task->mode == RUN_MODE_EXCLUSIVE && local_task_is_undoable(task) &&
           task->n_lent_outside != core->loans.n_lent_outside && task->n_aborts < MAX_ABORTS;
}

/* Decides what to do when every job in flight waits for memory, and nothing more can be evicted. */
static void break_deadlock(struct worker_core *core)
{
    struct memory_request *request = NULL;
    for (size_t executor = 0; executor <= core->executors.n_known; executor++) {
        struct memory_request *other = core->requests.by_executor[executor];
        if (other != NULL && (request == NULL || can_abort(requester_of(other)))) {
            request = other;
        }
    }
    if (request == NULL) {
        return;
    }
    bool may_abort = can_abort(requester_of(request));
    bool is_lone = core->requests.count == 1;
    enum force force =
        is_lone ? eviction_last_resort(core, need_of(core, request)) : FORCE_PAST_LIMIT;
    if (!may_abort || (is_lone && force == FORCE_PAST_LIMIT)) {
        core->actions->trim(core->context);
        if (try_to_grant(core, request, force) != ROOM_NONE || core->has_pending_frees) {
            return;
        }
    }
    if (may_abort || deserves_new_layout(core, requester_of(request))) {
        abort_job(core, request);
    } else {
        answer(core, request, eviction_explain(core, need_of(core, request)));
    }
}

/* Returns whether no job is going to end by itself: each has seceded or waits for memory. */
static bool do_all_jobs_wait(const struct worker_core *core)
{
    size_t n_waiting = core->requests.count;
    for (size_t i = 0; core->executors.n_seceded != 0 && i < core->executors.n_known; i++) {
        n_waiting +=
            core->executors.threads[i].is_seceded && core->requests.by_executor[i + 1] == NULL;
    }
    return n_waiting == executor_slots_taken(core);
}

void memory_requests_serve(struct worker_core *core)
{
    bool is_stuck = core->requests.count != 0;
    for (size_t executor = 0; core->requests.count != 0 && executor <= core->executors.n_known;
         executor++) {
        if (core->requests.by_executor[executor] != NULL) {
            is_stuck &= serve_one(core, core->requests.by_executor[executor]) == ROOM_NONE;
        }
    }
    if (is_stuck && !core->needs_dispatch && core_has_no_moves(core) && do_all_jobs_wait(core)) {
        break_deadlock(core);
    }
}
