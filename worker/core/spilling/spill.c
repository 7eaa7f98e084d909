/* Starts and ends the moves of objects between tiers. An object goes down to the host while that
 * has room or can make some, else to disk. It keeps its lower copy when it comes back, so that it
 * can leave again at no cost. A replica that nobody here waits for is first offered to the
 * scheduler, which may know of another. */
#include "worker/core/spilling/spill.h"

#include "common/base/log.h"
#include "common/base/text.h"
#include "worker/core/state/copies.h"
#include "worker/core/state/footprint.h"
#include "worker/core/state/task_state.h"
#include "worker/core/transfers/outcome.h"
#include "worker/core/transfers/send.h"
#include "worker/core/transfers/transfer.h"

#include <assert.h>

/* These limit the mappings that are open at once, although a single one may be larger. */
#define MAX_MAPPED_BYTES (256 * MIB)
enum { MAX_MAPPINGS = 256 };

static const char *const tier_names[] = {"device", "host", "disk"};

static void start(struct worker_core *core, struct local_object *object, enum tier from,
                  enum tier to, struct pool_block *block)
{
    assert(object->copies[from] != NULL && object->copies[to] == NULL);
    struct transfer *transfer = transfer_create(core, TRANSFER_MOVE, object, 0);
    if (transfer == NULL) {
        copies_free_block(core, to, block);
        return;
    }
    transfer->tier = from;
    transfer->block = object->copies[from];
    transfer->to_tier = to;
    transfer->to = block;
    if (transfer_goes_down(transfer)) {
        copies_note_leaving(core, object, from, true);
        core->spilling.n_disk_writes += to == TIER_DISK;
    } else {
        object->is_reading = true;
        core->spilling.n_loads += to != TIER_MAPPING;
        core->spilling.loading_bytes += to != TIER_MAPPING ? transfer->size : 0;
    }
    struct tier_move move = {from, to, transfer->block, block, transfer->size};
    if (core->logs_spilling && to != TIER_MAPPING && (to > from || from != object->home)) {
        log_info("worker %s %s %s from %s to %s", core->name, to < from ? "reloads" : "spills",
                 text_bytes(move.size).text, tier_names[from], tier_names[to]);
    }
    cc_status status = core->actions->move(core->context, &move, transfer);
    if (status != CC_OK) {
        core_request_dispatch(core);
        spill_end_move(core, transfer, status);
        transfer_destroy(core, transfer);
    }
}

static enum room write_to_disk(struct worker_core *core, struct local_object *object,
                               enum tier tier)
{
    while (core->memory.disk_failure.status == CC_OK && core->failure.status == CC_OK) {
        if (core->spilling.has_write_failed && core->spilling.n_disk_writes != 0) {
            return ROOM_COMING;
        }
        struct pool_block *block;
        if (copies_allocate(core, TIER_DISK, object->content.view.size, &block) == CC_OK) {
            start(core, object, tier, TIER_DISK, block);
            return ROOM_MADE;
        }
        copies_note_full_disk(core);
    }
    return ROOM_NONE;
}

static void offer(struct worker_core *core, struct local_object *object)
{
    copies_begin_offer(core, object);
    core_send(core, (struct message){MESSAGE_SURPLUS, .attempt = {object->id, object->attempt}});
}

/* Starts to move `shortfall` bytes off the host, of objects that no task here waits for. */
static enum room clear_host(struct worker_core *core, uint64_t shortfall)
{
    while (core->memory.leaving[TIER_HOST] < shortfall) {
        struct local_object *replica = copies_oldest(core, TIER_HOST, EVICT_REPLICA);
        struct local_object *unread = copies_oldest(core, TIER_HOST, EVICT_UNREAD);
        if (replica != NULL) {
            offer(core, replica);
        } else if (unread == NULL || write_to_disk(core, unread, TIER_HOST) != ROOM_MADE) {
            return ROOM_NONE;
        }
    }
    return ROOM_COMING;
}

void spill_shrink_host(struct worker_core *core, uint64_t target)
{
    while (core->memory.used[TIER_HOST] > target) {
        struct local_object *copied = copies_oldest(core, TIER_HOST, EVICT_COPIED);
        if (copied == NULL) {
            clear_host(core, core->memory.used[TIER_HOST] - target);
            return;
        }
        copies_drop(core, copied, TIER_HOST);
    }
}

static enum room allocate_on_host(struct worker_core *core, size_t size, struct pool_block **block)
{
    uint64_t limit = copies_limit(core, TIER_HOST);
    if (footprint_add_block(0, size) > limit) {
        return ROOM_NONE;
    }
    while (copies_allocate(core, TIER_HOST, size, block) != CC_OK) {
        struct local_object *copied = copies_oldest(core, TIER_HOST, EVICT_COPIED);
        if (copied == NULL) {
            uint64_t wanted = footprint_add_block(core->memory.used[TIER_HOST], size);
            return wanted > limit ? clear_host(core, wanted - limit) : ROOM_NONE;
        }
        copies_drop(core, copied, TIER_HOST);
    }
    return ROOM_MADE;
}

