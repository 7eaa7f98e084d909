/* Gets the objects that clients put onto workers. A small put arrives whole in its message. Workers
 * fetch any other from its client, and it has finished when they have it and its backup, if it gets
 * one, is complete. An object that was put with replicas gets another whenever it loses one. */
#include "scheduler/core/graph/puts.h"

#include "scheduler/core/graph/keys.h"
#include "scheduler/core/graph/objects.h"
#include "scheduler/core/graph/put_backups.h"
#include "scheduler/core/graph/replicas.h"
#include "scheduler/core/model/backoff.h"
#include "scheduler/core/model/key_table.h"
#include "scheduler/core/model/node.h"
#include "scheduler/core/model/object.h"

#include <cudacluster/object.h>
#include <cudacluster/share.h>

#include <inttypes.h>

static void add_replica(struct scheduler_core *core, struct object *object, struct worker *worker)
{
    struct replica *replica = replicas_fetch(core, object, worker);
    if (replica != NULL) {
        replica->is_chosen = true;
    }
}

/* Counts the replicas that a put lacks. An object with a backup needs no replica until its client
 * asks for it. */
static size_t count_lacking(const struct object *object)
{
    size_t n_wanted = object->is_released && !object_is_being_put(object) ? 0
                      : object_has_backup(object) && object->n_wanted_replicas <= 1
                          ? object->is_being_located
                          : object->n_wanted_replicas;
    for (const struct replica *replica = object->replicas; replica && n_wanted != 0;
         replica = replica->next) {
        n_wanted--;
    }
    return n_wanted;
}

/* A saved object that no worker has goes to one when a client asks where it is. */
static void restore(struct scheduler_core *core, struct object *object)
{
    if (object->is_being_located && object->replicas == NULL) {
        struct worker *worker = replicas_choose_worker(core, object);
        if (worker != NULL) {
            add_replica(core, object, worker);
        }
        core->lacks_workers |= worker == NULL;
    }
    replicas_answer_client(core, object);
}

void puts_advance(struct scheduler_core *core, struct object *object)
{
    if (object->is_saved && object->state == OBJECT_FINISHED) {
        restore(core, object);
    }
    if (object->origin != ORIGIN_PUT || object->state >= OBJECT_MISSING) {
        return;
    }
    for (size_t n = backoff_is_active(core, object) ? 0 : count_lacking(object); n > 0; n--) {
        struct worker *worker = replicas_choose_worker(core, object);
        if (worker == NULL) {
            core->lacks_workers = true;
            break;
        }
        add_replica(core, object, worker);
    }
    if (object_find_holder(object, NULL) != NULL) {
        put_backups_pull(core, object);
    }
    if (object->replicas != NULL && object->n_fetching == 0 && !backoff_is_active(core, object) &&
        id_map_get(&core->uploads, object->id) == NULL) {
        backoff_forget(core, object->id);
        objects_finish(core, object);
    }
    if (object->state == OBJECT_FINISHED) {
        replicas_answer_client(core, object);
    }
}

void puts_note_failure(struct scheduler_core *core, struct object *object,
                       const struct worker *worker, cc_status status, struct blob *why)
{
    if (object->state >= OBJECT_MISSING) {
        return;
    }
    if (object->is_saved) {
        if (object->is_being_located && object->replicas == NULL) {
            objects_fail(core, object, status, why);
        }
        return;
    }
    bool is_being_put = object_is_being_put(object);
    bool is_named = is_being_put && object->n_wanted_replicas == 0;
    bool may_retry = status == CC_ERROR_LOST && (!is_named || worker != NULL);
    if (may_retry && backoff_begin(core, object->id)) {
        if (is_named) {
            worklist_add(core, &backoff_state(core, object->id)->workers, worker->node.number);
        }
        return;
    }
    backoff_forget(core, object->id);
    if (is_being_put || (object->is_being_located && object->replicas == NULL)) {
        objects_fail(core, object, status, why);
    }
}

