/* States the core's invariants. It walks the tasks, the transfers and the objects, checks each
 * record by itself, and compares what it has counted with the totals that the core keeps. */
#include "worker/core/validate.h"

#include "worker/core/model/core.h"
#include "worker/core/state/arenas.h"
#include "worker/core/state/local_resources.h"
#include "worker/core/state/shared_blocks.h"
#include "worker/core/tasks/loans.h"

/* The core's totals, as counted from its records. */
struct recount {
    struct id_map forgotten; /* These objects have left the table, but are still in use. */
    uint64_t used[TIER_MAPPING + 1], leaving[UPPER_TIERS], live_bytes[UPPER_TIERS];
    uint64_t spilled_bytes, reusable_bytes, value_bytes, loan_bytes, loading_bytes;
    size_t n_tasks, n_stream_jobs, n_thread_jobs, n_memory_requests;
    size_t n_slots_taken, n_seceded, n_rejoining;
    uint64_t pinned_bytes[UPPER_TIERS];
    size_t n_offered, n_mappings, n_loads, n_disk_writes, n_open_offers, n_reserved,
        n_peer_requests;
    size_t n_host_objects, n_shares, n_value_jobs;
    int64_t stream_work, enqueued_work;
    size_t n_enqueued;
    uint64_t enqueued_bytes;
    /* The users of objects add to these three, and the objects subtract, so each ends at zero. */
    int64_t pins, jobs, readers;
};

/* An object that has left the table can be found only through its users. */
static cc_status note_use(struct recount *sum, struct local_object *object)
{
    return object->is_forgotten ? id_map_put(&sum->forgotten, (uintptr_t)object, object) : CC_OK;
}

static cc_status check_launched(const struct worker_core *core, struct recount *sum,
                                const struct local_task *task)
{
    int64_t *uses = task->is_blocking ? &sum->pins : &sum->jobs;
    *uses += task->job.n_inputs + task->job.n_outputs;
    for (struct local_object *owned = task->owned; owned != NULL; owned = owned->next_owned) {
        TRY(note_use(sum, owned));
        ++*uses;
    }
    INVARIANT(task->is_blocking == (task->executor != 0));
    if (task->has_arena) {
        const struct function_arena *arena = arenas_find(core, task->function);
        INVARIANT(!task->is_blocking && arena != NULL && arena->block->data == task->job.scratch);
        sum->jobs++;
    }
    for (size_t i = 0; i < task->job.n_inputs; i++) {
        INVARIANT(task->job.is_pipelined ||
                  local_task_input(task, i)->state != LOCAL_OBJECT_ENQUEUED);
    }
    for (size_t i = 0; i < task->job.n_outputs; i++) {
        INVARIANT(task->has_set_outputs ==
                  (local_task_output(task, i)->state == LOCAL_OBJECT_ENQUEUED));
    }
    INVARIANT(task->has_returned ? task->job.is_pipelined : !task->has_set_outputs);
    if (task->has_returned) {
        sum->n_enqueued++;
        sum->enqueued_work += task->job.estimate;
        sum->enqueued_bytes += task->enqueued_bytes;
        return CC_OK;
    }
    if (task->is_blocking) {
        const struct job_thread *thread = &core->executors.threads[task->executor - 1];
        INVARIANT(thread->task == task && (thread->is_seceded || !thread->is_rejoining));
        INVARIANT(!thread->is_seceded || thread->is_rejoining || !task->has_resources);
        sum->n_slots_taken += !thread->is_seceded && local_task_kind(task) == JOB_BLOCKING;
        sum->n_seceded += thread->is_seceded;
        sum->n_rejoining += thread->is_rejoining;
        for (enum tier tier = 0; thread->is_seceded && tier < TIER_DISK; tier++) {
            sum->pinned_bytes[tier] += thread->pinned_bytes[tier];
        }
    }
    INVARIANT(task->job.member == NULL ||
              (task->is_blocking && !task->job.is_pipelined && task->mode == RUN_MODE_SHARED &&
               !task->job.has_taken_input));
    /* A gang may run again, from any copy of an input that the scheduler still counts on. */
    INVARIANT(task->job.member == NULL || !task->is_in_place ||
              local_task_input(task, 0)->is_forgotten);
    sum->n_thread_jobs += task->is_blocking;
    sum->n_stream_jobs += !task->is_blocking;
    sum->stream_work += task->is_blocking ? 0 : task->job.estimate;
    const struct memory_request *request = core->requests.by_executor[task->executor];
    sum->n_memory_requests += request != NULL && request->job == &task->job;
    return CC_OK;
}

