/* Adds tasks to the graph with their edges and outputs, and passes the end of a task on to those
 * objects. */
#include "scheduler/core/graph/tasks.h"

#include "common/protocol/resources.h"
#include "scheduler/core/graph/keys.h"
#include "scheduler/core/graph/lineage.h"
#include "scheduler/core/graph/objects.h"
#include "scheduler/core/graph/parents.h"
#include "scheduler/core/graph/readiness.h"
#include "scheduler/core/graph/references.h"
#include "scheduler/core/graph/windows.h"
#include "scheduler/core/model/backoff.h"
#include "scheduler/core/model/definitions.h"
#include "scheduler/core/model/functions.h"
#include "scheduler/core/model/gang.h"
#include "scheduler/core/model/key_table.h"
#include "scheduler/core/model/node.h"
#include "scheduler/core/model/object.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/observe/errors.h"

#include <cudacluster/share.h>
#include <cudacluster/task.h>

#include <assert.h>

static cc_status check_submit(struct scheduler_core *core, struct client *client,
                              const struct message_submit *submit, unsigned flags)
{
    size_t n_inputs = submit->inputs.count;
    bool is_method = (flags & TASK_IS_METHOD) != 0;
    if (MAX(submit->function.size, submit->label.size) > CC_MAX_FUNCTION_NAME ||
        submit->args.size > CC_MAX_ARGS_SIZE || n_inputs > (size_t)CC_MAX_INPUTS + is_method ||
        submit->output_sizes.count > CC_MAX_OUTPUTS || submit->workers.count > UINT16_MAX ||
        submit->resources.size > RESOURCES_TEXT_SIZE || submit->key.size > CC_MAX_KEY_SIZE ||
        submit->references.count > CC_MAX_INPUTS ||
        (submit->key.size != 0 && (flags & (TASK_MAKES_ACTOR | TASK_IS_METHOD)) != 0) ||
        n_inputs < (size_t)((flags & TASK_CONSUMES) != 0) + is_method) {
        return status_set(CC_ERROR_PROTOCOL, "a task is outside the limits");
    }
    for (size_t i = 0; i < n_inputs; i++) {
        struct object *input;
        TRY(reference_resolve(core, client, numbers_get(submit->inputs, i), &input));
        if (input->is_actor != (is_method && i + 1 == n_inputs)) {
            return status_set(CC_ERROR_PROTOCOL, "a task mixes up an actor and an object");
        }
    }
    for (size_t i = 0; i < submit->references.count; i++) {
        TRY(reference_resolve(core, client, numbers_get(submit->references, i),
                              &(struct object *){NULL}));
    }
    TRY(submit->gang_size != 0 ? gang_check_submit(client, submit, flags) : CC_OK);
    return object_claim_ids(client, submit->id, submit->output_sizes.count);
}

static struct task *create(struct scheduler_core *core, const struct client *client,
                           const struct message_submit *submit, const struct task_extras *extras,
                           struct function *function, struct definition *definition)
{
    struct task header = {.id = submit->id,
                          .owner = (submit->parent != 0 ? submit->owner : client->node.number) &
                                   MAX_NODE,
                          .function = functions_label(core, function, submit->label),
                          .definition = definition,
                          .n_inputs = (uint32_t)submit->inputs.count,
                          .n_outputs = (uint32_t)submit->output_sizes.count,
                          .n_workers = (uint16_t)submit->workers.count,
                          .args_size = (uint32_t)submit->args.size,
                          .resources_size = (uint16_t)submit->resources.size,
                          .has_extras = submit->extras.size != 0,
                          .is_optional = (extras->flags & TASK_CANCELS_IF_UNUSED) != 0};
    struct task *task = task_create(core, &header);
    if (task == NULL) {
        return NULL;
    }
    const struct bytes parts[] = {{submit->workers.data, task->n_workers * sizeof(uint64_t)},
                                  {extras, task_extra_bytes(task).size},
                                  submit->args,
                                  submit->resources};
    char *end = (char *)task_workers(task);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        bytes_copy(end, parts[i]);
        end += parts[i].size;
    }
    return task;
}

/* Makes the task's first output take the place of its first input, which it updates. */
static void consume(struct scheduler_core *core, struct task *task, uint64_t reference)
{
    struct object *input = task->inputs[0].object;
    struct object *output = task_outputs(task)[0];
    output->size = input->size;
    output->is_size_late = input->is_size_late && (!input->is_announced || input->is_live);
    input->is_consumed = true;
    if (input->is_too_large_to_copy) {
        readiness_review(core, input);
    }
    references_release(core, reference, input);
}

