/* The invariants of the scheduler's core. Each count that the core keeps step by step is counted
 * again from the records. */
#include "scheduler/core/validate.h"

#include "scheduler/core/graph/names.h"
#include "scheduler/core/graph/parents.h"
#include "scheduler/core/model/gang.h"
#include "scheduler/core/model/object.h"
#include "scheduler/core/model/reference.h"
#include "scheduler/core/model/state.h"
#include "scheduler/core/observe/wait_reasons.h"

#include <inttypes.h>

static cc_status validate_object(const struct object *object)
{
    size_t n_unsent = 0;
    size_t n_readers = 0;
    LIST_FOR_EACH (link, &object->readers) {
        n_unsent += task_is_unsent(CONTAINER_OF(link, struct edge, link)->task);
        n_readers++;
    }
    size_t n_fetching = 0;
    for (const struct replica *replica = object->replicas; replica; replica = replica->next) {
        n_fetching += replica->is_fetching;
    }
    INVARIANT(object->n_unsent_readers == n_unsent && object->n_edges >= n_readers);
    INVARIANT(object->n_fetching == n_fetching);
    INVARIANT(!object->is_being_made || object->producer->state == TASK_SENT ||
              object->replicas == NULL);
    INVARIANT(object->is_released || !(object->is_last_use_sent || object->is_lineage_only));
    INVARIANT(object->is_released || object->owner != 0 || object->sharing != NULL);
    INVARIANT(!object->is_lineage_only || (n_readers == 0 && object->replicas == NULL));
    INVARIANT(object->is_lineage_only || !object->is_released || n_readers + n_fetching != 0 ||
              object->is_being_made || object->is_being_saved || object_is_being_put(object));
    INVARIANT(!object->is_being_saved ||
              !(object->is_saved || object->is_last_use_sent || object->is_lineage_only));
    INVARIANT(!object->is_saved || object->state == OBJECT_FINISHED ||
              object->state == OBJECT_FAILED);
    INVARIANT(!object->is_being_made ||
              (object->producer != NULL && object->producer->state < TASK_KEPT));
    INVARIANT(object->state != OBJECT_PENDING || object->is_being_made ||
              object->origin == ORIGIN_PUT);
    INVARIANT(object->state != OBJECT_FINISHED || object_has_backup(object) ||
              object_find_holder(object, NULL) != NULL);
    return CC_OK;
}

/* Counts from scratch what graph/readiness.c counts step by step. */
static uint32_t count_awaited(const struct task *task)
{
    uint32_t count = task->is_backing_off;
    for (size_t i = 0; i < task->n_inputs; i++) {
        const struct object *input = task->inputs[i].object;
        count += task->is_deferred ? input->state == OBJECT_PENDING : !input->is_placed;
    }
    const struct edge *actor = task_actor(task);
    return count +
           (actor != NULL && actor->link.previous != &actor->object->readers &&
            task_holds_next_method(CONTAINER_OF(actor->link.previous, struct edge, link)->task));
}

static cc_status validate_task(const struct scheduler_core *core, const struct task *task)
{
    INVARIANT(task->has_retry_state == (id_map_get(&core->retries.states, task->id) != NULL));
    size_t n_spared = 0;
    for (size_t i = 0; i < task->n_outputs; i++) {
        n_spared += task_outputs(task)[i]->is_unreachable || task_outputs(task)[i]->is_saved;
    }
    INVARIANT(task->n_spared_outputs == n_spared);
    INVARIANT(task->state != TASK_ENDED);
    INVARIANT((task->state == TASK_SENT) == (task->window != NULL));
    INVARIANT(task->state == TASK_SENT || !(task->has_old_input || task->is_out_of_turn));
    INVARIANT(task->state != TASK_QUEUED || task->is_in_heap != task->is_member);
    if (task_is_unsent(task)) {
        uint32_t n_awaited = count_awaited(task);
        INVARIANT(task->n_awaited == n_awaited);
        INVARIANT((task->state == TASK_QUEUED) == (n_awaited == 0));
    }
    return CC_OK;
}