/* A task holds no memory until it is launched. */
static cc_status check_unlaunched(struct recount *sum, const struct local_task *task)
{
    INVARIANT(task->owned == NULL && !task->has_arena);
    for (size_t i = 0; i < task->job.n_outputs; i++) {
        const struct local_object *output = local_task_output(task, i);
        INVARIANT(output->producer == task && output->copies[TIER_DEVICE] == NULL);
        INVARIANT(output->copies[TIER_HOST] == NULL && output->home == TIER_DEVICE);
    }
    size_t n_unmet = 0;
    for (size_t i = 0; i < task->job.n_inputs; i++) {
        n_unmet += !task->inputs[i].is_met;
        INVARIANT(task->state != LOCAL_TASK_READY ||
                  !local_task_needs_load(task, local_task_input(task, i)));
    }
    sum->readers += task->job.n_inputs;
    INVARIANT(task->n_unmet == n_unmet);
    INVARIANT(task->state == LOCAL_TASK_FAILING ||
              (task->state == LOCAL_TASK_WAITING) == (n_unmet != 0));
    INVARIANT(task->state != LOCAL_TASK_READY || task->is_in_heap);
    return CC_OK;
}

static cc_status check_queue(const struct worker_core *core, struct recount *sum,
                             const struct list *queue, enum local_task_state state)
{
    LIST_FOR_EACH (link, queue) {
        const struct local_task *task = local_task_of(link);
        INVARIANT(state == (task->state == LOCAL_TASK_READY ? LOCAL_TASK_WAITING : task->state));
        INVARIANT(state != LOCAL_TASK_NEEDS_MEMORY || link->next == queue ||
                  task->place <= local_task_of(link->next)->place);
        sum->n_tasks++;
        for (size_t i = 0; i < (size_t)task->job.n_inputs + task->job.n_outputs; i++) {
            TRY(note_use(sum, local_task_input(task, i)));
        }
        for (const struct local_object *discard = task->discards; discard != NULL;
             discard = discard->next_owned) {
            sum->pins++;
        }
        TRY(state == LOCAL_TASK_LAUNCHED ? check_launched(core, sum, task)
                                         : check_unlaunched(sum, task));
    }
    return CC_OK;
}

static uint64_t amount_held(const struct list *queue, const struct local_resource *resource)
{
    uint64_t amount = 0;
    LIST_FOR_EACH (link, queue) {
        const struct local_task *task = local_task_of(link);
        amount += task->has_resources ? local_resources_amount(resource, task->resources) : 0;
    }
    return amount;
}