/* Returns false without memory. */
static bool link_objects(struct scheduler_core *core, struct client *client, struct task *task,
                         const struct message_submit *submit)
{
    /* The inputs come first, so that no output leads to a task without them if memory runs out. */
    for (size_t i = 0; i < task->n_inputs; i++) {
        struct object *input = reference_object(core, numbers_get(submit->inputs, i));
        task->inputs[i] = (struct edge){.task = task, .object = input};
        input->n_edges++;
        uint32_t depth = input->is_being_made ? input->producer->depth + 1U : 1U;
        task->depth = (uint16_t)MAX(task->depth, MIN(depth, UINT16_MAX));
    }
    for (size_t i = 0; i < task->n_outputs; i++) {
        struct object *output =
            object_create(core, client, task->id + i, numbers_get(submit->output_sizes, i));
        if (output == NULL) {
            return false;
        }
        output->producer = task;
        output->is_being_made = true;
        output->is_actor = task_has_flag(task, TASK_MAKES_ACTOR);
        task_outputs(task)[i] = output;
    }
    task_link_inputs(core, task);
    if (submit->references.count != 0) {
        references_link_task(core, task, submit->references);
    }
    return true;
}

/* A child looks for its function in its parent's plugin, which may have outlived its client, then
 * in that client's plugins, and last as any task of its submitter does. */
static struct definition *bind_function(struct scheduler_core *core, struct client *client,
                                        const struct message_submit *submit,
                                        const struct function *function)
{
    if (submit->parent == 0) {
        return definitions_bind(core, client, function);
    }
    const struct task *parent = task_find(core, submit->parent);
    struct plugin *plugin = parent != NULL ? parent->definition->plugin : NULL;
    struct definition *found =
        plugin != NULL ? id_map_get(&plugin->definitions, function->id) : NULL;
    if (found != NULL && found->is_declared) {
        plugin_retain(plugin);
        return found;
    }
    struct client *owner = node_find_client(core, submit->owner);
    found = owner != NULL ? definitions_bind(core, owner, function) : NULL;
    return found != NULL && found->plugin != NULL ? found
                                                  : definitions_bind(core, client, function);
}

/* The task may have failed already, with one of its inputs. */
static void refuse_circular(struct scheduler_core *core, uint64_t id)
{
    struct task *task = task_find(core, id);
    if (task != NULL && task->state < TASK_KEPT) {
        status_format("'%s' has the key of a task that it was submitted from, so that task would "
                      "wait for itself: give it another key, or none",
                      task->function->name);
        struct blob *why = blob_create(bytes_of_text(cc_last_error()));
        tasks_cancel(core, task, CC_ERROR_ARGUMENT, why);
        blob_release(why);
    }
}

cc_status tasks_submit(struct scheduler_core *core, struct client *client,
                       const struct message_submit *submit)
{
    struct task_extras extras = task_extras_of(submit->extras);
    TRY(check_submit(core, client, submit, extras.flags));
    struct function *function = functions_intern(core, submit->function);
    struct definition *definition =
        function != NULL ? bind_function(core, client, submit, function) : NULL;
    if (definition == NULL) {
        return CC_OK;
    }
    uint64_t consumed = (extras.flags & TASK_CONSUMES) != 0 ? numbers_get(submit->inputs, 0) : 0;
    bool has_key = submit->key.size != 0;
    uint64_t call = has_key ? keys_digest_call(core, submit, definition) : 0;
    bool is_circular = has_key && keys_is_of_ancestor(core, submit, call);
    if (has_key && !is_circular && keys_answer_task(core, client, submit, call)) {
        plugin_release(core, definition->plugin);
        if (consumed != 0) {
            references_release(core, consumed, reference_object(core, consumed));
        }
        return CC_OK;
    }
    struct task *task = create(core, client, submit, &extras, function, definition);
    if (task == NULL || !link_objects(core, client, task, submit)) {
        return CC_OK;
    }
    if (has_key && !is_circular) {
        key_table_set(core, submit->key, task_outputs(task)[0], task->n_outputs, call);
    }
    if (submit->gang_size != 0) {
        gang_join(core, client, task, submit);
    }
    if (consumed != 0) {
        consume(core, task, consumed);
    }
    if (submit->parent != 0) {
        parents_add_child(core, submit->parent, task->id);
    }
    readiness_count(core, task);
    if (is_circular) {
        refuse_circular(core, submit->id);
    }
    return CC_OK;
}

