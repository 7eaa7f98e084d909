/* Tells a client where an object lies, and what makes it. No question changes any record. */
#include "scheduler/core/inquiries.h"

#include "common/base/text.h"
#include "common/protocol/resources.h"
#include "scheduler/core/graph/lineage.h"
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