enum room spill_from_device(struct worker_core *core, struct local_object *object)
{
    assert(local_object_is_idle(object));
    if (object->is_replica && list_is_empty(&object->readers)) {
        offer(core, object);
        return ROOM_MADE;
    }
    struct pool_block *block = NULL;
    enum room room = allocate_on_host(core, object->content.view.size, &block);
    if (room == ROOM_MADE) {
        start(core, object, TIER_DEVICE, TIER_HOST, block);
    }
    room = room == ROOM_NONE ? write_to_disk(core, object, TIER_DEVICE) : room;
    return core->failure.status == CC_OK ? room : ROOM_NONE;
}

enum room spill_from_host(struct worker_core *core, struct local_object *object)
{
    assert(local_object_is_idle(object));
    return write_to_disk(core, object, TIER_HOST);
}

void spill_reload(struct worker_core *core, struct local_object *object, enum tier tier,
                  struct pool_block *block)
{
    object->used_before_load = object->used_in;
    object->is_reload_unused = true;
    start(core, object, object->copies[TIER_HOST] != NULL ? TIER_HOST : TIER_DISK, tier, block);
}

void spill_open_mappings(struct worker_core *core)
{
    while (!list_is_empty(&core->memory.awaiting_mappings) &&
           core->memory.used[TIER_MAPPING] < MAX_MAPPED_BYTES &&
           core->memory.n_mappings < MAX_MAPPINGS) {
        struct local_object *object = copies_next_mapping(core);
        struct pool_block *mapping;
        if (object->is_spilled && !local_object_is_being_read(object) &&
            core_check(core,
                       copies_allocate(core, TIER_MAPPING, object->content.view.size, &mapping))) {
            start(core, object, TIER_DISK, TIER_MAPPING, mapping);
        }
    }
}

static void end_write(struct worker_core *core, const struct transfer *transfer, cc_status status)
{
    struct local_object *object = transfer->object;
    bool is_to_host = transfer->to_tier == TIER_HOST;
    copies_note_leaving(core, object, transfer->tier, false);
    if (!is_to_host) {
        core->spilling.n_disk_writes--;
        core->spilling.has_write_failed = status != CC_OK;
    }
    if (status == CC_OK) {
        *(is_to_host ? &core->spilling.bytes_to_host : &core->spilling.bytes_to_disk) +=
            transfer->size;
        /* A job's or a thread's request comes before the claim of the memory queue's front. */
        bool is_needed = transfer->tier == object->home && object->claimed_in == core->round &&
                         core->requests.count == 0 && list_is_empty(&core->loan_requests);
        if (object->n_jobs == 0 && object->n_pins == 1 && !is_needed) {
            copies_drop(core, object, transfer->tier);
        }
    } else if (status != CC_ERROR_MEMORY) {
        core_check(core, status);
    } else if (is_to_host) {
        log_warning("worker %s takes no more host memory: %s", core->name, cc_last_error());
        struct memory_limits limits = core->memory.limits;
        limits.tiers[TIER_HOST] = core->memory.used[TIER_HOST] - transfer->to->size;
        copies_set_limits(core, &limits);
    } else {
        copies_note_full_disk(core);
    }
}

/* Fails an object whose last copy is damaged, as this thread's error message says. */
static void lose(struct worker_core *core, struct local_object *object)
{
    if (object->is_last_use && list_is_empty(&object->readers)) {
        return;
    }
    status_prepend("worker %s lost an object", core->name);
    log_warning("%s", cc_last_error());
    struct blob *why = blob_create(bytes_of_text(cc_last_error()));
    core_send(core, local_object_outcome(object, MESSAGE_LOST, CC_ERROR_LOST, blob_bytes(why)));
    copies_drop_all(core, object);
    outcome_set(core, object, CC_ERROR_LOST, why);
    blob_release(why);
}

/* A host object that is still cached on the device makes that its home. */
static cc_status handle_damage(struct worker_core *core, struct local_object *object)
{
    if (object->copies[TIER_DEVICE] == NULL) {
        lose(core, object);
        return CC_ERROR_LOST;
    }
    copies_set_home(core, object, false);
    copies_drop(core, object, TIER_DISK);
    return CC_OK;
}

static void end_read(struct worker_core *core, struct transfer *transfer, cc_status status)
{
    struct local_object *object = transfer->object;
    object->is_reading = false;
    if (transfer->to_tier != TIER_MAPPING) {
        bool is_reload = status == CC_OK && transfer->tier != object->home;
        core->spilling.n_loads--;
        core->spilling.loading_bytes -= transfer->size;
        core->spilling.bytes_reloaded += is_reload ? transfer->size : 0;
    }
    if (status == CC_ERROR_LOST) {
        copies_free_block(core, transfer->to_tier, transfer->to);
        transfer->to = NULL;
        status = handle_damage(core, object);
    }
    if (status != CC_ERROR_LOST && core_check(core, status)) {
        task_state_note_move(core, object);
        send_to_requesters(core, object);
    }
}

void spill_end_move(struct worker_core *core, struct transfer *transfer, cc_status status)
{
    if (status == CC_OK) {
        copies_add(core, transfer->object, transfer->to_tier, transfer->to);
        transfer->to = NULL;
    }
    if (transfer_goes_down(transfer)) {
        end_write(core, transfer, status);
    } else {
        end_read(core, transfer, status);
    }
}
