/* Keeps and prunes the lineage, from which lost objects are recomputed. Lineage is the finished
 * tasks and the records of the objects between them. A task is forgotten when nothing can need its
 * outputs any more, or checkpoints have saved them, or when it is the oldest and the lineage is
 * over its limit. Failed tasks are kept too, so that clients can recall them, and go first. A
 * gang can only run whole, so its members are kept and forgotten together. */
#include "scheduler/core/graph/lineage.h"

#include "scheduler/core/model/backups.h"
#include "scheduler/core/model/gang.h"
#include "scheduler/core/model/object.h"
#include "scheduler/core/model/plugin.h"
#include "scheduler/core/model/reference.h"
#include "scheduler/core/model/task.h"

#include <assert.h>

static size_t cost_of(const struct scheduler_core *core, const struct task *task)
{
    size_t n_referents = task->has_referents ? reference_referents(core, task)->count : 0;
    const struct gang *gang = gang_of(core, task);
    size_t of_gang = gang != NULL ? sizeof *gang / gang->size + sizeof *gang->members : 0;
    return align_up(task_size(task), MPOOL_GRAIN) + n_referents * sizeof(struct object *) + of_gang;
}

/* The reply to a recall has room for the size of only one output. */
static bool can_be_recalled(const struct task *task)
{
    for (size_t i = 0; task->n_outputs > 1 && i < task->n_outputs; i++) {
        if (!task_outputs(task)[i]->is_size_late) {
            return false;
        }
    }
    return task_is_repeatable(task) && !task_has_flag(task, TASK_CONSUMES) && !task->is_member;
}

/* A cancelled task matters only to the failed tasks that were to read its output. */
static bool is_worth_recalling(const struct task *task, cc_status status)
{
    for (size_t i = 0; i < task->n_outputs; i++) {
        const struct object *output = task_outputs(task)[i];
        cc_status own = output->state == OBJECT_FAILED ? (cc_status)output->status : status;
        if (own != CC_ERROR_CANCELLED || output->is_released) {
            return can_be_recalled(task);
        }
    }
    return false;
}

/* Returns whether the task need never run again, for its own outputs or for those of its gang. */
static bool is_spare(const struct scheduler_core *core, struct task *task)
{
    GANG_FOR_EACH_TASK (each, core, task) {
        if (each->n_spared_outputs < each->n_outputs) {
            return task->is_member && gang_of(core, task)->is_dissolved;
        }
    }
    return true;
}

void lineage_keep(struct scheduler_core *core, struct task *task, cc_status status)
{
    task_set_state(core, task, TASK_KEPT);
    core->lineage.task_bytes += cost_of(core, task);
    for (size_t i = 0; task->has_finished && i < task->n_inputs; i++) {
        task->inputs[i].object->has_finished_reader = true;
    }
    bool is_useful =
        !is_spare(core, task) &&
        (task->has_finished ? task_is_repeatable(task) : is_worth_recalling(task, status));
    if (is_useful && !task->has_finished) {
        list_insert_before(core->lineage.tasks.next, &task->link);
    } else {
        list_append(is_useful ? &core->lineage.tasks : &core->lineage.obsolete, &task->link);
    }
}

cc_status lineage_find_task(const struct object *object, const struct task **task)
{
    *task = object->producer;
    if (*task == NULL) {
        return status_set(CC_ERROR_LOST, "the scheduler keeps no task for the object: it was put "
                                         "or cancelled, comes from a gang, or did not fit in "
                                         "lineage_limit");
    }
    if (!can_be_recalled(*task)) {
        return status_set(CC_ERROR_ARGUMENT,
                          "'%s' cannot be recalled, since it has several outputs with given "
                          "sizes, consumes an input, is in a gang or is not repeatable",
                          (*task)->function->name);
    }
    return CC_OK;
}

void lineage_take_out(struct scheduler_core *core, struct task *task)
{
    assert(task->state == TASK_KEPT);
    list_remove(&task->link);
    core->lineage.task_bytes -= cost_of(core, task);
}

/* Returns whether the object does not exist yet, and only its readers give its task a reason to
 * run. */
static bool is_made_for_readers(const struct object *object)
{
    return object->is_released && object->is_being_made && object->producer != NULL &&
           object->producer->is_optional;
}

/* Returns whether the object's only edges, if it has any, are those of tasks that have failed. */
static bool has_only_failed_readers(const struct object *object)
{
    return list_is_empty(&object->readers) && !object->has_finished_reader &&
           (object->sharing == NULL || !object->sharing->may_be_held_again);
}

bool lineage_is_unused(const struct task *task)
{
    bool is_read = false;
    for (size_t i = 0; !is_read && i < task->n_outputs; i++) {
        const struct object *output = task_outputs(task)[i];
        is_read =
            !output->is_released || !(output->is_unreachable || has_only_failed_readers(output));
    }
    return task->is_optional && !is_read;
}

/* The edge of a failed task keeps an input's record, but is no reason to make that input. */
void lineage_review_producer(struct scheduler_core *core, const struct object *object)
{
    if (object->n_edges != 0 && is_made_for_readers(object) &&
        lineage_is_unused(object->producer)) {
        core_defer(core, WORKLIST_UNUSED, object->producer->id);
    }
}

static void make_obsolete(struct scheduler_core *core, struct task *task)
{
    GANG_FOR_EACH_TASK (each, core, task) {
        if (each->state == TASK_KEPT) {
            list_remove(&each->link);
            list_append(&core->lineage.obsolete, &each->link);
        }
    }
}

