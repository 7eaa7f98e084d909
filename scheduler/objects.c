/* The life of an object and its replicas. Only the scheduler frees: it tells workers to forget an
 * object, or that the tasks which they already have are its last readers. */
#include "scheduler_state.h"

#include <inttypes.h>

/* Freeing a smaller object a little sooner is not worth a message. */
#define LAST_USE_MIN_SIZE (16 * KIB)

cc_status objects_claim_ids(struct client *client, uint64_t first, size_t count)
{
    if (count == 0 || first < client->next_id || id_owner(first) != client->node.number ||
        id_owner(first + count) != client->node.number) {
        return status_set(CC_ERROR_PROTOCOL, "the id %" PRIu64 " is not the client's to use",
                          first);
    }
    client->next_id = first + count;
    return CC_OK;
}

cc_status objects_find(struct scheduler_core *core, struct client *client, uint64_t id,
                       struct object **object)
{
    *object = id_owner(id) == client->node.number ? id_map_get(&core->objects, id) : NULL;
    if (*object == NULL || (*object)->is_released) {
        return status_set(CC_ERROR_PROTOCOL, "the client has no object %" PRIu64, id);
    }
    return CC_OK;
}

struct object *object_create(struct scheduler_core *core, struct client *client, uint64_t id,
                             uint64_t size)
{
    struct object *object = recycler_take(&core->records, sizeof *object);
    if (!core_check(core, object != NULL)) {
        return NULL;
    }
    bool is_unknown = size == SIZE_UNKNOWN;
    *object =
        (struct object){.id = id, .size = is_unknown ? 0 : size, .is_size_unknown = is_unknown};
    list_init(&object->readers);
    list_append(&client->objects, &object->link);
    core_check(core, id_map_put(&core->objects, id, object) == CC_OK);
    return object;
}

static void tell_client(struct scheduler_core *core, const struct object *object,
                        struct message message)
{
    const struct client *client = nodes_find_client(core, id_owner(object->id));
    if (client != NULL) {
        core_send(core, &client->node, message);
    }
}

void object_finish(struct scheduler_core *core, struct object *object)
{
    if (object->state == OBJECT_PENDING) {
        object->state = OBJECT_FINISHED;
        tell_client(core, object,
                    (struct message){MESSAGE_FINISHED, .object = {object->id, object->size,
                                                                  blob_bytes(object->metadata)}});
    }
}

void object_fail(struct scheduler_core *core, struct object *object, cc_status status,
                 struct blob *why)
{
    if (object->state == OBJECT_FAILED) {
        return;
    }
    object->state = OBJECT_FAILED;
    object->status = (uint8_t)status;
    blob_release(object->content);
    object->content = blob_retain(why);
    tell_client(core, object, message_outcome(MESSAGE_FAILED, object->id, status, blob_bytes(why)));
    LIST_FOR_EACH (link, &object->readers) {
        struct task *reader = CONTAINER_OF(link, struct edge, link)->task;
        if (list_is_empty(&reader->doom)) {
            list_append(&core->doomed, &reader->doom);
        }
    }
}

void object_cancel(struct scheduler_core *core, struct object *object)
{
    if (object->state != OBJECT_PENDING) {
        return;
    }
    const struct task *task = object->producer;
    status_format("'%s' was cancelled", task != NULL ? task->function->name : "cc_put");
    struct blob *why = blob_create(bytes_of_text(cc_last_error()));
    if (task != NULL) {
        task_cancel(core, object->producer, CC_ERROR_CANCELLED, why);
    } else {
        object_fail(core, object, CC_ERROR_CANCELLED, why);
    }
    blob_release(why);
}

void object_set_size(struct object *object, uint64_t size)
{
    for (const struct replica *replica = object->replicas; replica; replica = replica->next) {
        replica->worker->replica_bytes += size - object->size;
        replica->worker->dying_bytes += replica->is_dying ? size - object->size : 0;
    }
    object->size = size;
    object->is_size_unknown = false;
}

static void set_dying(struct replica *replica, bool is_dying)
{
    replica->worker->dying_bytes +=
        replica->object->size * ((uint64_t)is_dying - replica->is_dying);
    replica->is_dying = is_dying;
}

void object_set_last_use(struct object *object, bool is_sent)
{
    object->is_last_use_sent = is_sent;
    for (struct replica *replica = object->replicas; replica; replica = replica->next) {
        set_dying(replica, is_sent);
    }
}

void object_release(struct scheduler_core *core, struct object *object)
{
    object->is_released = true;
    object->is_being_read = false;
    object_tidy(core, object);
}

static void tell_holders(struct scheduler_core *core, const struct object *object,
                         enum message_type type)
{
    for (const struct replica *replica = object->replicas; replica; replica = replica->next) {
        core_send(core, &replica->worker->node, message_subject(type, object->id));
    }
}

/* The worker may drop the bytes as soon as its readers are launched. So there must be no reader
 * that could still move: to a worker that has dropped them, or from one that is about to. */
static bool may_send_last_use(const struct object *object)
{
    const struct replica *replica = object->replicas;
    return (object->size >= LAST_USE_MIN_SIZE || object->is_consumed) &&
           !object->is_last_use_sent && replica != NULL && replica->next == NULL &&
           replica->worker->n_recalls == 0;
}

/* Call it whenever something stops referring to the object. It may free it. */
void object_tidy(struct scheduler_core *core, struct object *object)
{
    if (!object->is_released || object->n_unsent_readers != 0 || object->n_fetching != 0 ||
        object_is_being_put(object)) {
        return;
    }
    if (object->producer == NULL && list_is_empty(&object->readers)) {
        tell_holders(core, object, MESSAGE_RELEASE);
        while (object->replicas != NULL) {
            object_remove_replica(core, object->replicas);
        }
        id_map_remove(&core->objects, object->id);
        list_remove(&object->link);
        blob_release(object->content);
        blob_release(object->metadata);
        recycler_give(&core->records, object, sizeof *object);
    } else if (may_send_last_use(object)) {
        object_set_last_use(object, true);
        tell_holders(core, object, MESSAGE_LAST_USE);
    }
}

struct replica *object_replica(const struct object *object, const struct worker *worker)
{
    struct replica *replica = object->replicas;
    while (replica != NULL && replica->worker != worker) {
        replica = replica->next;
    }
    return replica;
}

struct replica *object_add_replica(struct scheduler_core *core, struct object *object,
                                   struct worker *worker)
{
    struct replica *replica = recycler_take(&core->records, sizeof *replica);
    if (!core_check(core, replica != NULL)) {
        return NULL;
    }
    *replica = (struct replica){.next = object->replicas, .object = object, .worker = worker};
    object->replicas = replica;
    list_append(&worker->replicas, &replica->link);
    worker->replica_bytes += object->size;
    return replica;
}

void object_remove_replica(struct scheduler_core *core, struct replica *replica)
{
    struct object *object = replica->object;
    struct replica **place = &object->replicas;
    while (*place != replica) {
        place = &(*place)->next;
    }
    *place = replica->next;
    object->n_fetching -= replica->is_fetching;
    set_dying(replica, false);
    list_remove(&replica->link);
    replica->worker->replica_bytes -= object->size;
    recycler_give(&core->records, replica, sizeof *replica);
}