static void advance_all(struct scheduler_core *core, const struct client *client)
{
    LIST_FOR_EACH (link, &client->objects) {
        puts_advance(core, CONTAINER_OF(link, struct object, link));
    }
}

void puts_note_worker(struct scheduler_core *core)
{
    if (!core->lacks_workers) {
        return;
    }
    core->lacks_workers = false;
    LIST_FOR_EACH (link, &core->cluster.clients) {
        advance_all(core, CONTAINER_OF(link, struct client, node.link));
    }
    advance_all(core, core->orphans);
}

/* Returns false if one of the workers is missing, which fails the put. */
static bool send_to_named(struct scheduler_core *core, struct object *object,
                          struct numbers workers)
{
    for (size_t i = 0; i < workers.count; i++) {
        struct worker *worker = node_find_worker(core, numbers_get(workers, i));
        if (worker == NULL) {
            status_format("worker %" PRIu64 " is not in the cluster", numbers_get(workers, i));
            struct blob *why = blob_create(bytes_of_text(cc_last_error()));
            objects_fail(core, object, CC_ERROR_LOST, why);
            blob_release(why);
            return false;
        }
        if (object_replica(object, worker) == NULL) {
            add_replica(core, object, worker);
        }
    }
    return true;
}

void puts_retry(struct scheduler_core *core, struct object *object, struct retry_state *retry)
{
    struct numbers workers = {retry->workers.ids, retry->workers.count};
    retry->workers.count = 0;
    if (send_to_named(core, object, workers)) {
        puts_advance(core, object);
    }
}

cc_status puts_begin(struct scheduler_core *core, struct client *client,
                     const struct message_put *put)
{
    bool is_inline = put->value.size == put->size;
    if (put->value.size > MAX_INLINE_SIZE || put->metadata.size > CC_MAX_METADATA_SIZE ||
        put->key.size > CC_MAX_KEY_SIZE || put->size == SIZE_UNKNOWN ||
        (!is_inline && client->node.address == NULL)) {
        return status_set(CC_ERROR_PROTOCOL, "an object cannot be put that way");
    }
    TRY(object_claim_ids(client, put->id, 1));
    if (put->key.size != 0 && keys_answer_put(core, client, put)) {
        return CC_OK;
    }
    struct object *object = object_create(core, client, put->id, put->size);
    if (object == NULL) {
        return CC_OK;
    }
    object->origin = ORIGIN_PUT;
    if (put->key.size != 0) {
        key_table_set(core, put->key, object, 1, 0);
    }
    object->is_on_host = (put->flags & PUT_ON_HOST) != 0;
    if (put->metadata.size != 0) {
        object->metadata = blob_create(put->metadata);
        core_check(core, object->metadata != NULL);
    }
    if (is_inline) {
        object->content = blob_create(put->value);
        core_check(core, object->content != NULL);
    } else if (put->workers.count == 0) {
        object->n_wanted_replicas = (uint8_t)MIN(MAX(put->n_replicas, 1), CC_MAX_REPLICAS);
    }
    if (!send_to_named(core, object, put->workers)) {
        return CC_OK;
    }
    if (is_inline) {
        objects_finish(core, object);
    } else {
        if ((put->flags & PUT_WITHOUT_COPY) == 0) {
            put_backups_begin(core, object);
        }
        if ((put->flags & PUT_BEHIND_STREAM) == 0) {
            put_backups_pull(core, object);
        }
        puts_advance(core, object);
    }
    return CC_OK;
}

cc_status puts_receive_chunk(struct scheduler_core *core, struct client *client,
                             const struct message_chunk *chunk)
{
    struct object *ended;
    TRY(put_backups_add_chunk(core, client, chunk, &ended));
    if (ended != NULL) {
        puts_advance(core, ended);
        objects_review(core, ended);
    }
    put_backups_request_chunks(core, client);
    return CC_OK;
}