/* Notes that the task need never make one of its outputs again. */
static void spare_output(struct scheduler_core *core, struct task *task)
{
    if (++task->n_spared_outputs < task->n_outputs) {
        return;
    }
    if (is_spare(core, task)) {
        make_obsolete(core, task);
    }
    if (task->state != TASK_KEPT && task->is_optional) {
        core_defer(core, WORKLIST_UNUSED, task->id);
    }
}

/* Marks an object that nothing can need again, or frees it if it has no producer: a task needs
 * the records of all its outputs while it is kept. The edges of kept tasks count, so no task is
 * cancelled whose output a recovery could still need. */
void lineage_review(struct scheduler_core *core, struct object *object)
{
    struct task *producer = object->producer;
    lineage_review_producer(core, object);
    if (object->n_edges != 0 || !(object->is_lineage_only || is_made_for_readers(object))) {
        return;
    }
    if (producer == NULL) {
        object_free(core, object);
        return;
    }
    if (!object->is_unreachable && !object->is_saved) {
        spare_output(core, producer);
    }
    object->is_unreachable = true;
}

void lineage_note_saved(struct scheduler_core *core, struct object *object)
{
    if (!object->is_unreachable && object->producer != NULL) {
        spare_output(core, object->producer);
    }
    object->is_saved = true;
}

void lineage_drop_backup(struct scheduler_core *core, struct object *object)
{
    if (object->is_saved) {
        backups_drop(core, object);
        object->is_saved = false;
        object->producer->n_spared_outputs -= !object->is_unreachable;
    }
}

/* An actor holds every plugin whose functions it has run, since its destructor is a plugin's code,
 * and its state may point into any of them. */
static void retain_for_actor(struct scheduler_core *core, struct plugin *plugin, uint64_t actor)
{
    if (id_map_get(&plugin->actors, actor) == NULL &&
        core_check(core, id_map_put(&plugin->actors, actor, plugin) == CC_OK)) {
        plugin_retain(plugin);
    }
}

/* The task's objects must still exist. */
static void release_plugin(struct scheduler_core *core, const struct task *task)
{
    struct plugin *plugin = task->definition->plugin;
    if (plugin == NULL) {
        return;
    }
    if (task_has_flag(task, TASK_MAKES_ACTOR)) {
        retain_for_actor(core, plugin, task->id);
    }
    if (task_actor(task) != NULL) {
        retain_for_actor(core, plugin, task_actor(task)->object->id);
    }
    plugin_release(core, plugin);
}

static void forget_referents(struct scheduler_core *core, struct task *task)
{
    const struct referents *referents = reference_referents(core, task);
    for (size_t i = 0; i < referents->count; i++) {
        referents->objects[i]->n_edges--;
        lineage_review(core, referents->objects[i]);
    }
    reference_free_referents(core, task);
}

static void forget(struct scheduler_core *core, struct task *task)
{
    const struct gang *gang = gang_of(core, task);
    bool has_failed_gang = gang != NULL && gang->status != CC_OK;
    if (gang != NULL && !gang->is_dissolved) {
        make_obsolete(core, task);
    }
    lineage_take_out(core, task);
    task_set_state(core, task, TASK_ENDED);
    enum origin origin = task_has_unrepeatable_function(task) ? ORIGIN_UNREPEATABLE
                         : task_is_repeatable(task)           ? ORIGIN_TASK
                                                              : ORIGIN_ACTOR;
    release_plugin(core, task);
    for (size_t i = 0; i < task->n_outputs; i++) {
        struct object *output = task_outputs(task)[i];
        output->producer = NULL;
        output->origin = origin & 3U;
        output->has_failed_gang = has_failed_gang;
        lineage_review(core, output);
    }
    for (size_t i = 0; i < task->n_inputs; i++) {
        task->inputs[i].object->n_edges--;
        lineage_review(core, task->inputs[i].object);
    }
    if (task->has_referents) {
        forget_referents(core, task);
    }
    if (!task->is_in_heap) {
        task_free(core, task);
    }
}

/* The tasks behind the first are each one load further from being forgotten. */
static void prefetch_next(const struct scheduler_core *core, const struct list *tasks)
{
    enum { PAGES, SLOTS, OBJECTS, TASK };
    const struct list *link = tasks->next->next;
    for (int step = PAGES; step <= TASK && link != tasks; step++) {
        const struct task *task = CONTAINER_OF(link, struct task, link);
        if (step == TASK) {
            task_prefetch(task);
            return;
        }
        if (step == OBJECTS) {
            task_prefetch_objects(task);
        } else if (task->n_inputs != 0 && step == SLOTS) {
            id_table_prefetch_slot(&core->objects.by_id, task->inputs[0].object->id);
        } else if (task->n_inputs != 0) {
            id_table_prefetch(&core->objects.by_id, task->inputs[0].object->id);
        }
        link = link->next;
    }
}

void lineage_prune(struct scheduler_core *core)
{
    for (;;) {
        bool is_over = core_lineage_bytes(core) > core->options.lineage_limit;
        const struct list *tasks = list_is_empty(&core->lineage.obsolete) && is_over
                                       ? &core->lineage.tasks
                                       : &core->lineage.obsolete;
        if (list_is_empty(tasks)) {
            return;
        }
        prefetch_next(core, tasks);
        forget(core, CONTAINER_OF(tasks->next, struct task, link));
    }
}
