/* Tells a client where an object lies, what makes it, and which workers have a function. No
 * question changes a task or an object. */
#include "scheduler/core/inquiries.h"

#include "common/base/text.h"
#include "common/protocol/resources.h"
#include "scheduler/core/graph/lineage.h"
#include "scheduler/core/model/definitions.h"
#include "scheduler/core/model/functions.h"
#include "scheduler/core/model/node.h"
#include "scheduler/core/model/reference.h"

#include <inttypes.h>
#include <stdlib.h>

static void list_holders(struct scheduler_core *core, const struct client *client, uint64_t request,
                         const struct object *object)
{
    uint64_t *holders = core_scratch(core, core->cluster.n_running_workers);
    size_t count = 0;
    for (const struct replica *replica = object->replicas; replica; replica = replica->next) {
        if (holders != NULL && object->state == OBJECT_FINISHED && !replica->is_fetching) {
            holders[count++] = replica->worker->node.number;
        }
    }
    core_reply(core, client, request, CC_OK, (struct bytes){holders, count * sizeof *holders});
}

static void describe_object(struct scheduler_core *core, const struct client *client,
                            uint64_t request, const struct object *object)
{
    struct inquiry_reply reply = {0};
    if (object->state == OBJECT_FINISHED) {
        reply.size = object->size + blob_bytes(object->metadata).size;
    } else if (object->state == OBJECT_PENDING && object->is_being_made &&
               object->producer->state == TASK_SENT) {
        reply.worker = object->producer->window->worker->node.number;
    }
    core_reply(core, client, request, CC_OK, (struct bytes){&reply, sizeof reply});
}

static struct bytes name_with_nul(const struct function *function)
{
    return (struct bytes){function->name, function->name_size + 1};
}

/* Writes the amounts as a cc_task gives them, in a form that is exact in every locale. */
static void write_resources(const struct task *task, char *text, size_t capacity)
{
    struct bytes rest = task_resources(task);
    for (struct resource each; resources_next(&rest, &each);) {
        text_append(text, capacity, "%.*s=%" PRIu64 "e-6,", BYTES_FORMAT(each.name), each.amount);
    }
}

static void describe_task(struct scheduler_core *core, const struct client *client,
                          uint64_t request, const struct object *object)
{
    const struct task *task;
    cc_status status = lineage_find_task(object, &task);
    if (status != CC_OK) {
        core_reply(core, client, request, status, bytes_of_text(cc_last_error()));
        return;
    }
    size_t output = 0;
    while (task_outputs(task)[output] != object) {
        output++;
    }
    const struct recall_reply head = {.extras = *task_extras(task),
                                      .output_size =
                                          object->is_size_late ? SIZE_UNKNOWN : object->size,
                                      .n_inputs = task->n_inputs,
                                      .n_references = reference_referents(core, task)->count,
                                      .n_workers = task->n_workers,
                                      .args_size = task->args_size,
                                      .n_outputs = task->n_outputs,
                                      .output = output};
    char resources[2 * RESOURCES_TEXT_SIZE] = "";
    write_resources(task, resources, sizeof resources);
    const struct bytes parts[] = {{&head, sizeof head},
                                  {task_workers(task), task->n_workers * sizeof(uint64_t)},
                                  task_args(task),
                                  name_with_nul(task->definition->function),
                                  name_with_nul(task->function),
                                  {resources, strlen(resources) + 1}};
    size_t size = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        size += parts[i].size;
    }
    char *text = malloc(size);
    if (core_check(core, text != NULL)) {
        for (size_t i = 0, offset = 0; i < COUNT_OF(parts); offset += parts[i++].size) {
            bytes_copy(text + offset, parts[i]);
        }
        core_reply(core, client, request, CC_OK, (struct bytes){text, size});
    }
    free(text);
}

cc_status inquiries_answer(struct scheduler_core *core, struct client *client,
                           const struct message *message)
{
    struct object *object;
    TRY(reference_resolve(core, client, message->question.object, &object));
    if (message->type == MESSAGE_WHO_HAS) {
        list_holders(core, client, message->question.id, object);
    } else if (message->type == MESSAGE_INQUIRE) {
        describe_object(core, client, message->question.id, object);
    } else {
        describe_task(core, client, message->question.id, object);
    }
    return CC_OK;
}

static struct found_function find_function(struct scheduler_core *core, struct client *client,
                                           struct bytes name)
{
    const struct function *function = functions_intern(core, name);
    const struct definition *definition =
        function != NULL ? definitions_bind(core, client, function) : NULL;
    if (definition == NULL) {
        return (struct found_function){0};
    }
    struct found_function found = {definition->plugin != NULL ? definition->plugin->id : 0};
    plugin_release(core, definition->plugin);
    if (definition->executor != EXECUTOR_STREAM || definition->is_unrepeatable) {
        return found;
    }
    LIST_FOR_EACH (link, &core->cluster.workers) {
        const struct worker *worker = CONTAINER_OF(link, struct worker, node.link);
        if (worker_takes_work(worker) &&
            id_map_get(&worker->functions, definition->number) != NULL) {
            const uint64_t so_far[] = {found.workers, worker->node.number};
            found.workers = id_of_bytes(so_far, sizeof so_far) | 1;
        }
    }
    return found;
}

static uint64_t least_memory_limit(const struct scheduler_core *core)
{
    uint64_t least = UINT64_MAX;
    LIST_FOR_EACH (link, &core->cluster.workers) {
        const struct worker *worker = CONTAINER_OF(link, struct worker, node.link);
        least = worker_takes_work(worker) ? MIN(least, worker->memory_limit) : least;
    }
    return least;
}

cc_status inquiries_find_functions(struct scheduler_core *core, struct client *client,
                                   const struct message_content *request)
{
    const char *names = request->bytes.data;
    size_t count = 0;
    for (size_t at = 0; at < request->bytes.size; count++) {
        size_t room = request->bytes.size - at;
        size_t length = strnlen(names + at, room);
        if (length == 0 || length == room || length > CC_MAX_FUNCTION_NAME) {
            return status_set(CC_ERROR_PROTOCOL, "a list of function names is malformed");
        }
        at += length + 1;
    }
    size_t size = sizeof(uint64_t) + count * sizeof(struct found_function);
    uint64_t *reply = core_scratch(core, size / sizeof *reply);
    if (reply == NULL) {
        return CC_OK;
    }
    reply[0] = least_memory_limit(core);
    struct found_function *found = (void *)(reply + 1);
    for (size_t i = 0; i < count; i++, names += strlen(names) + 1) {
        found[i] = find_function(core, client, bytes_of_text(names));
    }
    core_reply(core, client, request->id, CC_OK, (struct bytes){reply, size});
    return CC_OK;
}