static cc_status validate_graph(const struct scheduler_core *core)
{
    size_t n_tasks[TASK_ENDED] = {0};
    size_t n_lineage_only = 0;
    size_t n_keys = 0;
    size_t n_saved = 0;
    size_t n_being_saved = 0;
    const struct object *object;
    ID_TABLE_FOR_EACH (object, &core->objects.by_id) {
        const struct task *task = object->producer;
        bool is_first_output = task != NULL && task->id == object->id;
        if (validate_object(object) != CC_OK ||
            (is_first_output && validate_task(core, task) != CC_OK)) {
            return status_wrap(CC_ERROR_PROTOCOL, "object %#" PRIx64, object->id);
        }
        n_lineage_only += object->is_lineage_only;
        n_saved += object->is_saved;
        n_being_saved += object->is_being_saved;
        n_keys += object->has_key && !object->is_lineage_only;
        if (is_first_output) {
            n_tasks[task->state]++;
        }
    }
    for (size_t state = 0; state < TASK_ENDED; state++) {
        size_t n_by_function = 0;
        for (size_t i = 0; i < core->functions.count; i++) {
            n_by_function += core->functions.by_id[i]->n_tasks[state];
        }
        INVARIANT(n_tasks[state] == core->tasks.counts[state] && n_tasks[state] == n_by_function);
    }
    INVARIANT(list_length(&core->tasks.waiting) == n_tasks[TASK_WAITING]);
    INVARIANT(n_lineage_only == core->objects.n_lineage_only);
    INVARIANT(n_saved == core->backups.by_id.count && n_being_saved == core->saves.by_id.count);
    INVARIANT(core->backups.bytes <= core->options.checkpoints.limit);
    INVARIANT(n_keys == core->keys.by_object.count);
    INVARIANT(list_is_empty(&core->lineage.tasks) ||
              core_lineage_bytes(core) <= core->options.lineage_limit);
    return CC_OK;
}

static cc_status add_hold(struct id_map *holds, const struct object *object)
{
    INVARIANT(object->sharing != NULL);
    return id_map_put(holds, object->id, (void *)((uintptr_t)id_map_get(holds, object->id) + 1));
}

/* Counts the holds of names, tasks and objects, by the id of the object. */
static cc_status count_holds(const struct scheduler_core *core, struct id_map *holds)
{
    LIST_FOR_EACH (link, &core->names.all) {
        const struct name *name = CONTAINER_OF(link, struct name, link);
        for (size_t i = 0; i < name->n_objects; i++) {
            TRY(add_hold(holds, name->objects[i]));
        }
    }
    size_t n_holders = 0;
    const struct object *object;
    ID_TABLE_FOR_EACH (object, &core->objects.by_id) {
        const struct task *task = object->producer;
        bool is_holding = task != NULL && task->id == object->id && task->state < TASK_KEPT;
        for (size_t i = 0; is_holding && i < reference_referents(core, task)->count; i++) {
            TRY(add_hold(holds, reference_referents(core, task)->objects[i]));
        }
        const struct referents *contents = reference_contents(core, object->id);
        n_holders += contents != NULL;
        INVARIANT(contents == NULL || !object->is_lineage_only);
        for (size_t i = 0; contents != NULL && i < contents->count; i++) {
            TRY(add_hold(holds, contents->objects[i]));
        }
    }
    INVARIANT(n_holders == core->references.contents.count);
    return CC_OK;
}

static cc_status validate_sharing(const struct scheduler_core *core, const struct object *object,
                                  size_t n_other_holds)
{
    const struct sharing *sharing = object->sharing;
    size_t n_holds = n_other_holds + sharing->n_until_settled;
    LIST_FOR_EACH (link, &sharing->references) {
        const struct reference *reference = CONTAINER_OF(link, struct reference, link);
        INVARIANT(reference->object == object && reference_find(core, reference->id) == reference);
        INVARIANT(reference->is_settled == object_has_settled(object));
        INVARIANT(!reference->is_settled || !(reference->is_released || reference->is_insistent));
        INVARIANT(!reference->is_being_read || object->is_being_read);
        INVARIANT(!reference->is_being_located || object->is_being_located);
        n_holds += reference_holds(reference);
    }
    INVARIANT(sharing->n_holds == n_holds && object->is_released == (n_holds == 0));
    INVARIANT(sharing->n_until_settled == 0 || !object_has_settled(object));
    return CC_OK;
}

static cc_status validate_holds(const struct scheduler_core *core, const struct id_map *holds)
{
    size_t n_shared = 0;
    size_t n_references = 0;
    const struct object *object;
    ID_TABLE_FOR_EACH (object, &core->objects.by_id) {
        if (object->sharing != NULL) {
            if (validate_sharing(core, object, (uintptr_t)id_map_get(holds, object->id)) != CC_OK) {
                return status_wrap(CC_ERROR_PROTOCOL, "object %#" PRIx64, object->id);
            }
            n_shared++;
            n_references += list_length(&object->sharing->references);
        }
    }
    INVARIANT(n_shared == core->references.n_shared);
    INVARIANT(n_references == core->references.by_id.count);
    return CC_OK;
}

static cc_status validate_references(const struct scheduler_core *core)
{
    size_t n_references = 0;
    LIST_FOR_EACH (link, &core->cluster.clients) {
        n_references += list_length(&CONTAINER_OF(link, struct client, node.link)->references);
    }
    INVARIANT(n_references == core->references.by_id.count);
    if (core->references.n_shared == 0) {
        return CC_OK;
    }
    struct id_map holds = {0};
    cc_status status = count_holds(core, &holds);
    if (status == CC_OK) {
        status = validate_holds(core, &holds);
    }
    id_map_clear(&holds);
    return status;
}