static cc_status check_tasks(const struct worker_core *core, struct recount *sum)
{
    const struct core_queues *queues = &core->queues;
    const struct {
        const struct list *tasks;
        enum local_task_state state;
    } all[] = {{&queues->waiting, LOCAL_TASK_WAITING},
               {&queues->memory[JOB_ON_STREAM], LOCAL_TASK_NEEDS_MEMORY},
               {&queues->memory[JOB_BLOCKING], LOCAL_TASK_NEEDS_MEMORY},
               {&queues->memory[JOB_IMMEDIATE], LOCAL_TASK_NEEDS_MEMORY},
               {&queues->held_back, LOCAL_TASK_HELD_BACK},
               {&queues->constrained, LOCAL_TASK_CONSTRAINED},
               {&queues->failing, LOCAL_TASK_FAILING},
               {&queues->launched, LOCAL_TASK_LAUNCHED}};
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        TRY(check_queue(core, sum, all[i].tasks, all[i].state));
    }
    for (size_t n = 0; n < core->resources.count; n++) {
        const struct local_resource *resource = &core->resources.table[n];
        uint64_t held = 0;
        for (size_t i = 0; i < COUNT_OF(all); i++) {
            held += amount_held(all[i].tasks, resource);
        }
        INVARIANT(held <= resource->total && resource->free == resource->total - held);
    }
    INVARIANT(core->tasks.count == sum->n_tasks);
    INVARIANT(queues->n_constrained == list_length(&queues->constrained));
    INVARIANT(queues->n_needing_memory == list_length(&queues->memory[JOB_ON_STREAM]) +
                                              list_length(&queues->memory[JOB_BLOCKING]) +
                                              list_length(&queues->memory[JOB_IMMEDIATE]));
    INVARIANT(queues->n_held_back == list_length(&queues->held_back));
    INVARIANT(queues->front == NULL || queues->front->state == LOCAL_TASK_NEEDS_MEMORY);
    INVARIANT(core->exclusive == NULL || core->exclusive->state == LOCAL_TASK_LAUNCHED);
    INVARIANT(core->executors.n_stream_jobs == sum->n_stream_jobs);
    INVARIANT(core->executors.n_thread_jobs == sum->n_thread_jobs);
    INVARIANT(core->executors.n_slots_taken == sum->n_slots_taken &&
              sum->n_slots_taken <= core->executors.n_slots);
    INVARIANT(core->executors.n_seceded == sum->n_seceded);
    INVARIANT(core->executors.n_rejoining == sum->n_rejoining);
    INVARIANT(memcmp(core->executors.pinned_bytes, sum->pinned_bytes, sizeof sum->pinned_bytes) ==
              0);
    INVARIANT(core->executors.stream_work == sum->stream_work);
    INVARIANT(core->executors.n_enqueued == sum->n_enqueued);
    INVARIANT(core->executors.enqueued_work == sum->enqueued_work);
    INVARIANT(core->executors.enqueued_bytes == sum->enqueued_bytes);
    INVARIANT(core->requests.count == sum->n_memory_requests);
    return CC_OK;
}

static cc_status check_transfers(const struct worker_core *core, struct recount *sum)
{
    LIST_FOR_EACH (link, &core->transfers) {
        const struct transfer *transfer = CONTAINER_OF(link, struct transfer, link);
        INVARIANT(transfer->block == transfer->object->copies[transfer->tier]);
        TRY(note_use(sum, transfer->object));
        sum->pins++;
        if (transfer->kind != TRANSFER_MOVE) {
            continue;
        }
        enum tier to = transfer->to_tier;
        sum->used[to] += transfer->to->size;
        sum->n_mappings += to == TIER_MAPPING;
        sum->n_disk_writes += to == TIER_DISK;
        sum->n_loads += to < transfer->tier;
        sum->loading_bytes += to < transfer->tier ? transfer->size : 0;
        if (transfer_goes_down(transfer)) {
            sum->leaving[transfer->tier] += transfer->block->size;
        }
    }
    LIST_FOR_EACH (link, &core->fetches.arrivals) {
        const struct local_object *object = CONTAINER_OF(link, struct local_object, link);
        INVARIANT(object->arrival == ARRIVAL_QUEUED && object->copies[object->home] == NULL);
        sum->n_open_offers += object->offer != NULL;
    }
    LIST_FOR_EACH (link, &core->fetches.requested) {
        const struct local_object *object = CONTAINER_OF(link, struct local_object, link);
        INVARIANT((object->arrival == ARRIVAL_RESERVED) == (object->copies[object->home] != NULL));
        sum->n_reserved += object->arrival == ARRIVAL_RESERVED;
    }
    const struct local_object *active;
    ID_MAP_FOR_EACH (active, &core->fetches.active) {
        INVARIANT(active->state == LOCAL_OBJECT_EXPECTED && active->source != 0);
    }
    INVARIANT(core->fetches.n_open_offers == sum->n_open_offers);
    INVARIANT(core->fetches.n_reserved == sum->n_reserved);
    INVARIANT(core->spilling.n_disk_writes == sum->n_disk_writes);
    INVARIANT(core->spilling.n_loads == sum->n_loads);
    INVARIANT(core->spilling.loading_bytes == sum->loading_bytes);
    return CC_OK;
}

