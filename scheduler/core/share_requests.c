/* Checks each request about shared objects, and replies to it. A request that is refused changes
 * nothing. */
#include "scheduler/core/share_requests.h"

#include "scheduler/core/graph/keys.h"
#include "scheduler/core/graph/lineage.h"
#include "scheduler/core/graph/names.h"
#include "scheduler/core/graph/references.h"
#include "scheduler/core/model/object.h"

#include <cudacluster/share.h>
#include <cudacluster/task.h>

static cc_status refuse(void)
{
    return status_set(CC_ERROR_PROTOCOL, "a request to share objects is malformed");
}

static bool is_name(struct bytes text)
{
    return text.size != 0 && text.size <= CC_MAX_KEY_SIZE &&
           memchr(text.data, '\0', text.size) == NULL;
}

static void reply(struct scheduler_core *core, const struct client *client, uint64_t request,
                  cc_status status, struct bytes answer)
{
    core_reply(core, client, request, status,
               status == CC_OK ? answer : bytes_of_text(cc_last_error()));
}

static void export_objects(struct scheduler_core *core, const struct client *client,
                           const struct message_share *share)
{
    size_t count = share->references.count;
    uint64_t *ids = core_scratch(core, count + 1);
    for (size_t i = 0; ids != NULL && i < count; i++) {
        ids[i] = reference_object(core, numbers_get(share->references, i))->id;
    }
    reply(core, client, share->id, ids != NULL ? CC_OK : status_no_memory(),
          (struct bytes){ids, count * sizeof *ids});
}

static cc_status give(struct scheduler_core *core, struct client *client, enum message_type type,
                      const struct message_share *share)
{
    for (size_t i = 0; i < share->references.count; i++) {
        TRY(reference_resolve(core, client, numbers_get(share->references, i),
                              &(struct object *){NULL}));
    }
    cc_status status = CC_OK;
    if (type == MESSAGE_EXPORT) {
        export_objects(core, client, share);
        return CC_OK;
    }
    if (type == MESSAGE_DETACH && share->holder != 0) {
        references_add_contents(core, share->holder, share->references);
    } else if (type == MESSAGE_DETACH) {
        for (size_t i = 0; i < share->references.count; i++) {
            references_detach(core, reference_object(core, numbers_get(share->references, i)));
        }
    } else if (!is_name(share->name)) {
        return refuse();
    } else if (type == MESSAGE_PUBLISH) {
        status = names_publish(core, share->name, share->references,
                               (share->flags & PUBLISH_REPLACES) != 0);
    } else {
        status = names_unpublish(core, share->name);
    }
    reply(core, client, share->id, status, (struct bytes){0});
    return CC_OK;
}

static void list_names(struct scheduler_core *core, const struct client *client, uint64_t request)
{
    struct blob *names = names_list(core);
    reply(core, client, request, names != NULL ? CC_OK : status_no_memory(), blob_bytes(names));
    blob_release(names);
}

/* Replies with what each object is, and makes references if the client has ids for all of them. An
 * object may be NULL. */
static void grant(struct scheduler_core *core, struct client *client,
                  const struct message_acquire *acquire, struct object *const *objects,
                  size_t count)
{
    unsigned char *kinds = malloc(count + 1);
    for (size_t i = 0; kinds != NULL && i < count; i++) {
        kinds[i] = objects[i] == NULL     ? ACQUIRED_NOTHING
                   : objects[i]->is_actor ? ACQUIRED_ACTOR
                                          : ACQUIRED_OBJECT;
        if (objects[i] != NULL && count <= acquire->count) {
            references_add(core, client, acquire->first + i, objects[i], false);
        }
    }
    reply(core, client, acquire->id, kinds != NULL ? CC_OK : status_no_memory(),
          (struct bytes){kinds, count});
    free(kinds);
}

static cc_status find_by_ids(const struct scheduler_core *core, struct numbers ids,
                             struct object **objects)
{
    for (size_t i = 0; i < ids.count; i++) {
        objects[i] = id_table_get(&core->objects.by_id, numbers_get(ids, i));
        if (objects[i] == NULL || objects[i]->is_released) {
            return status_set(CC_ERROR_FUTURE,
                              "handle %zu is stale: nothing refers to its object any more", i);
        }
    }
    return CC_OK;
}