/* Adds the window's seceded tasks to `n_seceded`, and its parents to `n_parents`. */
static cc_status validate_window(const struct scheduler_core *core, const struct window *window,
                                 size_t *n_seceded, size_t *n_parents)
{
    size_t n_slotless = 0;
    LIST_FOR_EACH (link, &window->sent) {
        const struct task *task = CONTAINER_OF(link, struct task, link);
        const struct parent *parent = parents_find(core, task);
        bool is_seceded = parent != NULL && parent->is_seceded;
        n_slotless += is_seceded || task_has_flag(task, TASK_IS_IMMEDIATE);
        *n_seceded += is_seceded;
        *n_parents += parent != NULL;
    }
    INVARIANT(list_length(&window->sent) == window->n_sent && n_slotless == window->n_slotless);
    return CC_OK;
}

static cc_status validate_workers(const struct scheduler_core *core)
{
    size_t n_running = 0;
    size_t n_retiring = 0;
    size_t n_sent = 0;
    size_t n_seceded = 0;
    size_t n_parents = 0;
    LIST_FOR_EACH (link, &core->cluster.workers) {
        const struct worker *worker = CONTAINER_OF(link, struct worker, node.link);
        n_running += worker->state >= WORKER_RUNNING;
        n_retiring += worker->state == WORKER_RETIRING;
        n_sent += worker_task_count(worker);
        size_t n_before = n_seceded;
        for (size_t i = 0; i < EXECUTOR_COUNT; i++) {
            TRY(validate_window(core, &worker->windows[i], &n_seceded, &n_parents));
        }
        INVARIANT(worker->n_seceded == n_seceded - n_before);
    }
    INVARIANT(n_running == core->cluster.n_running_workers &&
              n_retiring == core->cluster.n_retiring);
    INVARIANT(n_seceded == core->parents.n_seceded && n_parents == core->parents.by_id.count);
    INVARIANT(n_sent == core->tasks.counts[TASK_SENT]);
    return CC_OK;
}

static cc_status validate_member(const struct gang_member *member)
{
    const struct gang *gang = member->gang;
    const struct task *task = member->task;
    bool is_sent = task->state == TASK_SENT;
    INVARIANT(task->is_member && !task->is_in_heap);
    INVARIANT(!is_sent || task->window->worker == member->worker);
    INVARIANT(gang->phase == GANG_ABORTING || is_sent == (gang->phase != GANG_IDLE));
    INVARIANT(list_is_empty(&member->link) == (member->worker == NULL));
    INVARIANT(gang->is_dissolved ? task->is_cancelled
                                 : !member->is_done || gang->phase == GANG_RUNNING);
    INVARIANT(!member->is_awaited || gang->phase == GANG_ABORTING);
    for (size_t i = 0; i < task->n_outputs; i++) {
        const struct object *output = task_outputs(task)[i];
        INVARIANT(!(output->is_being_made || is_sent) || !output->is_placed);
    }
    return CC_OK;
}

static cc_status validate_gang(struct gang *gang)
{
    uint32_t n_tasks[TASK_ENDED] = {0};
    GANG_FOR_EACH (member, gang) {
        if (member->task != NULL) {
            n_tasks[member->task->state]++;
            TRY(validate_member(member));
        }
    }
    INVARIANT(memcmp(n_tasks, gang->n_tasks, sizeof n_tasks) == 0);
    INVARIANT(n_tasks[TASK_KEPT] == 0 || n_tasks[TASK_KEPT] == gang->size);
    INVARIANT(list_is_empty(&gang->run_link) == (gang->phase == GANG_IDLE));
    INVARIANT(gang->n_joined < gang->size ||
              list_is_empty(&gang->link) == (n_tasks[TASK_QUEUED] < gang->size));
    return CC_OK;
}

/* Of the gangs that share a worker, all but the last have seceded, and each is nested deeper. */
static cc_status validate_gangs(const struct scheduler_core *core)
{
    size_t n_queued = 0;
    const struct gang_member *member;
    ID_MAP_FOR_EACH (member, &core->gangs.members) {
        n_queued += member->task->state == TASK_QUEUED;
        if (member == member->gang->members || member[-1].task == NULL) {
            TRY(validate_gang(member->gang));
        }
        if (member->worker != NULL && member->link.previous != &member->worker->members) {
            const struct gang *outer =
                CONTAINER_OF(member->link.previous, struct gang_member, link)->gang;
            INVARIANT(outer->run.has_seceded && outer->level < member->gang->level);
        }
    }
    INVARIANT(n_queued == core->gangs.n_queued);
    return CC_OK;
}

cc_status scheduler_core_validate(const struct scheduler_core *core)
{
    if (core->is_out_of_memory) {
        return CC_OK;
    }
    TRY(validate_graph(core));
    TRY(validate_references(core));
    TRY(validate_workers(core));
    TRY(validate_gangs(core));
    /* The reasons for waiting follow pointers through every queue, so a stale one shows here. */
    json_decref(wait_reasons_report(core));
    return CC_OK;
}