void tasks_withdraw(struct scheduler_core *core, struct task *task)
{
    parents_remove(core, task, false);
    windows_remove_task(core, task);
    for (size_t i = 0; i < task->n_inputs; i++) {
        objects_set_last_use(core, task->inputs[i].object, false);
    }
    for (size_t i = 0; i < task->n_outputs; i++) {
        if (task_outputs(task)[i]->is_being_made) {
            objects_set_last_use(core, task_outputs(task)[i], false);
        }
    }
}

static bool makes_every_output(const struct task *task)
{
    for (size_t i = 0; i < task->n_outputs; i++) {
        if (!task_outputs(task)[i]->is_being_made) {
            return false;
        }
    }
    return true;
}

static void end_task(struct scheduler_core *core, struct task *task, cc_status status,
                     struct blob *why)
{
    assert(task->state < TASK_KEPT);
    task_prefetch_objects(task);
    if (task_holds_next_method(task)) {
        readiness_release_next_method(core, task);
    }
    if (task->state == TASK_SENT) {
        parents_remove(core, task, status == CC_OK);
        windows_remove_task(core, task);
    }
    if (task->has_retry_state) {
        backoff_forget(core, task->id);
    }
    task->has_finished |= status == CC_OK && !task->is_cancelled;
    /* A second run that leaves only failures would push useful lineage out. */
    task->has_finished &= status == CC_OK || !makes_every_output(task);
    task->has_retry_state = task->is_backing_off = task->is_suspect = task->avoids_fetches = false;
    task->is_cancelled = task->is_started = task->is_deferred = task->has_faulted = false;
    lineage_keep(core, task, status);
    for (size_t i = 0; i < task->n_inputs; i++) {
        prefetch_range(task->inputs[i].object->replicas, sizeof(struct replica));
        list_remove(&task->inputs[i].link);
        task->inputs[i].object->n_unsent_readers--;
    }
    for (size_t i = 0; i < task->n_outputs; i++) {
        struct object *output = task_outputs(task)[i];
        if (output->is_being_made && status == CC_OK) {
            objects_finish(core, output);
        } else if (output->is_being_made) {
            objects_fail(core, output, status, why);
        }
        output->is_being_made = false;
        objects_review(core, output);
    }
    for (size_t i = 0; i < task->n_inputs; i++) {
        objects_review(core, task->inputs[i].object);
    }
    if (task->has_referents) {
        references_drop_for_task(core, task);
    }
}

void tasks_finish(struct scheduler_core *core, struct task *task)
{
    core_count(core, COUNTER_DONE);
    task->window->worker->n_done++;
    task->function->n_done++;
    end_task(core, task, CC_OK, NULL);
}

void tasks_fail(struct scheduler_core *core, struct task *task, cc_status status, struct blob *why)
{
    if (task->is_member) {
        gang_fail(core, gang_of(core, task), status, why);
    }
    core_count(core, COUNTER_FAILED);
    task->function->n_failed++;
    if (status != CC_ERROR_CANCELLED) {
        errors_note(core, task->function, task->window != NULL ? task->window->worker : NULL,
                    blob_text(why));
    }
    end_task(core, task, status, why);
}

void tasks_cancel(struct scheduler_core *core, struct task *task, cc_status status,
                  struct blob *why)
{
    if (task->is_member) {
        gang_fail(core, gang_of(core, task), status, why);
    }
    if (task->state != TASK_SENT || (task->is_member && gang_member_of(core, task)->is_done)) {
        tasks_fail(core, task, status, why);
    } else if (!task->is_cancelled) {
        task->is_cancelled = true;
        parents_drop_children(core, task);
        core_send(core, &task->window->worker->node, message_subject(MESSAGE_CANCEL, task->id));
        for (size_t i = 0; i < task->n_outputs; i++) {
            if (task_outputs(task)[i]->is_being_made) {
                objects_fail(core, task_outputs(task)[i], status, why);
            }
        }
    }
}

struct blob *tasks_explain_cancel(const struct object *object)
{
    const struct task *task = object->producer;
    status_format("'%s' was cancelled", task != NULL ? task->function->name : "cc_put");
    return blob_create(bytes_of_text(cc_last_error()));
}

void tasks_cancel_object(struct scheduler_core *core, struct object *object)
{
    if (object->state != OBJECT_PENDING) {
        return;
    }
    struct blob *why = tasks_explain_cancel(object);
    if (object->producer != NULL) {
        tasks_cancel(core, object->producer, CC_ERROR_CANCELLED, why);
    } else {
        objects_fail(core, object, CC_ERROR_CANCELLED, why);
    }
    blob_release(why);
}
