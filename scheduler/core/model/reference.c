/* Keeps the tables of references, and passes an object's outcome and value on to each of them. */
#include "scheduler/core/model/reference.h"

#include "scheduler/core/model/node.h"

#include <assert.h>
#include <inttypes.h>

cc_status reference_resolve(const struct scheduler_core *core, const struct client *client,
                            uint64_t id, struct object **object)
{
    const struct reference *reference = reference_find(core, id);
    *object = reference != NULL ? reference->object : id_table_get(&core->objects.by_id, id);
    bool is_held = reference != NULL
                       ? reference->client == client && !reference->is_released
                       : *object != NULL && (*object)->sharing == NULL &&
                             (*object)->owner == client->node.number && !(*object)->is_released;
    return is_held ? CC_OK : status_set(CC_ERROR_PROTOCOL, "the client has no object %" PRIu64, id);
}

struct reference *reference_create(struct scheduler_core *core, struct client *client, uint64_t id,
                                   struct object *object)
{
    struct reference *reference = mpool_get(&core->references.records, sizeof *reference);
    if (!core_check(core, reference != NULL)) {
        return NULL;
    }
    *reference = (struct reference){.id = id, .client = client, .object = object};
    list_append(&object->sharing->references, &reference->link);
    list_append(&client->references, &reference->client_link);
    core_check(core, id_table_put(&core->references.by_id, id, reference) == CC_OK);
    return reference;
}

void reference_free(struct scheduler_core *core, struct reference *reference)
{
    id_table_remove(&core->references.by_id, reference->id);
    list_remove(&reference->link);
    list_remove(&reference->client_link);
    mpool_put(&core->references.records, reference, sizeof *reference);
}

struct sharing *reference_share(struct scheduler_core *core, struct object *object)
{
    if (object->sharing != NULL) {
        return object->sharing;
    }
    struct sharing *sharing = mpool_get(&core->references.records, sizeof *sharing);
    if (!core_check(core, sharing != NULL)) {
        return NULL;
    }
    *sharing = (struct sharing){.n_holds = !object->is_released};
    list_init(&sharing->references);
    object->sharing = sharing;
    core->references.n_shared++;

    struct client *owner = node_find_client(core, object->owner);
    bool is_settled = object_has_settled(object);
    struct reference *first = owner != NULL && !(object->is_released && is_settled)
                                  ? reference_create(core, owner, object->id, object)
                                  : NULL;
    if (first != NULL) {
        first->is_released = object->is_released;
        first->is_settled = is_settled;
        first->is_being_read = object->is_being_read;
        first->is_being_located = object->is_being_located;
    }
    return sharing;
}

void reference_end_sharing(struct scheduler_core *core, struct object *object)
{
    assert(list_is_empty(&object->sharing->references));
    mpool_put(&core->references.records, object->sharing, sizeof *object->sharing);
    object->sharing = NULL;
    core->references.n_shared--;
}

struct message reference_outcome(const struct object *object, uint64_t id)
{
    if (object->state == OBJECT_FAILED) {
        return message_outcome(MESSAGE_FAILED, id, object->status, blob_bytes(object->content));
    }
    if (object->is_live) {
        return (struct message){MESSAGE_FINISHED, .object = {id, SIZE_UNKNOWN}};
    }
    return (struct message){MESSAGE_FINISHED,
                            .object = {id, object->size, blob_bytes(object->metadata)}};
}

void reference_tell(struct scheduler_core *core, struct reference *reference)
{
    core_send(core, &reference->client->node, reference_outcome(reference->object, reference->id));
    reference->is_settled = true;
    reference->is_being_read &= reference->object->state != OBJECT_FAILED;
    reference->is_being_located &= reference->object->state != OBJECT_FAILED;
}

static void send_to_owner(struct scheduler_core *core, const struct object *object,
                          const struct message *message)
{
    const struct client *client = node_find_client(core, object->owner);
    if (client != NULL) {
        core_send_from(core, &client->node, message);
    }
}

void reference_tell_all(struct scheduler_core *core, struct object *object)
{
    struct sharing *sharing = object->sharing;
    if (sharing == NULL) {
        const struct message outcome = reference_outcome(object, object->id);
        send_to_owner(core, object, &outcome);
        return;
    }
    LIST_FOR_EACH (link, &sharing->references) {
        struct reference *reference = CONTAINER_OF(link, struct reference, link);
        reference_tell(core, reference);
        if (reference->is_released) {
            sharing->n_until_settled += reference->is_insistent;
            reference_free(core, reference);
        } else {
            reference->is_insistent = false;
        }
    }
    if (sharing->n_until_settled != 0) {
        core_defer(core, WORKLIST_SETTLED, object->id);
    }
}

void reference_tell_again(struct scheduler_core *core, const struct object *object,
                          struct message news)
{
    if (object->sharing == NULL) {
        news.subject.id = object->id;
        if (!object->is_released) {
            send_to_owner(core, object, &news);
        }
        return;
    }
    LIST_FOR_EACH (link, &object->sharing->references) {
        struct reference *reference = CONTAINER_OF(link, struct reference, link);
        reference->is_being_read &= object->is_being_read;
        reference->is_being_located &= object->is_being_located;
        news.subject.id = reference->id;
        if (reference->is_settled) {
            core_send(core, &reference->client->node, news);
        }
    }
}

void reference_answer(struct scheduler_core *core, struct object *object, struct message answer)
{
    if (object->sharing == NULL) {
        send_to_owner(core, object, &answer);
        return;
    }
    LIST_FOR_EACH (link, &object->sharing->references) {
        struct reference *reference = CONTAINER_OF(link, struct reference, link);
        bool *is_asked =
            answer.type == MESSAGE_VALUE ? &reference->is_being_read : &reference->is_being_located;
        if (*is_asked) {
            *is_asked = false;
            answer.subject.id = reference->id;
            core_send(core, &reference->client->node, answer);
        }
    }
}

struct referents *reference_add_referents(struct scheduler_core *core, struct task *task,
                                          size_t count)
{
    struct referents *referents =
        core_add_record(core, &core->references.referents, task->id,
                        sizeof *referents + count * sizeof(struct object *));
    task->has_referents = referents != NULL;
    return referents;
}

void reference_free_referents(struct scheduler_core *core, struct task *task)
{
    free(id_map_remove(&core->references.referents, task->id));
    task->has_referents = false;
}

struct referents *reference_take_contents(struct scheduler_core *core, uint64_t id)
{
    return id_map_remove(&core->references.contents, id);
}

struct referents *reference_grow_contents(struct scheduler_core *core, uint64_t id, size_t n_more)
{
    struct referents *earlier = reference_take_contents(core, id);
    size_t n_earlier = earlier != NULL ? earlier->count : 0;
    struct referents *contents =
        core_add_record(core, &core->references.contents, id,
                        sizeof *contents + (n_earlier + n_more) * sizeof(struct object *));
    for (size_t i = 0; contents != NULL && i < n_earlier; i++) {
        contents->objects[contents->count++] = earlier->objects[i];
    }
    free(earlier);
    return contents;
}

void reference_clear_tables(struct scheduler_core *core)
{
    id_table_clear(&core->references.by_id);
    id_map_clear(&core->references.referents);
    struct referents *contents;
    ID_MAP_FOR_EACH (contents, &core->references.contents) {
        free(contents);
    }
    id_map_clear(&core->references.contents);
    mpool_clear(&core->references.records);
}