/* The keys must end with a NUL. Any that are missing count as unknown. */
static void find_by_keys(const struct scheduler_core *core, struct bytes keys,
                         struct object **objects, size_t count)
{
    for (size_t i = 0, offset = 0; i < count && offset < keys.size; i++) {
        struct bytes key = bytes_of_text((const char *)keys.data + offset);
        objects[i] = keys_find(core, key);
        offset += key.size + 1;
    }
}

static cc_status look_up(struct scheduler_core *core, struct client *client,
                         const struct message_acquire *acquire)
{
    struct name *name;
    if (!is_name(acquire->wanted)) {
        return refuse();
    }
    cc_status status = names_find(core, acquire->wanted, &name);
    if (status == CC_OK) {
        grant(core, client, acquire, name->objects, name->n_objects);
    } else {
        reply(core, client, acquire->id, status, (struct bytes){0});
    }
    return CC_OK;
}

/* An input that a worker has been told to drop can be held again only when it has gone. */
static cc_status find_needs(const struct scheduler_core *core, const struct object *output,
                            struct object **objects, size_t count)
{
    const struct task *task;
    TRY(lineage_find_task(output, &task));
    const struct referents *referents = reference_referents(core, task);
    if (count != task->n_inputs + referents->count) {
        return refuse();
    }
    for (size_t i = 0; i < count; i++) {
        objects[i] =
            i < task->n_inputs ? task->inputs[i].object : referents->objects[i - task->n_inputs];
        if (objects[i]->is_last_use_sent) {
            return status_set(CC_ERROR_TIMEOUT, "input %zu is with its last readers", i);
        }
    }
    return CC_OK;
}

static cc_status take_needs(struct scheduler_core *core, struct client *client,
                            const struct message_acquire *acquire)
{
    if (acquire->wanted.size != sizeof(uint64_t) || acquire->count > 2 * (size_t)CC_MAX_INPUTS) {
        return refuse();
    }
    struct object *output;
    TRY(reference_resolve(core, client, numbers_get((struct numbers){acquire->wanted.data, 1}, 0),
                          &output));
    struct object **objects = calloc(acquire->count + 1, sizeof(struct object *));
    cc_status status =
        objects != NULL ? find_needs(core, output, objects, acquire->count) : status_no_memory();
    if (status == CC_OK) {
        grant(core, client, acquire, objects, acquire->count);
    } else {
        reply(core, client, acquire->id, status, (struct bytes){0});
    }
    free(objects);
    return CC_OK;
}

static cc_status take(struct scheduler_core *core, struct client *client, enum message_type type,
                      const struct message_acquire *acquire)
{
    struct bytes wanted = acquire->wanted;
    size_t count = acquire->count;
    TRY(count != 0 ? object_claim_ids(client, acquire->first, count) : CC_OK);
    if (type == MESSAGE_LOOKUP) {
        return look_up(core, client, acquire);
    }
    if (type == MESSAGE_TAKE_NEEDS) {
        return take_needs(core, client, acquire);
    }
    if (count == 0 || count > wanted.size ||
        (type == MESSAGE_IMPORT ? wanted.size != count * sizeof(uint64_t)
                                : ((const char *)wanted.data)[wanted.size - 1] != '\0')) {
        return refuse();
    }
    struct object **objects = calloc(count, sizeof(struct object *));
    cc_status status = objects != NULL ? CC_OK : status_no_memory();
    if (status == CC_OK && type == MESSAGE_IMPORT) {
        status = find_by_ids(core, (struct numbers){wanted.data, count}, objects);
    } else if (status == CC_OK) {
        find_by_keys(core, wanted, objects, count);
    }
    if (status == CC_OK) {
        grant(core, client, acquire, objects, count);
    } else {
        reply(core, client, acquire->id, status, (struct bytes){0});
    }
    free(objects);
    return CC_OK;
}

cc_status share_requests_handle(struct scheduler_core *core, struct client *client,
                                const struct message *message)
{
    switch (message->type) {
    case MESSAGE_LIST_NAMES:
        list_names(core, client, message->subject.id);
        return CC_OK;
    case MESSAGE_IMPORT:
    case MESSAGE_LOOKUP:
    case MESSAGE_FIND_KEYS:
    case MESSAGE_TAKE_NEEDS:
        return take(core, client, message->type, &message->acquire);
    default:
        return give(core, client, message->type, &message->share);
    }
}