/* A shared block is counted with the first of its shares. */
static cc_status check_share(const struct worker_core *core, struct recount *sum,
                             const struct local_object *object, enum tier tier)
{
    const struct block_share *share = shared_blocks_find(core, object, tier);
    INVARIANT(share != NULL && share->object == object);
    const struct shared_block *shared = share->shared;
    INVARIANT(object->copies[tier] == &share->part ||
              (object->copies[tier] == shared->whole && shared->n_shares > 1));
    size_t offset = (uintptr_t)object->copies[tier]->data - (uintptr_t)shared->whole->data;
    INVARIANT(offset < shared->whole->size && share->size <= shared->whole->size - offset);
    sum->n_shares++;
    if (shared->shares.next == &share->link) {
        uint64_t needed_bytes = 0;
        LIST_FOR_EACH (link, &shared->shares) {
            needed_bytes += CONTAINER_OF(link, struct block_share, link)->size;
        }
        INVARIANT(shared->needed_bytes == needed_bytes);
        INVARIANT(shared->n_shares == list_length(&shared->shares));
        sum->used[tier] += shared->whole->size;
    }
    return CC_OK;
}

static cc_status check_object(const struct worker_core *core, struct recount *sum,
                              const struct local_object *object)
{
    struct pool_block *const *copies = object->copies;
    for (enum tier tier = 0; tier <= TIER_MAPPING; tier++) {
        if (local_object_is_shared(object, tier)) {
            TRY(check_share(core, sum, object, tier));
        } else if (copies[tier] != NULL) {
            sum->used[tier] += copies[tier]->size;
        }
    }
    /* Eviction finds each idle copy, and nothing that is no copy. */
    bool is_evictable = object->state == LOCAL_OBJECT_PRESENT && local_object_is_idle(object);
    for (enum tier tier = 0; tier < TIER_DISK; tier++) {
        bool is_listed = !list_is_empty(&object->eviction_links[tier]);
        INVARIANT(copies[tier] != NULL ? is_listed || !is_evictable : !is_listed);
    }
    bool has_lower_copy = copies[TIER_HOST] != NULL || copies[TIER_DISK] != NULL;
    INVARIANT(!object->is_spilled || (has_lower_copy && copies[object->home] == NULL));
    INVARIANT(!object->is_spilled || object->home == TIER_HOST || object->n_jobs == 0);
    INVARIANT(object->home == TIER_DEVICE || !is_evictable || copies[TIER_DEVICE] == NULL ||
              has_lower_copy);
    INVARIANT(!object->is_live_only || (!has_lower_copy && copies[TIER_DEVICE] == NULL));
    sum->n_host_objects += object->home == TIER_HOST;
    INVARIANT(copies[TIER_MAPPING] == NULL || copies[TIER_DISK] != NULL);
    INVARIANT(object->reused_by == NULL || object->reused_by->reused_from == object);
    if (object->is_offered) {
        enum tier tier = copies[TIER_HOST] != NULL ? TIER_HOST : TIER_DEVICE;
        INVARIANT(copies[tier] != NULL);
        sum->leaving[tier] += copies[tier]->size;
        sum->n_offered++;
    }
    if (object->n_loans != 0) {
        INVARIANT(copies[loans_tier_of(object)] != NULL);
        sum->loan_bytes += loans_device_bytes(core, object);
    }
    sum->spilled_bytes += object->is_spilled ? object->content.view.size : 0;
    sum->value_bytes += blob_bytes(object->value).size;
    sum->n_mappings += copies[TIER_MAPPING] != NULL;
    sum->n_peer_requests += list_length(&object->peer_requests);
    sum->pins += (int64_t)object->n_loans + object->is_offered - object->n_pins;
    sum->jobs -= object->n_jobs;
    sum->readers -= (int64_t)list_length(&object->readers);
    return CC_OK;
}

static cc_status check_value(struct recount *sum, const struct live_value *value)
{
    struct local_object *object = value->object;
    INVARIANT(object != NULL ? object->has_live && local_object_live(object) == value
                             : value->job == VALUE_JOB_DESTROY);
    INVARIANT(!value->is_leaving || value->job != VALUE_JOB_NONE);
    INVARIANT(value->job != VALUE_JOB_SERIALIZE ||
              (object->is_live_only && object->state == LOCAL_OBJECT_PRESENT));
    bool is_evictable = object != NULL && !object->is_immovable && !value->is_leaving;
    for (enum tier tier = 0; tier < TIER_DISK; tier++) {
        INVARIANT(list_is_empty(&value->eviction_links[tier]) ==
                  (!is_evictable || value->held[tier] == 0));
        sum->used[tier] += value->counted[tier];
        sum->live_bytes[tier] += value->counted[tier];
        sum->leaving[tier] += value->is_leaving ? value->held[tier] : 0;
    }
    sum->pins += value->job == VALUE_JOB_SERIALIZE;
    sum->n_value_jobs += value->job != VALUE_JOB_NONE;
    return object != NULL ? note_use(sum, object) : CC_OK;
}

static cc_status check_values(const struct worker_core *core, struct recount *sum)
{
    LIST_FOR_EACH (link, &core->values.all) {
        TRY(check_value(sum, CONTAINER_OF(link, struct live_value, link)));
    }
    INVARIANT(core->values.bytes[TIER_DEVICE] == sum->live_bytes[TIER_DEVICE]);
    INVARIANT(core->values.bytes[TIER_HOST] == sum->live_bytes[TIER_HOST]);
    INVARIANT(core->value_jobs.count == sum->n_value_jobs);
    return CC_OK;
}

/* The tasks, the transfers and the live values must have been counted already. */
static cc_status check_objects(const struct worker_core *core, struct recount *sum)
{
    struct local_object *object;
    ID_MAP_FOR_EACH (object, &core->loans.by_address) {
        INVARIANT(object->n_loans != 0);
        TRY(note_use(sum, object));
    }
    ID_MAP_FOR_EACH (object, &core->store.objects) {
        INVARIANT(!object->is_forgotten);
        TRY(check_object(core, sum, object));
    }
    ID_MAP_FOR_EACH (object, &sum->forgotten) {
        TRY(check_object(core, sum, object));
    }
    const struct function_arena *arena;
    ID_MAP_FOR_EACH (arena, &core->arenas) {
        INVARIANT((core->functions.table[arena->function].flags & FUNCTION_KEEPS_SCRATCH) != 0);
        sum->used[TIER_DEVICE] += arena->block->size;
        sum->jobs -= arena->n_jobs;
    }
    LIST_FOR_EACH (link, &core->store.reusable) {
        object = CONTAINER_OF(link, struct local_object, link);
        INVARIANT(object->n_jobs != 0 && object->copies[TIER_DEVICE] != NULL);
        INVARIANT(object->n_pins == 0 && !object->is_shared[TIER_DEVICE]);
        sum->reusable_bytes += object->copies[TIER_DEVICE]->size;
    }
    for (enum tier tier = 0; tier <= TIER_MAPPING; tier++) {
        INVARIANT(core->memory.used[tier] == sum->used[tier]);
        INVARIANT(tier >= TIER_DISK || core->memory.leaving[tier] == sum->leaving[tier]);
    }
    INVARIANT(core->memory.spilled_bytes == sum->spilled_bytes);
    INVARIANT(core->memory.n_host_objects == sum->n_host_objects);
    INVARIANT(core->shares.count == sum->n_shares);
    INVARIANT(core->memory.n_offered == sum->n_offered);
    INVARIANT(core->memory.n_mappings == sum->n_mappings);
    INVARIANT(core->store.reusable_bytes == sum->reusable_bytes);
    INVARIANT(core->store.value_bytes == sum->value_bytes);
    INVARIANT(core->loans.bytes == sum->loan_bytes);
    INVARIANT(list_length(&core->peer_requests) == sum->n_peer_requests);
    INVARIANT(sum->pins == 0);
    INVARIANT(sum->jobs == 0);
    INVARIANT(sum->readers == 0);
    return CC_OK;
}

cc_status worker_core_validate(const struct worker_core *core)
{
    /* A core that has failed may have stopped halfway through a change. */
    TRY(failure_raise(&core->failure));
    struct recount sum = {0};
    cc_status status = check_tasks(core, &sum);
    status = status == CC_OK ? check_transfers(core, &sum) : status;
    status = status == CC_OK ? check_values(core, &sum) : status;
    status = status == CC_OK ? check_objects(core, &sum) : status;
    id_map_clear(&sum.forgotten);
    return status;
}
